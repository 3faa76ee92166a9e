"""Makes the path at which setup ran lead to a later run's workspace, by a symbolic link.

A second mount would give each file two real paths. Coverage tools, for one, would then take code that is imported
through an editable install to be outside the project.
"""

from contextlib import suppress
from pathlib import PurePosixPath

from kanban_docker.runtimes.docker.sandbox import STABLE_WORKSPACE
from kanban_docker.runtimes.protocol import Launch
from kanban_docker.runtimes.shared_folder import make_readable_folder


def lay_out(launch: Launch) -> None:
    """Make the run's /workspaces. It is read-only, so the engine cannot make the mount points in it."""
    root = launch.folder.workspaces
    for place in (PurePosixPath(launch.card.id), *(place for source, place in launch.borrowed if source.is_dir())):
        for folder in (*reversed(place.parents), place):
            make_readable_folder(root / folder)
    with suppress(FileExistsError):
        (root / STABLE_WORKSPACE.name).symlink_to(launch.card.id)
