"""Other people's projects, fetched from this machine's package indexes and made into repositories."""

import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.repos import Repo

INFLECTION = "inflection==0.5.1"  # setup.py, and 455 tests in test_inflection.py that take about a second
INICONFIG = "iniconfig==2.3.0"  # uv, with its code in src/
SEMVER_COMPARE = "semver-compare@1.0.0"  # npm, with tape


def python_project(parent, requirement):
    """A repository, in a new folder of `parent`, whose one commit is a release's source archive."""
    name = requirement.partition("==")[0]
    return _from_archive(
        parent / name, sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, requirement
    )


def npm_project(parent, package):
    return _from_archive(parent / package.rpartition("@")[0], "npm", "pack", "--ignore-scripts", package)


def _from_archive(folder, *fetch):
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        done = subprocess.run(fetch, cwd=work, capture_output=True, text=True, timeout=150)
        assert done.returncode == 0, done.stdout + done.stderr
        [archive] = Path(work).iterdir()
        with tarfile.open(archive) as opened:
            opened.extractall(Path(work, "unpacked"), filter="data")
        [top] = Path(work, "unpacked").iterdir()
        top.rename(folder)
    return Repo(folder, {})


@contextmanager
def standing_in(engine, local_image, public_name):
    """Give a local image the name of a public one for a while, unless the engine has that one."""
    if engine.api.images(public_name):
        yield
        return
    engine.api.tag(local_image, *public_name.split(":"))
    try:
        yield
    finally:
        engine.api.remove_image(public_name, noprune=True)
