"""`images`: listing, building and pulling the images that lanes use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from kanban_docker.agents import PRESETS
from kanban_docker.errors import NotFound, did_you_mean
from kanban_docker.lanes import loader
from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.engine import Engine
from kanban_docker.runtimes.docker.images import NETWORK_VARIABLE as NETWORK_VARIABLE
from kanban_docker.runtimes.docker.images import TOOLS_VARIABLE as TOOLS_VARIABLE
from kanban_docker.runtimes.docker.images import BuildOptions as BuildOptions
from kanban_docker.runtimes.docker.images import Source


class UsedImage(NamedTuple):
    tag: str
    lanes: list[str]
    id: str | None = None  # None while it is missing or out of date
    size: int = 0


def in_use(home: Path) -> list[UsedImage]:
    found = []
    with closing(Engine()) as engine:
        for source, lanes in _lanes_by_source(home).items():
            if image := images.find(engine, source):
                found.append(UsedImage(source.tag, lanes, image.id, image.size))
            else:
                found.append(UsedImage(source.tag, lanes))
    return found


def make_ready(
    home: Path, names: Sequence[str], options: BuildOptions, tell: Callable[[str], None], *, pull: bool
) -> Iterator[str]:
    """Build or pull what is missing or out of date, and yield each image's tag once it is ready.

    `names` are lanes or built-in images. With none, every image in use is made ready.
    """
    sources = _named(home, names) if names else list(_lanes_by_source(home))
    with closing(Engine()) as engine:
        for source in sources:
            if (pull and not source.folder) or not images.find(engine, source):
                images.fetch(engine, source, tell, options)
            yield source.tag


def _named(home: Path, names: Sequence[str]) -> list[Source]:
    of_lanes: dict[str, list[Source]] = {}
    for source, lanes in _lanes_by_source(home).items():
        for lane in lanes:
            of_lanes.setdefault(lane, []).append(source)
    known = {name: [images.shipped(name)] for name in (*images.SHIPPED, *PRESETS)} | of_lanes
    for name in names:
        if name not in known:
            raise NotFound(
                f"there is no container lane '{name}'.{did_you_mean(name, known)} See `kanban-docker images`."
            )
    return list(dict.fromkeys(source for name in names for source in known[name]))


def _lanes_by_source(home: Path) -> dict[Source, list[str]]:
    sources: dict[Source, list[str]] = {images.shipped("worker"): []}
    for name, lane in loader.load(home).lanes.items():
        if lane.in_container:
            for source in images.needed_by(lane.spec):
                sources.setdefault(source, []).append(name)
    return sources
