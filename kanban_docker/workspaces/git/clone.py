"""Makes a private clone. It borrows the source's objects, so no history is copied.

    <name>/            the clone, which is the worker's to wreck
    <name>.source/     ours: N/objects and N/lfs/objects link to the stores that it borrows, and
                       skeleton/ is its .git as first made

The clone finds the stores by a relative path, which holds both on the host and in a container.
"""

import os
import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import kanban_docker.guest
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.workspaces import copies, owner
from kanban_docker.workspaces.git.repository import Repository, run_git
from kanban_docker.workspaces.untrusted import remove_tree

# The tree may be a worker's, and its attributes could pick any filter that the operator has set up.
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
_GITLINK = b"160000 "
_CONFIG = """
[core]
	# The files change owner after they are checked out.
	checkStat = minimal
	trustctime = false
[gc]
	auto = 0
[submodule]
	active = .
[filter "lfs"]
	clean = sh .git/lfs-filter clean
	smudge = sh .git/lfs-filter smudge
	required = true
"""


class Borrowed(NamedTuple):
    """Something that a container needs, read-only, in order to use the clone."""

    source: Path
    place: PurePosixPath  # From the folder that holds the clone


def sources_of(clone: Path) -> Path:
    return clone.with_name(f"{clone.name}.source")


def make(source: Repository, clone: Path, commit: str, branch: str, base: str) -> None:
    """Replace whatever is at `clone`. Hand it to a worker only once this has returned."""
    for folder in (clone, sources_of(clone)):
        remove_tree(folder)
        folder.mkdir(parents=True)
    refs = source.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", f"refs/heads/{base}")
    _init(source, clone, sources_of(clone), f"ref: refs/heads/{branch}", f"{refs}\n{commit} refs/heads/{branch}")
    shutil.copytree(clone / ".git", sources_of(clone) / "skeleton")
    _check_out(source, clone, sources_of(clone))
    copies.give_to_worker(clone)


def borrowed(clone: Path) -> list[Borrowed]:
    """Read from our own folder beside the clone, never from the clone."""
    sources, found = sources_of(clone), []
    for link in sorted([*sources.glob("[0-9]*/objects"), *sources.glob("[0-9]*/lfs/objects")]):
        store, place = link.resolve(), PurePosixPath(link.relative_to(clone.parent))
        if os.geteuid() == 0 and not owner.worker_can("-r", store):
            grant = f"setfacl -R -m u:{owner.UNPRIVILEGED_ID}:rX,d:u:{owner.UNPRIVILEGED_ID}:rX {store}"
            raise Forbidden(f"the worker cannot read {store}. Grant it, as with `{grant}`, then unblock the card.")
        found.append(Borrowed(store, place))
        if (store / "info" / "alternates").exists():  # It names host paths; the clone has its own list.
            found.append(Borrowed(Path(os.devnull), place / "info" / "alternates"))
    return found


def submodule(source: Repository, path: str) -> Repository | None:
    """The source's checkout of a submodule, or its main working tree's if it is a linked one."""
    for root in (source.root, source.common_dir.parent):
        if (folder := root / path).resolve() == folder and (folder / ".git").exists():
            return Repository(folder)
    return None


def _init(source: Repository, clone: Path, sources: Path, head: str, refs: str) -> None:
    object_format = source.git("rev-parse", "--show-object-format")
    run_git(clone, "init", "-q", "--template=", f"--object-format={object_format}", env=_NO_CONFIG)
    git_dir = clone / ".git"
    alternates = [os.path.relpath(link, git_dir / "objects") for link in _lend(source, sources)]
    (git_dir / "objects" / "info" / "alternates").write_text("\n".join(alternates) + "\n")
    (git_dir / "HEAD").write_bytes(os.fsencode(f"{head}\n"))
    (git_dir / "packed-refs").write_bytes(os.fsencode(f"{refs}\n".lstrip()))
    with open(git_dir / "config", "a") as config:
        config.write(_CONFIG)
    shutil.copyfile(Path(kanban_docker.guest.__file__).with_name("lfs-filter.sh"), git_dir / "lfs-filter")
    (git_dir / "info").mkdir()
    for name in ("shallow", "info/exclude"):
        if (source.common_dir / name).is_file():
            shutil.copyfile(source.common_dir / name, git_dir / name)


def _lend(source: Repository, sources: Path) -> list[Path]:
    """Link to each object store of the source, and return the links."""
    stores, links = [source.common_dir / "objects"], []
    for store in stores:
        folder = sources / str(len(os.listdir(sources)))
        (folder / "lfs").mkdir(parents=True)
        (folder / "objects").symlink_to(store)
        links.append(folder / "objects")
        if (store.parent / "lfs" / "objects").is_dir():
            (folder / "lfs" / "objects").symlink_to(store.parent / "lfs" / "objects")
        if (listed := store / "info" / "alternates").is_file():
            further = ((store / line).resolve() for line in listed.read_text().splitlines() if line[:1] not in "#")
            stores += [path for path in further if path not in stores and (path / "pack").is_dir()]
    return links


def _check_out(source: Repository, clone: Path, sources: Path) -> None:
    run_git(clone, "-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD", env=_NO_CONFIG)
    if not (clone / ".gitmodules").exists():
        return
    for entry in run_git(clone, "ls-files", "--stage", "-z", env=_NO_CONFIG).stdout.split(b"\0"):
        if entry.startswith(_GITLINK):
            commit, path = entry.split()[1].decode(), os.fsdecode(entry.partition(b"\t")[2])
            if not (inner := submodule(source, path)):
                continue  # It is empty in the source too.
            if not inner.commit(commit):
                raise Invalid(f"the submodule {inner.root} lacks commit {commit[:12]}. Run `git fetch` there.")
            _init(inner, clone / path, sources, commit, "")
            _check_out(inner, clone / path, sources)
