"""Saves a clone's work: prepares guest/save.sh, and takes what it packed into the store.

All that it packed is the worker's word until checked.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import kanban_docker.guest
from kanban_docker.errors import Invalid, NotFound
from kanban_docker.masking import Masker
from kanban_docker.workspaces import setup_cache, untrusted
from kanban_docker.workspaces.git import clone, lfs, object_files, objects, settings
from kanban_docker.workspaces.git.clone import Record
from kanban_docker.workspaces.git.repository import name_some
from kanban_docker.workspaces.git.screening import NewCommits
from kanban_docker.workspaces.git.store import Store, Work

COMMAND = ["sh", "-c", 'IN=${KANBAN_CONTEXT%/*}; export IN OUT="${KANBAN_RESULT%/*}"; exec sh "$IN/save.sh"']
LARGEST = 2 * 2**30
_LONGEST_LIST = 2**26
_MOST_TIPS = 50
_OBJECT_ID = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_OPERATIONS = ("rebase", "am", "cherry-pick", "revert")


class Saved(NamedTuple):
    work: Work  # As the clone was made, but with the head that was saved
    lent_tip: str  # The tip of the base that the clone was shown
    problems: list[str]  # Sentences for the worker; any of them sends the work back
    is_complete: bool  # False if the clone holds edits that are not in the head, and so must be kept


def prepare(store: Store, folder: Path, inputs: Path, branch: str, message: str) -> dict[str, str]:
    """Write what COMMAND needs into `inputs`, and return its variables. `message` is for what is uncommitted."""
    skeleton = clone.sources_of(folder) / "skeleton"
    if not skeleton.is_dir():
        raise Invalid(f"{skeleton} is gone, so {folder} cannot be saved. Copy out what you need, and remove it.")
    record = Record.read(folder) or _adopt(store, folder, branch)
    untrusted.remove_tree(inputs / "skeleton")
    shutil.copytree(skeleton, inputs / "skeleton")
    settings.read(store.source).write(inputs / "skeleton")
    for name in ("save.sh", "lfs-filter.sh"):
        shutil.copyfile(Path(kanban_docker.guest.__file__).with_name(name), inputs / name)
    (inputs / "message").write_bytes(message.replace("\0", "").encode(errors="replace"))
    from_setup = setup_cache.copied(setup_cache.record_of(store.paths, folder))
    (inputs / "from-setup").write_bytes(setup_cache.ignore_patterns(from_setup))
    if (first_index := clone.sources_of(folder) / "index").exists():
        shutil.copyfile(first_index, inputs / "index")
        # Just before it was made, since a clock's ticks can be coarse.
        os.utime(inputs / "index", ns=(first_index.stat().st_mtime_ns - 1,) * 2)
    object_files.make_readable(inputs)
    known = " ".join(_given(store, record, record.work))
    return {"BRANCH": branch, "KNOWN": known, "CONFLICTED": record.conflicted_tree or ""}


def take(
    store: Store, task_id: str, folder: Path, outputs: Path, secrets: Masker, fallback: Work | None = None
) -> Saved:
    """Store and check what COMMAND left in `outputs`. Safe to repeat. Raises Invalid if it cannot be stored.

    `fallback` is the card's work, for a clone that version 0.1 made. The source is not changed.
    """
    record = Record.read(folder)
    if not record or not (work := record.work or fallback):
        raise Invalid(f"there is no record of what {folder} was made from. Copy out what you need, and remove it.")
    with store.in_use():
        present = _given(store, record, work)
        earlier = record.saved if record.work and record.saved in present else work.head
        given = list(dict.fromkeys([earlier, *present]))
        packed = _receive(store, task_id, outputs)
        head, problems = _screen(store, record, outputs, packed, given, secrets)
        problems += _left_out(store, outputs, work.start, record.lent_tip, head or earlier)
        is_complete = not problems
        is_at_saved = head == packed and not _has(outputs, "before-merge")
        head = head or earlier
        if not store.shared(work.base_commit, head):
            problems.append("The work shares no history with its base. Put it on top of that.")
        if not store.contains(head, earlier):  # History that the worker rewrote is kept too.
            store.keep(task_id, earlier[:12], earlier)
        store.keep(task_id, "saved", head)
    record._replace(saved=head, is_at_saved=is_at_saved).write(folder)
    return Saved(work._replace(head=head), record.lent_tip, [secrets.text(text) for text in problems], is_complete)


def _adopt(store: Store, folder: Path, branch: str) -> Record:
    """Write the record of a clone that version 0.1 made, from the refs that it was made with."""
    listing = os.fsdecode((clone.sources_of(folder) / "skeleton" / "packed-refs").read_bytes())
    refs = {name: commit for commit, _, name in (line.partition(" ") for line in listing.split("\n"))}
    head = refs.pop(f"refs/heads/{branch}")
    tip = next((commit for name, commit in refs.items() if name.startswith("refs/heads/")), head)
    if present := store.source.existing([tip, head]):
        store.copy_in(present)
    record = Record(None, tip, [tip], "", head)
    record.write(folder)
    return record


def _given(store: Store, record: Record, work: Work | None) -> list[str]:
    """The commits in the store that are not the worker's doing or have been checked, the last saved one first."""
    return store.existing(dict.fromkeys([record.saved, *([work.head] if work else []), *record.lent_commits]))


