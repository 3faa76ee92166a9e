"""Moves a base branch and its checkout together, so that no failure leaves them half moved.

Under git's index lock the files change first, then the branch, then the index. The branch decides: a move that
stopped before it is undone from links to the old files, and one that stopped after it is completed.
"""

import fcntl
import json
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kanban_docker import files
from kanban_docker.errors import Conflict
from kanban_docker.workspaces.git import object_files, objects
from kanban_docker.workspaces.git.moving_files import MovingFiles
from kanban_docker.workspaces.git.objects import Edit, Entry
from kanban_docker.workspaces.git.repository import GitError, Repository, name_some
from kanban_docker.workspaces.git.store import Store

_FOLDER = "kanban-landing"  # In the repository's git folder, while a move is under way
_LOCK_TEXT = b"kanban-docker is landing a card. If it was killed, `kanban-docker land` clears this up.\n"
_LOCK_TIMEOUT = 3
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
}


class InTheWay(Conflict):
    """The checkout has files that are not committed where the move would write."""

    def __init__(self, root: Path, paths: Collection[str]) -> None:
        super().__init__(
            f"files that are not committed are in the way in {root}: {name_some(sorted(paths))}. "
            "Move them away, and land again. Any that git does not ignore can be committed or stashed instead."
        )
        self.root, self.paths = root, paths


class BaseMoved(Conflict):
    """The base is no longer at the commit that a landing was made for."""


def move_base(store: Store, base: str, old: str, new: str) -> None:
    """Move the branch from `old` to `new`, with its checkout. Ctrl-C takes effect once that has ended."""
    source = store.source
    with _turn(source) as turn:
        _finish(source, turn)
        _require_at(source, base, old)
        if source.is_rebasing(base):  # It is then checked out nowhere, and `git rebase --abort` would undo a landing.
            raise Conflict(f"a rebase of {base} is going on in {source.root}. End it, and land again.")
        if not source.commit(new):
            store.export(new, old)
        plan: dict[str, Any] = {"base": base, "old": old, "new": new, "root": None, "git_dir": None, "edits": {}}
        if checkout := source.checkout_of(base):
            plan["root"], plan["git_dir"] = str(checkout.root), checkout.git("rev-parse", "--absolute-git-dir")
            plan["edits"] = objects.diff(store, old, new)
        _uninterrupted(_Move(source, turn, plan).run)


def finish_interrupted(store: Store) -> None:
    """Complete or undo a move that was killed, of whichever base. A repository has one at most."""
    if (store.source.common_dir / _FOLDER).exists():
        with _turn(store.source) as turn:
            _finish(store.source, turn)


def _finish(source: Repository, turn: int) -> None:
    folder = source.common_dir / _FOLDER
    if (folder / "plan").exists():
        _uninterrupted(_Move(source, turn, json.loads((folder / "plan").read_bytes())).recover)
    elif folder.exists():
        shutil.rmtree(folder)


