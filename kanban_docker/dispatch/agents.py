"""What an agent lane adds to a run: its program's command line, its prompt, and access to its model."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

from kanban_docker.agents import PRESETS, guidance
from kanban_docker.agents.hermes import profile_files
from kanban_docker.agents.preset import AgentJob, Provider, Role
from kanban_docker.dispatch.logs import OutputFilter
from kanban_docker.errors import Invalid
from kanban_docker.lanes import hermes
from kanban_docker.lanes.model import API_PORT, MODEL_PORT
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.runtimes.protocol import CannotStart, Launch
from kanban_docker.runtimes.shared_folder import publish_inside

_LONGEST_LINE = 8 * 2**20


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


def add_agent(launch: Launch, role: str, home: Path) -> Launch:
    """Write the agent's prompt and settings, and make its program the launch's command."""
    spec, inputs = launch.spec, launch.folder.inputs
    job = AgentJob(
        role=cast("Role", role),
        model=spec.model,
        model_url=f"http://127.0.0.1:{MODEL_PORT}",
        api_url=f"http://127.0.0.1:{API_PORT}",
        web_tools=spec.web_tools,
        skills=launch.card.to_json()["skills"],
        subscription=model_access(spec).is_subscription,
    )
    if spec.profile:
        job = job._replace(profile=f"{job.inputs}/profile")
        profile = _profile_folder(home, spec.profile)
        publish_inside(inputs, "profile/.keep", b"")
        for name in profile_files(profile):
            publish_inside(inputs, f"profile/{name}", (profile / name).read_bytes())
    invocation = PRESETS[spec.agent or ""].invoke(job)
    prompt = guidance.prompt(job.role, spec.instructions, (inputs / "context.md").read_text("utf-8"))
    for file_name, text in {"prompt.md": prompt, **invocation.files}.items():
        publish_inside(inputs, file_name, text.encode())
    running = spec.running(invocation.command)
    return dataclasses.replace(launch, spec=running, variables={**invocation.env, **launch.variables})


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
