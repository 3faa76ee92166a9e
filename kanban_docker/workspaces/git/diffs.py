"""A change as a reviewer reads it: its files with their counts, each file's hunks, and the patch."""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Literal, NamedTuple

lazy from unidiff.patch import Hunk, PatchSet

from kanban_docker.plain_text import shown_path
from kanban_docker.workspaces.git import attributes, changes, merging, objects
from kanban_docker.workspaces.git.objects import SUBMODULE, Entry
from kanban_docker.workspaces.git.repository import lines
from kanban_docker.workspaces.git.store import Change, Store

Form = Literal["patch", "stat", "binary"]  # The last is a patch that carries binary files too.
LARGEST_TEXT = 16 * 2**20
_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color")
_DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", *_PLAIN, "--find-renames", "--ignore-submodules=none")
_NOT_PRINTABLE = bytes(range(256)).translate(None, bytes(range(32, 127)) + b"\t\n\r")
_PICTURES = {kind: f"image/{kind}" for kind in ("avif", "bmp", "gif", "jpeg", "png", "webp")}
_PICTURES |= {"jpg": "image/jpeg", "ico": "image/x-icon"}
_GENERATED = re.compile(r"(\.lock|\.lockb|[.-]lock\.(json|yaml)|(^|/)go\.sum|\.min\.(js|css)|\.(js|css)\.map)\Z")
_WARNINGS = {
    "nul": "holds a NUL byte, which makes git hide it as binary. It is shown as text.",
    "attributes": "is marked in .gitattributes so that git hides it as binary. It is shown as text.",
}


class FileChange(NamedTuple):
    old_path: str
    path: str
    old: Entry | None
    new: Entry | None
    added: int
    removed: int
    is_binary: bool
    hidden_by: Literal["nul", "attributes"] | None = None  # Why git would not show it, although it is text
    is_generated: bool = False

    @property
    def warning(self) -> str | None:
        """What a reviewer should be told, to follow the file's name."""
        return _WARNINGS[self.hidden_by] if self.hidden_by else None

    @property
    def picture_type(self) -> str | None:
        return _PICTURES.get(self.path.rpartition(".")[2].lower())

    @property
    def name(self) -> str:
        return shown_path(self.path)

    @property
    def old_name(self) -> str:
        return shown_path(self.old_path)

    @property
    def blobs(self) -> list[str]:
        return [entry.id for entry in (self.old, self.new) if entry and entry.mode != SUBMODULE]


def files(store: Store, change: Change) -> list[FileChange]:
    """Every changed file, with the lines that it gains and loses."""
    found = _list(store, change, ())
    if with_nul := {file.path: file for file in _hidden_text(store, found)}:
        with _as_text(with_nul.values()) as options:
            found = _list(store, change, options)
    paths = [file.path for file in found]
    marked = attributes.paths_with(store, change.end, paths, "diff", "unset")
    # As the start has it, so that work cannot fold itself away.
    generated = attributes.paths_with(store, change.start, paths, "linguist-generated", "set", "true")

    def described(file: FileChange) -> FileChange:
        if file.path in with_nul:
            file = file._replace(hidden_by="nul")
        elif file.path in marked and not file.is_binary:
            file = file._replace(hidden_by="attributes")
        return file._replace(is_generated=True) if file.path in generated or _GENERATED.search(file.path) else file

    return list(map(described, found))


def write_patch(store: Store, change: Change, target: IO[bytes], *, form: Form = "patch") -> None:
    """Write the change. A patch for reading shows as text whatever is text, even with a NUL byte in it."""
    hidden = [] if form == "binary" else _hidden_text(store, _list(store, change, ()))
    with _as_text(hidden) as options:
        store.run(*options, *_DIFF, f"--{form}", *change, stdout=target, env=_no_attributes(store))


def _no_attributes(store: Store) -> dict[str, str]:
    """Keep git from reading `-diff` out of a tree, as versions 2.43 to 2.45 do in a bare repository."""
    return {"GIT_ATTR_SOURCE": hashlib.new(store.object_format, b"tree 0\0").hexdigest()}


def _list(store: Store, change: Change, options: Sequence[str]) -> list[FileChange]:
    output = store.run(*options, *_DIFF, "-z", "--raw", "--numstat", *change, env=_no_attributes(store)).stdout
    fields, listed = iter(os.fsdecode(output).split("\0")), []
    while (field := next(fields)).startswith(":"):
        old_mode, new_mode, old, new, status = field[1:].split()
        old_path = next(fields)
        path = next(fields) if status.startswith("R") else old_path
        listed.append((old_path, path, objects.entry(old_mode, old), objects.entry(new_mode, new)))
    found = []
    for facts in listed:  # The counts follow, in the same order.
        added, removed, name = field.split("\t", 2)
        if not name:  # A rename's two names are fields of their own.
            next(fields), next(fields)
        found.append(
            FileChange(*facts, 0, 0, True) if added == "-" else FileChange(*facts, int(added), int(removed), False)
        )
        field = next(fields)
    return found


