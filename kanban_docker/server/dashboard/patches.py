"""One file of a diff as the review page shows it: numbered lines, the gaps between them, and their comments."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field
from unidiff.patch import Hunk

from kanban_docker.operations import changes
from kanban_docker.operations.changes import Diff, FileChange, PlacedComment
from kanban_docker.plain_text import hidden_places

_CONTEXT = 3
_FOLDED_LINES, _FOLDED_CHARACTERS = 1000, 100_000
_MOST_LINES, _MOST_CHARACTERS = 50_000, 4_000_000
_MODES = {"100644": "a plain file", "100755": "an executable file", "120000": "a symbolic link"}
_MODES[changes.SUBMODULE] = "a submodule"
_Number = Annotated[int, Field(ge=1)]


class Wanted(BaseModel):
    """What the page asks for of one file."""

    key: str
    unfold: bool = False
    reveal: list[tuple[_Number, _Number]] = Field(default=[], max_length=1000)  # Ranges of the new file's lines


class Span(NamedTuple):
    start: int
    end: int
    style: str  # A CSS class


@dataclass
class Line:
    kind: Literal["added", "removed", "same"]
    text: str
    old: int | None
    new: int | None
    lacks_newline: bool = False
    spans: list[Span] = field(default_factory=list)
    comments: list[PlacedComment] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"new:{self.new}" if self.new else f"old:{self.old}"


class Gap(NamedTuple):
    """Unchanged lines that are left out, by their numbers in the new file."""

    first: int
    last: int
    heading: str  # Such as the function in which the next change is


Row = Line | Gap
Pair = tuple[Line | None, Line | None]


@dataclass
class Body:
    """What is shown under a file's name."""

    file: FileChange
    sizes: dict[str, int]  # By side
    comments: list[PlacedComment]  # Those that are on none of the rows
    rows: list[Row] = field(default_factory=list)
    folded: Literal["binary", "generated", "large", "too_large"] | None = None

    @property
    def key(self) -> str:
        return key_of(self.file.name)

    @property
    def lines(self) -> list[Line]:
        return [row for row in self.rows if isinstance(row, Line)]

    @property
    def adds_hidden_characters(self) -> bool:
        """Leaves out a line's ending and a file's byte order mark, which editors write unasked."""
        added = (line for line in self.lines if line.kind == "added")
        texts = (line.text.removeprefix("\ufeff") if line.new == 1 else line.text for line in added)
        return any(hidden_places(text.removesuffix("\r")) for text in texts)

    @property
    def notes(self) -> Iterator[str]:
        """What has happened to the file, beyond its lines."""
        old, new = self.file.old, self.file.new
        if old and new and old.mode != new.mode:
            yield f"It was {_MODES[old.mode]}, and is now {_MODES[new.mode]}."
        elif (entry := new or old) and entry.mode != "100644":
            yield f"It is {_MODES[entry.mode]}."
        for word, entry in (("was", old), ("is", new)):
            if entry and entry.mode == changes.SUBMODULE:
                yield f"It {word} at commit {entry.id[:12]}."
        if self.sizes and not (self.rows or self.folded):
            yield "Its content is unchanged." if old and new else "It is empty."


def key_of(name: str) -> str:
    """Names a file in addresses and ids, whatever characters its name has."""
    return hashlib.sha256(name.encode()).hexdigest()[:24]


def keys_by_name(files: Sequence[FileChange]) -> dict[str, str]:
    """Each file's key, by its name and by the name that it had."""
    return {file.old_name: key_of(file.name) for file in files} | {file.name: key_of(file.name) for file in files}


def read(diff: Diff, wanted: Sequence[tuple[FileChange, Wanted]]) -> list[Body]:
    size_of, comments = diff.sizes([file for file, _ in wanted]), diff.comments()
    bodies = []
    for file, asked in wanted:
        entries = {"old": file.old, "new": file.new}
        sizes = {side: size_of[entry.id] for side, entry in entries.items() if entry and entry.id in size_of}
        body = Body(file, sizes, [each for each in comments if each.place.path in (file.name, file.old_name)])
        _fill(diff, body, asked)
        bodies.append(body)
    return bodies


