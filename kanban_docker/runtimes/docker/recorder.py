"""Records a container's output when no dispatcher stays to follow it, since the engine's log drops the start.

Run as a program, with the attached socket as stdin and the locked output file as stdout. It ends with the container.
"""

import fcntl
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kanban_docker.guest import spool
from kanban_docker.runtimes.docker import streams

_CLOCK_SLACK = 2.0  # An engine in a VM has a clock of its own.


class Recording(NamedTuple):
    path: Path

    @property
    def end_mark(self) -> Path:
        return self.path.with_suffix(".ended")

    def start(self, attached: socket.socket, limit: int) -> None:
        self.end_mark.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        with open(self.path, "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # The recorder inherits the lock, and holds it while it lives.
            command = [sys.executable, "-P", "-m", __name__, str(self.path), str(limit)]
            subprocess.run(command, stdin=attached.fileno(), stdout=file, stderr=subprocess.DEVNULL, cwd="/")

    def is_running(self) -> bool:
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def is_whole(self, finished_at: float, timeout: float) -> bool:
        """Whether it lasted until its container finished. Waits for the recorder to write the last of it."""
        give_up = time.monotonic() + timeout
        while self.is_running() and time.monotonic() < give_up:
            time.sleep(0.01)
        return self.end_mark.exists() and self.end_mark.stat().st_mtime >= finished_at - _CLOCK_SLACK


def _receive(attached: socket.socket) -> Iterator[bytes]:
    attached.settimeout(5)
    while os.fstat(sys.stdout.fileno()).st_nlink:  # The engine never hangs up on a container that did not start.
        with suppress(TimeoutError):
            if not (block := attached.recv(2**18)):
                return
            yield block


def main() -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    output = streams.without_frames(_receive(socket.socket(fileno=sys.stdin.fileno())))
    for chunk in spool.keep_ends(output, int(sys.argv[2])):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    Recording(Path(sys.argv[1])).end_mark.touch()


if __name__ == "__main__":
    main()
