"""The parcels that a Swarm node has been sent: archives of history and dependencies, which many runs need alike.

Only the first process of a job, and the node's link, can open the folder. A worker gets a copy of its own parcels.
"""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from typing import IO, Callable

FOLDER = "/kanban/parcels"
MOST_BYTES = 8 * 2**30


class NodeCache:
    def __init__(self, folder: str = FOLDER, most_bytes: int = MOST_BYTES) -> None:
        self._folder, self._most_bytes = folder, most_bytes

    def close_to_all_but(self, uid: int) -> None:
        os.chmod(self._folder, 0o700)
        os.chown(self._folder, uid, uid)

    def open(self, name: str, fetch: Callable[[IO[bytes]], object]) -> IO[bytes]:
        """Open a parcel. If the node lacks it, one job has `fetch` write it, and the others wait."""
        if kept := self._open_kept(name):
            return kept
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return self._open_kept(name) or self._add(name, fetch)
        finally:
            os.close(lock)

    def trim(self, most_bytes: int) -> None:
        """Remove the parcels that were used longest ago. A job that has one open can still read it."""
        for entry in sorted(os.scandir(self._folder), key=lambda entry: entry.stat().st_mtime_ns, reverse=True):
            most_bytes -= entry.stat().st_size
            if most_bytes < 0:
                os.unlink(entry.path)

    def _open_kept(self, name: str) -> IO[bytes] | None:
        path = os.path.join(self._folder, name)
        with suppress(FileNotFoundError):
            os.utime(path)
            return open(path, "rb")
        return None

    def _add(self, name: str, fetch: Callable[[IO[bytes]], object]) -> IO[bytes]:
        partial, path = os.path.join(self._folder, "partial"), os.path.join(self._folder, name)
        try:
            with open(partial, "wb") as file:
                fetch(file)
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave half a parcel under a whole one's name.
        except OSError:  # The disk may be full, and must not stay so for our sake.
            self.trim(0)
            raise
        os.rename(partial, path)
        parcel = open(path, "rb")  # noqa: SIM115
        self.trim(self._most_bytes)
        return parcel
