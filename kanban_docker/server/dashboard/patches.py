"""A card's diff as files, hunks and numbered lines."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.operations import changes
from kanban_docker.plain_text import spelt_out

_MOST_BYTES, _MOST_LINES = 2**20, 10_000
_COLOURING_SECONDS = 5
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_UNREMARKABLE = ("index ", "similarity index ", "--- ", "+++ ", "rename to ")


@dataclass
class Line:
    kind: str  # added, removed, same, hunk or note
    text: str
    old: int | None = None
    new: int | None = None
    pieces: list[list[str]] | None = None  # Each is a CSS class and some text.


@dataclass
class File:
    name: str
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


class Patch(NamedTuple):
    files: list[File]
    is_cut: bool


def read(board: Board, branch: Branch) -> Patch:
    with tempfile.TemporaryFile() as patch:
        changes.diff(board, branch).write(patch)
        patch.seek(0)
        text, has_more = patch.read(_MOST_BYTES).decode(errors="backslashreplace"), bool(patch.read(1))
    lines = text.removesuffix("\n").split("\n") if text else []
    files = parse(lines[:_MOST_LINES])
    colour(files)
    return Patch(files, has_more or len(lines) > _MOST_LINES)


def parse(lines: list[str]) -> list[File]:
    """Split a diff into files. Git marks each line of content, so content cannot pass for a header."""
    files: list[File] = []
    old = new = 0
    for line in map(spelt_out, lines):
        if line.startswith("diff --git "):
            names = line.removeprefix("diff --git ")  # The same name twice, unless a rename follows.
            files.append(File(names[len(names) // 2 + 1 :].replace("b/", "", 1)))
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            files[-1].lines.append(Line("hunk", line))
        elif not files[-1].lines:
            if line.startswith("rename to "):
                files[-1].name = line.removeprefix("rename to ")
            if not line.startswith(_UNREMARKABLE):
                files[-1].notes.append(line)
        elif kind := _KINDS.get(line[:1]):
            in_old, in_new = kind != "added", kind != "removed"
            files[-1].lines.append(Line(kind, line[1:], old if in_old else None, new if in_new else None))
            old, new = old + in_old, new + in_new
        else:
            files[-1].lines.append(Line("note", line))
    return files


def colour(files: list[File]) -> None:
    """Highlight the lines, in another process: a lexer can take for ever over a worker's text."""
    passages: list[tuple[str, list[Line]]] = []
    for file in files:
        for line in file.lines:
            if line.kind == "hunk":
                passages += [(file.name, []), (file.name, [])]  # Before and after, each of which reads as code.
            if line.old is not None:
                passages[-2][1].append(line)
            if line.new is not None:
                passages[-1][1].append(line)
    request = json.dumps([(name, [line.text for line in lines]) for name, lines in passages])
    command = [sys.executable, "-P", str(Path(__file__).with_name("highlighter.py"))]
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, text=True, timeout=_COLOURING_SECONDS, check=True
        )
    except subprocess.SubprocessError, OSError:
        return
    for (_, lines), coloured in zip(passages, json.loads(done.stdout), strict=True):
        for line, pieces in zip(lines, coloured, strict=False):
            if "".join(text for _, text in pieces) == line.text:  # A lexer must not change what a reviewer reads.
                line.pieces = pieces
