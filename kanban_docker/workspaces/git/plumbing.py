"""Reads and writes git's objects in bulk, the same way whatever the operator's git config says."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kanban_docker.workspaces.git.repository import GitError, Repository, run_git

BOARD_NAME, BOARD_EMAIL = "kanban-docker", "board@kanban-docker.invalid"
SUBMODULE = "160000"
_BOARD = f"{BOARD_NAME} <{BOARD_EMAIL}>".encode()
# The operator's config could name a merge driver, which would then run on a worker's files.
_NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.attributesFile",
    "GIT_CONFIG_VALUE_0": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
}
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


def run(store: Repository, *arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Run git in a store, without the operator's config."""
    env = {**_NO_CONFIG, "GIT_DIR": str(store.root.absolute()), **options.pop("env", {})}
    return run_with(store, env, *arguments, **options)


def run_with(
    repository: Repository, env: dict[str, str], *arguments: str, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """Run git as the repository's owner, with more variables."""
    owner = repository.as_owner
    return run_git(repository.root, *arguments, **{**owner, **options, "env": {**owner.get("env", {}), **env}})


def git(store: Repository, *arguments: str, **options: Any) -> str:
    return os.fsdecode(run(store, *arguments, **options).stdout).removesuffix("\n")


def trees(store: Repository, *names: str) -> list[str]:
    return git(store, "rev-parse", *(f"{name}^{{tree}}" for name in names)).split()


def _batch(store: Repository, names: Sequence[str], *, contents: bool) -> Iterator[tuple[str, bytes] | None]:
    if not names:
        return
    request = [os.fsencode(name) for name in names]
    option = "--batch" if contents else "--batch-check"
    output, at = run(store, "cat-file", option, "-z", stdin=b"\0".join(request) + b"\0").stdout, 0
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
    commits = []
    for name, found in zip(names, _batch(store, [f"{name}^{{commit}}" for name in names], contents=True), strict=True):
        if not found:
            raise GitError(f"{store.root} has no commit {name}. Restore that folder, or run the card afresh.")
        header, _, message = found[1].partition(b"\n\n")
        lines = [line.partition(b" ")[::2] for line in header.split(b"\n")]
        first = dict(reversed(lines))
        parents = [value.decode() for key, value in lines if key == b"parent"]
        author, committer = first.get(b"author", b""), first.get(b"committer", b"")
        commits.append(Commit(found[0], first[b"tree"].decode(), parents, author, committer, message))
    return commits


def list_commits(store: Repository, *revisions: str) -> list[Commit]:
    """The commits in a range, parents first."""
    return read_commits(store, git(store, "rev-list", "--topo-order", "--reverse", *revisions, "--").split())


def board_identity(after: Sequence[Commit]) -> bytes:
    """The board as an author, one second after the newest of those commits."""
    dates = [date for commit in after for date in commit.committer.split()[-2:-1] if date.isdigit()]
    return b"%s %d +0000" % (_BOARD, max(map(int, dates), default=0) + 1)


def write_commit(
    store: Repository, tree: str, parents: Sequence[str], author: bytes, committer: bytes, message: bytes
) -> str:
    header = [f"tree {tree}".encode(), *(f"parent {parent}".encode() for parent in parents)]
    text = b"\n".join([*header, b"author " + author, b"committer " + committer, b"", message.replace(b"\0", b"")])
    return git(store, "hash-object", "-t", "commit", "-w", "--stdin", stdin=text)


def parse_diffs(output: bytes, *, header_fields: int) -> list[tuple[list[str], dict[str, Edit]]]:
    """Split what git prints with RAW_DIFF into each commit's header and its edits."""
    diffs: list[tuple[list[str], dict[str, Edit]]] = []
    fields = iter(os.fsdecode(output).split("\0")[:-1])
    for field in fields:
        if field.lstrip("\n").startswith(":"):
            old_mode, new_mode, old, new, _ = field.lstrip("\n:").split()
            diffs[-1][1][next(fields)] = Edit(_entry(old_mode, old), _entry(new_mode, new))
        else:
            diffs.append(([field, *(next(fields) for _ in range(header_fields - 1))], {}))
    return diffs


def _entry(mode: str, name: str) -> Entry | None:
    return Entry(mode, name) if int(mode) else None


def diff(store: Repository, old: str, new: str) -> dict[str, Edit]:
    """The edits between two commits or trees, by path."""
    return parse_diffs(b"\0" + run(store, "diff-tree", *RAW_DIFF, old, new).stdout, header_fields=1)[0][1]


def diff_many(store: Repository, pairs: Mapping[str, tuple[str, str]]) -> dict[str, dict[str, Edit]]:
    """The edits between each pair of commits, in one call."""
    request = "".join(f"{new} {old}\n" for old, new in pairs.values()).encode()
    output = run(store, "diff-tree", "--stdin", "--always", *RAW_DIFF, stdin=request).stdout
    return {key: edits for key, (_, edits) in zip(pairs, parse_diffs(output, header_fields=1), strict=True)}
