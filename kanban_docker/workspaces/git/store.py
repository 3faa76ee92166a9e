"""The board's own copy of a repository: its bases' histories, and every card's work."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from kanban_docker import locks
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.git.repository import Repository, run_git


class Change(NamedTuple):
    """Two commits in a store. Only their trees count: the change is what differs between them."""

    start: str
    end: str


class Work(NamedTuple):
    """A card's commits in a store."""

    base_commit: str  # The commit of the base that it stands on
    start: str  # That commit, plus the changes of its parents that had not landed
    head: str

    @property
    def change(self) -> Change:
        return Change(self.start, self.head)


class Store(Repository):
    """A bare repository in the board's folder. It is filled from `source`, and never shown to a worker."""

    def __init__(self, paths: BoardPaths, repo: Path) -> None:
        super().__init__(paths.root / "git" / f"{hashlib.sha256(os.fsencode(repo)).hexdigest()[:16]}.git")
        self.source = Repository(repo)

    def fetch(self, branch: str) -> str:
        """Copy in a branch of the source, and return its tip. Raises Invalid if there is no such branch."""
        tip = self.source.require_tip(branch)
        self._make()
        if not self.commit(tip):
            _copy(self.source, self, tip, self.git("for-each-ref", "--format=%(objectname)", "refs/heads").split())
        self.git("update-ref", f"refs/heads/{branch}", tip)
        return tip

    def export(self, name: str, known: str) -> None:
        """Copy a commit or a tree to the source, which has the commit `known`. No branch moves."""
        _copy(self, self.source, name, [known])

    def keep(self, task_id: str, name: str, commit: str) -> None:
        """Hold a commit for as long as its card is kept."""
        self.git("update-ref", f"refs/cards/{task_id}/{name}", commit)

    def _make(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        with locks.folder(self.root):
            if not (self.root / "HEAD").exists():
                object_format = self.source.git("rev-parse", "--show-object-format")
                run_git(self.root, "init", "-q", "--bare", "--template=", f"--object-format={object_format}")


def _copy(source: Repository, target: Repository, wanted: str, known: list[str]) -> None:
    with tempfile.TemporaryFile() as pack:
        revisions = "".join([f"{wanted}\n", *(f"^{commit}\n" for commit in known if source.commit(commit))])
        source.run("pack-objects", "--revs", "--stdout", "-q", stdin=revisions.encode(), stdout=pack)
        pack.seek(0)
        target.run("unpack-objects", "-q", stdin=pack)
