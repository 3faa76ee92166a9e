"""Lanes of every kind that all run a card's body with sh, and a client for the HTTP API."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.loopback import reserved_port
from tests.support.operator import SCRIPT, SH_IMAGE
from tests.support.waiting import wait_for

PULL_WORKER = Path(__file__).with_name("pull_worker.py")
LANES = {
    "docker": {"image": SH_IMAGE, "command": SCRIPT["command"]},
    "process": {"runtime": "process", "command": SCRIPT["command"]},
    "plugin": {"runtime": "with-pid"},
    "plugin-without-pid": {"runtime": "without-pid"},
    "pull": {"runtime": "pull"},
}

_PLUGIN = """
import json, subprocess

def with_pid(task, workspace, board):
    with open("spawned-with", "w") as file:
        json.dump([task.id, task.title, workspace, board], file)
    return subprocess.Popen(["sh", "-ec", task.body], cwd=workspace, env=task.env).pid

def without_pid(task, workspace, board):
    with_pid(task, workspace, board)

def broken(task, workspace, board):
    raise RuntimeError("the queue is closed")
"""


def install_plugin(folder):
    """Write a wheel and install it with pip. Return the folder to put on PYTHONPATH."""
    info, wheel = "sample_lanes-1.0.dist-info", folder / "sample_lanes-1.0-py3-none-any.whl"
    points = [f"{name.replace('_', '-')} = sample_lanes:{name}" for name in ("with_pid", "without_pid", "broken")]
    files = {
        "sample_lanes.py": _PLUGIN,
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: sample-lanes\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "\n".join(["[kanban_docker.runtimes]", *points]),
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"]))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", folder / "site", wheel], check=True, capture_output=True)
    return folder / "site"


def verdict(outcome="complete", **fields):
    """A line of sh that ends the run."""
    return f"echo {shlex.quote(json.dumps({'outcome': outcome, **fields}))} > $KANBAN_RESULT\n"


def listen(operator, *words, port=0):
    """Serve on loopback. Return the dispatcher's process and its URL."""
    before = operator.said().count("listening on")
    process = operator.serve("--listen", f"127.0.0.1:{port}", *words)
    urls = wait_for(lambda: re.findall(r"listening on (\S+);", operator.said())[before:], operator.said)
    return process, urls[0]


def call(url, token, path, body=None, *, key=None, method="POST"):
    headers = {"Authorization": f"Bearer {token}", **({"Idempotency-Key": key} if key else {})}
    # Loading certificates would take longer than the call.
    return httpx.request(
        method, f"{url}/v1/{path}", json=body, headers=headers, timeout=60, trust_env=False, verify=False
    )


def written(path):
    """Wait for a worker to write a whole line, and return it."""
    return wait_for(lambda: path.exists() and (text := path.read_text()).endswith("\n") and text.strip(), path)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class LaneUnderTest:
    """A served board with one lane, `work`, of the given kind."""

    def __init__(self, operator, kind, keys):
        self.operator, self.kind, self._keys = operator, kind, keys
        self.lives_by_heartbeat = kind in ("pull", "plugin-without-pid")
        self._service, self._held = None, ExitStack()
        self._port = self._held.enter_context(reserved_port())

    def serve(self, dispatcher=None, **keys):
        self.operator.configure(dispatcher, work={**self._keys, **keys})
        self._dispatcher, self.url = listen(self.operator, port=self._port)
        if self.kind == "pull":
            token = self.operator.json("token", "create", "work")["token"]
            command = [sys.executable, "-I", PULL_WORKER, self.url, token, self.operator.paths.workspaces]
            self._service = subprocess.Popen(command, start_new_session=True)

    def kill_dispatcher(self):
        self.operator.kill(self._dispatcher)

    def restart_dispatcher(self):
        self._dispatcher, _ = listen(self.operator, port=self._port)

    def add(self, body, **fields):
        return self.operator.add(body, "work", **fields)

    def wait_holding(self, card):
        wait_for((self.operator.live_workspace(card) / "holding").exists, lambda: self.operator.describe(card))

    def close(self):
        if self._service:
            with suppress(ProcessLookupError):
                os.killpg(self._service.pid, signal.SIGKILL)
            self._service.wait()
        self._held.close()
