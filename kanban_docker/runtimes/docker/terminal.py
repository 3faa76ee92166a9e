"""Puts the operator's terminal inside a sandbox."""

import os
import shutil
import signal
import subprocess
import sys

from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.docker.engine import SLOW
from kanban_docker.runtimes.docker.runtime import DockerRuntime
from kanban_docker.runtimes.protocol import Launch

_BEST_SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"]


def attach(runtime: DockerRuntime, launch: Launch, command: list[str]) -> int:
    """Run a command, or a shell, and return its exit status."""
    if not shutil.which("docker"):
        raise KanbanError("`shell` needs the `docker` command for its terminal. Install Docker's CLI.")
    config = runtime.config(launch)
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
        with runtime.engine.client(SLOW) as api:
            container = api.create_container_from_config(config, runtime.name(launch.run_id))["Id"]
        return subprocess.call(["docker", "start", "--attach", "--interactive", container])
    finally:
        runtime.remove(launch.run_id)
