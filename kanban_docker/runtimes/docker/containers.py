"""Single containers, by name. Each call is safe to repeat, and a missing container is no error."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import requests

from kanban_docker.runtimes.docker import capabilities, podman, streams
from kanban_docker.runtimes.docker.engine import SLOW, Engine, Refused
from kanban_docker.runtimes.docker.sandbox import CLAIM_LABEL
from kanban_docker.runtimes.protocol import CannotStart, Output, OutputPart, Unreachable

_TAIL_LINES = 200


@contextmanager
def unknown_if_refused() -> Iterator[None]:
    """Raise an error of the engine's as Unreachable, since it says nothing about the worker."""
    try:
        yield
    except Refused as error:
        raise Unreachable(f"the Docker engine reported an error: {error}") from error


@contextmanager
def unless_gone() -> Iterator[None]:
    """Pass over a container that is missing (404), or stopped or being removed (409)."""
    with unknown_if_refused():
        try:
            yield
        except Refused as error:
            if error.status not in (404, 409):
                raise


class Containers:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def run(self, name: str, config: dict[str, Any], before_start: Callable[[str], None] | None = None) -> str:
        """Create and start a container, unless that has been done. Return its id."""
        try:
            made = self._create_or_find(name, config)
            if "State" in made and made["State"]["Status"] != "created":
                return str(made["Id"])
            if before_start:
                before_start(made["Id"])
            # Never retried: starting a container that has exited would run it again.
            with self._engine.client(SLOW) as api:
                api.start(made["Id"])
        except Refused as error:
            raise CannotStart(f"the engine would not start the container: {error}") from error
        return str(made["Id"])

    def create(self, name: str, config: dict[str, Any]) -> str:
        """Create a container, and return its id. Raises Refused."""
        if capabilities.is_podman(self._engine.info):
            config = podman.adapt(config)
            with self._engine.client(SLOW) as api:
                for volume in podman.volumes(config):
                    api.create_volume(**volume)
        return str(self._engine.call(lambda api: api.create_container_from_config(config, name), SLOW)["Id"])

    def _create_or_find(self, name: str, config: dict[str, Any]) -> dict[str, Any]:
        """Create a container, or find the one made for the same claim. One made for another is replaced."""
        for _ in range(2):
            try:
                return {"Id": self.create(name, config)}
            except Refused as error:
                if error.status != 409 and "is already in use" not in str(error):  # Podman's status is 500.
                    raise
            if not (found := self.inspect(name)):
                break
            if found["Config"]["Labels"].get(CLAIM_LABEL) == config["Labels"].get(CLAIM_LABEL):
                return found
            self.remove(name)
        raise Unreachable(f"the engine is still creating or removing {name}.")

    def inspect(self, name: str) -> dict[str, Any] | None:
        with unless_gone():
            return dict(self._engine.call(lambda api: api.inspect_container(name), SLOW))
        return None

    def wait(self, name: str, timeout: int) -> int | None:
        """Wait for the container to exit. Return its status, or None if it still runs."""
        with unknown_if_refused(), self._engine.client(SLOW) as api:
            try:
                return int(api.wait(name, timeout=timeout)["StatusCode"])
            except requests.Timeout, requests.ConnectionError:  # A timeout after the headers is the latter.
                pass
        state = (self.inspect(name) or {}).get("State", {})
        return None if state.get("Running") else int(state.get("ExitCode", -1))

    def execute(self, name: str, command: list[str]) -> str | None:
        """Run a command in the container. Return its output, or None if the container does not run."""
        with unless_gone(), self._engine.client(SLOW) as api:
            return bytes(api.exec_start(api.exec_create(name, command, stderr=False)["Id"])).decode(errors="replace")
        return None

    def output(self, name: str, part: OutputPart) -> Output:
        """What the engine's log of the container holds."""
        wanted = {"stdout": 1, "stderr": 1, "follow": int(part == "follow")}
        lines = _TAIL_LINES if part == "tail" else "all"
        with unless_gone(), self._engine.client(SLOW) as client:
            api: Any = client  # Only its private calls give the reply unparsed.
            reply = api._get(api._url("/containers/{0}/logs", name), params={**wanted, "tail": lines}, stream=True)
            with closing(reply):
                api._raise_for_status(reply)
                if not reply.raw.chunked:
                    yield from streams.without_frames(reply.iter_content(None))
                    return
                if part == "follow":
                    api._disable_socket_timeout(api._get_raw_response_socket(reply))
                blocks = iter(lambda: reply.raw._fp.fp.read1(2**18), b"")
                try:
                    yield from streams.without_frames(streams.without_chunking(blocks))
                except (OSError, EOFError) as error:
                    raise Unreachable(f"the Docker engine broke off the output of {name}: {error}.") from error

    def kill(self, name: str, signal: str) -> None:
        with unless_gone():
            self._engine.call(lambda api: api.kill(name, signal), SLOW)

    def last_output(self, name: str) -> str:
        with unless_gone():
            return self._engine.call(lambda api: api.logs(name, tail=100), SLOW).decode(errors="replace").strip()
        return ""

    def remove(self, name: str) -> None:
        with unless_gone():
            self._engine.call(lambda api: api.remove_container(name, v=True, force=True), SLOW)
