"""A card's log on disk: `ID.log`, the full files set aside as `ID.log.1`, `ID.log.2` and so on, and an index of runs.

The index says where each run's output is. The headings in the log cannot, since a worker can print one.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FILES_SET_ASIDE = 10
_BLOCK = 2**20


class Entry(NamedTuple):
    """Where one run's output is. Positions are bytes into the file numbered `part`."""

    lock: str  # Of the run's claim: run ids repeat after a restore.
    run_id: int
    part: int
    start: int
    worker_start: int  # After the output of setup
    gap_end: int | None = None  # After the note that the worker's output was cut
    end: int | None = None


class Span(NamedTuple):
    path: Path
    start: int
    end: int


Piece = Span | bytes


def note(text: str) -> bytes:
    """Format a line of ours to go among a worker's output."""
    return f"[kanban-docker: {text}]\n".encode()


class CardLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = path.with_name(f"{path.name}.index")

    def size(self) -> int:
        return _size(self.path)

    def entries(self) -> dict[str, Entry]:
        """The index, by claim lock, oldest run first."""
        found: dict[str, Entry] = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in self._index.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # Blank, or torn by a crash
                    entry = Entry(*json.loads(line))
                    found[entry.lock] = entry
        return found

    def record(self, entry: Entry) -> Entry:
        """Add a run to the index, or amend it there."""
        with open(self._index, "a") as index:
            index.write(f"\n{json.dumps(entry)}")
        return entry

    def current_part(self) -> int:
        """The number that `ID.log` will have once it is set aside."""
        indexed = [entry.part for entry in self.entries().values()]
        return max([self._last_set_aside(max(indexed, default=1)) + 1, *indexed])

    def set_aside(self) -> None:
        """Give `ID.log` its number, and remove the file that is then one too many."""
        part = self.current_part()
        self.path.rename(self._numbered(part))
        self._numbered(part - FILES_SET_ASIDE).unlink(missing_ok=True)

    def whole(self) -> list[Piece]:
        """All that is kept, oldest first, with a note in the place of each file that is gone."""
        entries, current = self.entries().values(), self.current_part()
        pieces: list[Piece] = []
        for part in range(1, current + 1):
            path = self.path if part == current else self._numbered(part)
            if path.is_file():
                pieces.append(Span(path, 0, _size(path)))
            elif gone := [entry.run_id for entry in entries if entry.part == part]:
                pieces.append(_removed(gone))
        return pieces

    def of_run(self, lock: str) -> list[Piece]:
        """The output of the run that had this claim. Empty if it was never logged."""
        entries = self.entries()
        if not (entry := entries.get(lock)):
            return []
        path = self.path if entry.part == self.current_part() else self._numbered(entry.part)
        later = list(entries.values())[list(entries).index(lock) + 1 :]
        limit = min([_size(path), *(other.start for other in later if other.part == entry.part)])
        if not path.is_file() or limit < (entry.end or entry.start):  # Or it was removed, and begun again.
            return [_removed([entry.run_id])]
        return [Span(path, entry.start, limit if entry.end is None else entry.end)]

    def _numbered(self, part: int) -> Path:
        return self.path.with_name(f"{self.path.name}.{part}")

    def _last_set_aside(self, first: int) -> int:
        """The highest number in use. It counts up from `first`, since a listing grows with the board."""
        while self._numbered(first).exists():
            first += 1
        return first - 1


def last_bytes(pieces: list[Piece], count: int) -> list[Piece]:
    kept: list[Piece] = []
    for piece in reversed(pieces):
        if count <= 0:
            break
        if isinstance(piece, bytes):
            kept.append(piece[-count:])
            count -= len(piece)
        else:
            kept.append(piece._replace(start=max(piece.start, piece.end - count)))
            count -= piece.end - piece.start
    return kept[::-1]


def read(pieces: Iterable[Piece]) -> Iterator[bytes]:
    """The pieces' bytes, in blocks that end with a line where they can."""
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
            continue
        with open(piece.path, "rb") as file:
            file.seek(piece.start)
            while block := file.read(min(_BLOCK, piece.end - file.tell())):
                yield block + file.readline(min(_BLOCK, piece.end - file.tell()))


def _removed(run_ids: list[int]) -> bytes:
    runs = f"run {run_ids[0]}" if len(run_ids) == 1 else f"runs {', '.join(map(str, run_ids))}"
    return note(f"the output of {runs} is no longer kept")


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
