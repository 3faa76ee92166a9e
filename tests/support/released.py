"""The released version, which is run from git's history."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.engine import connect
from tests.support.waiting import wait_for

RELEASE = "aad4b18"
_LOCAL_BASE = "kanban-docker-base:local"  # What scripts/make-images makes where no registry answers


def unpack_source(folder):
    archive = subprocess.run(["git", "-C", Path(__file__).parents[2], "archive", RELEASE], capture_output=True)
    assert archive.returncode == 0, f"this needs commit {RELEASE}: run `git fetch --unshallow`"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def unpack(folder):
    """Put its source in `folder`, and build its worker image."""
    unpack_source(folder)
    with connect() as engine:
        base = ["--base-image", _LOCAL_BASE] if engine.images.list(_LOCAL_BASE) else []
    build = [sys.executable, "-m", "kanban_docker", "--home", folder / "home", "images", "build", "worker", *base]
    done = subprocess.run(build, cwd=folder, env={**os.environ, "PYTHONPATH": str(folder)}, capture_output=True)
    assert done.returncode == 0, done.stderr
    return folder


class Released:
    """The released command line, on a home that today's code has not opened."""

    def __init__(self, source, home):
        self.source, self.home = source, home
        self.env = {**os.environ, "PYTHONPATH": str(source)}
        home.mkdir()

    def start(self, *words, **options):
        command = [sys.executable, "-m", "kanban_docker", "--home", self.home, *words]
        return subprocess.Popen(command, cwd=self.source, env=self.env, stdin=subprocess.DEVNULL, text=True, **options)

    def run(self, *words):
        process = self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, err = process.communicate(timeout=300)
        assert process.returncode == 0, err
        return out

    def create(self, lane, body, *options):
        return self.run("create", f"on {lane}", "--assignee", lane, "--body", body, *options).strip()

    def wait_for_run(self, card, step):
        def has_started():
            runs = json.loads(self.run("runs", card, "--json"))
            return runs and runs[-1]["step_key"] == step and runs[-1]["container_id"] and not runs[-1]["ended_at"]

        wait_for(has_started)
