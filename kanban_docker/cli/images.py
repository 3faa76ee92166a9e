"""`images`."""

from typing import Annotated

import typer

from kanban_docker.cli import common, output, progress
from kanban_docker.cli.common import AsJson
from kanban_docker.operations.images import NETWORK_VARIABLE, TOOLS_VARIABLE, BuildOptions, in_use, make_ready
from kanban_docker.units import format_size

images = typer.Typer()


@images.callback(invoke_without_command=True)
def overview(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the images that lanes use, or build them."""
    if ctx.invoked_subcommand:
        return None
    found = in_use(common.home_of(ctx))
    if as_json:
        return output.as_json([{"image": image.tag, "id": image.id, "lanes": image.lanes} for image in found])
    rows = (
        (image.tag, format_size(image.size) if image.id else "not here yet", ", ".join(image.lanes) or "-")
        for image in found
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
    options = BuildOptions(base_image, tools_image, network)
    with progress.shown() as tell:
        for tag in make_ready(common.home_of(ctx), names or (), options, tell, pull=pull):
            output.say(f"{tag} is ready")