@contextmanager
def _turn(source: Repository) -> Iterator[int]:
    """One move at a time in a repository. Git inherits the descriptor, so a git that outlives us keeps the turn."""
    descriptor = os.open(source.common_dir / "refs", os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A daemon that a filter started may have it open.
        os.close(descriptor)


def _uninterrupted(action: Callable[[], None]) -> None:
    """Run it in a thread, which no signal handler reaches and for which Python waits before it exits."""
    raised: list[BaseException] = []
    ended = threading.Event()

    def run() -> None:
        try:
            action()
        except BaseException as error:
            raised.append(error)
        finally:
            ended.set()

    thread = threading.Thread(target=run, name="move-base", daemon=False)
    try:
        thread.start()
        ended.wait()
    finally:
        while thread in threading.enumerate() and not ended.is_set():
            with suppress(KeyboardInterrupt):
                ended.wait(0.1)
    if raised:
        raise raised[0]


def _require_at(source: Repository, base: str, old: str) -> None:
    if source.tip(base) != old:
        raise BaseMoved(f"{base} is no longer at {old[:12]}. Land again.")


class _Move:
    """One move. Its plan is on disk from before the first change until after the last."""

    def __init__(self, source: Repository, turn: int, plan: dict[str, Any]) -> None:
        self.source, self.turn, self.plan = source, turn, plan
        self.base, self.old, self.new = plan["base"], plan["old"], plan["new"]
        self.has_checkout = bool(plan["root"]) and Path(plan["root"]).is_dir() and Path(plan["git_dir"]).is_dir()
        self.checkout = Repository(Path(plan["root"])) if self.has_checkout else source
        self.git_dir = Path(plan["git_dir"] or source.common_dir)
        edits = {
            path: Edit(*(Entry(*side) if side else None for side in sides)) for path, sides in plan["edits"].items()
        }
        self.folder = source.common_dir / _FOLDER
        self.index, self.lock = self.folder / "index", self.git_dir / "index.lock"
        self.files = MovingFiles(self.checkout, self.old, self.new, edits, self.folder, turn)

    def run(self) -> None:
        try:
            self._write_plan()
            if self.has_checkout:
                self._lock_index()
                self._move_files()
            self._move_branch()
        except (GitError, OSError) as error:
            if self._conclude(was_killed=False):
                return
            _require_at(self.source, self.base, self.old)
            raise Conflict(f"cannot move {self.base}, so it and its files are as they were: {error}") from error
        except Conflict:
            self._conclude(was_killed=False)
            raise
        if self.has_checkout:
            self._install_index()
        self._clear()

    def recover(self) -> None:
        if (self.folder / "moving-branch").exists():
            self._remove_ref_locks()
        if self.has_checkout and (self.folder / "moving-files").exists() and not self._holds_lock():
            # Someone removed our lock, so the index that we prepared may be out of date.
            self.index.unlink(missing_ok=True)
            self._lock_index()
        self._conclude(was_killed=True)

    def _conclude(self, *, was_killed: bool) -> bool:
        """Bring the checkout into line with the branch. Return whether the branch had moved."""
        tip = self.source.tip(self.base)
        has_moved = bool(tip and (self.folder / "moving-branch").exists() and self.source.contains(tip, self.new))
        if self.has_checkout and (self.folder / "moving-files").exists():
            try:
                if has_moved:
                    self._complete_index(tip)
                else:
                    self.files.restore(was_killed=was_killed)
                    (self.folder / "moving-files").unlink()
            except (GitError, OSError) as error:
                raise Conflict(
                    f"a landing on {self.base} stopped half way in {self.checkout.root}. "
                    f"Fix this, and the next `kanban-docker land` puts it right: {error}"
                ) from error
        self._clear()
        return has_moved

    def _complete_index(self, tip: str | None) -> None:
        if not self.index.exists() and tip == self.new and self.checkout.checked_out() == self.base:
            self._copy_index()
            with suppress(GitError):  # What the operator has staged in these files since then stays.
                self.files.git("read-tree", "-m", "-i", self.old, self.new, index=self.index)
        self._install_index()

    def _write_plan(self) -> None:
        self.folder.mkdir()
        self.source.give_to_owner(self.folder)
        files.replace(self.folder / "lock", _LOCK_TEXT)
        files.replace(self.folder / "plan", json.dumps(self.plan).encode(), synced=True)

    def _clear(self) -> None:
        if self._holds_lock():
            self.lock.unlink()
        (self.folder / "plan").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _holds_lock(self) -> bool:
        try:
            return self.lock.read_bytes() == _LOCK_TEXT
        except FileNotFoundError:
            return False

    def _lock_index(self) -> None:
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while time.monotonic() < deadline:
            with suppress(FileExistsError):
                return object_files.link(self.folder / "lock", self.lock)
            time.sleep(0.02)
        raise Conflict(
            f"another git command holds {self.lock}. Land again once it has ended, or remove that file if none runs."
        )

    def _copy_index(self) -> None:
        (self.folder / "index.lock").unlink(missing_ok=True)
        partial = self.folder / "index.copy"
        with suppress(FileNotFoundError):
            shutil.copy2(self.git_dir / "index", partial)  # Git trusts entries by the index's own time.
            self.source.give_to_owner(partial)
            partial.replace(self.index)

    def _install_index(self) -> None:
        with suppress(FileNotFoundError):
            self.index.replace(self.git_dir / "index")
        # Git reads the index before it locks it. A command that has just read the old one must still meet our lock.
        time.sleep(0.05)

    def _move_files(self) -> None:
        root = self.checkout.root
        _require_at(self.source, self.base, self.old)
        if self.checkout.checked_out() != self.base:
            raise BaseMoved(f"{root} has just left {self.base}. Land again.")
        for name, operation in _OPERATIONS.items():
            if (self.git_dir / name).exists():
                raise Conflict(f"a {operation} is going on in {root}. End it, and land again.")
        self.files.back_up()
        self._copy_index()
        if blocking := self.files.in_the_way(self.index):
            raise InTheWay(root, blocking)
        files.replace(self.folder / "moving-files", b"", synced=True)
        self.files.git("read-tree", "-m", "-u", "--no-recurse-submodules", self.old, self.new, index=self.index)

    def _move_branch(self) -> None:
        files.replace(self.folder / "moving-branch", b"", synced=True)
        self.files.git("update-ref", "-m", "kanban-docker land", f"refs/heads/{self.base}", self.new, self.old)

    def _remove_ref_locks(self) -> None:
        """Remove what a killed `update-ref` left. A lock that a live git holds is gone within moments."""
        common = self.source.common_dir
        reftables = [folder / "reftable/tables.list.lock" for folder in {common, self.git_dir}]
        for lock in (common / f"refs/heads/{self.base}.lock", self.git_dir / "HEAD.lock", *reftables):
            with suppress(FileNotFoundError):
                before = lock.stat()
                time.sleep(0.5)
                is_stale = lock.stat().st_ctime_ns == before.st_ctime_ns
                if is_stale and lock.read_bytes().strip() in (b"", self.new.encode()):
                    lock.unlink()
