"""Reads and writes a store's commits, trees and blobs, in bulk where it can."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from kanban_docker.workspaces.git.repository import GitError, Repository, lines

BOARD_NAME, BOARD_EMAIL = "kanban-docker", "board@kanban-docker.invalid"
SUBMODULE = "160000"
_BOARD = f"{BOARD_NAME} <{BOARD_EMAIL}>".encode()
RAW_DIFF = ("-r", "-z", "--raw", "--no-renames", "--no-abbrev", "--ignore-submodules=none")


class Commit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    author: bytes  # With the date, as git stores it
    committer: bytes
    message: bytes

    @property
    def is_by_board(self) -> bool:
        return self.author.startswith(_BOARD)


class Entry(NamedTuple):
    """A file in a tree."""

    mode: str
    id: str


class Edit(NamedTuple):
    """What a diff does to one path. None where there is no file."""

    old: Entry | None
    new: Entry | None


# A commit never changes, so each is read once for as long as its store object lives.
_known: WeakKeyDictionary[Repository, dict[str, Commit]] = WeakKeyDictionary()


def tree_files(store: Repository, tree: str) -> dict[str, str]:
    """Map every path in a tree to its object."""
    entries = (entry.partition("\t") for entry in store.git("ls-tree", "-r", "-z", tree).split("\0")[:-1])
    return {path: facts.split()[2] for facts, _, path in entries}


def contents(store: Repository, objects: Iterable[str]) -> Iterator[tuple[str, memoryview]]:
    """Yield each object that exists with its content, which is mapped from disk and valid only until the next."""
    with tempfile.TemporaryFile(dir=store.root) as file:
        store.run("cat-file", "--batch", "--buffer", stdin=lines(objects), stdout=file)
        if not (size := os.fstat(file.fileno()).st_size):
            return
        with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as data:
            while header := data.readline().split():
                if header[-1] == b"missing":
                    continue
                end = data.tell() + int(header[2])
                with memoryview(data)[data.tell() : end] as content:
                    yield header[0].decode(), content
                data.seek(end + 1)


def _batch(store: Repository, names: Sequence[str], *, contents: bool) -> Iterator[tuple[str, bytes] | None]:
    if not names:
        return
    request = [os.fsencode(name) for name in names]
    option = "--batch" if contents else "--batch-check"
    output, at = store.run("cat-file", option, "-z", stdin=b"\0".join(request) + b"\0").stdout, 0
    for name in request:
        if output.startswith(name + b" missing\n", at):  # The name may hold a line break.
            at += len(name + b" missing\n")
            yield None
            continue
        end = output.index(b"\n", at)
        fields, at = output[at:end].decode(errors="replace").split(), end + 1
        if not fields[-1].isdigit():  # A submodule's commit, or an ambiguous name
            yield None
        elif contents:
            yield fields[0], output[at : at + int(fields[-1])]
            at += int(fields[-1]) + 1
        else:
            yield fields[0], b""


def resolve(store: Repository, names: Sequence[str]) -> list[str | None]:
    """The id of each object, such as `COMMIT:PATH`, or None if there is none."""
    return [found[0] if found else None for found in _batch(store, names, contents=False)]


def read(store: Repository, names: Sequence[str]) -> list[bytes | None]:
    """The content of each object, or None if there is none."""
    return [found[1] if found else None for found in _batch(store, names, contents=True)]


def read_commits(store: Repository, names: Sequence[str]) -> list[Commit]:
    commits = _known.setdefault(store, {})
    unread = [name for name in dict.fromkeys(names) if name not in commits]
    read_now = {}
    answers = _batch(store, [f"{name}^{{commit}}" for name in unread], contents=True)
    for name, found in zip(unread, answers, strict=True):
        if not found:
            raise GitError(f"{store.root} has no commit {name}. Restore that folder, or run the card afresh.")
        read_now[name] = commits[found[0]] = _parse_commit(*found)
    return [read_now.get(name) or commits[name] for name in names]


def _parse_commit(name: str, content: bytes) -> Commit:
    header, _, message = content.partition(b"\n\n")
    fields = [line.partition(b" ")[::2] for line in header.split(b"\n")]
    first = dict(reversed(fields))
    parents = [value.decode() for key, value in fields if key == b"parent"]
    author, committer = first.get(b"author", b""), first.get(b"committer", b"")
    return Commit(name, first[b"tree"].decode(), parents, author, committer, message)


def list_commits(store: Repository, *revisions: str) -> list[Commit]:
    """The commits in a range, parents first."""
    return read_commits(store, store.git("rev-list", "--topo-order", "--reverse", *revisions, "--").split())


def board_identity(after: Sequence[Commit]) -> bytes:
    """The board as an author, one second after the newest of those commits."""
    dates = [date for commit in after for date in commit.committer.split()[-2:-1] if date.isdigit()]
    return b"%s %d +0000" % (_BOARD, max(map(int, dates), default=0) + 1)


def write_commit(
    store: Repository, tree: str, parents: Sequence[str], author: bytes, committer: bytes, message: bytes
) -> str:
    header = [f"tree {tree}".encode(), *(f"parent {parent}".encode() for parent in parents)]
    text = b"\n".join([*header, b"author " + author, b"committer " + committer, b"", message.replace(b"\0", b"")])
    return store_commit(store, text)


def store_commit(store: Repository, content: bytes) -> str:
    """Write a commit exactly as given, and return its id."""
    name = store.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=content)
    _known.setdefault(store, {})[name] = _parse_commit(name, content)
    return name


def parse_diffs(output: bytes, *, header_fields: int) -> list[tuple[list[str], dict[str, Edit]]]:
    """Split what git prints with RAW_DIFF into each commit's header and its edits."""
    diffs: list[tuple[list[str], dict[str, Edit]]] = []
    fields = iter(os.fsdecode(output).split("\0")[:-1])
    for field in fields:
        if field.lstrip("\n").startswith(":"):
            old_mode, new_mode, old, new, _ = field.lstrip("\n:").split()
            diffs[-1][1][next(fields)] = Edit(entry(old_mode, old), entry(new_mode, new))
        else:
            diffs.append(([field, *(next(fields) for _ in range(header_fields - 1))], {}))
    return diffs


def entry(mode: str, name: str) -> Entry | None:
    return Entry(mode, name) if int(mode) else None


def diff(store: Repository, old: str, new: str) -> dict[str, Edit]:
    """The edits between two commits or trees, by path."""
    return parse_diffs(b"\0" + store.run("diff-tree", *RAW_DIFF, old, new).stdout, header_fields=1)[0][1]


def diff_many(store: Repository, pairs: Mapping[str, tuple[str, str]]) -> dict[str, dict[str, Edit]]:
    """The edits between each pair of commits, in one call."""
    request = "".join(f"{new} {old}\n" for old, new in pairs.values()).encode()
    output = store.run("diff-tree", "--stdin", "--always", *RAW_DIFF, stdin=request).stdout
    return {key: edits for key, (_, edits) in zip(pairs, parse_diffs(output, header_fields=1), strict=True)}