def _hidden_text(store: Store, found: list[FileChange]) -> list[FileChange]:
    """The files that git takes for binary, but which are text before or after the change."""
    suspects = [file for file in found if file.is_binary and not file.picture_type]
    size_of = sizes(store, suspects)
    suspects = [file for file in suspects if all(size_of[blob] <= LARGEST_TEXT for blob in file.blobs)]
    if not suspects:
        return []
    blobs = {blob for file in suspects for blob in file.blobs}
    text = {blob for blob, content in objects.contents(store, blobs) if _reads_as_text(bytes(content))}
    return [file for file in suspects if text.intersection(file.blobs)]


def _reads_as_text(content: bytes) -> bool:
    """Whether, but for its NUL bytes, it is nearly all printable ASCII or else readable UTF-8."""
    content = content.replace(b"\0", b"")
    if len(content.translate(None, _NOT_PRINTABLE)) > 0.9 * len(content):
        return True
    return bool(content) and "".join(content.decode(errors="surrogateescape").split()).isprintable()


@contextmanager
def _as_text(hidden: Collection[FileChange]) -> Iterator[tuple[str, ...]]:
    """Options that make git treat these files as text."""
    if not hidden:
        yield ()
        return
    with tempfile.NamedTemporaryFile() as marks:
        for path in {path for file in hidden for path in (file.old_path, file.path)}:
            # `?` matches any byte, so no name needs quoting.
            marks.write(b"/" + re.sub(rb"[^\w./-]", b"?", os.fsencode(path)) + b" diff\n")
        marks.flush()
        yield "-c", f"core.attributesFile={marks.name}"


def sizes(store: Store, found: Sequence[FileChange]) -> dict[str, int]:
    """The size of each version of these files, by its id."""
    if not (request := lines({blob for file in found for blob in file.blobs})):
        return {}
    answers = store.git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=request).splitlines()
    return {name: int(size) for name, size in map(str.split, answers)}


def hunks(store: Store, old: str | None, new: str | None) -> list[Hunk]:
    """The hunks between two blobs, either of which may be absent, with no lines of context."""
    if old == new:
        return []
    # Between blobs, so that no file's name is in the patch, and no attribute applies.
    sides = [blob or store.git("hash-object", "-w", "--stdin") for blob in (old, new)]
    patch = store.run("diff", *_PLAIN, "--text", "--unified=0", *sides).stdout
    # Not `splitlines`, which also breaks at a form feed or a lone carriage return.
    rows = [f"{row}\n" for row in patch.decode(errors="surrogateescape").split("\n")[:-1]]
    return [hunk for file in PatchSet(rows) for hunk in file]


def first_lines(hunk: Hunk) -> tuple[int, int]:
    """Where a hunk begins in the old file and in the new. Git numbers a side with no lines by the line before it."""
    return hunk.source_start + (not hunk.source_length), hunk.target_start + (not hunk.target_length)


def follow_lines(edits: Sequence[Hunk], first: int, last: int) -> tuple[int, int, bool]:
    """Where a range of lines is after hunks that have no context, and whether any of them touched it."""
    shift, place = 0, None
    for hunk in edits:
        start, _ = first_lines(hunk)
        if start + hunk.source_length <= first:
            shift += hunk.target_length - hunk.source_length
        elif start <= last:
            place = max(1, hunk.target_start + max(0, hunk.target_length - 1))
    return (place, place, True) if place else (first + shift, last + shift, False)


def find_blob(store: Store, commit: str, name: str) -> str | None:
    """The id of a commit's file, by its path or by the name that is shown for it."""
    if "\\" in name:
        return next(
            (blob for path, blob in objects.tree_files(store, commit).items() if name in (path, shown_path(path))), None
        )
    # With a dot in it, git would take the path as relative to a working tree.
    if "\0" in name or {"", ".", ".."}.intersection(name.split("/")):
        return None
    listing = store.git("ls-tree", "-z", commit, "--", name, env={"GIT_LITERAL_PATHSPECS": "1"}).split()
    return listing[2] if listing[1:2] == ["blob"] else None


def between_rounds(store: Store, earlier: Change, later: Change) -> tuple[Change, list[str]]:
    """What a later round did beyond an earlier one, leaving out what the base brought in.

    The earlier change is put on the later one's start. Where that conflicts, the result begins from the conflict
    markers, and so shows how they were resolved; the names of those files are returned too.
    """
    if changes.is_empty(store, Change(earlier.start, later.start)):
        return Change(earlier.end, later.end), []
    merged = merging.merge_from(store, earlier.start, later.start, earlier.end)
    start = changes.commit(store, merged.tree, later.start, "The earlier round, on this round's start")
    return Change(start, later.end), [shown_path(path) for path in merged.conflicts]
