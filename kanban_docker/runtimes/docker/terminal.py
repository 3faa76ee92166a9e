"""Puts the operator's terminal inside a sandbox."""

import os
import shutil
import signal
import subprocess
import sys
from typing import Any

from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.docker.containers import Containers
from kanban_docker.runtimes.docker.engine import Engine

_BEST_SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]


def attach(engine: Engine, name: str, config: dict[str, Any], command: list[str]) -> int:
    """Run a command, or a shell, and return its exit status."""
    if not shutil.which("docker"):
        raise KanbanError("`shell` needs the `docker` command for its terminal. Install Docker's CLI.")
    config.update(
        Entrypoint=[""],
        Cmd=command or _BEST_SHELL,
        Env=[*config["Env"], f"TERM={os.environ.get('TERM', 'xterm')}"],
        Tty=sys.stdin.isatty() and sys.stdout.isatty(),
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
    )
    # A closed terminal must not leave the container behind: no dispatcher would clear it away.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        container = Containers(engine).create(name, config)
        return subprocess.call(["docker", "start", "--attach", "--interactive", container])
    finally:
        Containers(engine).remove(name)
