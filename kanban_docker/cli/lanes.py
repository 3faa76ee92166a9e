"""`lanes`: listing lanes, and adding one."""

from typing import Annotated, Any, Literal

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.cli.list import describe_counts
from kanban_docker.errors import Invalid
from kanban_docker.home import lanes_file
from kanban_docker.lanes.model import Lane
from kanban_docker.operations.lanes import add_lane, list_lanes

lanes = typer.Typer()


@lanes.callback(invoke_without_command=True)
def overview(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the lanes in lanes.toml, or add one."""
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
    words: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="What its workers run.")] = None,
    image: Annotated[str | None, typer.Option(help="Else the built-in one, with python3 and git.")] = None,
    build: Annotated[str | None, typer.Option(help="A folder with a Dockerfile.")] = None,
    command: Annotated[str | None, typer.Option(help="What its workers run, as one line for sh.")] = None,
    agent: Annotated[str | None, typer.Option(help="claude-code, codex, opencode or hermes.")] = None,
    model: Annotated[str | None, typer.Option(help="The agent's model.")] = None,
    model_url: Annotated[str | None, typer.Option(help="Another server with the API of the agent's provider.")] = None,
    model_key: Annotated[str | None, typer.Option(help="The name of the variable that holds its key.")] = None,
    repo: Annotated[str | None, typer.Option(help="Its cards are code cards on this repository.")] = None,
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
    added = add_lane(board, name, keys)
    output.say(f"Added lane '{name.lower()}' to {lanes_file(board.paths.home)}")
    if on_success is None and not added.kind.is_pull and not agent:
        output.hint(
            'Its workers must give a verdict. If exit status 0 should be enough, add on_success = "complete".\n'
            f'If it is a reviewer, add reviewer = "{name.lower()}" to the lane that it judges instead.'
        )
    elif agent:
        keys_wanted = " or ".join(added.spec.key_names)
        output.hint(f"It needs {keys_wanted} in the environment of `kanban-docker serve`.")
