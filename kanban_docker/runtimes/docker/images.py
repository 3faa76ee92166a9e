"""Finding, pulling and building the images that lanes use."""

import hashlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from docker.utils import exclude_paths, parse_repository_tag

import kanban_docker
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.docker.engine import STALLED, Engine, Refused
from kanban_docker.runtimes.protocol import CannotStart, Progress

SHIPPED = ("worker", "reviewer")
TOOLS_VARIABLE, NETWORK_VARIABLE = "KANBAN_TOOLS_IMAGE", "KANBAN_BUILD_NETWORK"
_SOURCE_LABEL = "kanban-docker.source"
_HASHED_BYTES = 32 * 1024  # Larger files are known by their time of change.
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
    options = options or BuildOptions(None, os.environ.get(TOOLS_VARIABLE), os.environ.get(NETWORK_VARIABLE))
    if source.base:
        ensure(engine, source.base, progress, options)
    arguments = {
        "BASE_IMAGE": source.base.tag if source.base else options.base_image,
        "TOOLS_IMAGE": options.tools_image,
    }
    try:
        with engine.client(STALLED) as api:
            if source.folder:
                stream: Any = api.build(
                    path=str(source.folder),
                    tag=source.tag,
                    labels={_SOURCE_LABEL: _stamp(engine, source)},
                    buildargs={name: value for name, value in arguments.items() if value},
                    network_mode=options.network,
                    forcerm=True,
                    decode=True,
                )
            else:
                repository, tag = parse_repository_tag(source.tag)
                stream = api.pull(repository, tag or "latest", stream=True, decode=True)
            follow(stream, progress)
        if not find(engine, source):
            raise Refused(500, "the engine stopped part of the way through")
    except Refused as error:
        if source.folder:
            raise CannotStart(
                f"cannot build {source.folder}: {error}. Fix the Dockerfile or, if no registry answers, run "
                "`kanban-docker images build --base-image LOCAL_IMAGE`."
            ) from error
        raise CannotStart(
            f"cannot pull {source.tag}: {error}. Check the name, the network and `docker login`."
        ) from error


def follow(stream: Iterable[Mapping[str, Any]], progress: Progress) -> None:
    """Report the progress of a pull, push or build. Raises Refused for a failure, which comes with status 200."""
    recent: deque[str] = deque(maxlen=3)
    for update in stream:
        if failure := update.get("error") or (update.get("errorDetail") or {}).get("message"):
            raise Refused(500, f"{failure} (after: {' | '.join(recent)})" if recent else failure)
        line = " ".join(f"{update.get('id', '')} {update.get('status') or update.get('stream', '')}".split())
        if (detail := update.get("progressDetail") or {}).get("total"):
            line += f" {detail.get('current', 0) / detail['total']:.0%}"
        if line:
            recent.append(line[:200])
            progress(line[:200])


def _stamp(engine: Engine, source: Source) -> str:
    base = find(engine, source.base) if source.base else None
    fingerprint = _fingerprint(source.folder) if source.folder else None
    return f"{fingerprint} {base.id if base else ''}".strip()


def _fingerprint(folder: Path) -> str:
    try:
        digest = hashlib.sha256((folder / "Dockerfile").read_bytes())
        ignore_file = folder / ".dockerignore"
        lines = ignore_file.read_text(errors="replace").splitlines() if ignore_file.exists() else []
        patterns = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
        # pip compiles a built-in image's scripts, so each installation would otherwise rebuild the others' image.
        for name in sorted(exclude_paths(str(folder), [*patterns, "**/__pycache__"]) - {"Dockerfile"}):
            status = (folder / name).lstat()
            is_small = stat.S_ISREG(status.st_mode) and status.st_size < _HASHED_BYTES
            content = (folder / name).read_bytes() if is_small else status.st_mtime_ns
            is_program = stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IXUSR
            digest.update(repr((name, content)).encode() + (b"x" if is_program else b""))
    except OSError as error:
        raise CannotStart(f"cannot read {error.filename}: {error.strerror}. Check the lane's build.") from error
    return digest.hexdigest()[:16]
