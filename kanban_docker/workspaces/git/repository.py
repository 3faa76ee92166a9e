"""Runs git on the host: in the operator's repository, and never in a folder that a worker has written to."""

import os
import pwd
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from kanban_docker.errors import Conflict, Invalid, KanbanError

# Hooks may live in the tree, where landed work can have changed them.
_SAFE = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.fsync=committed,reference", "gc.auto=0")
_TIMEOUT = 1800
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_AUTHOR", "GIT_COMMITTER", "GIT_CONFIG_", "GIT_EXEC_PATH")
_REBASE_NOTES = ("rebase-merge/head-name", "rebase-apply/head-name")
# For git that handles a worker's tree, whose attributes could pick any filter or driver that the operator has set up.
NO_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
}
# Or a partial clone would ask its remote for every object that it lacks.
NO_LAZY_FETCH = {"GIT_NO_LAZY_FETCH": "1"}


class GitError(Invalid):
    exit_status = 1  # The arguments were not at fault.


class MergeConflict(Conflict):
    def __init__(self, files: list[str]) -> None:
        super().__init__(name_some(files, 50))


def run_git(
    folder: Path, *arguments: str, stdin: bytes | IO[bytes] = b"", accept: Iterable[int] = (0,), **options: Any
) -> subprocess.CompletedProcess[bytes]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    options["env"] = {**inherited, "GIT_NO_REPLACE_OBJECTS": "1", **options.get("env", {})}
    options["input" if isinstance(stdin, bytes) else "stdin"] = stdin
    command = ["git", "-C", str(folder), *(word for setting in _SAFE for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": _TIMEOUT, **options}
        )
    except FileNotFoundError as error:
        raise GitError("code cards need git 2.38 or later on this machine. Install it.") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git did not finish in {folder}. Check that its disk answers.") from error
    if done.returncode not in accept:
        raise GitError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()[-1000:]}")
    return done


