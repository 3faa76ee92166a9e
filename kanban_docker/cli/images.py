from contextlib import closing
from typing import Annotated

import typer

from kanban_docker.agents import PRESETS
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.errors import NotFound, did_you_mean
from kanban_docker.lanes import loader
from kanban_docker.runtimes.docker.engine import Engine
from kanban_docker.runtimes.docker.images import (
    NETWORK_VARIABLE,
    SHIPPED,
    TOOLS_VARIABLE,
    BuildOptions,
    Source,
    fetch,
    find,
    needed_by,
    shipped,
)
from kanban_docker.units import format_size

images = typer.Typer()


def _sources(ctx: typer.Context) -> dict[Source, list[str]]:
    """Each image, with the lanes that use it."""
    sources: dict[Source, list[str]] = {shipped("worker"): []}
    for name, lane in loader.load(common.home_of(ctx)).lanes.items():
        for source in needed_by(lane.spec) if lane.in_container else ():
            sources.setdefault(source, []).append(name)
    return sources


@images.callback(invoke_without_command=True)
def overview(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the images that lanes use, or build them."""
    if ctx.invoked_subcommand:
        return None
    engine = ctx.with_resource(closing(Engine()))
    found = [(source, find(engine, source), lanes) for source, lanes in _sources(ctx).items()]
    if as_json:
        return output.as_json(
            [{"image": source.tag, "id": image and image.id, "lanes": lanes} for source, image, lanes in found]
        )
    rows = (
        (source.tag, format_size(image.size) if image else "not here yet", ", ".join(lanes) or "-")
        for source, image, lanes in found
    )
    return output.table(("IMAGE", "SIZE", "LANES"), rows)


@images.command()
def build(
    ctx: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Lanes, or built-in images: worker, reviewer or an agent. Else all in use."),
    ] = None,
    base_image: Annotated[str | None, typer.Option(help="Passed to each Dockerfile as BASE_IMAGE.")] = None,
    tools_image: Annotated[
        str | None, typer.Option(envvar=TOOLS_VARIABLE, help="The Debian-based image in which agents are downloaded.")
    ] = None,
    network: Annotated[str | None, typer.Option(envvar=NETWORK_VARIABLE, help="The network for builds.")] = None,
    pull: Annotated[bool, typer.Option("--pull", help="Pull images again even if they are here.")] = False,
) -> None:
    """Build or pull the images that are missing or out of date. `serve` does this too, on first use."""
    sources = _sources(ctx)
    named = {name: [shipped(name)] for name in (*SHIPPED, *PRESETS)}
    named |= {name: [each for each in sources if name in sources[each]] for lanes in sources.values() for name in lanes}
    for name in set(names or ()) - set(named):
        raise NotFound(f"there is no container lane '{name}'.{did_you_mean(name, named)} See `kanban-docker images`.")
    engine = ctx.with_resource(closing(Engine()))
    for source in dict.fromkeys(source for name in names for source in named[name]) if names else sources:
        if (pull and not source.folder) or not find(engine, source):
            fetch(engine, source, output.note, BuildOptions(base_image, tools_image, network))
        output.say(f"{source.tag} is ready")
