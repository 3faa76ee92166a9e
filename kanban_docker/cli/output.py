"""All that the CLI prints goes through here, so that no worker's control character reaches a terminal."""

import itertools
import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from kanban_docker.plain_text import clean, spelt_out

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _BLUE, _MAGENTA, _CYAN = "1", "2", "31", "32", "33", "34", "35", "36"
_COLOURS = {
    **dict.fromkeys(("done", "completed", "ok", "passed", "approved", "landed"), _GREEN),
    **dict.fromkeys(("blocked", "crashed", "timed_out", "spawn_failed", "gave_up"), _RED),
    **dict.fromkeys(("error", "critical", "failed"), _RED),
    **dict.fromkeys(("warning", "rate_limited", "reclaimed"), _YELLOW),
    **dict.fromkeys(("todo", "archived"), _DIM),
    "ready": _BLUE,
    **dict.fromkeys(("running", "checking", "queued to land", "landing"), _CYAN),
    **dict.fromkeys(("awaiting review", "in review", "ready to land", "changes_requested"), _MAGENTA),
}
_SUGGESTED = re.compile(r"(?:^|(?<=[`\n])|(?<=[:; ] ))kanban-docker(?= [a-z])")
_PAGE = 2000
_program = ["kanban-docker"]


def aim_at(options: Sequence[str]) -> None:
    _program[1:] = options


def aimed(text: str) -> str:
    """Add the --home and --board that were typed to each suggested command, so that it acts on the same board."""
    return _SUGGESTED.sub(lambda _: shlex.join(_program), text)


def line(text: object) -> str:
    """Make any value one safe line of text."""
    plain = "" if text is None else str(text)
    return plain if plain.isprintable() else " ".join(clean(plain).split())


def _painted(text: str, code: str | None, stream: TextIO | None = None) -> str:
    wanted = code and (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{code}m{text}\x1b[0m" if wanted and os.environ.get("TERM") != "dumb" else text


def status(word: str) -> str:
    return _painted(line(word), _COLOURS.get(word))


def say(text: str = "", *, indent: str = "", end: str = "\n") -> None:
    print(indent + clean(text).replace("\n", f"\n{indent}"), end=end, flush=not end)


def heading(text: str) -> None:
    print(_painted(line(text), _BOLD))


def entry(moment: float, word: str, text: str) -> None:
    print(f"{_painted(when(moment), _DIM)}  {status(word)}  {line(text)}".rstrip(), flush=True)


def hint(text: str) -> None:
    """Print advice for a person at a terminal. A pipe gets none."""
    if sys.stdout.isatty():
        print(_painted(clean(aimed(text)), _DIM))


def note(text: str) -> None:
    print(clean(aimed(text)), file=sys.stderr)


def warn(text: str) -> None:
    print(_painted("warning:", _YELLOW, sys.stderr), clean(aimed(text)), file=sys.stderr)


def error(text: str) -> None:
    print(_painted("error:", _RED, sys.stderr), clean(aimed(text)), file=sys.stderr)


def as_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def as_json_list(items: Iterable[object]) -> None:
    """Print what `as_json` would for a list, without holding all of it."""
    opening = "["
    for page in _pages(items):
        print(opening, json.dumps(page, indent=2 if sys.stdout.isatty() else None)[1:-1].rstrip(), sep="", end="")
        opening = "," if sys.stdout.isatty() else ", "
    if opening == "[":
        print("[]")
    else:
        print("\n]" if sys.stdout.isatty() else "]")


def when(moment: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else ""


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "", cut: bool = True) -> None:
    """Print aligned columns, a page of rows at a time. On a terminal the last column is `cut` to fit."""
    pages = _pages([line(cell) for cell in row] for row in rows)
    if not (first := next(pages, None)):
        if empty:
            hint(empty)
        return
    widths = [max(map(len, column)) for column in zip(headers, *first, strict=True)][:-1]
    template = "".join(f"{{:{width}}}  " for width in widths) + "{}"
    print(_painted(template.format(*headers), _BOLD))
    room = max(20, shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths))
    for page in itertools.chain([first], pages):
        for row in page if sys.stdout.isatty() else ():
            row[:-1] = [
                _painted(cell.ljust(width), _COLOURS.get(cell)) for cell, width in zip(row, widths, strict=False)
            ]
            row[-1] = f"{row[-1][: room - 1]}…" if cut and len(row[-1]) > room else row[-1]
        print("\n".join([template.format(*row).rstrip() for row in page]))


def _pages[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while page := list(itertools.islice(remaining, _PAGE)):
        yield page


def diff_line(text: str) -> None:
    print(_painted(spelt_out(text), {"+": _GREEN, "-": _RED, "@": _CYAN}.get(text[:1])))