def init(folder: Path, object_format: str, *options: str) -> None:
    """Make an empty repository. Its refs are plain files, which the git of any image can read."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = {**NO_CONFIG, "GIT_DEFAULT_REF_FORMAT": "files"}
    run_git(folder, "init", "-q", "--template=", f"--object-format={object_format}", *options, env=environment)


def name_some(paths: Iterable[str], most: int = 20) -> str:
    """Paths for a message: the first few, and how many are left."""
    names = sorted(os.fsencode(path).decode(errors="replace") for path in paths)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def lines(items: Iterable[str]) -> bytes:
    """Input for a git command that reads one item from each line."""
    return os.fsencode("".join(f"{item}\n" for item in items))


class Repository:
    """A git repository on the host."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, folder: Path) -> Repository:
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
        """Options that run a program as the repository's owner.

        They are needed under root, so that the repository gains no file of root's and its config does not run as root.
        """
        status = self.root.stat()
        if os.geteuid() != 0 or status.st_uid == 0:
            return {}
        home = next((entry.pw_dir for entry in pwd.getpwall() if entry.pw_uid == status.st_uid), "/nonexistent")
        environment = {"HOME": home, "XDG_CONFIG_HOME": f"{home}/.config"}
        return {"user": status.st_uid, "group": status.st_gid, "extra_groups": [], "env": environment}

    def run(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        environment = {**self.as_owner.get("env", {}), **options.get("env", {})}
        return run_git(self.root, *arguments, **{**self.as_owner, **options, "env": environment})

    def run_program(self, *command: str | Path, **options: Any) -> subprocess.CompletedProcess[bytes]:
        """Run a program other than git as the repository's owner."""
        return subprocess.run(command, capture_output=True, **{**self.as_owner, **options, "env": None})

    def git(self, *arguments: str, **options: Any) -> str:
        return os.fsdecode(self.run(*arguments, **options).stdout).removesuffix("\n")

    def give_to_owner(self, path: Path | str) -> None:
        if owner := self.as_owner:
            os.chown(path, owner["user"], owner["group"], follow_symlinks=False)

    @cached_property
    def common_dir(self) -> Path:
        usual = self.root / ".git"
        if os.path.isdir(usual / "objects") and not os.path.lexists(usual / "commondir"):
            return usual.resolve()
        return Path(self.git("rev-parse", "--path-format=absolute", "--git-common-dir"))

    @cached_property
    def object_format(self) -> str:
        return self.git("rev-parse", "--show-object-format")

    def shallow_commits(self) -> list[str]:
        """The commits at which its history is cut off."""
        try:
            return sorted((self.common_dir / "shallow").read_text().split())
        except FileNotFoundError:
            return []

    def refs(self, *patterns: str) -> dict[str, str]:
        """Map the full name of each ref that `git for-each-ref` finds to its object."""
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def existing(self, objects: Iterable[str]) -> list[str]:
        """Those of the object ids that it has."""
        if not (request := lines(objects)):
            return []
        answers = self.git("cat-file", "--batch-check=%(objectname)", stdin=request, env=NO_LAZY_FETCH)
        return [answer for answer in answers.splitlines() if " " not in answer]

    def commit(self, name: str) -> str | None:
        return self.git("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", accept=(0, 1)) or None

    def has_folder(self, commit: str, path: str) -> bool:
        """Whether a commit has a folder, or a submodule, at that path."""
        return bool(self.git("--literal-pathspecs", "ls-tree", "-d", commit, "--", path))

    def tip(self, branch: str) -> str | None:
        """Where a branch is: a local one, or else a remote's, such as `origin/main`, as last fetched."""
        if (local := self.commit(f"refs/heads/{branch}")) or not may_be_remote(branch):
            return local
        return self.commit(f"refs/remotes/{branch}")

    def tips(self, branches: Iterable[str]) -> dict[str, str]:
        """Map each of the branches that exists to its tip."""
        found = self.refs("refs/heads")
        tips = {branch: found.get(f"refs/heads/{branch}") for branch in branches}
        tips |= {branch: self.tip(branch) for branch, tip in tips.items() if not tip and may_be_remote(branch)}
        return {branch: tip for branch, tip in tips.items() if tip}

    def require_tip(self, branch: str) -> str:
        if tip := self.tip(branch):
            return tip
        raise self.missing_branch(branch)

    def missing_branch(self, branch: str) -> Invalid:
        return Invalid(f"{self.root} has no branch '{branch}' with a commit on it. Make one, or set the lane's base.")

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

    def checkout_of(self, branch: str) -> Repository | None:
        """The working tree that has the branch checked out."""
        for entry in self.git("worktree", "list", "--porcelain", "-z").split("\0\0"):
            fields = dict(field.partition(" ")[::2] for field in entry.split("\0"))
            if fields.get("branch") == f"refs/heads/{branch}" and "prunable" not in fields:
                return Repository(Path(fields["worktree"]))
        return None

    def is_busy(self, branch: str) -> bool:
        """Whether some working tree has the branch checked out, or is rebasing or bisecting it."""
        notes = (*_REBASE_NOTES, "BISECT_START")
        return self._is_noted(branch, notes) or self.checkout_of(branch) is not None

    def is_rebasing(self, branch: str) -> bool:
        return self._is_noted(branch, _REBASE_NOTES)

    def _is_noted(self, branch: str, notes: Iterable[str]) -> bool:
        """Whether a git command that has left the branch for a while has noted that it will come back to it."""
        for git_dir in (self.common_dir, *self.common_dir.glob("worktrees/*")):
            for note in notes:
                with suppress(OSError):
                    if os.fsdecode((git_dir / note).read_bytes()).strip().removeprefix("refs/heads/") == branch:
                        return True
        return False


def may_be_remote(branch: str) -> bool:
    """Whether a name has the form of a remote's branch, and is not a card's."""
    return "/" in branch and not branch.startswith("kanban/")


def branch_name(text: str) -> str:
    name = text.strip()
    if name.startswith("-") or name == "HEAD" or not name.isprintable() or not _is_ref(f"refs/heads/{name}"):
        raise Invalid(f"'{text}' is not a branch name. Write it like fix/login.")
    return name


def _is_ref(ref: str) -> bool:
    return run_git(Path("/"), "check-ref-format", ref, accept=(0, 1)).returncode == 0
