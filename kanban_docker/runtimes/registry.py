"""Finds a runtime by name, and loads only those that a board uses."""

import threading
from collections.abc import Callable, Mapping
from typing import cast

from kanban_docker.board import identity
from kanban_docker.board.store import Board
from kanban_docker.lanes.runtime_kinds import LOCAL_CONTAINERS, family
from kanban_docker.lanes.settings import Machine
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.docker.capabilities import forced_route
from kanban_docker.runtimes.protocol import Runtime
from kanban_docker.runtimes.pull import PullRuntime
lazy from kanban_docker.runtimes.docker.runtime import DockerRuntime
lazy from kanban_docker.runtimes.process.runtime import ProcessRuntime
lazy from kanban_docker.runtimes.swarm.runtime import SwarmRuntime


class Runtimes:
    def __init__(self, board: Board, spawn_fns: Mapping[str, Callable[..., int | None]] | None = None) -> None:
        forced_route()  # Refuse a mistake now: inside a pass, it would be tried again for ever.
        self._paths = board.paths
        self._instance = identity.instance(board)
        self._spawn_fns = spawn_fns or {}
        self._loaded: dict[str, Runtime] = {}
        self._lock = threading.RLock()

    def __getitem__(self, name: str) -> Runtime:
        with self._lock:
            if (key := family(name)) not in self._loaded:
                self._loaded[key] = self._load(key)
            return self._loaded[key]

    @property
    def local_containers(self) -> Runtime:
        return self[LOCAL_CONTAINERS]

    @property
    def docker(self) -> DockerRuntime:
        return cast("DockerRuntime", self["docker"])

    @property
    def swarm(self) -> SwarmRuntime:
        return cast("SwarmRuntime", self["swarm"])

    def sockets(self, spec: RunSpec) -> list[str]:
        """The engine's socket, which the lane's workers must never be given."""
        return [self.docker.engine.endpoint.removeprefix("unix://")] if spec.in_container else []

    def engine_machine(self) -> Machine | None:
        """The size of the engine's machine, if an engine is in use and has said. This never waits."""
        info = self.docker.engine.known_info if "docker" in self._loaded else None
        return Machine(info["NCPU"], info["MemTotal"]) if info and info.get("MemTotal") else None

    def drop_records(self, run_id: int) -> None:
        """End whatever worker a run's folder has on record, before the folder goes. It asks no engine."""
        self["process"].remove(run_id)
        if "swarm" in self._loaded:
            self.swarm.jobs.discard(run_id)

    def close(self) -> None:
        for runtime in reversed(self._loaded.values()):  # A later one may use an earlier.
            runtime.close()

    def _load(self, name: str) -> Runtime:
        if name == "docker":
            return DockerRuntime(self._paths, self._instance)
        if name == "swarm":
            return SwarmRuntime(self._paths, self._instance, self.docker)
        if name == "process":
            return ProcessRuntime(self._paths, self._instance, self._spawn_fns)
        return PullRuntime()
