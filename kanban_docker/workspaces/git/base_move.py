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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from kanban_docker import files
from kanban_docker.errors import Conflict
from kanban_docker.workspaces.git import plumbing
from kanban_docker.workspaces.git.plumbing import SUBMODULE, Edit, Entry
from kanban_docker.workspaces.git.repository import GitError, Repository
from kanban_docker.workspaces.git.store import Store

_FOLDER = "kanban-landing"  # In the repository's git folder, while a move is under way
_LOCK_TEXT = b"kanban-docker is landing a card. If it was killed, `kanban-docker land` clears this up.\n"
_LOCK_PATIENCE = 3
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
}
_BLOCK = 4096  # A write that is killed stops at a multiple of this.


class BaseMoved(Conflict):
    """The base is no longer at the commit that a landing was made for."""


def move_base(store: Store, base: str, old: str, new: str) -> None:
    """Move the branch from `old` to `new`, with its checkout. Ctrl-C takes effect once that has ended."""
    source = store.source
    with _turn(source) as turn:
        _finish(source, turn)
        _require_at(source, base, old)
        _require_no_rebase(source, base)
        if not source.commit(new):
            store.export(new, old)
        plan: dict[str, Any] = {"base": base, "old": old, "new": new, "root": None, "git_dir": None, "edits": {}}
        if checkout := source.checkout_of(base):
            plan["root"], plan["git_dir"] = str(checkout.root), checkout.git("rev-parse", "--absolute-git-dir")
            plan["edits"] = plumbing.diff(store, old, new)
        _uninterrupted(_Move(source, turn, plan).run)


def finish_interrupted(store: Store, base: str) -> None:
    """Complete or undo a move that was killed. A repository has one at most, so it may be of another base."""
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


def _require_no_rebase(source: Repository, base: str) -> None:
    """A branch that is being rebased is checked out nowhere, and `git rebase --abort` would undo a landing."""
    for git_dir in (source.common_dir, *source.common_dir.glob("worktrees/*")):
        for name in ("rebase-merge/head-name", "rebase-apply/head-name"):
            with suppress(FileNotFoundError):
                if os.fsdecode((git_dir / name).read_bytes()).strip() == f"refs/heads/{base}":
                    raise Conflict(f"a rebase of {base} is going on in {source.root}. End it, and land again.")


