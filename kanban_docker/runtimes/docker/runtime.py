"""The runtime protocol on a Docker engine."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from typing import Any

from kanban_docker.board import wakeup
from kanban_docker.errors import KanbanError
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes import output_file, shared_folder
from kanban_docker.runtimes.docker import (
    capabilities,
    images,
    podman,
    sandbox,
    sharing,
    sidecars,
    stable_link,
    terminal,
)
from kanban_docker.runtimes.docker.containers import Containers, unknown_if_refused, unless_gone
from kanban_docker.runtimes.docker.engine import SLOW, STALLED, Engine
from kanban_docker.runtimes.docker.overlays import Overlays
from kanban_docker.runtimes.docker.recorder import Recording
from kanban_docker.runtimes.docker.sandbox import LABEL
from kanban_docker.runtimes.docker.socket_volume import SocketVolume
from kanban_docker.runtimes.protocol import (
    LOCK_VARIABLE,
    CannotStart,
    HelperExit,
    Launch,
    NotTheCardsFault,
    Observer,
    Output,
    OutputPart,
    OutputReader,
    Progress,
    RunFolder,
    Runtime,
    Usage,
    Worker,
)
from kanban_docker.workspaces import folders, layers

log = logging.getLogger(__name__)
_ALIVE = ("running", "paused", "restarting")
_SAMPLE_SECONDS = 1


class DockerRuntime(Runtime):
    def __init__(self, paths: BoardPaths, instance: str) -> None:
        self.engine = Engine()
        self._containers = Containers(self.engine)
        self._paths = paths
        self._instance = instance
        self._images: dict[images.Source, images.Image | None] = {}
        self._with_sidecars: set[int] = set()  # Runs known to have more containers than their worker's
        self._followed: set[int] = set()  # Runs whose output we have followed since they started
        self._host: sandbox.Host | None = None
        self._sharing: sharing.Sharing | None = None
        self._host_lock = threading.RLock()
        self._volume = SocketVolume(self.engine, paths, instance, self._socket_relay_config)
        self._overlays = Overlays(self.engine, paths, instance, self._chore_config)
        self._may_have_volume = False  # Until the engine has said what it is

    def name(self, run_id: int) -> str:
        """The name of a run's container. It is fixed, so a create whose reply was lost cannot make a second one."""
        return sandbox.object_name(self._instance, run_id)

    def is_ready(self, spec: RunSpec) -> bool:
        found = {source: images.find(self.engine, source) for source in self._images_for(spec)}
        self._images |= found
        if not all(found.values()):
            return False
        # An engine that no worker can run on is the lane's problem, and not a card's.
        if capabilities.is_podman(self.engine.info):
            podman.require_mountable(self._paths.root, *(path for mount in spec.mounts for path in mount))
        self.passes_sockets()
        return True

    def prepare(self, spec: RunSpec, progress: Progress) -> None:
        for source in self._images_for(spec):
            images.ensure(self.engine, source, progress)
            self._images.pop(source, None)

    def require_own_image(self, progress: Progress) -> None:
        """Build the built-in image if it is missing. Relays and the saving of commits run in it."""
        if not self._images.get(source := images.shipped("worker")):
            images.ensure(self.engine, source, progress)

    def image(self, source: images.Source) -> images.Image:
        if image := self._images.get(source) or images.find(self.engine, source):
            return image
        raise NotTheCardsFault(f"the image {source.tag} is missing. Run `kanban-docker images build`.")

    def image_id(self, spec: RunSpec) -> str:
        return self.image(images.source_of(spec)).id

    def can_mount(self, kind: layers.Kind) -> bool:
        return self._overlays.can_mount()

    def start_sidecars(self, launch: Launch, observer: Observer) -> None:
        if not launch.needs_relay:
            return
        worker = self.inspect(launch.run_id)
        if worker and worker.lock == launch.lock:
            return
        self.remove(launch.run_id)  # Services are fresh even if an earlier start was cut short.
        self._start_sidecars(self.name(launch.run_id), launch, observer)

    def start(self, launch: Launch, observer: Observer) -> Worker:
        if launch.borrowed:  # Its commits will have to be saved, though its lane may name no repository.
            self.require_own_image(log.info)
        self._open_sockets()
        name = self.name(launch.run_id)
        if launch.run_id in self._overlays.runs() and not self.inspect(launch.run_id):
            self._containers.remove(name)  # It was made but not started, and on other layers.
        config = self._config(name, launch)
        if launch.is_followed:
            self._followed.add(launch.run_id)
        record = None if launch.is_followed else partial(self._record, launch)
        return Worker("alive", self._containers.run(name, config, record), config["Image"], lock=launch.lock)

    def run_helper(self, launch: Launch, observer: Observer, read: OutputReader | None = None) -> HelperExit:
        name, give_up = f"{self.name(launch.run_id)}-helper", time.monotonic() + (launch.spec.max_runtime or math.inf)
        names = [name, sidecars.relay_name(name)] if launch.needs_relay else [name]
        for leftover in names:  # From a dispatcher that did not see it through.
            self._containers.remove(leftover)
        if images.source_of(launch.spec) == images.shipped("worker"):
            self.require_own_image(log.info)
        if launch.needs_relay:
            self._start_sidecars(name, launch, observer)
        self._containers.run(name, self._config(name, launch))
        reader = threading.Thread(target=self._pass_output, args=(name, read), daemon=True)
        reader.start()
        while (status := self._containers.wait(name, 1)) is None:
            if time.monotonic() >= give_up or not observer.is_wanted():
                self._containers.kill(name, "KILL")
                break
        reader.join(SLOW)
        output = "" if status == 0 else self._containers.last_output(name)
        for finished in names:
            self._containers.remove(finished)
        reader.join(SLOW)  # Removal ends its stream.
        return HelperExit(status, output)

    def open_shell(self, launch: Launch, command: list[str]) -> int:
        name = self.name(launch.run_id)
        try:
            return terminal.attach(self.engine, name, self._config(name, launch), command)
        finally:
            self._overlays.remove(launch.run_id)

    def failed_service(self, run_id: int, spec: RunSpec) -> str | None:
        return sidecars.failed_service(self._containers, self.name(run_id), spec.services, [])

    def list_workers(self) -> dict[int, bool]:
        alive = dict.fromkeys(self._overlays.runs(), False)
        for run_id, name, state in self._list():
            alive[run_id] = alive.get(run_id, False) or (name == self.name(run_id) and state in _ALIVE)
            if name != self.name(run_id):
                self._with_sidecars.add(run_id)
        self._needs_own_image()  # So that `close` clears away what an earlier dispatcher had to leave.
        return alive

    def inspect(self, run_id: int) -> Worker | None:
        found = self._containers.inspect(self.name(run_id))
        if not found:
            return None
        is_followed = run_id in self._followed or self._is_recorded(run_id, found)
        return _worker(found, may_lack_start=not is_followed)

    def output(self, run_id: int, part: OutputPart) -> Output:
        if part == "follow":  # Only `serve` follows: this is how it adopts a live worker.
            with suppress(CannotStart):  # Its output can be had even if the probe fails.
                if self._uses_volume():
                    self._volume.keep_open()
        recording, name = self._recording(run_id), self.name(run_id)
        if recording.path.exists() and self._is_recorded(run_id, self._containers.inspect(name)):
            yield from output_file.read(recording.path, part, recording.is_running)
        else:
            yield from self._containers.output(name, part)

    def usage(self, run_id: int) -> Usage | None:
        def sample() -> Any:
            return self.engine.call(lambda api: api.stats(self.name(run_id), stream=False, one_shot=True), SLOW)

        with unless_gone():  # Docker would take both samples for us, but Podman would not.
            before = sample()
            time.sleep(_SAMPLE_SECONDS)
            return _usage(before, sample())
        return None

    def stop(self, run_id: int, *, force: bool) -> None:
        self._containers.kill(self.name(run_id), "KILL" if force else "TERM")

    def interrupt(self, run_id: int) -> None:
        self._containers.kill(self.name(run_id), "USR1")

    def remove(self, run_id: int) -> None:
        self._containers.remove(self.name(run_id))
        self._followed.discard(run_id)
        if run_id in self._with_sidecars:
            names = [name for _, name, _ in self._list(f"{LABEL}.run={run_id}")]
            for name in sorted(names, key=sidecars.is_relay):  # Podman keeps a relay while others use its network.
                self._containers.remove(name)
            self._with_sidecars.discard(run_id)
        self._overlays.remove(run_id)

    def watch(self, changed: Callable[[int], None]) -> None:
        wanted: dict[str, Any] = {"label": f"{LABEL}.instance={self._instance}", "type": "container", "event": "die"}
        with unknown_if_refused(), self.engine.client(STALLED) as api:
            for event in api.events(filters=wanted, decode=True):
                if (run := event["Actor"]["Attributes"].get(f"{LABEL}.run", "")).isdecimal():
                    changed(int(run))

    def close(self) -> None:
        if self._may_have_volume:
            self._volume.close()
        self.engine.close()

    def passes_sockets(self) -> bool:
        """Whether a Unix socket works through a bind mount. Raises CannotStart if no worker can run on this engine."""
        with self._host_lock, unknown_if_refused():
            if self._sharing is None and capabilities.is_native(self.engine.info):
                self._sharing = sharing.Sharing()
            elif self._sharing is None:
                host = sandbox.Host.of(self._instance, self.engine.info)
                self._sharing = sharing.probe(self.engine, self._paths, host, self.image(images.shipped("worker")))
            if self._sharing.problem:
                raise NotTheCardsFault(self._sharing.problem)
            return self._sharing.passes_sockets

    def _uses_volume(self) -> bool:
        return self._needs_own_image() and capabilities.uses_socket_volume(self.passes_sockets())

    def _needs_own_image(self) -> bool:
        with unknown_if_refused():
            self._may_have_volume = capabilities.needs_own_image(self.engine.info)
        return self._may_have_volume

    def _images_for(self, spec: RunSpec) -> list[images.Source]:
        own = [images.shipped("worker")] if self._needs_own_image() else []
        return list(dict.fromkeys([*images.needed_by(spec), *own]))

    def _open_sockets(self) -> None:
        """Start the socket volume's relay if it is needed, but only under `serve`, which answers on the sockets."""
        if self._uses_volume() and wakeup.is_served(self._paths):
            self._volume.require_open()

    def _socket_relay_config(self) -> dict[str, Any]:
        return sandbox.socket_relay_config(self._paths, self._host_facts(), self.image(images.shipped("worker")))

    def _chore_config(self) -> dict[str, Any]:
        return sandbox.chore_config(self._paths, self._host_facts(), self.image(images.shipped("worker")))

    def _config(self, name: str, launch: Launch) -> dict[str, Any]:
        protected = folders.sandbox(self._paths, launch.workspace, read_only=launch.read_only)
        if sandbox.has_stable_link(launch):
            stable_link.lay_out(launch)
        image = self.image(images.source_of(launch.spec))
        network = f"container:{sidecars.relay_name(name)}" if launch.needs_relay else None
        config = sandbox.container_config(launch, self._paths, self._host_facts(), image, protected, network)
        return self._overlays.add_to(config, launch)

    def _start_sidecars(self, name: str, launch: Launch, observer: Observer) -> None:
        self.require_own_image(log.info)  # The card may need a relay where its lane did not.
        self._open_sockets()
        self._with_sidecars.add(launch.run_id)
        sidecars.start(self._containers, name, launch, observer, self._paths, self._host_facts(), self.image)

    def _pass_output(self, name: str, read: OutputReader | None) -> None:
        if read:
            with suppress(KanbanError, OSError), closing(self._containers.output(name, "follow")) as chunks:
                read(chunks)

    def _recording(self, run_id: int) -> Recording:
        return Recording(RunFolder.of(self._paths, run_id).root / "output")

    def _record(self, launch: Launch, container: str) -> None:
        with self.engine.client(SLOW) as api:
            stream: Any = api.attach_socket(container, {"stdout": 1, "stderr": 1, "stream": 1})
        with closing(stream._response):
            if type(attached := getattr(stream, "_sock", stream)) is socket.socket:  # TLS and SSH cannot be handed on.
                self._recording(launch.run_id).start(attached, sandbox.log_size(launch.spec))

    def _is_recorded(self, run_id: int, container: Mapping[str, Any] | None) -> bool:
        """Whether a recorder has all the output so far."""
        recording = self._recording(run_id)
        if not recording.path.exists():
            return False
        if container is None:
            return True
        if container["State"]["Status"] in _ALIVE:
            return recording.is_running()
        return recording.is_whole(datetime.fromisoformat(container["State"]["FinishedAt"]).timestamp(), SLOW)

    def _list(self, *labels: str) -> list[tuple[int, str, str]]:
        """The run, name and state of each of this board's containers."""
        wanted: dict[str, Any] = {"label": [f"{LABEL}.instance={self._instance}", *labels]}
        with unknown_if_refused():
            found = self.engine.call(lambda api: api.containers(all=True, filters=wanted))
        listed = (
            (item["Labels"].get(f"{LABEL}.run", ""), name[1:], item["State"])
            for item in found
            for name in item["Names"]
        )
        # Labels alone are not proof: they are copied to containers of an image committed from one of ours.
        return [
            (int(run), name, state)
            for run, name, state in listed
            if run.isdecimal() and f"{name}-".startswith(f"{self.name(int(run))}-")
        ]

    def _host_facts(self) -> sandbox.Host:
        with self._host_lock, unknown_if_refused():
            if self._host is None:
                host = sandbox.Host.of(self._instance, self.engine.info)
                for name, text in sandbox.account_files(host).items():
                    shared_folder.publish(self._paths.shared / name, text.encode())
                self._host = host._replace(has_socket_volume=self._uses_volume())
            return self._host