def _has(outputs: Path, name: str) -> bool:
    return os.path.lexists(outputs / name)


def _read(outputs: Path, name: str, separator: str = "\0") -> list[str]:
    try:
        content = untrusted.read_file(outputs, PurePosixPath(name), _LONGEST_LIST)
    except NotFound:
        return []
    return [item for item in os.fsdecode(content).split(separator) if item]


def _commits(store: Store, outputs: Path, name: str) -> list[str]:
    named = dict.fromkeys(line for line in _read(outputs, name, "\n") if _OBJECT_ID.fullmatch(line))
    found = objects.resolve(store, [f"{line}^{{commit}}" for line in list(named)[:_MOST_TIPS]])
    return [commit for commit in found if commit]


def _receive(store: Store, task_id: str, outputs: Path) -> str:
    """Store the objects and LFS files, keep side branches and stashes, and return the commit that is the work."""
    with suppress(NotFound), untrusted.open_file(outputs, PurePosixPath("pack"), LARGEST) as pack:
        store.receive(pack)
    if untrusted.is_real_folder(outputs, PurePosixPath("lfs")):
        for name in os.listdir(outputs / "lfs"):
            with untrusted.open_file(outputs, PurePosixPath("lfs", name), LARGEST) as file:
                lfs.add(store, file)
    if not (named := _commits(store, outputs, "head")):
        raise Invalid("the workspace's commit did not arrive")
    for tip in _commits(store, outputs, "tips"):
        if tip != named[0] and not store.contains(named[0], tip):
            store.keep(task_id, tip[:12], tip)
    return named[0]


def _screen(
    store: Store, record: Record, outputs: Path, head: str, given: list[str], secrets: Masker
) -> tuple[str | None, list[str]]:
    """Return the commit that is fit for the user's repository, if any is, and the problems with the rest."""
    problems = []
    unmerged = set(_read(outputs, "unmerged"))
    resolved = (entry.partition("\t")[2] for entry in _read(outputs, "resolved"))
    conflicted = {*record.conflicted_paths, *unmerged, *resolved}
    conflicted |= _changed_on_both_sides(store, given[0], record.lent_tip, head)
    commits = NewCommits(store, head, given, record.conflicted_tree)
    marked = commits.paths_with_markers(conflicted)
    if unresolved := {*marked, *(unmerged - set(_read(outputs, "edited")))}:
        names = name_some(unresolved)
        problems.append(f"Conflicts are unresolved in {names}. Resolve them, leaving no markers, and `git add` them.")
        if before := _commits(store, outputs, "before-merge"):
            commits = NewCommits(store, head := before[0], given, record.conflicted_tree)
            marked = commits.paths_with_markers(conflicted)
    with_secrets, unfiltered = commits.files_with_secrets(secrets), commits.unfiltered_files()
    if leaking := commits.in_head(with_secrets):
        names = name_some(file.path for file in leaking)
        problems.append(f"A secret of this lane is in {names}. Take it out, and read it from the environment instead.")
    if plain := commits.in_head(unfiltered):
        names = name_some(f"{file.path} (filter={unfiltered[file]})" for file in plain)
        problems.append(
            f"The repository stores these files through a git filter that cannot run here: {names}. "
            "Undo your changes to them."
        )
    if marked or leaking or plain:
        return None, problems
    if with_secrets or unfiltered or commits.has_secret_in_message(secrets):
        return commits.squashed(secrets), problems
    return head, problems


def _changed_on_both_sides(store: Store, earlier: str, lent_tip: str, head: str) -> set[str]:
    """The paths that can have conflicted in a rebase or cherry-pick, which leaves no trace of its conflicts."""
    if not (fork := store.shared(earlier, lent_tip)) or fork == lent_tip:
        return set()
    return objects.diff(store, fork, lent_tip).keys() & objects.diff(store, lent_tip, head).keys()


def _left_out(store: Store, outputs: Path, start: str, lent_tip: str, head: str) -> list[str]:
    """Say what the clone holds that no commit carries."""
    problems = []
    for operation in _read(outputs, "unfinished", "\n")[:1]:
        if operation in _OPERATIONS:
            problems.append(f"A `git {operation}` is unfinished. End it with `--continue` or `--abort`.")
        else:
            problems.append("Git's index has unmerged files. Resolve their conflicts, and `git add` each file.")
    unsaved = [path.removesuffix("/") for path in _read(outputs, "unsaved")]
    if moved := _unknown_submodules(store, start, head):
        moved &= _unknown_submodules(store, lent_tip, head)
    if nested := {*unsaved, *moved}:
        problems.append(
            f"A commit cannot carry edits inside a submodule or nested repository: {name_some(nested)}. Undo them."
        )
    if _has(outputs, "strayed"):
        problems.append("The workspace was left off the card's branch, with work that is not on it. Bring that back.")
    return problems


def _unknown_submodules(store: Store, since: str, head: str) -> set[str]:
    """The submodules that have moved to a commit which the source's checkout of them lacks."""
    found = set()
    for path, (_, new) in objects.diff(store, since if store.commit(since) else head, head).items():
        if new and new.mode == objects.SUBMODULE:
            checkout = clone.submodule(store.source, path)
            if not checkout or not checkout.commit(new.id):
                found.add(path)
    return found
