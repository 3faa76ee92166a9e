"""Copies a run's output into its card's log: masked, capped, and exactly once across restarts."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from kanban_docker.board.claims import Claim
from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.protocol import TAIL_BYTES, Runtime

_CUT = b"\n[kanban-docker: output was left out here; the last lines follow when the run ends]\n"
_BYTES_PER_LINE = 50  # Lines are capped too: each costs far more to read than its bytes do.
_HEAD_START = 0.5
_QUOTED_BYTES, _QUOTED_LINES = 2000, 20


class Sieve(Protocol):
    """Turns output into what may be stored. Unless it is `complete`, an unfinished ending is held back."""

    def __call__(self, chunks: Iterable[bytes], *, complete: bool) -> Iterator[bytes]: ...


def next_offset(log: Path, cap: int) -> int:
    """Where a new run's output will start. A log that is full is first set aside as `.log.1`."""
    size = log.stat().st_size if log.exists() else 0
    if size < cap:
        return size
    log.replace(log.with_suffix(".log.1"))
    return 0


class RunLog:
    """Each copy replays the output from its start, and writes only what the file does not have yet."""

    def __init__(self, path: Path, claim: Claim, cap: int, runtime: Runtime, sieve: Sieve) -> None:
        self._path, self._claim, self._cap = path, claim, cap
        self._runtime, self._sieve = runtime, sieve
        self._header = f"\n--- {claim.step or 'run'} {claim.run_id} ---\n".encode() if claim.log_offset else b""
        self._writing = threading.Lock()
        self._follower: threading.Thread | None = None
        self._sealed = threading.Event()
        self._is_cut = False

    @property
    def needs_follower(self) -> bool:
        return not self._is_cut and not (self._follower and self._follower.is_alive())

    def follow(self) -> None:
        if self.needs_follower:
            self._follower = threading.Thread(target=self._follow, daemon=True)
            self._follower.start()

    def catch_up(self) -> None:
        with closing(self._runtime.output(self._claim.run_id, "all")) as chunks:
            self._copy(self._sieve(chunks, complete=False), final=False)

    def seal(self) -> None:
        """Stop following. Nothing but `finish` writes after this."""
        with self._writing:
            self._sealed.set()

    def finish(self) -> str:
        """Complete the log of a worker that has ended, and return its last lines."""
        self.seal()
        if not self._is_cut:
            with closing(self._runtime.output(self._claim.run_id, "all")) as chunks:
                self._copy(self._sieve(chunks, complete=True), final=True)
        if self._is_cut:
            ending = b"".join(self._sieve(self._runtime.output(self._claim.run_id, "tail"), complete=True))
            if not self._last_bytes(TAIL_BYTES).endswith(ending[-TAIL_BYTES:]):
                with open(self._path, "ab") as file:
                    file.write(ending[-TAIL_BYTES:])
        scale = 10 if self._claim.step in ("check", "land") else 1  # A failing test suite has more to say.
        lines = self._last_bytes(scale * _QUOTED_BYTES).decode(errors="replace").strip().splitlines()
        return "\n".join(lines[-scale * _QUOTED_LINES :])

    def _follow(self) -> None:
        # A short run is over before following it would pay. Whatever is missed here, `finish` fetches.
        if not self._sealed.wait(_HEAD_START):
            with suppress(KanbanError, OSError), closing(self._runtime.output(self._claim.run_id, "follow")) as chunks:
                self._copy(self._sieve(chunks, complete=False), final=False)

    def _copy(self, chunks: Iterable[bytes], *, final: bool) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with open(self._path, "ab", buffering=0) as target, open(self._path, "rb") as stored:
            stored.seek(self._claim.log_offset)
            for chunk in itertools.chain([self._header], self._capped(chunks)):
                with self._writing:
                    if self._sealed.is_set() and not final:
                        return
                    known = stored.read(len(chunk))
                    if chunk is _CUT or not chunk.startswith(known):  # Or the runtime has dropped the start.
                        self._is_cut = True
                        if _CUT not in self._last_bytes(TAIL_BYTES + len(_CUT)):
                            target.write(_CUT)
                        return
                    if len(known) < len(chunk):
                        target.write(chunk[len(known) :])
                        stored.seek(0, 2)

    def _capped(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        room, lines = self._cap, max(self._cap // _BYTES_PER_LINE, 10_000)
        for chunk in chunks:
            yield chunk[:room]
            room, lines = room - len(chunk), lines - chunk.count(b"\n")
            if room < 0 or lines < 0:
                yield _CUT
                return

    def _last_bytes(self, count: int) -> bytes:
        """The end of this run's part of the log."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            file.seek(max(self._claim.log_offset + len(self._header), file.seek(0, 2) - count))
            return file.read()
        return b""
