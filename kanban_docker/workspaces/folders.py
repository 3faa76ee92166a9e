"""Which folder a card works in, and making it fit for a worker."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kanban_docker.board import cards, catalog, claims, steps
from kanban_docker.board.cards import Card
from kanban_docker.board.store import Board
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces import owner, policy
lazy from kanban_docker.workspaces.git.repository import Repository

_MOST_REPOSITORIES = 200


class Place(NamedTuple):
    """Where a card's worker works, and for a code card the repository that this is a clone of."""

    folder: Path
    repo: Path | None = None


def parse_choice(text: str | None, paths: BoardPaths) -> tuple[str | None, str | None]:
    """The kind and path that an operator means by `scratch`, `dir:PATH` or `worktree[:REPO]`."""
    if text is None:
        return None, None
    kind, _, path = text.strip().partition(":")
    kind, path = kind.lower(), path.strip()
    if kind == "scratch" and not path:
        return kind, None
    path = path or catalog.record(paths)["default_workdir"] or ""
    if kind == "worktree":
        return kind, str(_repository_root(paths, policy.real(path)))
    if kind != "dir" or not path:
        raise Invalid(f"'{text}' is not a workspace. Use scratch, dir:PATH, worktree or worktree:REPO.")
    folder = policy.real(path)
    policy.refuse_exposure(folder, paths.home, policy.Bounds())
    _require_place(folder)
    return kind, str(folder)


def is_folder_name(task_id: str) -> bool:
    return re.fullmatch(r"[\w-]{1,64}", task_id, re.ASCII) is not None


def locate(paths: BoardPaths, card: Card, lane_repo: Path | None, bounds: policy.Bounds) -> Place:
    """Work out a card's folder and repository. Raises if it may not have them."""
    if not is_folder_name(card.id):
        raise Invalid("the card's id cannot be a folder's name. Make the card again.")
    own_folder = paths.workspaces / card.id
    if card.workspace_kind == "scratch" and (card.workspace_path or not lane_repo):
        return Place(own_folder)
    named = os.path.expanduser(card.workspace_path or "")
    if not named and lane_repo and card.workspace_kind != "dir":
        named = str(lane_repo)
    if card.workspace_kind not in ("scratch", "dir", "worktree") or not os.path.isabs(named) or "\0" in named:
        cure = "Give its lane a repo" if card.workspace_kind == "worktree" and not named else "Make the card again"
        raise Invalid(f"its workspace must be scratch, or a dir or worktree with an absolute path. {cure}.")
    folder = policy.real(named)
    if card.workspace_kind == "dir":
        policy.refuse_exposure(folder, paths.home, bounds)
        policy.require_permission(folder, bounds)
        return Place(folder)
    if folder != lane_repo:
        policy.require_own_repository(folder, bounds)
    if (root := _repository_root(paths, folder)) != folder:
        raise Invalid(f"{folder} is only a part of the repository {root}. Name that instead.")
    return Place(own_folder, root)


def _repository_root(paths: BoardPaths, folder: Path) -> Path:
    if folder.is_relative_to(paths.home / "kanban"):
        raise Forbidden(f"cannot use {folder} as a repository: workers write there. Name one of your own.")
    return Repository.around(folder).root


def user_of(board: Board, folder: Path, other_than: str) -> str | None:
    """The other card that is using an overlapping folder, if any. Its turn lasts through its check and reviews."""
    in_use = {claim.task_id: claim.workspace for claim in claims.active(board)}
    in_use |= {
        due.task_id: cards.last_workspace(board, due.task_id) or "" for due in steps.due(board) if due.kind != "land"
    }
    in_use.pop(other_than, None)
    return next((task_id for task_id, path in in_use.items() if path and policy.overlap(folder, Path(path))), None)


def base_branch(kind: str | None, path: str | None) -> str | None:
    """The branch that the operator is on as they make a code card."""
    if kind != "worktree" or not path:
        return None
    return Repository(Path(path)).checked_out()


def make(paths: BoardPaths, folder: Path) -> None:
    # Closed to other users: a worker may leave a setuid program behind.
    paths.workspaces.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_place(folder)
    owner.make_writable_folder(folder)


def sandbox(paths: BoardPaths, folder: Path, *, read_only: bool) -> list[PurePosixPath]:
    """Check that a container can use the folder, and return the paths in it that must be read-only."""
    uid, gid = owner.worker_ids()
    if folder.is_relative_to(paths.root):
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
