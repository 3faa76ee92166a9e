"""The board's sockets in a named volume, for engines whose bind mounts cannot carry them.

A relay container listens there, and passes connections back over its stdin and stdout. So it needs no network, and we
open no port. It ends with the dispatcher; the volume stays while workers have it, and the next relay listens there.
"""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from docker.utils.socket import STDOUT, SocketError, frames_iter

from kanban_docker.errors import KanbanError
from kanban_docker.guest.tunnel import READY, Tunnel
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.docker import sandbox
from kanban_docker.runtimes.docker.containers import Containers
from kanban_docker.runtimes.docker.engine import QUICK, SLOW, Engine, Refused
from kanban_docker.runtimes.protocol import NotTheCardsFault, Unreachable
from kanban_docker.sockets import socket_address

log = logging.getLogger(__name__)
_PAUSE = 1.0


class SocketVolume:
    def __init__(self, engine: Engine, paths: BoardPaths, instance: str, config: Callable[[], dict[str, Any]]) -> None:
        self._engine, self._paths, self._config = engine, paths, config
        self._name = sandbox.volume_name(instance)  # The relay's too
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._lock = threading.Lock()
        self._settled, self._closing = threading.Event(), threading.Event()
        self._problem: Exception | None = None
        self._link: socket.socket | None = None

    def keep_open(self) -> None:
        """Run the relay from now on, and replace it if it ends. For the serving dispatcher only."""
        with self._lock:
            if not (self._keeper.ident or self._closing.is_set()):
                self._keeper.start()

    def require_open(self) -> None:
        self.keep_open()
        if not self._settled.wait(SLOW):
            raise NotTheCardsFault("the socket relay did not start in time.")
        if problem := self._problem:
            kind = Unreachable if isinstance(problem, Unreachable) else NotTheCardsFault
            raise kind(f"the socket relay did not start: {problem}")

    def close(self) -> None:
        """Remove the relay and the volume. The engine keeps another process's running relay, and a volume in use."""
        with self._lock:
            self._closing.set()
            if self._link:
                with suppress(OSError):
                    self._link.shutdown(socket.SHUT_RDWR)
        if is_ours := bool(self._keeper.ident):
            self._keeper.join(QUICK)
        with suppress(Unreachable), self._engine.client(QUICK) as api:
            with suppress(OSError):  # The SDK's errors are these too.
                api.remove_container(self._name, force=is_ours)
            with suppress(OSError):
                api.remove_volume(self._name)

    def _keep(self) -> None:
        while not self._closing.is_set():
            try:
                self._run_relay()
            except (KanbanError, OSError, SocketError, RuntimeError) as error:
                if not self._closing.is_set() and str(error) != str(self._problem):
                    log.warning("the socket relay is down: %s", error)
                self._problem = error
                self._settled.set()
            self._closing.wait(_PAUSE)

    def _run_relay(self) -> None:
        config = self._config()
        Containers(self._engine).remove(self._name)
        made = Containers(self._engine).create(self._name, config)
        with self._engine.client(SLOW) as api:
            # Before the start, so that nothing it says is missed.
            stream: Any = api.attach_socket(made, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        with closing(stream._response):
            link = getattr(stream, "_sock", stream)
            link.settimeout(None)
            with self._lock:
                if self._closing.is_set():
                    return
                self._link = link
            with self._engine.client(SLOW) as api:
                api.start(made)
            Tunnel(link.sendall).run(self._stdout(link), self._dial)

    def _stdout(self, link: socket.socket) -> Iterator[bytes]:
        said = b""
        for source, content in frames_iter(link, tty=False):
            if source == STDOUT:
                yield content
            elif (said := (said + content)[-2000:]) == READY:
                self._problem = None
                self._settled.set()
        if not said.startswith(READY):
            raise Refused(500, said.decode(errors="replace").strip() or "it ended at once.")
        self._settled.clear()  # Starts wait for its replacement.

    def _dial(self, name: str) -> socket.socket:
        if name not in (path.name for path in sandbox.sockets(self._paths).values()):
            raise ConnectionRefusedError(name)
        connection, path = socket.socket(socket.AF_UNIX), self._paths.shared / name
        try:
            with socket_address(path) as address:
                connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection
