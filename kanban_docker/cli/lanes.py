"""`lanes`: listing lanes, adding one, and testing one."""

import sys
from typing import Annotated, Any, Literal

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.list import describe_counts
from kanban_docker.errors import Invalid
from kanban_docker.home import lanes_file
from kanban_docker.lanes.model import Lane
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.lanes import AddedLane, add_lane, list_lanes, resume_lane
lazy from kanban_docker.cli import progress
lazy from kanban_docker.operations.lane_test import Console, try_lane
lazy from kanban_docker.proxy.probe import open_probe

lanes = typer.Typer()


@lanes.callback(invoke_without_command=True)
def overview(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the lanes in lanes.toml, add one, or test one."""
    if ctx.invoked_subcommand:
        return None
    listed = list_lanes(common.open_board(ctx))
    if as_json:
        return output.as_json([each.to_json() for each in listed])
    rows = (
        (name, lane.runtime, lane.role, _image(lane), problem or describe_counts(counts))
        for name, lane, counts, problem in listed
    )
    empty = "No lanes. To add one: kanban-docker lanes add NAME --image IMAGE"
    return output.table(("LANE", "RUNTIME", "ROLE", "IMAGE", "CARDS"), rows, empty=empty, cut=False)


def _image(lane: Lane) -> str:
    if not lane.in_container:
        return "-"
    parts = [str(part) for part in (lane.agent, lane.image or lane.build) if part]
    return " on ".join(parts) or "(built in)"


@lanes.command()
def add(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="The assignee that its cards will have.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", help="What its workers run.")] = None,
    image: Annotated[str | None, typer.Option(help="Else the built-in one, with Python, git and make.")] = None,
    build: Annotated[str | None, typer.Option(help="A folder with a Dockerfile.")] = None,
    command: Annotated[str | None, typer.Option(help="What its workers run, as one line for sh.")] = None,
    agent: Annotated[str | None, typer.Option(help="claude-code, codex, opencode or hermes.")] = None,
    model: Annotated[str | None, typer.Option(help="The agent's model.")] = None,
    model_url: Annotated[str | None, typer.Option(help="Another server with the API of the agent's provider.")] = None,
    model_key: Annotated[str | None, typer.Option(help="The name of the variable that holds its key.")] = None,
    repo: Annotated[str | None, typer.Option(help="Its cards are code cards on this repository, or subfolder.")] = None,
    workdir: Annotated[str | None, typer.Option(help="The project's folder in the repository.")] = None,
    detect: Annotated[bool, typer.Option("--detect", help="Choose the image, setup and check from --repo.")] = False,
    setup: Annotated[str | None, typer.Option(help="Installs dependencies; one line for sh.")] = None,
    check: Annotated[str | None, typer.Option(help="Must pass on the delivered work; one line for sh.")] = None,
    reviewer: Annotated[list[str] | None, typer.Option(help="A lane, or human. Repeatable, in order.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="A host that workers may reach. Repeatable.")] = None,
    setup_host: Annotated[list[str] | None, typer.Option(help="A host that setup may reach. Repeatable.")] = None,
    runtime: Annotated[str | None, typer.Option(help="docker, swarm, process, pull or a plugin's name.")] = None,
    on_success: Annotated[
        Literal["crash", "complete", "review"] | None, typer.Option(help="What exit status 0 with no verdict means.")
    ] = None,
    role: Annotated[Literal["worker", "orchestrator"] | None, typer.Option(help="An orchestrator only plans.")] = None,
    may_assign: Annotated[list[str] | None, typer.Option(help="A lane that it may give cards to. Repeatable.")] = None,
    secret: Annotated[list[str] | None, typer.Option(help="A variable to pass in and mask. Repeatable.")] = None,
    max_running: Annotated[int | None, typer.Option(help="Its workers at once.")] = None,
    max_runtime: Annotated[str | None, typer.Option(help="Time limit of each run.")] = None,
    memory: Annotated[str | None, typer.Option(help="Such as 512m.")] = None,
) -> None:
    """Add a lane to lanes.toml, keeping the file's comments."""
    if words and command:
        raise Invalid("the command is given twice, with --command and after --. Keep one.")
    board = common.open_board(ctx, make_home=True)
    keys: dict[str, Any] = {
        "runtime": runtime,
        "image": image,
        "build": build,
        "command": words or command,
        "agent": agent,
        "model": model,
        "model_url": model_url,
        "model_key": model_key,
        "repo": repo,
        "workdir": workdir,
        "setup": setup,
        "setup_hosts": setup_host or None,
        "check": check,
        "reviewer": reviewer or None,
        "allow_hosts": allow_host or None,
        "on_success": on_success,
        "role": role,
        "may_assign": may_assign or None,
        "secrets": secret or None,
        "max_running": max_running,
        "max_runtime": max_runtime,
        "memory": memory,
    }
    added, name = add_lane(board, name, keys, detect=detect), name.strip().lower()
    output.say(f"Added lane '{name}' to {lanes_file(board.paths.home)}")
    _explain(added)
    if agent:
        keys_wanted = " or ".join(added.lane.spec.key_names)
        output.hint(f"It needs {keys_wanted} in the environment of `kanban-docker serve`.")
    if advice := _about_verdicts(name, added.lane):
        output.hint(advice)
    if added.lane.setup or added.lane.check or agent:
        output.hint(f"To try it, and allow the hosts that it needs: kanban-docker lanes test {name}")


def _about_verdicts(name: str, lane: Lane) -> str | None:
    if lane.agent or lane.kind.is_pull or "on_success" in lane.model_fields_set:
        return None
    return (
        'Its workers must give a verdict. If exit status 0 should be enough, add on_success = "complete".\n'
        f'If it is a reviewer, add reviewer = "{name}" to the lane that it judges instead.'
    )


def _explain(added: AddedLane) -> None:
    for key, (value, why) in added.choices.items():
        output.say(f"  {key:8} {output.line(value or '(built in)')}\n  {'':8} because {output.line(why)}")
    if added.lane.env:
        output.say(f"  {'env':8} {output.line(' '.join(f'{name}={value}' for name, value in added.lane.env.items()))}")
    if added.left_out:
        output.say("Left out:")
        output.say("\n".join(map(output.line, added.left_out)), indent="  ")


@lanes.command()
def resume(
    ctx: typer.Context, name: Annotated[str, typer.Argument(help="A lane.", autocompletion=common.complete_lane)]
) -> None:
    """Start a lane's cards again after its model's provider has paused it, as for lack of credit."""
    output.say(resume_lane(common.open_board(ctx), Actor.from_environment(), name))


@lanes.command("test")
def try_out(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(help="A lane.", autocompletion=common.complete_lane)],
    allow: Annotated[bool, typer.Option("--allow", help="Add the hosts that setup asks for to setup_hosts.")] = False,
) -> None:
    """Run a lane's image, setup, services and check on its base, and try its agent's key and model.

    Exits with status 1, and the cause, if one fails. At a terminal, it asks about each host that setup is refused.
    """
    common.interrupt_when_ended()
    screen = _Screen()
    may_allow = (lambda _host: True) if allow else screen.ask if sys.stdin.isatty() and sys.stdout.isatty() else None
    console = Console(screen.step, screen.show, progress.shown, screen.warn, may_allow)
    try:
        lane = try_lane(common.open_board(ctx), Actor.from_environment(), name, console, common.listen, open_probe)
    finally:
        screen.end_line()
    name = name.strip().lower()
    output.say(f"Lane '{name}' works.")
    if advice := _about_verdicts(name, lane):
        output.note(advice)


class _Screen:
    """Keeps our own lines apart from a command's output, which may stop in the middle of one."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def show(self, text: str) -> None:
        output.say(text, end="")
        self._is_mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        self.show("\n" if self._is_mid_line else "")
        self._is_mid_line = False

    def step(self, text: str) -> None:
        self.end_line()
        output.heading(text)
        sys.stdout.flush()

    def warn(self, text: str) -> None:
        self.end_line()
        output.warn(text)

    def ask(self, host: str) -> bool:
        self.end_line()
        return typer.confirm(f"Setup asks for {host}. Add it to setup_hosts?")
