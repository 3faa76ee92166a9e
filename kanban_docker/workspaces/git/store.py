"""The board's own copy of a repository: its bases' histories, and every card's work.

refs/heads/BRANCH    a branch of the source, as last fetched
refs/cards/ID/NAME   what a card keeps
views/               for each fetched branch, what a clone that is based on it may read
lent/                those views as object folders (see snapshots.py)
modules/             a store for each submodule
"""

import hashlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from kanban_docker import files, locks
from kanban_docker.errors import Invalid
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.git import lfs, object_files, objects, snapshots
from kanban_docker.workspaces.git.repository import NO_CONFIG, NO_LAZY_FETCH, GitError, Repository, init, lines
from kanban_docker.workspaces.git.snapshots import View

_LAST_COPIED = "refs/last-copied"  # Spares the next copy its history, where no branch holds that
_RECENT_COMMITS = 100
_PACK = ("pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q")
_EMPTY_PACK_SIZE = 44  # A header and the longer kind of checksum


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


class _Fetched(NamedTuple):
    branch: str
    digest: str  # Of all the source's refs that the view depends on
    view: View


class Store(Repository):
    """A bare repository in the board's folder. It is filled from `source`, and never shown to a worker."""

    def __init__(self, paths: BoardPaths, repo: Path, *, root: Path | None = None) -> None:
        super().__init__(root or paths.root / "git" / f"{_digest(str(repo))}.git")
        self.paths = paths
        self.source = Repository(repo)

    @cached_property
    def as_owner(self) -> dict[str, Any]:
        return {}

    @cached_property
    def common_dir(self) -> Path:
        return self.root

    @cached_property
    def object_format(self) -> str:
        return "sha256" if "sha256" in (self.root / "config").read_text() else "sha1"

    def run(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
        """Run git without the operator's config, which could name a driver that would run on a worker's files."""
        # Named outright, so that git never takes a repository around the home for this one.
        environment = {**NO_CONFIG, "GIT_DIR": str(self.root.absolute()), **options.get("env", {})}
        return super().run("-c", f"core.attributesFile={os.devnull}", *arguments, **{**options, "env": environment})

    def of_submodule(self, checkout: Repository) -> Store:
        return Store(self.paths, checkout.root, root=self.root / "modules" / f"{_digest(str(checkout.root))}.git")

    def fetch(self, branch: str) -> str:
        """Copy in a branch of the source, and return its tip. Raises Invalid if there is no such branch."""
        fetched = self._fetched(branch)
        if not fetched or fetched.digest != self._read_source(branch)[0]:
            with self._writing():
                fetched = self._fetch(branch)
        return fetched.view.branches[f"refs/heads/{branch}"]

    def view(self, branch: str) -> View:
        """What a clone that is based on a branch may read, as last fetched."""
        if fetched := self._fetched(branch):
            return fetched.view
        with self._writing():
            return self._fetch(branch).view

    def copy_in(self, commits: list[str]) -> None:
        """Copy in commits that the source has. Nothing keeps them."""
        with self._writing():
            self._copy_in(commits)

    def receive(self, pack: IO[bytes]) -> None:
        """Take in a pack that a worker made, unless an object in it is malformed or refers to one that is missing."""
        with self._writing():
            self.run("index-pack", "--stdin", "--fix-thin", "--strict", stdin=pack)
            object_files.merge_packs(self.root)

    def lend(self, view: View, link: Path) -> None:
        """Make `link` lead to an object folder that holds a view and nothing else."""
        with self._writing():
            snapshots.lend(self, view, link)

    def export(self, name: str, known: str) -> None:
        """Copy a commit or a tree, and its LFS files, to the source, which has the commit `known`. No branch moves."""
        self._export(name, [known])

    def send(self, revisions: list[str]) -> None:
        """Copy to the source what `git rev-list --objects` finds for these, with its LFS files."""
        with self.in_use(), tempfile.TemporaryFile(dir=self.root) as pack:
            lfs.export(self, self.source, lines(revisions))
            self.run(*_PACK, stdin=lines(revisions), stdout=pack)
            pack.seek(0)
            self.source.run("-c", "core.fsyncMethod=batch", "unpack-objects", "-q", stdin=pack, env=NO_LAZY_FETCH)

    def publish(self, branch: str, commit: str, expected: str | None) -> bool:
        """Copy a commit to the source and move a branch there to it. Return whether the branch now shows it.

        The branch moves only if it is at `expected` (None: absent), and is not checked out or being rebased.
        """
        heads = self.source.refs("refs/heads")
        if (tip := heads.get(f"refs/heads/{branch}")) == commit:
            return True
        if commit not in heads.values():
            self._export(commit, [tip] if tip else [])
        if tip != expected or self.source.is_busy(branch):
            return False
        try:
            self.source.run("update-ref", "--no-deref", f"refs/heads/{branch}", commit, expected or "")
        except GitError as error:
            if rivals := _in_the_way(self.source, branch):
                rival = rivals[0].removeprefix("refs/heads/")
                raise Invalid(
                    f"cannot make the branch {branch}: the branch '{rival}' is in its way. Rename it."
                ) from error
            if (tip := self.source.tip(branch)) == expected:
                raise
            return tip == commit
        return True

    def remove_branch(self, branch: str, expected: str) -> bool:
        """Delete a branch of the source if it is at `expected` and not in use. Return whether it is now gone."""
        if self.source.tip(branch) == expected and not self.source.is_busy(branch):
            with suppress(GitError):  # It has just moved, or is locked.
                self.source.run("update-ref", "--no-deref", "-d", f"refs/heads/{branch}", expected)
        return self.source.tip(branch) is None

    def keep(self, task_id: str, name: str, commit: str) -> None:
        """Hold a commit for as long as its card is kept."""
        self.run("-c", "core.filesRefLockTimeout=10000", "update-ref", f"refs/cards/{task_id}/{name}", commit)

    def forget(self, task_id: str) -> None:
        """Drop all that a card keeps. `prune` then frees it."""
        if self._exists():
            _delete_refs(self, self.refs(f"refs/cards/{task_id}/"))

    def take_over(self, task_id: str, commits: Iterable[str]) -> None:
        """Move in a card's work from the source, where version 0.1 kept it. Safe to repeat."""
        old_refs = self.source.refs(f"refs/kanban/{task_id}/")
        with self._writing():
            kept = set(self.refs(f"refs/cards/{task_id}/").values())
            wanted = {*commits, *old_refs.values()} - kept
            if in_source := self.source.existing(wanted):
                self._copy_in(in_source)
            for name in self.existing(wanted):
                self.keep(task_id, f"taken-{name[:12]}", name)
        _delete_refs(self.source, old_refs)

    def prune(self) -> None:
        """Free what no card, no clone and no branch of the source holds any longer.

        Loose objects stay for an hour, since a merge may be about to keep them.
        """
        if not self._exists():
            return
        with locks.folder(self.root / "objects"):
            current = self._refresh_views()
            roots = {root for view in (*current, *snapshots.prune(self, current)) for root in view.roots}
            _delete_refs(self, self.refs("refs/held/", _LAST_COPIED))
            holds = lines(f"create refs/held/{root} {root}" for root in roots)
            self.run("-c", "core.fsync=none", "update-ref", "--stdin", stdin=holds)
            self.run("pack-refs", "--all")
            self.run("repack", "-a", "-d", "-n", "-q", "--no-write-bitmap-index")
            self.run("prune", "--expire=1.hour.ago")
            lfs.prune(self)
        for module in self.root.glob("modules/*.git"):
            Store(self.paths, self.source.root, root=module).prune()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Hold off `prune` while objects that nothing keeps yet are needed. May be nested."""
        if not self._exists():
            object_format = self.source.object_format
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locks.folder(self.root):
                if not self._exists():
                    init(self.root, object_format, "--bare")
                    (self.root / "views").mkdir()
        with locks.folder(self.root / "objects", shared=True):
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.in_use(), locks.folder(self.root):
            yield

    def _exists(self) -> bool:
        return (self.root / "views").is_dir()

    def _view_file(self, branch: str) -> Path:
        return self.root / "views" / f"{_digest(branch)}.json"

    def _fetched(self, branch: str) -> _Fetched | None:
        try:
            return _load(self._view_file(branch))
        except FileNotFoundError:
            return None

    def _read_source(self, branch: str) -> tuple[str, dict[str, str]]:
        """A digest that changes when a branch's view may have, and the branches of that view."""
        if not self.source.root.is_dir():
            raise Invalid(f"the repository {self.source.root} is gone. Put it back, or archive its cards.")
        names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", "refs/remotes/origin/HEAD")
        refs = self.source.refs(*names, f"refs/remotes/{branch}", "refs/tags")
        if followed := refs.pop(f"refs/remotes/{branch}", None):  # The store and clones have it as a plain branch.
            refs.setdefault(names[0], followed)
        if names[0] not in refs:
            raise self.source.missing_branch(branch)
        digest = _digest(repr((refs, self.source.shallow_commits())))
        return digest, {name: refs[name] for name in names if name in refs}

    def _fetch(self, branch: str) -> _Fetched:
        digest, branches = self._read_source(branch)
        earlier = self._fetched(branch)
        if earlier and earlier.digest == digest:
            return earlier
        tip = branches[f"refs/heads/{branch}"]
        tags = self.source.refs(f"--merged={tip}", "refs/tags")
        self._copy_in([*branches.values(), *tags.values()], earlier.view.roots if earlier else [])
        for rival in _in_the_way(self, branch):
            self._drop_branch(rival.removeprefix("refs/heads/"))
        self.run("update-ref", f"refs/heads/{branch}", tip)
        fetched = _Fetched(branch, digest, View(branches, tags, self.shallow_commits()))
        files.replace(self._view_file(branch), json.dumps(fetched).encode(), synced=True)
        return fetched

    def _drop_branch(self, branch: str) -> None:
        self._view_file(branch).unlink(missing_ok=True)
        _delete_refs(self, [f"refs/heads/{branch}"])

    def _refresh_views(self) -> list[View]:
        """Follow the source's branches, so that none holds a history that the source has given up."""
        branches = [_load(file).branch for file in self.root.glob("views/*.json")]
        with suppress(Invalid, OSError):  # With the source out of reach, all stays as last fetched.
            tips = self.source.tips(branches)
            for branch in branches:
                if branch in tips:
                    self._fetch(branch)
                else:
                    self._drop_branch(branch)
        return [_load(file).view for file in self.root.glob("views/*.json")]

    def _recent_commits(self) -> list[str]:
        """Commits that the source is likely to have too, even if it has rewritten its branches."""
        tips = list(self.refs("refs/heads", _LAST_COPIED).values())
        return tips + self.git("rev-list", f"--max-count={_RECENT_COMMITS}", "--stdin", stdin=lines(tips)).split()

    def _copy_in(self, wanted: list[str], known: Iterable[str] = ()) -> None:
        shared = self.source.existing({*known, *self._recent_commits()})
        shallow, noted = self.source.shallow_commits(), self.root / "source-shallow"
        depth_changed = shallow != (noted.read_text().split() if noted.exists() else [])
        revisions = [*wanted, *(f"^{name}" for name in shared)]
        if depth_changed:  # The source may now have more behind a shared commit than we do.
            revisions = [*wanted, *shared]
        with tempfile.TemporaryFile(dir=self.root) as pack, _downloads_aside(self.source) as environment:
            self.source.run(*_PACK, stdin=lines(revisions), stdout=pack, env=environment)
            if os.fstat(pack.fileno()).st_size > _EMPTY_PACK_SIZE:
                pack.seek(0)
                self.run("index-pack", "--stdin", stdin=pack)
        if shallow or depth_changed:
            self._cut_history({*shallow, *self.shallow_commits()})
            files.replace(noted, lines(shallow))
        if commit := self.commit(wanted[0]):
            self.run("update-ref", _LAST_COPIED, commit)
        object_files.merge_packs(self.root)

    def _cut_history(self, candidates: set[str]) -> None:
        """Mark as shallow those of the commits whose parents we lack."""
        parents = {}
        for commit, content in objects.contents(self, candidates):
            header = bytes(content).partition(b"\n\n")[0].split(b"\n")
            parents[commit] = {line.split()[1].decode() for line in header if line.startswith(b"parent ")}
        present = set(self.existing(set().union(*parents.values())))
        if cut := [commit for commit in parents if not parents[commit] <= present]:
            files.replace(self.root / "shallow", lines(cut), synced=True)
        else:
            (self.root / "shallow").unlink(missing_ok=True)

    def _export(self, name: str, known: list[str]) -> None:
        with self.in_use():
            shared = self.source.existing([*self.existing(known), *self._recent_commits()])
            self.send([name, *(f"^{commit}" for commit in shared)])


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _load(file: Path) -> _Fetched:
    branch, digest, view = json.loads(file.read_bytes())
    return _Fetched(branch, digest, View(*view))


def _delete_refs(repository: Repository, refs: Iterable[str]) -> None:
    if commands := lines(f"delete {ref}" for ref in refs):
        repository.run("update-ref", "--no-deref", "--stdin", stdin=commands)


def _in_the_way(repository: Repository, branch: str) -> list[str]:
    """The refs that cannot exist beside a branch, as `a` cannot beside `a/b`."""
    ref = f"refs/heads/{branch}"
    relatives = repository.refs(f"refs/heads/{branch.partition('/')[0]}")
    return [other for other in relatives if ref.startswith(f"{other}/") or other.startswith(f"{ref}/")]


@contextmanager
def _downloads_aside(source: Repository) -> Iterator[dict[str, str]]:
    """Variables under which a partial clone downloads what it lacks into a temporary folder, and so stays small."""
    own = source.common_dir / "objects"
    with ExitStack() as stack:
        environment = {"GIT_TERMINAL_PROMPT": "0"}
        if any(own.glob("pack/*.promisor")):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kanban-download-"))
            Path(folder, "info").mkdir()
            Path(folder, "info", "alternates").write_bytes(lines([str(own)]))
            object_files.make_readable(Path(folder, "info"))
            source.give_to_owner(folder)
            environment["GIT_OBJECT_DIRECTORY"] = folder
        yield environment
