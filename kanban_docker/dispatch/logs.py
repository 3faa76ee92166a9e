"""Copies a run's output into its card's log: masked, capped, and exactly once across restarts."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from kanban_docker.board import log_files
from kanban_docker.board.claims import Claim
from kanban_docker.board.log_files import CardLog, Entry, Span
from kanban_docker.errors import KanbanError
from kanban_docker.guest import spool
from kanban_docker.guest.spool import TAIL_BYTES
from kanban_docker.runtimes.protocol import Runtime
from kanban_docker.units import format_size

_FOLLOW_AFTER = 0.5
_QUOTED_BYTES, _QUOTED_LINES = 2000, 20


class OutputFilter(Protocol):
    """Turns output into what may be stored. Unless it is `complete`, an unfinished ending is held back."""

    def __call__(self, chunks: Iterable[bytes], *, complete: bool) -> Iterator[bytes]: ...


def next_offset(log: Path, cap: int) -> int:
    """Where a new run's output will start. A log that is full is first set aside."""
    card_log = CardLog(log)
    if card_log.size() >= cap:
        with suppress(OSError):  # If the log cannot be used at all, the run's start will say so.
            card_log.set_aside()
    return card_log.size()


class RunLog:
    """One run's part of its card's log. Each copy replays the output, and writes only what the file lacks."""

    def __init__(self, path: Path, claim: Claim, cap: int, runtime: Runtime, output_filter: OutputFilter) -> None:
        self._log, self._claim, self._cap = CardLog(path), claim, cap
        self._runtime, self._filter = runtime, output_filter
        self._entry: Entry | None = None
        self._writing = threading.RLock()
        self._follower: threading.Thread | None = None
        self._sealed = threading.Event()

    @property
    def needs_follower(self) -> bool:
        is_cut = self._entry is not None and self._entry.gap_end is not None
        return not is_cut and not (self._follower and self._follower.is_alive())

    def open(self) -> Entry:
        """Find the run's place in the log, or make it. Raises OSError if the log cannot be written."""
        with self._writing:
            self._log.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._log.path, "ab") as file:
                entry = self._entry or self._log.entries().get(self._claim.lock)
                if entry is None or file.tell() < (entry.gap_end or entry.worker_start):  # Or someone emptied it.
                    part = self._log.current_part()
                    if file.tell() or part > 1:
                        file.write(f"\n--- {self._claim.step or 'run'} {self._claim.run_id} ---\n".encode())
                        file.flush()
                    entry = Entry(self._claim.lock, self._claim.run_id, part, file.tell(), file.tell())
                    self._log.record(entry)
            self._entry = entry
            return entry

    def write_setup(self, masked: Iterable[bytes]) -> None:
        """Copy the output of setup as it comes, under a cap of its own."""
        has_output = False
        for chunk in filter(None, spool.keep_ends(masked, self._cap, TAIL_BYTES)):
            self._append(chunk if has_output else b"--- setup ---\n" + chunk)
            has_output = True
        if has_output:
            self._append(b"--- end of setup ---\n")

    def begin_worker(self) -> None:
        """Note that all that follows is the worker's."""
        if (entry := self.open()).worker_start != self._log.size():
            self._entry = self._log.record(entry._replace(worker_start=self._log.size(), gap_end=None))

    def follow(self) -> None:
        if self.needs_follower:
            self._follower = threading.Thread(target=self._follow, daemon=True)
            self._follower.start()

    def catch_up(self) -> None:
        # A log that cannot be written must not keep a worker from its limits. `finish` reports it.
        with suppress(OSError), closing(self._runtime.output(self._claim.run_id, "all")) as chunks:
            self._copy(chunks, final=False)

    def seal(self) -> None:
        """Stop following. Nothing but `finish` writes after this."""
        with self._writing:
            self._sealed.set()

    def finish(self) -> str:
        """Complete the log of a worker that has ended, and return its last lines."""
        self.seal()
        with closing(self._runtime.output(self._claim.run_id, "all")) as chunks:
            self._copy(chunks, final=True)
        entry = self.open()
        if entry.gap_end is not None and entry.end is None:
            ending = self._ending()
            with open(self._log.path, "ab") as file:
                file.truncate(entry.gap_end)  # An earlier try may have written some of it.
                file.write(ending)
        end = self._log.size()
        self._entry = self._log.record(entry._replace(end=end))
        start = max(entry.gap_end or entry.worker_start, end - self._quote_scale * _QUOTED_BYTES)
        return self._quote(b"".join(log_files.read([Span(self._log.path, start, end)])))

    def last_lines(self) -> str:
        """The worker's last lines, straight from its runtime."""
        return self._quote(self._ending())

    @property
    def _quote_scale(self) -> int:
        return 10 if self._claim.is_check else 1  # A failing test suite has more to say.

    def _quote(self, output: bytes) -> str:
        lines = output[-self._quote_scale * _QUOTED_BYTES :].decode(errors="replace").strip().splitlines()
        return "\n".join(lines[-self._quote_scale * _QUOTED_LINES :])

    def _ending(self) -> bytes:
        return b"".join(self._filter(self._runtime.output(self._claim.run_id, "tail"), complete=True))[-TAIL_BYTES:]

    def _append(self, content: bytes) -> None:
        with self._writing:
            if not self._sealed.is_set():
                with open(self._log.path, "ab") as file:
                    file.write(content)

    def _follow(self) -> None:
        # A short run is over before following it would pay. Whatever is missed here, `finish` fetches.
        if not self._sealed.wait(_FOLLOW_AFTER):
            with suppress(KanbanError, OSError), closing(self._runtime.output(self._claim.run_id, "follow")) as chunks:
                self._copy(chunks, final=False)

    def _copy(self, output: Iterable[bytes], *, final: bool) -> None:
        """Copy up to the cap. Output that ends within a tail's length of it is kept whole, so a gap is a real one."""
        entry = self.open()
        if entry.gap_end is not None:
            return
        room = self._cap + TAIL_BYTES
        held_back = b""
        with open(self._log.path, "ab") as target, open(self._log.path, "rb", buffering=0) as stored:
            stored.seek(entry.worker_start)

            def write(content: bytes) -> bool:
                """Return False if the file has something else in its place."""
                known = stored.read(len(content))
                if content.startswith(known) and len(known) < len(content):
                    target.write(content[len(known) :])
                    target.flush()
                    stored.seek(0, 2)
                return content.startswith(known)

            for chunk in self._filter(output, complete=final):
                within_cap = max(room - TAIL_BYTES, 0)
                held_back += chunk[within_cap:]
                room -= len(chunk)
                with self._writing:
                    if self._sealed.is_set() and not final:
                        return
                    if not write(chunk[:within_cap]):
                        self._cut(entry, "as its runtime no longer had it")
                        return
                    if room < 0:
                        self._cut(entry, f"past the max_log of {format_size(self._cap)}", self._doubt())
                        return
            if final:
                write(held_back)

    def _doubt(self) -> str:
        worker = self._runtime.inspect(self._claim.run_id)
        if worker and worker.may_lack_start:
            return ". Nothing followed this run for a time, so the engine may have dropped earlier output too"
        return ""

    def _cut(self, entry: Entry, cause: str, doubt: str = "") -> None:
        text = f"output was left out here, {cause}; the last lines follow when the run ends{doubt}"
        with open(self._log.path, "ab") as file:
            file.write(b"\n" + log_files.note(text))
        self._entry = self._log.record(entry._replace(gap_end=self._log.size()))
