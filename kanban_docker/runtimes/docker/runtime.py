"""The runtime protocol on a Docker engine."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, Literal

from kanban_docker.home import BoardPaths
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.docker import images, sandbox
from kanban_docker.runtimes.docker.engine import SLOW, STALLED, Engine, Refused
from kanban_docker.runtimes.docker.sandbox import LABEL
from kanban_docker.runtimes.protocol import CannotStart, Launch, Output, Progress, Unreachable, Usage, Worker
from kanban_docker.workspaces import folders

_ALIVE = ("running", "paused", "restarting")
_TAIL_LINES = 200


class DockerRuntime:
    def __init__(self, paths: BoardPaths, instance: str) -> None:
        self.engine = Engine()
        self._paths = paths
        self._instance = instance
        self._ours: dict[str, Any] = {"label": f"{LABEL}.instance={instance}"}
        self._images: dict[images.Source, images.Image | None] = {}
        self._host: sandbox.Host | None = None
        self._host_lock = threading.Lock()

    def name(self, run_id: int) -> str:
        """Fixed, so that a create whose reply was lost cannot make a second container."""
        return f"kanban-{self._instance}-{run_id}"

    def is_ready(self, lane: Lane) -> bool:
        source = images.source_of(lane)
        self._images[source] = images.find(self.engine, source)
        return self._images[source] is not None

    def prepare(self, lane: Lane, progress: Progress) -> None:
        images.fetch(self.engine, images.source_of(lane), progress)

    def config(self, launch: Launch) -> dict[str, Any]:
        source = images.source_of(launch.lane)
        image = self._images.get(source) or images.find(self.engine, source)
        if image is None:
            raise CannotStart(f"the image {source.tag} is missing. Run `kanban-docker images build`.")
        protected = folders.sandbox(self._paths, launch.workspace, read_only=launch.read_only)
        return sandbox.container_config(launch, self._paths, self._know_host(), image, protected)

    def start(self, launch: Launch) -> Worker:
        config, name = self.config(launch), self.name(launch.run_id)
        try:
            made: Any
            try:
                made = self.engine.call(lambda api: api.create_container_from_config(config, name), SLOW)
            except Refused as error:
                if error.status != 409:
                    raise
                if not (made := self._inspect(launch.run_id)):
                    raise Unreachable(f"the engine is still creating {name}.") from error
                if worker := _worker(made):
                    return worker
            # Never retried: starting a container that has exited would run it again.
            with self.engine.client(SLOW) as api:
                api.start(made["Id"])
        except Refused as error:
            raise CannotStart(f"the engine would not start the container: {error}") from error
        return Worker("alive", made["Id"], config["Image"])

    def errand(self, launch: Launch) -> tuple[int, str]:
        """Run a short job for a run to its end, in a container of its own. Return its status and last output."""
        config, name = self.config(launch), f"{self.name(launch.run_id)}-errand"
        self._remove(name)  # One that an earlier dispatcher did not see through.
        with _unknown_if_refused(), self.engine.client(SLOW) as api:
            api.start(api.create_container_from_config(config, name))
            status = api.wait(name, timeout=int(STALLED))["StatusCode"]
            output = api.logs(name, tail=10) if status else b""
        self._remove(name)
        return status, output.decode(errors="replace").strip()[-2000:]

    def survey(self) -> dict[int, bool]:
        with _unknown_if_refused():
            found = self.engine.call(lambda api: api.containers(all=True, filters=self._ours))
        # A name is unique; labels are also copied to containers of an image committed from one of ours.
        runs = ((item["Labels"].get(f"{LABEL}.run", ""), item) for item in found)
        return {
            int(run): item["State"] in _ALIVE
            for run, item in runs
            if run.isdecimal() and f"/{self.name(int(run))}" in item["Names"]
        }

    def inspect(self, run_id: int) -> Worker | None:
        found = self._inspect(run_id)
        return _worker(found) if found else None

    def output(self, run_id: int, part: Literal["all", "follow", "tail"]) -> Output:
        with _unless_gone(), self.engine.client(SLOW) as api:
            lines: Any = _TAIL_LINES if part == "tail" else "all"
            stream = api.logs(self.name(run_id), stream=True, follow=part == "follow", tail=lines)
            try:
                yield from stream
            except GeneratorExit:
                with suppress(OSError, AttributeError):  # The SDK's close fails on a stream that has ended.
                    stream.close()
                raise

    def usage(self, run_id: int) -> Usage | None:
        with _unless_gone():
            stats: Any = self.engine.call(lambda api: api.stats(self.name(run_id), stream=False), SLOW)
            return _usage(stats)
        return None

    def stop(self, run_id: int, *, force: bool) -> None:
        with _unless_gone():
            self.engine.call(lambda api: api.kill(self.name(run_id), "KILL" if force else "TERM"), SLOW)

    def remove(self, run_id: int) -> None:
        self._remove(self.name(run_id))

    def watch(self, changed: Callable[[int], None]) -> None:
        with _unknown_if_refused(), self.engine.client(STALLED) as api:
            for event in api.events(filters={**self._ours, "type": "container", "event": "die"}, decode=True):
                if (run := event["Actor"]["Attributes"].get(f"{LABEL}.run", "")).isdecimal():
                    changed(int(run))

    def close(self) -> None:
        self.engine.close()

    def _remove(self, name: str) -> None:
        with _unless_gone():
            self.engine.call(lambda api: api.remove_container(name, v=True, force=True), SLOW)

    def _inspect(self, run_id: int) -> dict[str, Any] | None:
        with _unless_gone():
            return dict(self.engine.call(lambda api: api.inspect_container(self.name(run_id)), SLOW))
        return None

    def _know_host(self) -> sandbox.Host:
        with self._host_lock, _unknown_if_refused():
            if self._host is None:
                host = sandbox.Host.of(self._instance, self.engine.info)
                for name, text in sandbox.account_files(host).items():
                    shared_folder.publish(self._paths.shared / name, text.encode())
                self._host = host
            return self._host


@contextmanager
def _unknown_if_refused() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Unreachable(f"the Docker engine reported an error: {error}") from error


@contextmanager
def _unless_gone() -> Iterator[None]:
    """Pass over a container that is missing (404), or stopped or being removed (409)."""
    with _unknown_if_refused():
        try:
            yield
        except Refused as error:
            if error.status not in (404, 409):
                raise


def _worker(container: Mapping[str, Any]) -> Worker | None:
    state = container["State"]
    if state["Status"] == "created":
        return None
    problem = "the container was removed" if state["Status"] in ("removing", "dead") else state["Error"] or None
    alive = state["Status"] in _ALIVE
    return Worker(
        "alive" if alive else "exited",
        handle=container["Id"],
        image_id=container["Image"],
        started_at=datetime.fromisoformat(state["StartedAt"]).timestamp(),
        exit_code=None if alive or problem else state["ExitCode"],
        out_of_memory=state["OOMKilled"],
        problem=problem,
        environment=images.environment(container["Config"]),
    )


def _usage(stats: Mapping[str, Any]) -> Usage | None:
    now, before, memory = stats["cpu_stats"], stats["precpu_stats"], stats["memory_stats"]
    elapsed = now.get("system_cpu_usage", 0) - before.get("system_cpu_usage", 0)
    if elapsed <= 0 or "usage" not in memory:
        return None
    used = now["cpu_usage"]["total_usage"] - before["cpu_usage"]["total_usage"]
    details = memory.get("stats") or {}
    cache = details.get("total_inactive_file", details.get("inactive_file", 0))  # cgroup v1, then v2
    return Usage(100 * used / elapsed * now["online_cpus"], memory["usage"] - cache)
