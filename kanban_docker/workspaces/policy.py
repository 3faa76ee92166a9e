"""Which host folders a card may be given."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from kanban_docker.errors import Forbidden

_SYSTEM_FOLDERS = ("/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/var/lib/docker")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def refuse_exposure(folder: Path, home: Path, sockets: Iterable[str] = (), builds: Iterable[Path] = ()) -> None:
    """Refuse a folder through which a worker could take over the board or the machine."""
    endpoint = os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
    known_sockets = ("/var/run/docker.sock", "~/.docker/run/docker.sock", endpoint, *sockets)
    must_not_contain = {
        real("~"): "your whole home folder",
        **{real(socket): "the Docker socket" for socket in known_sockets if socket.startswith(("/", "~"))},
    }
    must_not_overlap = {
        home: "the board's home",
        real(home / "lanes.toml"): "lanes.toml",
        **{real(path): "a system folder" for path in _SYSTEM_FOLDERS},
        # Builds run as root, with a network.
        **dict.fromkeys(builds, "a folder that a lane's image is built from"),
    }
    exposed = [(path, what) for path, what in must_not_contain.items() if path.is_relative_to(folder)]
    exposed += [(path, what) for path, what in must_not_overlap.items() if overlap(path, folder)]
    if exposed:
        path, what = exposed[0]
        raise Forbidden(
            f"cannot give a worker {folder}: it would expose {what} ({path}). Choose a folder that holds only the work."
        )


def require_permission(folder: Path, trusted_path: str | None, roots: Sequence[Path]) -> None:
    """A path on a card may have come from a model. It needs the operator's word, one way or the other."""
    if str(folder) != trusted_path and not any(folder.is_relative_to(root) for root in roots):
        raise Forbidden(
            f"cannot use {folder} as a workspace: it was not named with `kanban-docker create`, and is not "
            "under [dispatcher] workspace_roots. Add it there in lanes.toml, then unblock the card."
        )
