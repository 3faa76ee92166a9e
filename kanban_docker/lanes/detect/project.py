"""A project's files as detection reads them, and what it concludes from them."""

import codecs
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import translate
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from kanban_docker.errors import Invalid, TooLarge
from kanban_docker.units import format_size

LARGEST_FILE = 2**20
HOME = "/home/worker"
_MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt", "package.json", "go.mod", "Cargo.toml", "Makefile")
_SHARED_PINS = (".tool-versions", "mise.toml", ".mise.toml")


class Choice(NamedTuple):
    value: str
    why: str


class Pin(NamedTuple):
    version: str
    file: str


class Toolchain(NamedTuple):
    """How one language's part of a project is installed and tested."""

    name: str
    image: Choice  # An empty value is the built-in image.
    setup: Choice | None = None
    check: Choice | None = None
    env: Mapping[str, str] = {}
    prefix: str = ""  # Goes before a command that needs what setup installed
    files: Sequence[str] = ()  # Those that setup reads


class Project:
    """One folder of a commit. `files` has the path of each file in it, and whether that is executable."""

    def __init__(self, files: Mapping[str, bool], read: Callable[[str], bytes], folder: str = "") -> None:
        self.folder, self._files, self._read = folder, files, read

    def at(self, folder: str) -> Project:
        return Project(self._files, self._read, self.path(folder))

    def path(self, name: str) -> str:
        """A name's path from the repository's root."""
        path = posixpath.normpath(posixpath.join(self.folder, name))
        return "" if path == "." else path

    def first(self, *names: str) -> str | None:
        return next((name for name in names if self.path(name) in self._files), None)

    def nearest(self, *names: str) -> str | None:
        """The first of these files here or, failing that, in the closest folder above. The answer may start ../."""
        depths = range(len(PurePosixPath(self.folder).parts) + 1)
        return self.first(*("../" * depth + name for depth in depths for name in names))

    def matching(self, *patterns: str) -> list[str]:
        """The files in this folder or below it that match, in order. A `*` matches `/` too."""
        prefix = f"{self.folder}/" if self.folder else ""
        names = (path.removeprefix(prefix) for path in self._files if path.startswith(prefix))
        return sorted(filter(re.compile("|".join(map(translate, patterns))).match, names))

    def subprojects(self) -> list[str]:
        """The outermost folders below this one that have a manifest of their own. Tests and docs do not count."""
        found = {posixpath.dirname(name) for name in self.matching(*(f"*/{each}" for each in _MANIFESTS))}
        found -= {"test", "tests", "doc", "docs"}
        return sorted(each for each in found if found.isdisjoint(map(str, PurePosixPath(each).parents)))

    def pin(self, tool: str, *own_files: str) -> Pin | None:
        """The version that a version manager's file asks for. `tool` is a pattern for its name in the shared files."""
        for names, before in ((own_files, rf"(?:(?:{tool})[-@]?|v)?"), (_SHARED_PINS, rf"(?:{tool})[ \t=\"']+")):
            name = self.nearest(*names)
            found = re.search(rf"^[ \t]*{before}(\d+(?:\.\d+){{0,2}})", self.text(name), re.MULTILINE)
            if name and found:
                return Pin(found[1], name)
        return None

    def is_program(self, name: str) -> bool:
        return self._files[self.path(name)]

    def content(self, name: str) -> bytes:
        return self._read(self.path(name))

    def text(self, name: str | None) -> str:
        """A file's text, which is empty if there is no such file."""
        if not (name and self.first(name)):
            return ""
        if len(content := self.content(name)) > LARGEST_FILE:
            raise TooLarge(f"{self.path(name)} is over {format_size(LARGEST_FILE)}. Add the lane without --detect.")
        return _decode(content)

    def opening(self, name: str) -> str:
        """The start of a file of any size, such as a lock file."""
        return _decode(self.content(name)[:1000])

    def table(self, name: str | None, parse: Callable[[str], Any] = tomllib.loads) -> Table:
        text = self.text(name)
        try:
            return Table(parse(text) if text.strip() else {})
        except (ValueError, RecursionError) as error:
            raise Invalid(f"cannot read {self.path(name or '')}: {error}. Fix it, and commit that.") from error


class Table:
    """Parsed TOML or JSON. A value that is missing, or is of another type, reads as empty."""

    def __init__(self, values: Any) -> None:
        self.values: dict[str, Any] = values if isinstance(values, dict) else {}

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def table(self, *keys: str) -> Table:
        return Table(self.values.get(keys[0])).table(*keys[1:]) if keys else self

    def text(self, key: str) -> str:
        value = self.values.get(key)
        return value.strip() if isinstance(value, str) else ""

    def among(self, keys: Iterable[str]) -> list[str]:
        return [key for key in self.values if key.lower() in keys]


def _decode(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes files
    return "\n".join(content.decode("utf-16" if is_wide else "utf-8-sig", "replace").splitlines())
