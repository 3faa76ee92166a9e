"""Plain folders under review: telling whether one has changed, and making a throwaway copy of it."""

import hashlib
import os
import subprocess
from pathlib import Path

from kanban_docker.workspaces import owner
from kanban_docker.workspaces.untrusted import remove_tree, walk


def fingerprint(folder: Path) -> str:
    """Uses ctime, which a worker cannot set back."""
    facts = sorted((path, status.st_size, status.st_ctime_ns) for path, status in walk(folder))
    return "files-" + hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def copy(folder: Path, target: Path) -> None:
    """Links and pipes are copied as what they are."""
    remove_tree(target)
    target.mkdir(parents=True)
    commands = [["cp", "-RPp", f"{folder}/.", str(target)]] if folder.is_dir() else []
    if os.geteuid() == 0:
        commands.append(["chown", "-hR", "{}:{}".format(*owner.worker_ids()), str(target)])
    for command in commands:
        if (done := subprocess.run(command, capture_output=True, text=True, errors="replace")).returncode:
            raise OSError(done.stderr.partition("\n")[0])
