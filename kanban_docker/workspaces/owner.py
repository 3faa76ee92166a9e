"""Who a container's worker is, as the host sees it."""

import os
from pathlib import Path
lazy import subprocess

# Under root, workers get an id that no account is likely to have.
UNPRIVILEGED_ID = 61000


def worker_ids() -> tuple[int, int]:
    return (UNPRIVILEGED_ID, UNPRIVILEGED_ID) if os.geteuid() == 0 else (os.geteuid(), os.getegid())


def make_writable_folder(path: Path) -> None:
    """Make a folder that belongs to the worker. One that exists keeps its owner."""
    try:
        path.mkdir()
    except FileExistsError:
        return
    if os.geteuid() == 0:
        os.chown(path, *worker_ids())


def worker_can(access: str, folder: Path) -> bool:
    """Whether the worker may use a folder, groups and ACLs included. `access` is a flag of test(1), such as -w."""
    uid, gid = worker_ids()
    command = ["test", "-x", ".", "-a", access, "."]
    if os.geteuid() != 0:
        return os.access(folder, os.X_OK) and subprocess.call(command, cwd=folder) == 0
    return subprocess.call(command, cwd=folder, user=uid, group=gid, extra_groups=[]) == 0
