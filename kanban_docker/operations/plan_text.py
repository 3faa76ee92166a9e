"""Reads the cards out of a Markdown plan, or out of issues as `gh issue list --json` prints them."""

import graphlib
import hashlib
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from kanban_docker.errors import Invalid, TooLarge, closest

LARGEST = 32 * 2**20
MOST_CARDS = 10_000
_ISSUES_COMMAND = "`gh issue list --json number,title,body,url`"
_JSON_START = re.compile(r"\s*(\[\s*(\{|\]\s*$)|\{)")
_ISSUE_URL = re.compile(r"https?://[\w.:-]+/[\w.-]+/[\w.-]+/issues/\d+", re.ASCII)
_CHECKBOX = re.compile(r"\[(\s?|[xX])\]\s+(\S.*)")
_AFTER = re.compile(r"\s*(?:[-*+]\s+)?[*_]{0,2}after[*_]{0,2}\s?:(?:[*_]{1,2}(?=\s))?(.*)", re.IGNORECASE)
_DECORATION = re.compile("[`*\"'\u2018\u2019\u201c\u201d]")


class Entry(NamedTuple):
    """One card of a plan."""

    key: str  # The same at each import, so that it serves as the card's idempotency key
    place: str  # Where it stands in the file, for messages
    title: str
    body: str | None
    after: Sequence[str] = ()  # The keys of the entries that it waits for


class _Part(NamedTuple):
    """A section or a checklist item. Its body is the lines from `start` up to `end`, counted from 0."""

    title: str
    start: int
    end: int
    is_done: bool = False


def read(text: str) -> list[Entry]:
    """Return the plan's entries, each after those that it waits for."""
    return _read_issues(text) if _JSON_START.match(text) else _read_markdown(text)


def _require_few_enough(count: int) -> None:
    if count > MOST_CARDS:
        raise TooLarge(f"it has {count:,} cards, and one import may make {MOST_CARDS:,}. Split it.")


def _read_issues(text: str) -> list[Entry]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"it is not valid JSON: {error}. Save it again from {_ISSUES_COMMAND}.") from error
    issues = found if isinstance(found, list) else [found]
    _require_few_enough(len(issues))
    entries = [_issue(issue, f"item {number}") for number, issue in enumerate(issues, 1)]
    return list({entry.key: entry for entry in entries}.values())


def _issue(issue: Any, place: str) -> Entry:
    match issue:
        case {"title": str(title), "body": str() | None as body, "url": str(url)}:
            if not _ISSUE_URL.fullmatch(url):
                raise Invalid(f"{place}: '{url[:200]}' is not an issue's address. Use {_ISSUES_COMMAND}.")
            return Entry(f"issue:{url}", place, title, (body or "").replace("\r\n", "\n").strip() or None)
    raise Invalid(f"{place} needs a title, a body and a url, all as text. Use {_ISSUES_COMMAND}.")


def _read_markdown(text: str) -> list[Entry]:
    lines = re.split(r"\r\n?|\n", text)
    tokens = MarkdownIt("commonmark").disable(["inline", "text_join"]).parse("\n".join(lines))
    headings = [(token, tokens[index + 1].content) for index, token in enumerate(tokens) if _is_outline(token)]
    parts = list(_sections(headings, len(lines))) or list(_checklist(tokens))
    if not parts:
        raise Invalid("it has no `## Title` section and no `- [ ] Title` item, so there is no card to make.")
    _require_few_enough(len(parts))
    name = next((title for token, title in headings if token.markup == "#"), "")
    prose = {line for token in tokens if token.type == "inline" for line in range(*_span(token))}
    return _Plan(name, parts, lines, prose).entries()


def _is_outline(token: Token) -> bool:
    """Underlined headings are left out: people draw `---` as a rule, and around front matter."""
    return token.type == "heading_open" and token.level == 0 and token.markup in ("#", "##")


def _span(token: Token) -> tuple[int, int]:
    assert token.map
    return token.map[0], token.map[1]


