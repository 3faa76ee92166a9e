"""Which host folders a card may be given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kanban_docker.errors import Forbidden

_SYSTEM_FOLDERS = ("/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/var/lib/docker")
_KEY_FOLDERS = ("~/.ssh", "~/.gnupg", "~/.aws", "~/.azure", "~/.kube", "~/.docker", "~/.config/gh", "~/.config/gcloud")


class Bounds(NamedTuple):
    """What decides whether a card may have the host path that it names."""

    trusted_path: str | None = None
    roots: Sequence[Path] = ()
    sockets: Sequence[str] = ()
    builds: Sequence[Path] = ()
    mounts: Sequence[Path] = ()
    lent: Sequence[str] = ()  # Folders that workers have written to


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def refuse_exposure(folder: Path, home: Path, bounds: Bounds, *, is_mount: bool = False) -> None:
    """Refuse a folder through which a worker could take over the board or the machine.

    A lane's mount may be a folder of keys: it is read-only, and only lanes.toml can name it.
    """
    endpoint = os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
    known_sockets = ("/var/run/docker.sock", "~/.docker/run/docker.sock", endpoint, *bounds.sockets)
    must_not_contain = {
        real("~"): "your whole home folder",
        # A worker could put a link in its place.
        **{mount: "a folder that a lane mounts" for mount in bounds.mounts if mount != folder},
        **{real(socket): "the Docker socket" for socket in known_sockets if socket.startswith(("/", "~"))},
    }
    must_not_overlap = {
        home: "the board's home",
        real(home / "lanes.toml"): "lanes.toml",
        **{real(path): "a system folder" for path in _SYSTEM_FOLDERS},
        **{real(path): "a folder of your keys" for path in _KEY_FOLDERS if not is_mount},
        # Builds run as root, with a network.
        **dict.fromkeys(bounds.builds, "a folder that a lane's image is built from"),
    }
    exposed = [(path, what) for path, what in must_not_contain.items() if path.is_relative_to(folder)]
    exposed += [(path, what) for path, what in must_not_overlap.items() if overlap(path, folder)]
    if exposed:
        path, what = exposed[0]
        raise Forbidden(
            f"cannot give a worker {folder}: it would expose {what} ({path}). Choose a folder that holds only the work."
        )


def require_permission(folder: Path, bounds: Bounds) -> None:
    """Refuse a path that the operator neither named nor listed in workspace_roots. A model may have chosen it."""
    if str(folder) != bounds.trusted_path and not any(folder.is_relative_to(root) for root in bounds.roots):
        raise Forbidden(
            f"cannot use {folder} as a workspace: it was not named with `kanban-docker create`, and is not "
            "under [dispatcher] workspace_roots. Add it there in lanes.toml, then unblock the card."
        )


def require_own_repository(folder: Path, bounds: Bounds) -> None:
    """Refuse a repository that a worker could have made, since the host runs git in it."""
    require_permission(folder, bounds)
    if str(folder) != bounds.trusted_path and any(folder.is_relative_to(lent) for lent in bounds.lent):
        raise Forbidden(
            f"cannot use {folder} as a repository: workers have been able to write there. "
            "If it is your own, make it the lane's repo, then unblock the card."
        )