def _worker(container: Mapping[str, Any], *, may_lack_start: bool) -> Worker | None:
    state = container["State"]
    if state["Status"] == "created":
        return None
    problem = "the container was removed" if state["Status"] in ("removing", "dead") else state["Error"] or None
    alive = state["Status"] in _ALIVE
    environment = images.environment(container["Config"])
    return Worker(
        "alive" if alive else "exited",
        handle=container["Id"],
        image_id=container["Image"],
        started_at=datetime.fromisoformat(state["StartedAt"]).timestamp(),
        exit_code=None if alive or problem else state["ExitCode"],
        out_of_memory=state["OOMKilled"],
        problem=problem,
        environment=environment,
        lock=environment.get(LOCK_VARIABLE, ""),
        may_lack_start=may_lack_start,
    )


def _usage(before: Mapping[str, Any], now: Mapping[str, Any]) -> Usage | None:
    if not all("usage" in sample["memory_stats"] for sample in (before, now)):
        return None
    elapsed = datetime.fromisoformat(now["read"]) - datetime.fromisoformat(before["read"])
    nanoseconds = now["cpu_stats"]["cpu_usage"]["total_usage"] - before["cpu_stats"]["cpu_usage"]["total_usage"]
    memory = now["memory_stats"]
    details = memory.get("stats") or {}
    cache = details.get("total_inactive_file", details.get("inactive_file", 0))  # cgroup v1, then v2
    return Usage(100 * nanoseconds / 1e9 / elapsed.total_seconds(), memory["usage"] - cache)
