"""Styles a diff's lines: their syntax, the words that changed, and characters that would not show."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from pathlib import Path

from markupsafe import Markup, escape

from kanban_docker.plain_text import hidden_places, spelt_out
from kanban_docker.server.dashboard.patches import Body, Gap, Line, Span, side_by_side

_SYNTAX_SECONDS, _WORD_SECONDS = 5, 1
_MOST_LINES, _LONGEST_LINE, _MOST_WORDS = 3000, 2000, 200  # Past these, text is shown plain.
_LEAST_LIKENESS = 0.4  # Of two lines that are less alike, nearly every word would be marked.
_WORD = re.compile(r"\w+|\s+|.")


def colour(bodies: Sequence[Body]) -> None:
    bodies = [body for body in bodies if len(body.rows) <= _MOST_LINES]
    _add_syntax([(body.file.name, lines) for body in bodies for lines in _passages(body)])
    deadline = time.monotonic() + _WORD_SECONDS
    for pair in (pair for body in bodies for pair in side_by_side(body.rows) if not isinstance(pair, Gap)):
        old, new = pair
        if old and new and old is not new and time.monotonic() < deadline:
            _add_changed_words(old, new)


def _passages(body: Body) -> Iterator[list[Line]]:
    """Each stretch of the file, as it was and as it is, since only those read as code."""
    for _, rows in groupby(body.rows, type):
        lines = [row for row in rows if isinstance(row, Line) and len(row.text) <= _LONGEST_LINE]
        if any(line.kind == "removed" for line in lines):
            yield [line for line in lines if line.old]
        if new := [line for line in lines if line.new]:
            yield new


def _add_syntax(passages: list[tuple[str, list[Line]]]) -> None:
    """Highlight in another process, since a lexer can take for ever over a worker's text."""
    if not passages:
        return
    request = json.dumps([(name, [_for_lexer(line.text) for line in lines]) for name, lines in passages])
    command = [sys.executable, "-P", str(Path(__file__).with_name("highlighter.py"))]
    try:
        done = subprocess.run(command, input=request.encode(), capture_output=True, timeout=_SYNTAX_SECONDS, check=True)
    except subprocess.SubprocessError, OSError:
        return
    for (_, lines), coloured in zip(passages, json.loads(done.stdout), strict=True):
        for line, pieces in zip(lines, coloured, strict=False):
            # Only lengths are taken, so a lexer cannot change what a reviewer reads.
            ends = accumulate(len(text) for _, text in pieces)
            line.spans = [
                Span(end - len(text), end, style) for (style, text), end in zip(pieces, ends, strict=True) if style
            ]


def _for_lexer(text: str) -> str:
    """A lexer drops a byte order mark, and ends a line at a carriage return."""
    return text.replace("\ufeff", " ").replace("\r", " ")


def _add_changed_words(old: Line, new: Line) -> None:
    if max(len(old.text), len(new.text)) > _LONGEST_LINE:
        return
    before, after = _WORD.findall(old.text), _WORD.findall(new.text)
    if max(len(before), len(after)) > _MOST_WORDS:
        return
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    kept = "".join(word for block in matcher.get_matching_blocks() for word in before[block.a : block.a + block.size])
    if len("".join(kept.split())) < _LEAST_LIKENESS * min(len("".join(line.text.split())) for line in (old, new)):
        return
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (before, after))
    for edit, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if edit != "equal":
            old.spans.append(Span(old_at[old_start], old_at[old_end], "word"))
            new.spans.append(Span(new_at[new_start], new_at[new_end], "word"))


def markup(line: Line) -> Markup:
    """A line's text as HTML, with every character visible."""
    text = line.text
    if len(text) > _LONGEST_LINE:
        return escape(spelt_out(text))
    if not (spans := [*line.spans, *(Span(at, at + 1, "spelt") for at in hidden_places(text))]):
        return escape(text)
    styles = [""] * len(text)
    for start, end, style in spans:
        styles[start:end] = [f"{others} {style}" for others in styles[start:end]]
    pieces, at = [], 0
    for style, group in groupby(styles):
        piece = escape(spelt_out(text[at : (at := at + len(list(group)))]))
        pieces.append(f'<span class="{style.strip()}">{piece}</span>' if style else piece)
    return Markup("".join(pieces))
