"""Tells this board's containers from those of every other board on the same engine."""

import os

from kanban_docker.board.store import Board

META_KEY = "instance"


def instance(board: Board) -> str:
    """A random name for the board. The same file keeps it, even if moved; a copy or a backup gets a new one."""
    status = board.paths.database.stat()
    place = {"path": str(board.paths.database), "device": status.st_dev, "inode": status.st_ino}
    with board.write():
        known = board.meta(META_KEY) or {}
        # An inode's number is unique only on its device, and a device's number may change at a reboot.
        is_same_disk = known.get("path") == place["path"] or known.get("device") == place["device"]
        is_same_file = is_same_disk and known.get("inode") == place["inode"]
        name = str(known["name"]) if is_same_file else os.urandom(5).hex()
        if known != {"name": name, **place}:
            board.set_meta(META_KEY, {"name": name, **place})
        return name
