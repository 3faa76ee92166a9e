"""A lane's `setup`: run once for each set of lock files, in a sandbox of its own, and given to every run."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board import branches, cards, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import network_settings, workdirs
from kanban_docker.dispatch.credentials import Credentials, proxy_variables
from kanban_docker.dispatch.logs import RunLog
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.pipeline import clones, code
from kanban_docker.runtimes import causes
from kanban_docker.runtimes.protocol import Launch, NotTheCardsFault, Observer, RunFolder
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.runtimes.shared_folder import make_readable_folder
from kanban_docker.units import format_duration
from kanban_docker.workspaces import copies, layers, owner, setup_cache, untrusted
from kanban_docker.workspaces.git import changes, clone, objects
from kanban_docker.workspaces.git.store import Store, Work


class Basis(NamedTuple):
    """What setup is given to work on."""

    identity: object  # Everything about it that the cache's key must cover
    lay_out: Callable[[Path], object]
    is_clone: bool = False
    is_workers_own: bool = False


class _Request(NamedTuple):
    """The run that needs a setup."""

    claim: Claim
    launch: Launch
    observer: Observer
    log: RunLog


class Setups:
    def __init__(self, board: Board, runtimes: Runtimes, credentials: Credentials) -> None:
        self._board, self._runtimes, self._credentials = board, runtimes, credentials
        self._hosts: dict[int, list[str]] = {}
        self._first_refused: dict[int, str] = {}
        # `lanes test` sets this, to ask about each refused host. A rule that it returns holds for the rest of the run.
        self.ask_for_host: Callable[[str], str | None] = lambda _host: None

    def hosts_of(self, run_id: int) -> list[str]:
        return self._hosts.get(run_id, [])

    def note_refused(self, run_id: int, host: str) -> None:
        if (hosts := self._hosts.get(run_id)) is None:
            return
        if not (rule := self.ask_for_host(host)):
            self._first_refused.setdefault(run_id, host)
        elif rule not in hosts:
            hosts.append(rule)

    def apply(self, claim: Claim, launch: Launch, observer: Observer, log: RunLog) -> Launch:
        """Add what setup made to a launch, and the layers that its run has been given."""
        launch = self._with_setup(claim, launch, observer, log)
        return dataclasses.replace(launch, layers=layers.Layers.of(launch.folder.root))

    def _with_setup(self, claim: Claim, launch: Launch, observer: Observer, log: RunLog) -> Launch:
        """A reviewer with no setup gets that of the lane whose work it judges."""
        spec = RunSpec.from_json(claim.spec)
        if not spec.setup and claim.step == "review" and (submission := submissions.latest(self._board, claim.task_id)):
            spec = RunSpec.from_json(submission.spec)
        if not spec.setup or launch.read_only or not launch.spec.in_container:
            return launch
        spec = workdirs.for_claim(self._board, claim, spec)
        request, basis = _Request(claim, launch, observer, log), self._basis(claim, spec)
        try:
            return self._apply(request, spec, basis)
        except NotTheCardsFault as failure:
            if not basis.is_workers_own:
                raise
            if claim.is_check:
                raise clones.BrokenByTheWork(str(failure)) from failure
        # Its worker must still be able to start, and fix what it broke.
        return self._apply(request, spec, self._basis(claim, spec, from_base=True))

    def _apply(self, request: _Request, spec: RunSpec, basis: Basis) -> Launch:
        launch, runtime = request.launch, self._runtimes[request.claim.runtime]
        image_id, run = runtime.image_id(spec), layers.Borrower(launch.folder.root, runtime.can_mount)
        facts = (image_id, spec.setup, spec.env, spec.setup_secrets, spec.setup_hosts, spec.mounts, basis.identity)
        entry = setup_cache.Entry(self._board.paths, setup_cache.key_of((facts, spec.workdir)))
        home = launch.folder.root / "home"
        while True:
            with entry.locked(shared=True):
                if entry.exists():
                    entry.give_home(home, run)
                    entry.give_paths(launch.workspace, run, is_clone=basis.is_clone)
                    return dataclasses.replace(launch, home=home)
            with entry.locked(shared=False):  # Runs that need the same setup wait here for the first.
                if not entry.exists():
                    self._run(request, spec, basis, entry)

    def _basis(self, claim: Claim, spec: RunSpec, *, from_base: bool = False) -> Basis:
        """A result that other cards may get is never made from what a worker wrote. Nor is one that needs secrets."""
        if not (branch := branches.find(self._board, claim.task_id)):
            card = cards.get(self._board, claim.task_id)
            if card.workspace_kind != "dir" or spec.setup_secrets:
                return Basis(None, owner.make_writable_folder)
            folder = clones.plain_folder(self._board, card.id) if claim.step else Path(claim.workspace)
            return Basis((folder, _lock_files_in(folder, spec)), lambda target: copies.copy(folder, target))
        store, work = code.store_for(self._board, branch.repo), self._work_of(claim, branch)
        base = store.fetch(branch.base)
        if base != work.base_commit and store.contains(base, work.base_commit):
            base = work.base_commit
        on_base = _lock_files_of(store.paths, store.source.root, base, tuple(spec.setup_files))
        # Work that stands on a commit that the base has lost cannot be cloned again.
        is_shared = from_base or bool(spec.setup_secrets) or base != work.base_commit or work.head == base
        is_shared = is_shared or not any(_is_setup_file(path, spec) for path in objects.diff(store, base, work.head))
        cloned = Work(base, base, base) if is_shared else work
        return Basis(
            (branch.repo, on_base if is_shared else changes.tree_of(store, work.head)),
            lambda target: clone.make(store, target, cloned, branch.name, branch.base),
            True,
            not is_shared,
        )

    def _work_of(self, claim: Claim, branch: Branch) -> Work:
        """The work that a run is given. A worker's clone may be older than its last save."""
        cloned = clones.work_in(Path(claim.workspace))
        if cloned and (claim.step or cloned.base_commit != branch.base_commit):
            return cloned
        return code.work_of(branch)

    def _run(self, request: _Request, spec: RunSpec, basis: Basis, entry: setup_cache.Entry) -> None:
        claim, launch = request.claim, request.launch
        if missing := [name for name in spec.setup_secrets if not os.environ.get(name)]:
            raise NotTheCardsFault(f"setup needs {', '.join(missing)}. Export it and restart the dispatcher.")
        folder = RunFolder(launch.folder.root / "setup")
        untrusted.remove_tree(folder.root)
        workspace, home = folder.root / claim.task_id, folder.root / "home"
        make_readable_folder(folder.inputs)
        for writable in (folder.outputs, home):
            owner.make_writable_folder(writable)
        basis.lay_out(workspace)
        if problem := workdirs.missing(spec, [workspace]):
            raise NotTheCardsFault(f"setup cannot start: {problem}")
        before = setup_cache.listing(workspace)
        secrets = {name: os.environ[name] for name in spec.setup_secrets}
        token = self._credentials.token(claim, "setup")
        trust = network_settings.share_certificates(folder) if spec.setup_hosts or spec.network else {}
        variables = {**trust, **spec.env, **secrets, **(proxy_variables(token) if spec.setup_hosts else {})}
        helper = Launch(
            claim.run_id,
            launch.card,
            spec.running(spec.setup, services={}, max_runtime=spec.setup_timeout),
            workspace,
            variables,
            folder,
            borrowed=clone.borrowed(workspace) if basis.is_clone else (),
            home=home,
            is_setup=True,
            needs_relay=bool(spec.setup_hosts),
            lock=claim.lock,
        )
        masker = Masker([token, *secrets.values()])
        run_masker = self._credentials.masker(claim)  # Setup may print files that a worker wrote.

        def copy_to_log(chunks: Iterable[bytes]) -> None:
            request.log.write_setup(run_masker.stream(masker.stream(chunks)))

        self._hosts[claim.run_id] = list(spec.setup_hosts)
        try:
            status, output = self._runtimes[claim.runtime].run_helper(helper, request.observer, copy_to_log)
        finally:
            del self._hosts[claim.run_id]
            refused = self._first_refused.pop(claim.run_id, None)
        if status != 0:
            raise NotTheCardsFault(_failure(spec, status, masker.text(output)[-8000:], masker.text(refused or "")))
        copies.make_movable(workspace, home)
        # A lock file that setup made is the project's to keep and edit, not a dependency to hide and replace.
        made = [path for path in setup_cache.listing(workspace, before) - before if not _is_setup_file(path, spec)]
        entry.store(workspace, sorted(made), home, secrets.values())
        untrusted.remove_tree(folder.root)


