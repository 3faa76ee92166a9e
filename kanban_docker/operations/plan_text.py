"""Reads the cards out of a Markdown plan, or out of issues as `gh issue list --json` prints them."""

import bisect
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
_STRUCK_OUT = re.compile(r"~~([^~]+)~~")
_BULLET = r"(?:[-*+]|\d{1,9}[.)])"
_ITEM = re.compile(rf"\s*{_BULLET}\s+{_CHECKBOX.pattern}")
_AFTER = re.compile(
    rf"(?:[\s>]|{_BULLET}\s|\[ \])*+[*_]{{0,2}}after[*_]{{0,2}}\s?:(?:[*_]{{1,2}}(?=\s))?(.*)", re.IGNORECASE
)
_SECTION = re.compile(r"^ {0,3}##[ \t]", re.MULTILINE)
_MISTYPED_SECTION = re.compile(r" {0,3}##[^# \t]")
_MISTYPED_ITEM = re.compile(r"[-*+](?:[^\S \t]?\[ ?\]|[ \t]+\[ ?\]\w)")
_DECORATION = re.compile("[`*\"'\u2018\u2019\u201c\u201d]")


class Entry(NamedTuple):
    """One card of a plan."""

    key: str  # The same at each import. The card's idempotency key starts with it.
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
    tokens = MarkdownIt("commonmark").disable(["inline", "text_join"]).parse("\n".join([*lines, ""]))
    headings = [(token, tokens[index + 1].content) for index, token in enumerate(tokens) if _is_outline(token)]
    prose = {line for token in tokens if token.type == "inline" for line in range(*_span(token))}
    sections, items = list(_sections(headings, lines)), list(_checklist(tokens))
    _refuse_open_blocks(tokens)
    _refuse_mistyped(lines, prose, _MISTYPED_SECTION, "## Title")
    if sections:
        _refuse_stray_items(items, sections, headings)
        headings = [heading for heading in headings if _span(heading[0])[0] < sections[0].start]
    else:
        _refuse_mistyped(lines, prose, _MISTYPED_ITEM, "- [ ] Title")
    if not (parts := sections or items):
        if any(token.type == "heading_open" and token.markup in ("-", "=") for token in tokens):
            raise Invalid("its headings are underlined, and those make no card. Write each as `## Title`.")
        raise Invalid("it has no `## Title` section and no `- [ ] Title` item, so there is no card to make.")
    _require_few_enough(len(parts))
    name = next((title for token, title in headings if token.markup == "#"), "")
    return _Plan(name, parts, lines, prose).entries()


def _refuse_open_blocks(tokens: list[Token]) -> None:
    """Refuse a block of code or HTML that runs on over the cards after it."""
    for token in tokens:
        if token.level or token.type not in ("fence", "html_block"):
            continue
        (start, end), section = _span(token), _SECTION.search(token.content)
        if token.type == "fence":
            runs_to_the_end = token.content.count("\n") == end - start - 1
            next_opening = re.compile(rf"^{token.markup}+ *\w", re.MULTILINE)  # Then that block's end has closed it.
            if runs_to_the_end or (section and next_opening.search(token.content, section.end())):
                raise Invalid(f"line {start + 1}: this code block is not closed. End it with a line of {token.markup}.")
        elif section and not (token.content.lstrip().startswith("<!--") and "-->" in token.content):
            raise Invalid(f"line {start + 1}: this HTML takes in a later `##`. Close it, and add an empty line.")


def _refuse_mistyped(lines: list[str], prose: set[int], mistake: re.Pattern[str], form: str) -> None:
    if found := [index for index in prose if mistake.match(lines[index])]:
        raise Invalid(f"line {min(found) + 1} would make no card. Write it as `{form}`, with ordinary spaces.")


def _refuse_stray_items(items: list[_Part], sections: list[_Part], headings: list[tuple[Token, str]]) -> None:
    """Refuse an open item that is in no card: one before the first section, or under a `#` that follows a done one."""
    for item in items:
        section = bisect.bisect_left(sections, item.start, key=lambda part: part.start) - 1
        heading = bisect.bisect_left(headings, item.start, key=lambda each: _span(each[0])[1]) - 1
        if not item.is_done and (section < 0 or (sections[section].is_done and headings[heading][0].markup == "#")):
            raise Invalid(
                f"line {item.start}: this item is in no `##` section, so it would be in no card. "
                "Make it a section, or move it into one."
            )


def _is_outline(token: Token) -> bool:
    """Underlined headings are left out: people draw `---` as a rule, and around front matter."""
    return token.type == "heading_open" and token.level == 0 and token.markup in ("#", "##")


def _span(token: Token) -> tuple[int, int]:
    assert token.map
    return token.map[0], token.map[1]


def _sections(headings: list[tuple[Token, str]], lines: list[str]) -> Iterator[_Part]:
    """Only the next section ends one. A line with a single `#` may well be a comment in a script."""
    found = [(title, *_span(token)) for token, title in headings if token.markup == "##"]
    ends = [first_line for _, first_line, _ in found[1:]]
    for (title, _, start), end in zip(found, [*ends, len(lines)], strict=False):
        part = _part(title, start, end)
        yield part._replace(is_done=part.is_done or _is_all_ticked(lines[start:end]))


def _part(text: str, start: int, end: int) -> _Part:
    """A part whose title is `text` without its checkbox. It is done if that is ticked, or if it is struck out."""
    box = _CHECKBOX.match(text)
    title = box[2].strip() if box else text
    struck = _STRUCK_OUT.fullmatch(title)
    return _Part(struck[1] if struck else title, start, end, is_done=bool(struck or (box and box[1].strip())))


def _is_all_ticked(body: list[str]) -> bool:
    """Whether a body is ticked items, with nothing else but what is indented under them and `after:` lines."""
    has_item = False
    for line in body:
        if (item := _ITEM.match(line)) and item[1].strip():
            has_item = True
        elif item or (line.strip() and not (has_item and line[0].isspace()) and not _AFTER.fullmatch(line)):
            return False
    return has_item


def _checklist(tokens: list[Token]) -> Iterator[_Part]:
    """An item that is nested in an open one belongs to that one's body."""
    taken_until = 0
    for item, text in zip(tokens, tokens[2:], strict=False):
        is_item = item.type == "list_item_open" and text.type == "inline" and _CHECKBOX.match(text.content)
        if is_item and _span(item)[0] >= taken_until:
            part = _part(text.content, _span(text)[0] + 1, _span(item)[1])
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
                problem = f"names '{title[:200]}', which is no title in this plan" if title else "lacks a title"
                guess = f" Did you mean '{self._open[near].title}'?" if near else ""
                raise Invalid(
                    f"line {line}: `after:` {problem}.{guess} Write it as `after: A, B`, "
                    "or take out or reword the line if the card waits for nothing."
                )
        return [title for title in titles if title in self._open]
