"""A board's objects on a Swarm, by name. Each call is safe to repeat."""

import base64
import math
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import docker
import requests
from docker import auth

from kanban_docker.runtimes.docker.containers import unknown_if_refused
from kanban_docker.runtimes.docker.engine import SLOW, Engine, Refused
from kanban_docker.runtimes.docker.sandbox import LABEL
from kanban_docker.runtimes.protocol import NotTheCardsFault, Unreachable

Kind = Literal["services", "secrets", "configs", "networks"]
_OVER = ("complete", "shutdown", "failed", "rejected", "orphaned", "remove")
_VIEW_LASTS = 1.0


class Node(NamedTuple):
    id: str
    hostname: str
    version: str
    is_up: bool
    takes_jobs: bool


class Task(NamedTuple):
    id: str
    node: str | None
    state: str
    error: str | None

    @property
    def is_over(self) -> bool:
        return self.state in _OVER


class View(NamedTuple):
    at: float
    nodes: dict[str, Node]
    tasks: dict[str, list[Task]]  # By their service's name, oldest first


class Cluster:
    def __init__(self, engine: Engine, instance: str) -> None:
        self._engine, self._instance = engine, instance
        self._view: View | None = None
        self._viewed_at = -math.inf
        self._viewing = threading.Lock()
        self._own_node: str | None = None

    def own_node(self) -> str:
        if not self._own_node:
            with unknown_if_refused():
                swarm = self._engine.call(lambda api: api.info())["Swarm"]
            if not swarm.get("ControlAvailable"):
                raise Unreachable(
                    f"the Docker engine at {self._engine.endpoint} is not a Swarm manager. Run `docker swarm init`."
                )
            self._own_node = str(swarm["NodeID"])
        return self._own_node

    def listed(self, kind: Kind) -> dict[str, dict[str, Any]]:
        """This board's objects of one kind, by name."""
        self.own_node()
        with unknown_if_refused():
            found = self._engine.call(lambda api: getattr(api, kind)(filters=self._ours))
        return {item.get("Spec", item)["Name"]: item for item in found}

    def create(self, kind: Kind, spec: Mapping[str, Any], image: str | None = None) -> None:
        """Create an object unless it exists. With `image`, nodes get the operator's credentials for its registry."""
        try:
            self._engine.call(lambda api: _create(api, kind, spec, image), SLOW)
        except Refused as error:
            if error.status != 409:
                raise NotTheCardsFault(f"the Swarm would not take {spec['Name']}: {error}") from error

    def store(self, kind: Literal["secrets", "configs"], name: str, content: bytes, labels: Mapping[str, str]) -> str:
        """Store a secret or a config, and return its id. One that exists keeps its content."""
        self.create(kind, {"Name": name, "Labels": labels, "Data": base64.b64encode(content).decode()})
        with unknown_if_refused():
            return str(self._engine.call(lambda api: getattr(api, f"inspect_{kind[:-1]}")(name))["ID"])

    def remove(self, kind: Kind, name: str) -> None:
        with unknown_if_refused():
            try:
                self._engine.call(lambda api: getattr(api, f"remove_{kind[:-1]}")(name), SLOW)
            except Refused as error:
                if error.status != 404:
                    raise

    def view(self, since: float = -math.inf) -> View:
        """The nodes and tasks, as of `since` or later. Callers share one view, so a thousand jobs cost two requests."""
        asked_at = time.monotonic()
        with self._viewing:
            if not self._view or self._view.at < since or self._viewed_at < asked_at - _VIEW_LASTS:
                self._view, self._viewed_at = self._look(), time.monotonic()
            return self._view

    @property
    def _ours(self) -> dict[str, Any]:
        return {"label": f"{LABEL}.instance={self._instance}"}

    def _look(self) -> View:
        self.own_node()
        at = time.monotonic()
        with unknown_if_refused():
            nodes = self._engine.call(lambda api: api.nodes())
            tasks = self._engine.call(lambda api: api.tasks(filters=self._ours))
        view = View(at, {node["ID"]: _node(node) for node in nodes}, {})
        for task in sorted(tasks, key=lambda task: str(task["CreatedAt"])):
            status = task["Status"]
            with suppress(KeyError):
                service = task["Spec"]["ContainerSpec"]["Labels"][f"{LABEL}.service"]
                found = Task(task["ID"], task.get("NodeID"), status["State"], status.get("Err"))
                if task["DesiredState"] != "remove":
                    view.tasks.setdefault(service, []).append(found)
        return view


def _create(api: docker.APIClient, kind: Kind, spec: Mapping[str, Any], image: str | None) -> None:
    """Create an object from the API's own form, since the SDK's arguments cannot express all of a job."""
    credentials = auth.get_config_header(api, auth.resolve_repository_name(image)[0]) if image else None
    headers = {"X-Registry-Auth": credentials} if credentials else {}
    reply = api.post(f"{api.base_url}/v{api.api_version}/{kind}/create", json=spec, headers=headers)
    if not reply.ok:
        docker.errors.create_api_error_from_http_exception(requests.HTTPError(response=reply))


def _node(node: Mapping[str, Any]) -> Node:
    about, is_up = node.get("Description", {}), node["Status"]["State"] != "down"
    is_usable = node["Spec"]["Availability"] == "active" and about.get("Platform", {}).get("OS") == "linux"
    version = about.get("Engine", {}).get("EngineVersion", "")
    return Node(node["ID"], about.get("Hostname", node["ID"]), version, is_up, is_up and is_usable)