def _failure(spec: RunSpec, status: int | None, output: str, refused_host: str) -> str:
    if status is None:
        last_line = output.rpartition("\n")[2]
        cause = f"did not end in {format_duration(spec.setup_timeout)}: {last_line}".removesuffix(": ")
    else:
        cause = causes.of_exit(status, output, spec)
    if refused_host:
        fate, colon, detail = cause.partition(": ")
        cause = f"{fate} after it was refused {refused_host}, which is not in setup_hosts{colon}{detail}"
    return f"setup {cause}\n\nIts last output:\n{output}"


def _is_setup_file(path: str, spec: RunSpec) -> bool:
    return _matcher(tuple(spec.setup_files))(path)


@lru_cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """A test of whether a path matches a pattern. One without a slash matches a file's name, in any folder."""
    by_path = re.compile("|".join(translate(each) for each in patterns if "/" in each) or "(?!)")
    by_name = re.compile("|".join(translate(each) for each in patterns if "/" not in each) or "(?!)")
    return lambda path: bool(by_name.match(path.rpartition("/")[2]) or by_path.match(path))


@lru_cache
def _lock_files_of(paths: BoardPaths, repo: Path, commit: str, patterns: tuple[str, ...]) -> list[str]:
    """A commit's entries for its setup files. They are remembered, since finding them reads the whole tree."""
    listed, matches = Store(paths, repo).git("ls-tree", "-r", "-z", commit).split("\0"), _matcher(patterns)
    return [entry for entry in listed if matches(entry.partition("\t")[2])]


def _lock_files_in(folder: Path, spec: RunSpec) -> list[tuple[str, int, int]]:
    """At the top or as named, since deeper ones may be those of dependencies that an earlier setup put there."""
    found = (path for pattern in spec.setup_files for path in folder.glob(pattern))
    return sorted((str(path), path.lstat().st_size, path.lstat().st_ctime_ns) for path in found)
