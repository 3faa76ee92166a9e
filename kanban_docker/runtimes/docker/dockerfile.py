"""Reads a Dockerfile: which files it takes from its folder, and whether it needs BuildKit."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.*?)\s*", re.IGNORECASE)
_FLAG = re.compile(r"""--([\w-]+)(?:=((?:"[^"]*"|'[^']*'|\S)*))?\s*""")
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+""")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^\s<"']+)\2""")
_REMOTE = re.compile(r"\w+://|git@")
_PLATFORM_ARGUMENT = re.compile(r"\$\{?((?:BUILD|TARGET)(?:PLATFORM|OS|ARCH|VARIANT))\b")
_OWN_FRONTEND = re.compile(r"(docker\.io/)?docker/dockerfile(-upstream)?([:@].*)?")
_LEGACY_FLAGS = {"RUN": (), "COPY": ("from", "chown"), "ADD": ("chown",)}


class Instruction(NamedTuple):
    line: int
    name: str
    flags: list[tuple[str, str]]
    arguments: str
    has_heredoc: bool


class Dockerfile:
    def __init__(self, content: bytes) -> None:
        lines = re.split(r"\r?\n", content.decode("utf-8-sig", errors="replace"))
        self._directives: dict[str, str] = {}
        for line in lines:
            if not (directive := _DIRECTIVE.fullmatch(line.strip())):
                break
            self._directives[directive[1].lower()] = directive[2]
        self.instructions = list(_instructions(lines, self._directives.get("escape") or "\\"))

    def buildkit_feature(self) -> str | None:
        """The first thing in it that the legacy builder would refuse or, worse, pass over."""
        if self._has_other_syntax():
            return "`# syntax`"
        for instruction in self.instructions:
            where = f"on line {instruction.line}"
            if instruction.has_heredoc:
                return f"a heredoc {where}"
            for flag, _ in instruction.flags:
                if instruction.name in _LEGACY_FLAGS and flag not in _LEGACY_FLAGS[instruction.name]:
                    return f"`{instruction.name} --{flag}` {where}"
            if argument := self._platform_argument(instruction):
                return f"`{argument}` {where}"
        return None

    def sources(self) -> list[str]:
        """Patterns for all that it takes from its folder. In doubt they cover too much; `.` is the whole folder."""
        if self._has_other_syntax():
            return ["."]
        return sorted({_pattern(source) for instruction in self.instructions for source in _sources(instruction)})

    def _has_other_syntax(self) -> bool:
        return not _OWN_FRONTEND.fullmatch(self._directives.get("syntax", "docker/dockerfile"))

    def _platform_argument(self, instruction: Instruction) -> str | None:
        """A variable that only BuildKit sets, used with no default."""
        for use in _PLATFORM_ARGUMENT.finditer(f"{instruction.flags} {instruction.arguments}"):
            default = re.compile(rf"\b{use[1]}(:?[-=])")
            if not any(default.search(other.arguments) for other in self.instructions):
                return f"${use[1]}"
        return None


def _instructions(lines: list[str], escape: str) -> Iterator[Instruction]:
    numbered, parts, first = enumerate([*lines, escape, "\0"], 1), list[str](), 0
    for number, line in numbered:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        first = first if parts else number
        if line.rstrip().endswith(escape):
            parts.append(line.rstrip()[:-1])
            continue
        text, parts = "".join([*parts, line.strip("\0")]), []
        name, flags, arguments = _split(text)
        words = _WORD.findall(arguments) if name in _LEGACY_FLAGS and not _as_list(arguments) else []
        heredocs = [heredoc for word in words if (heredoc := _HEREDOC.fullmatch(word))]
        for heredoc in heredocs:
            for _, inside in numbered:
                if (inside.lstrip("\t") if heredoc[1] else inside) == heredoc[3]:
                    break
        if name:
            yield Instruction(first, name, flags, arguments, bool(heredocs))


def _split(text: str) -> tuple[str, list[tuple[str, str]], str]:
    """An instruction's name, flags and arguments. ONBUILD is left off, since a later stage may set it going."""
    words = re.sub(r"(?i)^\s*ONBUILD\s", "", text).split(None, 1)
    name, rest, flags = "".join(words[:1]).upper(), "".join(words[1:]).strip(), []
    while flag := _FLAG.match(rest):
        flags.append((flag[1].lower(), re.sub("[\"']", "", flag[2] or "")))
        rest = rest[flag.end() :]
    return name, flags, rest


def _as_list(arguments: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(arguments), list):
            return [str(word) for word in words]
    return None


def _sources(instruction: Instruction) -> Iterator[str]:
    if instruction.name in ("COPY", "ADD") and "from" not in dict(instruction.flags):
        try:
            words = _as_list(instruction.arguments) or shlex.split(instruction.arguments)
        except ValueError:
            words = [".", "."]
        yield from (word for word in words[:-1] if not _REMOTE.match(word) and not _HEREDOC.fullmatch(word))
    for flag, value in instruction.flags:
        mount = {key.lower(): setting for key, _, setting in (part.partition("=") for part in value.split(","))}
        if flag == "mount" and mount.get("type", "bind").lower() == "bind" and "from" not in mount:
            yield mount.get("source") or mount.get("src") or "."


def _pattern(source: str) -> str:
    """A source as a pattern inside the folder. One with a variable or `**` becomes the folder above that part."""
    if unknown := re.search(r"\$|\*\*|\[", source):
        source = source[: unknown.start()].rpartition("/")[0]
    return posixpath.normpath(f"/{source.lstrip('/')}").lstrip("/") or "."
