"""Scratch and `dir:` workspaces."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from kanban_docker.board import catalog
from kanban_docker.board.cards import Card
from kanban_docker.board.claims import Claim
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces import owner, policy

_MOST_REPOSITORIES = 200


def parse_choice(text: str, paths: BoardPaths) -> tuple[str, str | None]:
    """The kind and path that an operator means by `scratch` or `dir:PATH`."""
    kind, _, path = text.strip().partition(":")
    kind, path = kind.lower(), path.strip()
    if kind == "scratch" and not path:
        return kind, None
    if kind != "dir" or not (path := path or catalog.record(paths)["default_workdir"] or ""):
        raise Invalid(f"'{text}' is not a workspace. Use scratch or dir:PATH.")
    folder = policy.real(path)
    policy.refuse_exposure(folder, paths.home)
    _require_place(folder)
    return kind, str(folder)


def locate(
    paths: BoardPaths,
    card: Card,
    trusted_path: str | None,
    roots: Sequence[Path],
    sockets: Iterable[str] = (),
    builds: Iterable[Path] = (),
) -> Path:
    """The host folder that a card works in, if it may."""
    if not re.fullmatch(r"[\w-]{1,64}", card.id, re.ASCII):
        raise Invalid("the card's id cannot be a folder's name. Make the card again.")
    if card.workspace_kind == "scratch":
        return paths.workspaces / card.id
    if card.workspace_kind != "dir":
        raise Invalid(f"a '{card.workspace_kind}' workspace is not supported. Use scratch or dir:PATH.")
    named = os.path.expanduser(card.workspace_path or "")
    if not os.path.isabs(named) or "\0" in named:
        raise Invalid("a dir workspace needs an absolute path. Make the card again with one.")
    folder = policy.real(named)
    policy.refuse_exposure(folder, paths.home, sockets, builds)
    policy.require_permission(folder, trusted_path, roots)
    return folder


def user_of(folder: Path, held: Iterable[Claim], other_than: str) -> Claim | None:
    """Cards whose folders overlap take turns."""
    others = (claim for claim in held if claim.task_id != other_than)
    return next((claim for claim in others if policy.overlap(folder, Path(claim.workspace))), None)


def make(paths: BoardPaths, folder: Path) -> None:
    # Closed to other users: a worker may leave a setuid program behind.
    paths.workspaces.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_place(folder)
    owner.make_writable_folder(folder)


def sandbox(paths: BoardPaths, folder: Path, *, read_only: bool) -> list[PurePosixPath]:
    """Check that a container can use the folder, and return the paths in it that must be read-only."""
    uid, gid = owner.worker_ids()
    if folder.parent == paths.workspaces:
        if os.geteuid() == 0 and folder.stat().st_uid == 0:  # Made for a Hermes profile before us.
            os.chown(folder, uid, gid, follow_symlinks=False)
        return []
    if not owner.worker_can("-r" if read_only else "-w", folder):
        raise Forbidden(
            f"the worker runs as uid {uid}, which cannot {'read' if read_only else 'write to'} {folder}. "
            f"Grant it, as with `setfacl -R -m u:{uid}:rwX {folder}`, then unblock the card."
        )
    return [] if read_only else _repositories(folder)


def _require_place(folder: Path) -> None:
    if not (folder if folder.exists() else folder.parent).is_dir():
        raise Invalid(f"cannot use {folder} as a workspace: it is not a folder. Check the path, or make it.")


def _repositories(folder: Path) -> list[PurePosixPath]:
    """Every .git in the folder. Its hooks and config are code that the host's git would run."""
    found = []
    for parent, folders, files in os.walk(folder):
        if ".git" in folders:
            folders.remove(".git")
        elif ".git" not in files:
            continue
        git = Path(parent, ".git")
        if git.is_symlink():
            raise Forbidden(f"cannot make {git} read-only: it is a link. Replace it with the real thing.")
        found.append(PurePosixPath(git.relative_to(folder)))
        if len(found) > _MOST_REPOSITORIES:
            raise Forbidden(f"{folder} holds over {_MOST_REPOSITORIES} repositories. Choose a smaller folder.")
    return found