def _fill(diff: Diff, body: Body, asked: Wanted) -> None:
    file, may_fold = body.file, not (asked.unfold or body.comments)
    if len(set(file.blobs)) < len(file.blobs) and not body.comments:  # Only its name or mode has changed.
        return
    changed = file.added + file.removed
    if file.is_binary and not asked.unfold:
        body.folded = "binary"
    elif max(body.sizes.values(), default=0) > changes.LARGEST_TEXT or changed > _MOST_LINES:
        body.folded = "too_large"
    elif may_fold and file.is_generated:
        body.folded = "generated"
    elif may_fold and changed > _FOLDED_LINES:
        body.folded = "large"
    else:
        _add_rows(diff, body, asked.reveal)
        characters = sum(len(line.text) for line in body.lines)
        if len(body.rows) > _MOST_LINES or characters > _MOST_CHARACTERS:
            body.rows, body.folded = [], "too_large"
        elif may_fold and characters > _FOLDED_CHARACTERS:
            body.rows, body.folded = [], "large"
        _place_comments(body)


def _add_rows(diff: Diff, body: Body, reveal: Sequence[tuple[int, int]]) -> None:
    file = body.file
    text = diff.content(file.new.id).decode(errors="surrogateescape") if file.new and "new" in body.sizes else ""
    new_lines = text.removesuffix("\n").split("\n") if text else []
    commented = [(each.place.line, each.place.end_line) for each in body.comments if each.place.side == "new"]
    ranges = [*reveal, *((first - _CONTEXT, last + _CONTEXT) for first, last in commented)]
    body.rows = list(rows(diff.hunks(file), new_lines, ranges))
    # A carriage return is worth showing only where some lines have one and others have not.
    if all(line.text.endswith("\r") or line.lacks_newline for line in body.lines if line.kind != "same"):
        for line in body.lines:
            line.text = line.text.removesuffix("\r")


def rows(hunks: Sequence[Hunk], new_lines: Sequence[str], reveal: Collection[tuple[int, int]] = ()) -> Iterator[Row]:
    """Lay out hunks that have no context, with the new file's lines that are near them or in a revealed range."""
    is_shown = bytearray(len(new_lines) + 1)
    starts = [changes.first_lines(hunk)[1] for hunk in hunks]
    near = [(at - _CONTEXT, at + hunk.target_length + _CONTEXT - 1) for at, hunk in zip(starts, hunks, strict=True)]
    for first, last in (*near, *reveal):
        count = len(numbers := range(max(first, 1), min(last, len(new_lines)) + 1))
        is_shown[numbers.start : numbers.start + count] = b"\1" * count

    def unchanged(first: int, end: int, heading: str) -> Iterator[Row]:
        for shown, group in groupby(range(first, end), is_shown.__getitem__):
            numbers = list(group)
            if shown:
                yield from (Line("same", new_lines[number - 1], number - shift, number) for number in numbers)
            else:
                yield Gap(numbers[0], numbers[-1], heading if numbers[-1] + _CONTEXT + 1 >= end else "")

    at, shift = 1, 0
    for start, hunk in zip(starts, hunks, strict=True):
        yield from unchanged(at, start, hunk.section_header)
        yield from _changed(hunk)
        at, shift = start + hunk.target_length, shift + hunk.target_length - hunk.source_length
    yield from unchanged(at, len(new_lines) + 1, "")


def _changed(hunk: Hunk) -> list[Line]:
    found: list[Line] = []
    for line in hunk:
        if line.is_added or line.is_removed:
            text = line.value.removesuffix("\n")
            found.append(Line("added" if line.is_added else "removed", text, line.source_line_no, line.target_line_no))
        else:  # Git's remark on the line before
            found[-1].lacks_newline = True
    return found


def _place_comments(body: Body) -> None:
    """Move each comment to the last line that it is about, if that is shown."""
    by_place, old = {line.place: line for line in body.lines}, body.file.old
    unplaced: list[PlacedComment] = []
    for each in body.comments:
        # The old side's numbers differ from one comparison to the next.
        is_comparable = each.place.side == "new" or bool(old and old.id == each.comment.blob)
        line = by_place.get(f"{each.place.side}:{each.place.end_line}") if is_comparable else None
        (line.comments if line else unplaced).append(each)
    body.comments = unplaced


def side_by_side(found: Sequence[Row]) -> Iterator[Pair | Gap]:
    """Put each removed line beside the line that took its place."""
    for is_change, group in groupby(found, lambda row: isinstance(row, Line) and row.kind != "same"):
        if is_change:
            changed = [row for row in group if isinstance(row, Line)]
            yield from zip_longest(*([line for line in changed if line.kind == kind] for kind in ("removed", "added")))
        else:
            yield from (row if isinstance(row, Gap) else (row, row) for row in group)