def _sections(headings: list[tuple[Token, str]], line_count: int) -> Iterator[_Part]:
    ends = [_span(token)[0] for token, _ in headings[1:]]
    for (token, title), end in zip(headings, [*ends, line_count], strict=False):
        if token.markup == "##":
            yield _Part(title, _span(token)[1], end)


def _checklist(tokens: list[Token]) -> Iterator[_Part]:
    """An item that is nested in an open one belongs to that one's body."""
    taken_until = 0
    for item, text in zip(tokens, tokens[2:], strict=False):
        if item.type == "list_item_open" and text.type == "inline" and _span(item)[0] >= taken_until:
            box = _CHECKBOX.match(text.content)
            if box:
                part = _Part(box[2].strip(), _span(text)[0] + 1, _span(item)[1], is_done=bool(box[1].strip()))
                taken_until = taken_until if part.is_done else part.end
                yield part


def _plain(title: str) -> str:
    """A title without what differs when someone types it again: case, spacing, quotes, emphasis and a full stop."""
    return " ".join(_DECORATION.sub("", unicodedata.normalize("NFC", title)).casefold().split()).rstrip(".")


class _Plan:
    def __init__(self, name: str, parts: list[_Part], lines: list[str], prose: set[int]) -> None:
        self._name, self._lines, self._prose = _plain(name), lines, prose
        self._done = {_plain(part.title) for part in parts if part.is_done}
        self._open: dict[str, _Part] = {}
        for part in parts:
            if not part.is_done and (first := self._open.setdefault(_plain(part.title), part)) is not part:
                raise Invalid(f"lines {first.start} and {part.start} are both '{part.title}'. Give each its own title.")
        self._keys = {title: self._key(title) for title in self._open}

    def _key(self, title: str) -> str:
        return "plan:" + hashlib.sha256(json.dumps([self._name, title]).encode()).hexdigest()[:32]

    def entries(self) -> list[Entry]:
        entries: dict[str, Entry] = {}
        waits: dict[str, dict[str, int]] = {}
        for title, part in self._open.items():
            body, waits[title] = self._body_and_waits(part)
            after = [self._keys[parent] for parent in waits[title]]
            entries[title] = Entry(self._keys[title], f"line {part.start}", part.title, body, after)
        sorter = graphlib.TopologicalSorter[str](dict.fromkeys(entries, ()))  # So that ties keep the plan's order
        for title, parents in waits.items():
            sorter.add(title, *parents)
        try:
            return [entries[title] for title in sorter.static_order()]
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            chain = " after ".join(f"'{entries[title].title}'" for title in cycle[:10])
            line = waits[cycle[0]][cycle[1]]
            raise Invalid(f"line {line}: that is a cycle: {chain}. Take out one of those `after:` lines.") from error

    def _body_and_waits(self, part: _Part) -> tuple[str | None, dict[str, int]]:
        """The text without its `after:` lines, and the titles that those name, each with its line."""
        kept, waits = [], dict[str, int]()
        for index in range(part.start, min(part.end, len(self._lines))):
            if index in self._prose and (after := _AFTER.fullmatch(self._lines[index])):
                waits |= dict.fromkeys(self._named(after[1], index + 1), index + 1)
            else:
                kept.append(self._lines[index])
        return textwrap.dedent("\n".join(kept)).strip("\n") or None, waits

    def _named(self, text: str, line: int) -> list[str]:
        """The open titles in an `after:` line. It is one title if it can be, and otherwise a list with commas."""
        is_one_title = _plain(text) in self._open or _plain(text) in self._done
        titles = [_plain(text)] if is_one_title else [_plain(title) for title in text.split(",")]
        for title in titles:
            if title not in self._open and title not in self._done:
                near = closest(title, self._open)
                cure = f"Did you mean '{self._open[near].title}'?" if near else "Name one, or reword the line."
                raise Invalid(f"line {line}: `after:` names '{title}', which is no title in this plan. {cure}")
        return [title for title in titles if title in self._open]
