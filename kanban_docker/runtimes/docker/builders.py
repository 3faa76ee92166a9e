"""Builds an image as `docker build` would: with BuildKit, or with the engine's own builder where that will do."""

import os
import select
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import IO, Any, NamedTuple

from docker.utils import tar

from kanban_docker.runtimes.docker.build_folder import BuildFolder
from kanban_docker.runtimes.docker.capabilities import is_podman
from kanban_docker.runtimes.docker.engine import SLOW, STALLED, Engine, Refused
from kanban_docker.runtimes.docker.logins import Logins
from kanban_docker.runtimes.docker.progress import Tracker
from kanban_docker.runtimes.protocol import CannotStart, Progress
from kanban_docker.units import format_duration

_BUILDKIT_NETWORKS = (None, "default", "host", "none")
_BUILDKIT_VARIABLES = {
    "DOCKER_BUILDKIT": "1",
    "BUILDX_BUILDER": "",  # The engine's own, since no other can see its images.
    "BUILDX_GIT_INFO": "false",  # Or it runs git in the folder.
    "BUILDX_NO_DEFAULT_ATTESTATIONS": "1",  # They give the same image a new id each time.
}


class Build(NamedTuple):
    folder: BuildFolder
    tag: str
    labels: Mapping[str, str]
    arguments: Mapping[str, str]
    network: str | None


def build(engine: Engine, job: Build, progress: Progress) -> None:
    """Raises CannotStart, with the last of the builder's output."""
    on_podman = is_podman(engine.info)  # Its own builder knows BuildKit's syntax.
    obstacle = None if on_podman else buildkit_obstacle(job.network)
    if obstacle and (feature := job.folder.dockerfile.buildkit_feature()):
        raise CannotStart(f"cannot build {job.folder.path}: {feature} of its Dockerfile needs BuildKit. {obstacle}")
    tracker, logins = Tracker(f"building {job.tag}", progress), Logins()
    try:
        if obstacle or on_podman:
            _build_on_engine(engine, job, tracker, logins)
        else:
            _build_with_buildkit(job, job.network or _default_network(engine), tracker)
    except Refused as error:
        output = tracker.last_output()
        raise CannotStart(
            f"cannot build {job.folder.path}: {str(error).rstrip('.')}. Fix the Dockerfile or, if no registry answers, "
            f"run `kanban-docker images build --base-image LOCAL_IMAGE`.{logins.advice()}"
            + (f"\nIts last output:{output}" if output else "")
        ) from error


def buildkit_obstacle(network: str | None = None) -> str | None:
    """Why BuildKit cannot be used, with the cure. None if it can."""
    if os.environ.get("DOCKER_BUILDKIT", "").lower() in ("0", "false"):
        return "DOCKER_BUILDKIT turns it off. Unset that."
    if network not in _BUILDKIT_NETWORKS:
        return f"It cannot use the network '{network}'. Build on `host` or `default`."
    if not shutil.which("docker"):
        return "It is reached through the `docker` command, which is not on PATH. Install that, and its buildx plugin."
    if "--progress" not in _build_help():
        return "Install Docker's buildx plugin: the package is docker-buildx-plugin, or docker-buildx."
    return None


def _build_help() -> str:
    """The options of `docker build` with BuildKit. Before Docker 23 that needed no plugin, so ask rather than look."""
    command, variables = ["docker", "build", "--help"], os.environ | _BUILDKIT_VARIABLES
    try:
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=SLOW).stdout
    except OSError, subprocess.TimeoutExpired:
        return ""


def _default_network(engine: Engine) -> str:
    """On an engine with no bridge the legacy builder goes without a network, but BuildKit fails every RUN."""
    return "default" if engine.call(lambda api: api.networks(names=["^bridge$"])) else "none"


def _build_with_buildkit(job: Build, network: str, tracker: Tracker) -> None:
    """Run `docker build`. BuildKit gets files and logins over a gRPC session, which the SDK cannot hold."""
    command = ["docker", "build", "--progress=plain", f"--tag={job.tag}", f"--network={network}"]
    command += [f"--label={name}={value}" for name, value in job.labels.items()]
    command += [f"--build-arg={name}={value}" for name, value in job.arguments.items()]
    failure = "`docker build` failed"
    with subprocess.Popen(
        [*command, str(job.folder.path.absolute())],
        env=os.environ | _BUILDKIT_VARIABLES,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            assert process.stdout
            for line in _lines(process.stdout):
                if line.startswith("ERROR: "):
                    failure = line.removeprefix("ERROR: ").removeprefix("failed to build: ")[-400:]
                else:
                    tracker.add_line(line)
        except BaseException:
            process.terminate()  # That cancels the build.
            raise
    if process.returncode:
        raise Refused(500, failure)


def _lines(stream: IO[bytes]) -> Iterator[str]:
    pending = b""
    while select.select([stream], [], [], STALLED)[0]:
        if not (block := os.read(stream.fileno(), 2**16)):
            yield pending.decode(errors="replace")
            return
        *lines, pending = (pending[: 2**16] + block).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)
    raise Refused(500, f"it printed nothing for {format_duration(STALLED)}")


def _build_on_engine(engine: Engine, job: Build, tracker: Tracker, logins: Logins) -> None:
    try:
        context: Any = tar(job.folder.path, exclude=list(job.folder.ignored))
    except OSError as error:
        raise Refused(500, f"{error}. List it in .dockerignore") from error
    with closing(context), logins.client(engine) as api:
        stream: Any = api.build(
            fileobj=context,
            custom_context=True,
            tag=job.tag,
            labels=dict(job.labels),
            buildargs=dict(job.arguments),
            network_mode=job.network,
            forcerm=True,
            decode=True,
        )
        tracker.follow(stream)
