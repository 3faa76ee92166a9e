"""What an agent lane adds to a run: its program's command line, its prompt, and access to its model."""

import dataclasses
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

from kanban_docker.agents import PRESETS, guidance
from kanban_docker.agents.hermes import profile_files
from kanban_docker.agents.preset import AgentJob, Provider, Role
from kanban_docker.board import comments, context, details, log_files
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agent_sessions
from kanban_docker.dispatch.logs import OutputFilter
from kanban_docker.errors import Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.model import API_PORT, MODEL_PORT
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.runtimes.protocol import CannotStart, Launch
from kanban_docker.runtimes.shared_folder import publish_inside

_LONGEST_LINE = 8 * 2**20
WRAPPER = Path(__file__).parents[1] / "guest" / "agent.sh"


class ModelAccess(NamedTuple):
    provider: Provider
    variable: str
    is_subscription: bool

    @property
    def key(self) -> str:
        return os.environ.get(self.variable, "").strip()


def model_access(spec: RunSpec) -> ModelAccess:
    """The lane's provider and key. Raises CannotStart if the dispatcher has no key for it."""
    provider = PRESETS[spec.agent or ""].provider(spec.model)
    provider = provider._replace(url=spec.model_url or provider.url)
    names = spec.key_names
    for name in names:
        if (access := ModelAccess(provider, name, name == provider.subscription_variable)).key:
            return access
    raise CannotStart(
        f"the dispatcher's environment has no {' or '.join(names)}. Export it and restart the dispatcher."
    )


def add_agent(board: Board, claim: Claim, launch: Launch, role: str) -> Launch:
    """Write the agent's prompt and settings, and make its program the launch's command."""
    spec, inputs = launch.spec, launch.folder.inputs
    job = AgentJob(
        task_id=claim.task_id,
        role=cast("Role", role),
        model=spec.model,
        model_url=f"http://127.0.0.1:{MODEL_PORT}",
        api_url=f"http://127.0.0.1:{API_PORT}",
        context_window=spec.context_window,
        web_tools=spec.web_tools,
        skills=launch.card.to_json()["skills"],
        subscription=model_access(spec).is_subscription,
    )
    if spec.profile:
        job = job._replace(profile=f"{job.inputs}/profile")
        profile = _profile_folder(board.paths.home, spec.profile)
        publish_inside(inputs, "profile/.keep", b"")
        for name in profile_files(profile):
            publish_inside(inputs, f"profile/{name}", (profile / name).read_bytes())
    invocation = PRESETS[spec.agent or ""].invoke(job)
    # A reviewer is never given a session, and its own goes with its run.
    start = agent_sessions.Start() if claim.step else agent_sessions.restore(board, claim)
    prompt, told = _prompt(board, claim, job.role, spec, start.resumed)
    if not claim.step:
        agent_sessions.record_start(board, claim, start, told)
    files = {
        **invocation.files,
        WRAPPER.name: WRAPPER.read_text("utf-8"),
        "prepare.sh": " &&\n".join(invocation.prepare) + "\n",
        "start.sh": f"exec {shlex.join(invocation.start)}\n",
        "resume.sh": f"exec {shlex.join(invocation.resume)}\n",
        "prompt.md": prompt,
        "interrupted.md": guidance.INTERRUPTED,
        "notice": log_files.note(start.notice).decode() if start.notice else "",
    }
    for file_name, text in files.items():
        publish_inside(inputs, file_name, text.encode())
    running = spec.running(["sh", f"{job.inputs}/{WRAPPER.name}", "resume" if start.resumed else "start"])
    variables = {**invocation.env, **launch.variables, "KANBAN_SESSION": job.session}
    return dataclasses.replace(launch, spec=running, variables=variables)


def _prompt(
    board: Board, claim: Claim, role: Role, spec: RunSpec, session: agent_sessions.Session | None
) -> tuple[str, context.Told]:
    """The whole card, or for a session only what is new to it. Also all that the agent will then have been told."""
    with board.read():
        own, handoffs = details.read(board, claim.task_id), details.handoffs(board, claim.task_id)
        new_comments = comments.after(board, claim.task_id, session.told.last_comment) if session else {}
        last_comment = comments.last_id(board)
    parts = list(filter(None, [guidance.lane_part(spec.instructions), *context.standing_parts(own, handoffs)]))
    told = context.Told(context.digests(parts), last_comment, own.branch.start if own.branch else None)
    if not session:
        return guidance.prompt(role, spec.instructions, context.render(own, handoffs)), told
    placed = set[int]().union(*session.places.values())
    unheard = [each for number, each in new_comments.items() if number not in placed and each.author != claim.lane]
    return guidance.resumed_prompt(context.news(own, parts, unheard, session.told, session.run_id)), told


def step_filter(agent: str, masker: Masker) -> OutputFilter:
    """A filter that turns the agent's output into steps. Masked on both sides, since a step may be cut short."""

    def steps(chunks: Iterable[bytes], *, complete: bool) -> Iterator[bytes]:
        pending = bytearray()
        for chunk in masker.stream(chunks, complete=complete):
            *lines, rest = chunk.split(b"\n")
            for line in lines:
                yield step(pending + line)
                pending.clear()
            pending += rest[: _LONGEST_LINE - len(pending)]
        if complete and pending:
            yield step(pending)

    def step(line: bytearray) -> bytes:
        text = PRESETS[agent].read_step(line.decode(errors="replace"))
        return b"" if text is None else f"{masker.text(text)}\n".encode()

    return steps


def _profile_folder(home: Path, name: str) -> Path:
    root = hermes.installation(home) or Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser()
    if not (folder := root if name == "default" else root / "profiles" / name).is_dir():
        raise Invalid(f"there is no Hermes profile at {folder}. Fix the lane's profile, then unblock the card.")
    return folder