class _Move:
    """One move. Its plan is on disk from before the first change until after the last."""

    def __init__(self, source: Repository, turn: int, plan: dict[str, Any]) -> None:
        self.source, self.turn, self.plan = source, turn, plan
        self.base, self.old, self.new = plan["base"], plan["old"], plan["new"]
        self.has_checkout = bool(plan["root"]) and Path(plan["root"]).is_dir() and Path(plan["git_dir"]).is_dir()
        self.checkout = Repository(Path(plan["root"])) if self.has_checkout else source
        self.git_dir = Path(plan["git_dir"] or source.common_dir)
        self.edits = {
            path: Edit(*(Entry(*side) if side else None for side in sides)) for path, sides in plan["edits"].items()
        }
        self.folder = source.common_dir / _FOLDER
        self.index, self.lock = self.folder / "index", self.git_dir / "index.lock"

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
                    self._restore_files(was_killed=was_killed)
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
                self._git("read-tree", "-m", "-i", self.old, self.new, index=self.index)
        self._install_index()

    def _git(self, *arguments: str, index: Path | None = None, **options: Any) -> bytes:
        """Run git in its own session, out of reach of the terminal's Ctrl-C."""
        env = {"GIT_INDEX_FILE": str(index)} if index else {}
        options |= {"start_new_session": True, "pass_fds": [self.turn]}
        return plumbing.run_with(self.checkout, env, *arguments, **options).stdout

    def _paths(self, *arguments: str, **options: Any) -> list[str]:
        return os.fsdecode(self._git(*arguments, **options)).split("\0")[:-1]

    def _give_to_owner(self, path: Path) -> None:
        if owner := self.source.as_owner:
            os.chown(path, owner["user"], owner["group"], follow_symlinks=False)

    def _write_plan(self) -> None:
        self.folder.mkdir()
        self._give_to_owner(self.folder)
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
        deadline = time.monotonic() + _LOCK_PATIENCE
        while time.monotonic() < deadline:
            with suppress(FileExistsError):
                return _link(self.folder / "lock", self.lock)
            time.sleep(0.02)
        raise Conflict(
            f"another git command holds {self.lock}. Land again once it has ended, or remove that file if none runs."
        )

    def _copy_index(self) -> None:
        (self.folder / "index.lock").unlink(missing_ok=True)
        partial = self.folder / "index.copy"
        with suppress(FileNotFoundError):
            shutil.copy2(self.git_dir / "index", partial)  # Git trusts entries by the index's own time.
            self._give_to_owner(partial)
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
        for number, path in enumerate(self.edits):  # Git replaces a file, so a link keeps the old one.
            if _is_file(root, path):
                _link(root / path, self.folder / str(number))
        self._copy_index()
        if blocking := sorted({*self._uncommitted(), *self._untracked()}):
            names = os.fsencode(", ".join(blocking[:20])).decode(errors="replace")
            more = f" and {len(blocking) - 20} more" if len(blocking) > 20 else ""
            raise Conflict(
                f"files that are not committed are in the way in {root}: {names}{more}. "
                "Commit, stash or move them, and land again."
            )
        files.replace(self.folder / "moving-files", b"", synced=True)
        self._git("read-tree", "-m", "-u", "--no-recurse-submodules", self.old, self.new, index=self.index)

    def _uncommitted(self) -> Iterator[str]:
        """The edited files that the move would touch, and any with an unresolved conflict."""
        self._git("update-index", "-q", "--unmerged", "--refresh", index=self.index, accept=(0, 1))
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=all")
        for row in self._paths("status", *options, index=self.index):
            if row[3:] in self.edits or "U" in row[:2] or row[:2] in ("AA", "DD"):
                yield row[3:]

    def _untracked(self) -> Iterator[str]:
        """The files, ignored or not, that are where the move would put its own."""
        root = self.checkout.root
        tracked = {path for path, edit in self.edits.items() if edit.old}
        for path, (_, new) in self.edits.items():
            if not new:
                continue
            yield from (name for name in (*_folders(path), path) if name not in tracked and _is_file(root, name))
            if new.mode != SUBMODULE and _is_inside(root, path) and not _is_file(root, path):
                inside = (str(found.relative_to(root)) for found in (root / path).rglob("*"))
                yield from (name for name in inside if name not in tracked and _is_file(root, name))

    def _move_branch(self) -> None:
        files.replace(self.folder / "moving-branch", b"", synced=True)
        self._git("update-ref", "-m", "kanban-docker land", f"refs/heads/{self.base}", self.new, self.old)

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

    def _restore_files(self, *, was_killed: bool) -> None:
        """Put the old files back, except where the operator has edited, staged or committed since."""
        root = self.checkout.root
        staged = set(self._paths("diff-index", "--cached", "--name-only", "-z", self.old, "--"))
        backups = {path: self.folder / str(number) for number, path in enumerate(self.edits) if path not in staged}
        written = [path for path in backups if _is_file(root, path) and not _is_link(root / path, backups[path])]
        try:
            edited = self._edited(written)
        except GitError:
            if was_killed:
                raise
            # A broken filter, which may be why the move failed. Only moments have passed since nothing was edited.
            edited = {path for path in written if not self.edits[path].new}
        for path in set(written) - edited:
            (root / path).unlink()
        for path in backups:
            if not self.edits[path].old:
                _remove_empty_folders(root, path)
        for path, backup in backups.items():
            is_free = not any(_is_file(root, folder) for folder in _folders(path)) and not os.path.lexists(root / path)
            if is_free and os.path.lexists(backup):
                for folder in _folders(path):
                    with suppress(FileExistsError):
                        (root / folder).mkdir()
                        self._give_to_owner(root / folder)
                shutil.move(backup, root / path)
        (self.folder / "moving-files").unlink()

    def _edited(self, paths: list[str]) -> set[str]:
        """Those of the files that hold something other than what the move wrote there."""
        wanted = {path: new for path in paths if (new := self.edits[path].new)}
        scratch = self.folder / "compared"
        for leftover in (scratch, scratch.with_suffix(".lock")):
            leftover.unlink(missing_ok=True)
        listing = os.fsencode("".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in wanted.items()))
        whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.ignoreStat=false")
        self._git(*whole, "update-index", "-z", "--index-info", index=scratch, stdin=listing)
        self._git(*whole, "update-index", "-q", "--refresh", index=scratch, accept=(0, 1))
        differing = self._paths(*whole, "diff-files", "--name-only", "-z", index=scratch)
        return {*(set(paths) - wanted.keys()), *(path for path in differing if not self._is_half_written(path))}

    def _is_half_written(self, path: str) -> bool:
        file = self.checkout.root / path
        if file.is_symlink() or not file.is_file() or file.stat().st_size % _BLOCK:
            return False
        return self._git("cat-file", "--filters", f"{self.new}:{path}").startswith(file.read_bytes())


def _folders(path: str) -> list[str]:
    """The folders that lead to a path, outermost first."""
    return [str(folder) for folder in reversed(PurePosixPath(path).parents[:-1])]


def _is_inside(root: Path, path: str) -> bool:
    """Whether a path is reached without following a symlink."""
    return not any(os.path.islink(root / folder) for folder in _folders(path))


def _is_file(root: Path, path: str) -> bool:
    """Whether anything but a folder is there."""
    file = root / path
    return os.path.lexists(file) and (file.is_symlink() or not file.is_dir()) and _is_inside(root, path)


def _is_link(first: Path, second: Path) -> bool:
    return os.path.lexists(second) and os.path.samestat(first.lstat(), second.lstat())


def _link(file: Path, target: Path) -> None:
    """Make a hard link, or a copy where the file system has none. Raises FileExistsError."""
    try:
        os.link(file, target, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        if not file.is_symlink():
            target.touch(exist_ok=False)
        shutil.copy2(file, target, follow_symlinks=False)


def _remove_empty_folders(root: Path, path: str) -> None:
    if _is_inside(root, path):
        for folder in (path, *reversed(_folders(path))):
            with suppress(OSError):
                (root / folder).rmdir()
