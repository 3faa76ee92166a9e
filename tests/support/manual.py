"""Runs the manual's examples as they are printed."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.released import RELEASE

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return _blocks((ROOT / _path(page)).read_text("utf-8"), language)


def released_examples(page, language):
    return _blocks(
        subprocess.check_output(["git", "-C", ROOT, "show", f"{RELEASE}:{_path(page)}"], text=True), language
    )


def _path(page):
    return page if page == "README.md" else f"docs/{page}"


def _blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def _environment(operator):
    """The command is on PATH, and pointed at the test's home."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{operator.env['PATH']}"
    return {**operator.env, "KANBAN_HOME": str(operator.home), "PATH": path, "no_proxy": "127.0.0.1"}


def follow(operator, *command, cwd=None):
    env = _environment(operator)
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def following(operator, script):
    """For a script that leaves `serve` running. Its output goes where `operator.said` reads it."""
    with open(operator.dispatcher_log, "a") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        shell = subprocess.Popen(["sh", "-ec", script], env=_environment(operator), start_new_session=True, **streams)
    try:
        yield shell
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
