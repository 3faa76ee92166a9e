"""The released version, which is run from git's history."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.engine import connect

RELEASE = "aad4b18"
_LOCAL_BASE = "kanban-docker-base:local"  # What scripts/make-images makes where no registry answers


def unpack(folder):
    """Put its source in `folder`, and build its worker image."""
    archive = subprocess.run(["git", "-C", Path(__file__).parents[2], "archive", RELEASE], capture_output=True)
    assert archive.returncode == 0, f"this needs commit {RELEASE}: run `git fetch --unshallow`"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    with connect() as engine:
        base = ["--base-image", _LOCAL_BASE] if engine.images.list(_LOCAL_BASE) else []
    build = [sys.executable, "-m", "kanban_docker", "--home", folder / "home", "images", "build", "worker", *base]
    done = subprocess.run(build, cwd=folder, env={**os.environ, "PYTHONPATH": str(folder)}, capture_output=True)
    assert done.returncode == 0, done.stderr
    return folder
