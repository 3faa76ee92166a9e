"""Runs git on the host: in the operator's repository, and never in a folder that a worker has written to."""

import os
import pwd
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from kanban_docker.errors import Conflict, Invalid, KanbanError

# Hooks may live in the tree, where landed work can have changed them.
_SAFE = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.fsync=committed,reference", "gc.auto=0")
_PATIENCE = 1800
_FALLBACK_IDENTITY = ("-c", "user.name=kanban-docker", "-c", "user.email=board@kanban-docker.invalid")
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_AUTHOR", "GIT_COMMITTER", "GIT_CONFIG_", "GIT_EXEC_PATH")


class GitError(Invalid):
    exit_status = 1  # The arguments were not at fault.


class MergeConflict(Conflict):
    def __init__(self, files: list[str]) -> None:
        super().__init__(", ".join(files[:50]) + (" and more" if len(files) > 50 else ""))


def run_git(
    folder: Path, *arguments: str, stdin: bytes | IO[bytes] = b"", accept: Iterable[int] = (0,), **options: Any
) -> subprocess.CompletedProcess[bytes]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    options["env"] = {**inherited, "GIT_NO_REPLACE_OBJECTS": "1", **options.get("env", {})}
    options["input" if isinstance(stdin, bytes) else "stdin"] = stdin
    command = ["git", "-C", str(folder), *(word for setting in _SAFE for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": _PATIENCE, **options}
        )
    except FileNotFoundError as error:
        raise GitError("code cards need git 2.38 or later on this machine. Install it.") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git did not finish in {folder}. Check that its disk answers.") from error
    if done.returncode not in accept:
        raise GitError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()[-1000:]}")
    return done


class Repository:
    """A repository of the operator's."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        """The repository that a folder is in."""
        try:
            inside = cls(folder)
            if inside.git("rev-parse", "--is-bare-repository", timeout=10) == "true":
                return cls(inside.common_dir)
            return cls(Path(inside.git("rev-parse", "--show-toplevel")))
        except (KanbanError, OSError) as error:
            raise Invalid(f"{folder} is not in a git repository ({error}). Check the path.") from error

    @cached_property
    def as_owner(self) -> dict[str, Any]:
        """Under root, so that the repository gains no file of root's and its config does not run as root."""
        status = self.root.stat()
        if os.geteuid() != 0 or status.st_uid == 0:
            return {}
        home = next((entry.pw_dir for entry in pwd.getpwall() if entry.pw_uid == status.st_uid), "/nonexistent")
        return {"user": status.st_uid, "group": status.st_gid, "extra_groups": [], "env": {"HOME": home}}

    def run(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        return run_git(self.root, *arguments, **self.as_owner, **options)

    def git(self, *arguments: str, **options: Any) -> str:
        return os.fsdecode(self.run(*arguments, **options).stdout).removesuffix("\n")

    @cached_property
    def common_dir(self) -> Path:
        return Path(self.git("rev-parse", "--path-format=absolute", "--git-common-dir"))

    def commit(self, name: str) -> str | None:
        return self.git("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", accept=(0, 1)) or None

    def tip(self, branch: str) -> str | None:
        return self.commit(f"refs/heads/{branch}")

    def require_tip(self, branch: str) -> str:
        if tip := self.tip(branch):
            return tip
        raise Invalid(f"{self.root} has no branch '{branch}' with a commit on it. Make one, or set the lane's base.")

    def checked_out(self) -> str | None:
        return self.git("symbolic-ref", "-q", "HEAD", accept=(0, 1)).removeprefix("refs/heads/") or None

    def current_branch(self) -> str:
        if name := self.checked_out():
            return name
        raise Invalid(f"{self.root} is not on a branch. Check one out, or set the lane's base.")

    def contains(self, descendant: str, ancestor: str) -> bool:
        return self.run("merge-base", "--is-ancestor", ancestor, descendant, accept=(0, 1, 128)).returncode == 0

    def shared(self, first: str, second: str) -> str | None:
        """The newest commit that both have."""
        return self.git("merge-base", first, second, accept=(0, 1, 128)) or None

    def checkout_of(self, branch: str) -> "Repository | None":
        """The working tree that has the branch checked out."""
        for entry in self.git("worktree", "list", "--porcelain", "-z").split("\0\0"):
            fields = dict(field.partition(" ")[::2] for field in entry.split("\0"))
            if fields.get("branch") == f"refs/heads/{branch}" and "prunable" not in fields:
                return Repository(Path(fields["worktree"]))
        return None

    def keep(self, task_id: str, name: str, commit: str) -> None:
        """Hold a commit against `git gc`, without showing it among the branches."""
        self.git("update-ref", f"refs/kanban/{task_id}/{name}", commit)

    def kept(self, task_id: str) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname)", f"refs/kanban/{task_id}/").split()

    def let_go(self, refs: list[str]) -> None:
        self.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs).encode())

    def merged_tree(self, ours: str, theirs: str) -> str:
        done = self.run("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs, accept=(0, 1))
        tree, *files = done.stdout.decode(errors="replace").strip("\0").split("\0")
        if done.returncode:
            raise MergeConflict(list(dict.fromkeys(files)))
        return tree

    def merge(self, ours: str, theirs: str, message: str) -> str:
        """A commit that has both. No branch and no file is touched."""
        if self.contains(ours, theirs):
            return ours
        if self.contains(theirs, ours):
            return theirs
        identity = () if self.git("config", "user.email", accept=(0, 1)) else _FALLBACK_IDENTITY
        tree, text = self.merged_tree(ours, theirs), message.replace("\0", "").encode()
        return self.git(*identity, "commit-tree", tree, "-p", ours, "-p", theirs, stdin=text)


def branch_name(text: str) -> str:
    name = text.strip()
    if name.startswith("-") or name == "HEAD" or not name.isprintable() or not _is_ref(f"refs/heads/{name}"):
        raise Invalid(f"'{text}' is not a branch name. Write it like fix/login.")
    return name


def _is_ref(ref: str) -> bool:
    return run_git(Path("/"), "check-ref-format", ref, accept=(0, 1)).returncode == 0
