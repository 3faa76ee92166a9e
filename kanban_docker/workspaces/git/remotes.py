"""Fetches from and pushes to a repository's remotes, with the operator's own git and logins."""

import re
import shutil
from typing import NamedTuple

from kanban_docker.errors import Invalid
from kanban_docker.workspaces.git.repository import GitError, Repository, may_be_remote

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-maintenance")
_TIMEOUT = 600
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")


class Remote(NamedTuple):
    source: Repository
    name: str
    may_prompt: bool = False  # Whether someone is at the terminal to give a password

    def urls(self, *, for_push: bool = False) -> list[str]:
        """Its address as git uses it, and as it was written before `insteadOf` changed it."""
        used = self.source.git("remote", "get-url", *(["--push"] if for_push else []), "--", self.name)
        return [used, (for_push and self._setting("pushurl")) or self._setting("url")]

    def _setting(self, key: str) -> str:
        return self.source.git("config", f"remote.{self.name}.{key}", accept=(0, 1))

    def fetch(self, branch: str) -> str:
        """Bring one remote-tracking branch up to date, and return its name, such as `origin/main`."""
        tracking = f"{self.name}/{branch}"
        self._git(f"fetch {tracking}", *_FETCH, "--", self.name, f"+refs/heads/{branch}:refs/remotes/{tracking}")
        return tracking

    def pushed_tip(self, branch: str) -> str | None:
        """Ask the repository that pushes go to where a branch is now."""
        ref = f"refs/heads/{branch}"
        listed = self._git("list branches", "ls-remote", "--", self._push_target(), ref).split("\n")
        return next((line.partition("\t")[0] for line in listed if line.endswith(f"\t{ref}")), None)

    def fetch_pushed(self, branch: str) -> None:
        """Download a branch's commits from the repository that pushes go to."""
        self._git(f"fetch {branch}", *_FETCH, "--", self._push_target(), f"refs/heads/{branch}")

    def _push_target(self) -> str:
        url = self.urls(for_push=True)[0]
        return self.name if url == self.urls()[0] else url

    def push(self, commit: str, branch: str, expected: str | None) -> None:
        """Move a branch on the remote to a commit, if it is still at `expected` (None: absent)."""
        ref, purpose = f"refs/heads/{branch}", f"push {branch}"
        if (self.source.common_dir / "lfs").is_dir() and shutil.which("git-lfs"):  # Its own hook is off, like all.
            self._git(purpose, "lfs", "push", "--", self.name, commit)
        options = (
            "--quiet",
            "--no-follow-tags",
            "--no-recurse-submodules",
            f"--force-with-lease={ref}:{expected or ''}",
        )
        self._git(purpose, "push", *options, "--", self.name, f"{commit}:{ref}")

    def _git(self, purpose: str, *arguments: str) -> str:
        # In a session of its own, ssh has no terminal to wait on.
        unattended = {} if self.may_prompt else {"env": {"GIT_TERMINAL_PROMPT": "0"}, "start_new_session": True}
        try:
            return self.source.git(*arguments, timeout=_TIMEOUT, **unattended)
        except GitError as error:
            cause = _LOGIN_IN_URL.sub("", str(error))
            raise GitError(f"cannot {purpose} with the remote '{self.name}': {cause}") from error


def names(source: Repository) -> list[str]:
    return source.git("remote").split()


def of_base(source: Repository, base: str) -> tuple[Remote, str] | None:
    """The remote and its branch that a base such as `origin/main` names. A local branch of that name comes first."""
    if not may_be_remote(base) or source.commit(f"refs/heads/{base}"):
        return None
    name = max((each for each in names(source) if base.startswith(f"{each}/")), key=len, default=None)
    return (Remote(source, name), base.removeprefix(f"{name}/")) if name else None


def to_push_to(source: Repository, wanted: str | None) -> str:
    """The remote that was asked for, or else `remote.pushDefault`, `origin`, or the only one."""
    known = names(source)
    name = wanted or source.git("config", "remote.pushDefault", accept=(0, 1))
    name = name or (known[0] if len(known) == 1 else "origin")
    if name not in known:
        cure = f"Name one of {', '.join(known)} with --remote." if known else "Add it with `git remote add`."
        raise Invalid(f"{source.root} has no remote '{_LOGIN_IN_URL.sub('', name)}'. {cure}")
    return name
