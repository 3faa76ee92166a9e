"""Finding, pulling and building the images that lanes use."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from docker.utils import parse_repository_tag

import kanban_docker
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.docker import builders
from kanban_docker.runtimes.docker.build_folder import BuildFolder
from kanban_docker.runtimes.docker.engine import Engine, Refused
from kanban_docker.runtimes.docker.logins import Logins
from kanban_docker.runtimes.docker.progress import Tracker
from kanban_docker.runtimes.protocol import CannotStart, Progress

SHIPPED = ("worker", "reviewer")
TOOLS_VARIABLE, NETWORK_VARIABLE = "KANBAN_TOOLS_IMAGE", "KANBAN_BUILD_NETWORK"
_SOURCE_LABEL = "kanban-docker.source"
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Source(NamedTuple):
    """Where an image comes from: a folder to build, or else a registry."""

    tag: str
    folder: Path | None = None
    base: Source | None = None  # Given to the Dockerfile as BASE_IMAGE


class BuildOptions(NamedTuple):
    """For machines that cannot reach a public registry, or whose builds need a particular network."""

    base_image: str | None
    tools_image: str | None
    network: str | None


class Image(NamedTuple):
    id: str
    variables: dict[str, str]
    size: int
    entrypoint: list[str]
    command: list[str]
    digests: list[str]


def shipped(name: str) -> Source:
    package = Path(kanban_docker.__file__).parent
    # The wheel holds images/ inside the package; a checkout holds it alongside.
    folder = (package if (package / "images").is_dir() else package.parent) / "images" / name
    return Source(
        f"kanban-docker-{name}:{kanban_docker.__version__}", folder, None if name == "worker" else shipped("worker")
    )


def source_of(spec: RunSpec) -> Source:
    own = named(spec.image or "kanban-docker-worker")
    if spec.build:
        own = Source(f"kanban-docker-built:{_short_hash(str(spec.build))}", spec.build)
    if not spec.agent:
        return own
    agent = shipped(spec.agent)
    return agent if agent.base == own else Source(f"{agent.tag}-on-{_short_hash(own.tag)}", agent.folder, own)


def needed_by(spec: RunSpec) -> list[Source]:
    """The images that a lane needs: its own, its services', and the built-in one for relays and for saving commits."""
    helpers = [shipped("worker")] if spec.needs_proxy or spec.services or spec.repo or spec.kind.is_remote else []
    return list(
        dict.fromkeys([source_of(spec), *helpers, *(named(service.image) for service in spec.services.values())])
    )


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def named(image: str) -> Source:
    """The source of an image. With no tag, `kanban-docker-worker` and `kanban-docker-reviewer` are this version's."""
    name = image.removeprefix("kanban-docker-")
    return shipped(name) if name != image and name in SHIPPED else Source(image)


def find(engine: Engine, source: Source) -> Image | None:
    """Look an image up. None if it is missing, or older than the folder that it was built from."""
    try:
        found = engine.call(lambda api: api.inspect_image(source.tag))
    except Refused as error:
        if error.status == 404:
            return None
        raise CannotStart(f"cannot use the image '{source.tag}': {error}. Check its name.") from error
    config = found.get("Config") or {}
    if source.folder and (config.get("Labels") or {}).get(_SOURCE_LABEL) != _stamp(engine, source):
        return None
    runs = config.get("Entrypoint") or [], config.get("Cmd") or []
    variables = {"PATH": _DEFAULT_PATH} | environment(config)
    return Image(found["Id"], variables, found["Size"], *runs, found.get("RepoDigests") or [])


def environment(config: Mapping[str, Any]) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in config.get("Env") or ())


def ensure(engine: Engine, source: Source, progress: Progress, options: BuildOptions | None = None) -> None:
    if not find(engine, source):
        fetch(engine, source, progress, options)


def fetch(engine: Engine, source: Source, progress: Progress, options: BuildOptions | None = None) -> None:
    """Build or pull an image, and first the one that it is built on. Raises CannotStart."""
    options = options or BuildOptions(None, os.environ.get(TOOLS_VARIABLE), os.environ.get(NETWORK_VARIABLE))
    if source.base:
        ensure(engine, source.base, progress, options)
    if source.folder:
        base = source.base.tag if source.base else options.base_image
        given = {"BASE_IMAGE": base, "TOOLS_IMAGE": options.tools_image}
        arguments = {name: value for name, value in given.items() if value}
        labels = {_SOURCE_LABEL: _stamp(engine, source)}
        job = builders.Build(BuildFolder(source.folder), source.tag, labels, arguments, options.network or None)
        builders.build(engine, job, progress)
    else:
        _pull(engine, source.tag, progress)
    if not find(engine, source):
        cause = "its files changed meanwhile, or the engine stopped" if source.folder else "the engine stopped"
        raise CannotStart(f"cannot get {source.tag} ready: {cause} part of the way through. Try again.")


def _pull(engine: Engine, name: str, progress: Progress) -> None:
    (repository, tag), logins = parse_repository_tag(name), Logins()
    try:
        with logins.client(engine) as api:
            stream = api.pull(repository, tag or "latest", stream=True, decode=True)
            Tracker(f"pulling {name}", progress).follow(stream)
    except Refused as error:
        raise CannotStart(
            f"cannot pull {name}: {error}. Check the name, the network and `docker login`.{logins.advice()}"
        ) from error


def _stamp(engine: Engine, source: Source) -> str:
    base = find(engine, source.base) if source.base else None
    fingerprint = BuildFolder(source.folder).fingerprint() if source.folder else None
    return f"{fingerprint} {base.id if base else ''}".strip()
