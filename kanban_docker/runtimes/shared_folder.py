"""The files that every worker of a board may read."""

from pathlib import Path, PurePosixPath

import kanban_docker.guest
from kanban_docker import files
from kanban_docker.home import BoardPaths


def make_readable_folder(path: Path) -> None:
    """Make a folder that anyone can read, whatever our umask, since the worker may be another user."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o755)


def publish(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace a file in one step. Running containers keep the copy that they have mounted."""
    if not path.exists() or path.read_bytes() != content:
        files.replace(path, content, mode)


def publish_inside(folder: Path, relative: str | PurePosixPath, content: bytes) -> None:
    for parent in reversed(PurePosixPath(relative).parents):
        make_readable_folder(folder / parent)
    publish(folder / relative, content)


def install(paths: BoardPaths) -> None:
    """Put the `kanban` command, the relay and git's settings in the board's shared folder."""
    paths.make_state()
    make_readable_folder(paths.shared)
    make_readable_folder(paths.shared / "bin")
    command = Path(kanban_docker.guest.__file__).with_name("kanban.py")
    publish(paths.shared / "bin" / "kanban", command.read_bytes(), 0o755)
    for program in ("relay.py", "tunnel.py"):
        publish(paths.shared / program, command.with_name(program).read_bytes())
    publish(paths.shared / "gitconfig", b"[include]\npath = /etc/gitconfig\n[safe]\ndirectory = *\n")
