"""A commit's .gitattributes, which git reads only from a working tree."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kanban_docker.workspaces.git import objects
from kanban_docker.workspaces.git.repository import Repository

_NAME = ".gitattributes"


def files_for(store: Repository, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
    """The attribute files of a commit that bear on these paths."""
    folders = {tuple(path.split("/")[:-1]) for path in paths}
    folders = {folder[:depth] for folder in folders for depth in range(len(folder) + 1)}
    names = ["/".join((*folder, _NAME)) for folder in folders if not {"", ".", "..", _NAME}.intersection(folder)]
    found = zip(names, objects.read(store, [f"{commit}:{name}" for name in names]), strict=True)
    return {name: text for name, text in found if text}


@contextmanager
def in_force(files: Mapping[str, bytes]) -> Iterator[tuple[str, ...]]:
    """Options that make git heed these attribute files."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(text)
        yield "-C", folder, f"--work-tree={folder}"


def paths_with(store: Repository, commit: str, paths: Collection[str], name: str, *values: str) -> set[str]:
    """Those paths to which a commit gives an attribute one of these values, as `git check-attr` words them."""
    if not (files := files_for(store, commit, paths)):
        return set()
    with in_force(files) as options:
        request = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = store.git(*options, "check-attr", "-z", "--stdin", name, stdin=request).split("\0")[:-1]
    return {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value in values}
