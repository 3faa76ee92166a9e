"""Finds what must not reach the user's repository in a worker's commits: secrets, unfiltered files and markers."""

import mmap
import os
import re
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kanban_docker.masking import Masker
from kanban_docker.workspaces.git import lfs, merging, objects, settings
from kanban_docker.workspaces.git.repository import init, lines
from kanban_docker.workspaces.git.store import Store

_SHORTEST_SECRET = 8  # A shorter value turns up by chance.
_MARKER = re.compile(rb"^(?:<{7,}|>{7,}) .*", re.MULTILINE)


class File(NamedTuple):
    path: str
    blob: str


class NewCommits:
    """The commits that lead to `head` from those that the worker was given."""

    def __init__(self, store: Store, head: str, given: list[str], given_tree: str | None) -> None:
        """`given_tree` is one that the worker was given without a commit."""
        self._store, self._head, self._given, self._given_tree = store, head, given, given_tree
        listing = store.git("rev-list", "--parents", "--stdin", stdin=lines([head, *(f"^{name}" for name in given)]))
        self._parents = {commit: parents for commit, *parents in map(str.split, listing.splitlines())}

    def in_head(self, files: Iterable[File]) -> list[File]:
        return sorted(file for file in files if self._final.get(file.path) == file.blob)

    def files_with_secrets(self, masker: Masker) -> set[File]:
        """The new files that hold a secret in their name or content, unless the file that was given did."""
        if not (secrets := _patterns(masker)):
            return set()
        held = self._secrets_in({file.blob for file in self._new_files}, secrets)
        found = set()
        for file in self._new_files:
            is_named = any(secret.search(os.fsencode(file.path)) for secret in secrets)
            if not is_named and not held.get(file.blob):
                continue
            versions = {tree[file.path] for tree in self._given_files if file.path in tree}
            already = set().union(*self._secrets_in(versions, secrets).values())
            if (is_named and not versions) or held.get(file.blob, set()) - already:
                found.add(file)
        return found

    def has_secret_in_message(self, masker: Masker) -> bool:
        secrets = _patterns(masker)
        return bool(secrets) and any(self._secrets_in(self._parents, secrets).values())

    def unfiltered_files(self) -> dict[File, str]:
        """Map each new file that the user's git would have passed through a filter to the filter's name."""
        if not self._new_files or not (users := settings.read(self._store.source)).filters:
            return {}
        paths = os.fsencode("".join({f"{file.path}\0" for file in self._new_files}))
        filters: dict[str, str] = {}
        with tempfile.TemporaryDirectory(dir=self._store.root.absolute()) as folder:
            init(Path(folder), self._store.object_format, "--bare")
            users.write(Path(folder))
            places = {"GIT_DIR": folder, "GIT_OBJECT_DIRECTORY": str(self._store.root.absolute() / "objects")}
            check = ("-c", f"core.attributesFile={folder}/info/global-attributes", "check-attr", "--cached", "-z")
            for commit in (*self._given, self._head):  # The worker may have changed the attributes too.
                self._store.run("read-tree", commit, env=places)
                fields = self._store.git(*check, "--stdin", "filter", stdin=paths, env=places).split("\0")
                answers = zip(fields[::3], fields[2::3], strict=False)
                filters |= {path: name for path, name in answers if name in users.filters}
        return {file: filters[file.path] for file in self._new_files if file.path in filters}

    def paths_with_markers(self, conflicted: Iterable[str]) -> list[str]:
        """The paths that conflicted, as named or in one of these commits' merges, and still hold markers."""
        paths = set(conflicted)
        for parents in self._parents.values():
            if len(parents) == 2:
                paths.update(merging.merge(self._store, *parents).conflicts)
        found = []
        for path in sorted(paths):
            if path in self._final and (markers := self._markers_in([self._final[path]])):
                versions = [tree[path] for tree in self._given_commits_files if path in tree]
                if markers - self._markers_in(versions):
                    found.append(path)
        return found

    def squashed(self, masker: Masker) -> str:
        """One commit with the final tree in the place of them all. The same commits give the same result."""
        outside = {parent for parents in self._parents.values() for parent in parents} - set(self._parents)
        parents = self._store.git("merge-base", "--independent", *sorted(outside)).split() if outside else []
        first = self._head
        while self._parents.get(first):
            first = self._parents[first][0]
        parents.sort(key=lambda parent: (parent != first, parent))  # The card's own line stays the first parent.
        [head] = objects.read_commits(self._store, [self._head])
        texts = [head.author, head.committer, head.message]
        for secret in _patterns(masker):
            texts = [secret.sub(b"***", text) for text in texts]
        return objects.write_commit(self._store, head.tree, parents, *texts)

    @cached_property
    def _final(self) -> dict[str, str]:
        return objects.tree_files(self._store, self._head)

    @cached_property
    def _given_commits_files(self) -> list[dict[str, str]]:
        return [objects.tree_files(self._store, commit) for commit in set(self._given)]

    @cached_property
    def _given_files(self) -> list[dict[str, str]]:
        if not self._given_tree:
            return self._given_commits_files
        return [*self._given_commits_files, objects.tree_files(self._store, self._given_tree)]

    @cached_property
    def _new_files(self) -> set[File]:
        """Every version of a file that one of the commits brings in."""
        options = ("--stdin", "-r", "-c", "--root", "--raw", "--no-abbrev", "--no-renames", "--no-commit-id", "-z")
        fields = self._store.git("diff-tree", *options, stdin=lines(self._parents)).split("\0")
        found = {File(path, change.split()[-2]) for change, path in zip(fields[::2], fields[1::2], strict=False)}
        added = (file for file in found if file.blob.strip("0"))
        return {file for file in added if all(tree.get(file.path) != file.blob for tree in self._given_files)}

    def _markers_in(self, blobs: list[str]) -> set[bytes]:
        return {bytes(line) for _, content in objects.contents(self._store, blobs) for line in _MARKER.findall(content)}

    def _secrets_in(self, names: Iterable[str], secrets: list[re.Pattern[bytes]]) -> dict[str, set[re.Pattern[bytes]]]:
        """Map objects to the secrets in them, or in the LFS files that they point to."""
        found = {}
        for name, content in objects.contents(self._store, names):
            found[name] = {secret for secret in secrets if secret.search(content)}
            if oid := lfs.named_by(content):
                path = lfs.place(lfs.folder_of(self._store), oid)
                if path.exists() and path.stat().st_size:
                    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as large:
                        found[name] |= {secret for secret in secrets if secret.search(large)}
        return found


def _patterns(masker: Masker) -> list[re.Pattern[bytes]]:
    return [re.compile(re.escape(form)) for form in masker.forms if len(form) >= _SHORTEST_SECRET]
