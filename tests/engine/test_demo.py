"""The demo, as a newcomer gets it: installed from a wheel or from a git URL, and run away from the checkout."""

import subprocess
import sys

import pytest

from tests.support.campaign import only_long
from tests.support.manual import ROOT


def pip(*words):
    command = [sys.executable, "-m", "pip", "--quiet", *words, "--no-deps", "--no-index", "--no-build-isolation"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", ["wheel", only_long("git")])
def test_the_installed_demo_runs_its_pipeline_and_lands(kanban, tmp_path, source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        [package] = tmp_path.glob("*.whl")
    pip("install", package, "--target", tmp_path / "site")
    kanban.env["PYTHONPATH"] = str(tmp_path / "site")
    which = [sys.executable, "-c", "import kanban_docker; print(kanban_docker.__file__)"]
    assert subprocess.check_output(which, env=kanban.env, cwd=tmp_path, text=True).startswith(str(tmp_path))

    shown = kanban.run("demo", cwd=tmp_path).stdout

    for sign in ("crashed, completed", "timed_out", "1117 primes", "you: Add a farewell"):
        assert sign in shown
