"""Runs suite.py on each of the other engines. Each gets a pytest of its own, since some must run as another user."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kanban_docker.runtimes.docker import images
from tests.support.operator import SH_IMAGE

PROJECT = Path(__file__).parents[2]
SUITE = "tests/engines/suite.py"
LAYERS = "tests/projects/test_layers.py::test_no_run_sees_what_another_wrote_and_no_dependency_stays"
USAGE = "tests/engine/test_operator_verbs.py::test_ps_measures_containers_and_processes"
TESTS = {
    "docker": [SUITE, LAYERS, "tests/engines/only_docker.py"],
    "rootless": [SUITE, LAYERS],
    "podman": [SUITE, LAYERS, USAGE, "tests/engines/only_podman.py"],
    "rootless_podman": [SUITE, "-k", "doctor or locked_down or code_card"],  # The two above cover the rest.
}


@pytest.mark.timeout(1200)
@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("kind", TESTS)
def test_the_suite_passes_on(kind):
    needed = [images.shipped("worker").tag, SH_IMAGE, *(["kanban-docker-test-registry"] if kind == "docker" else [])]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    variables |= {"ENGINE_IMAGES": " ".join(needed), "ENGINE_PYTHON": sys.executable}
    inner = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *TESTS[kind]]
    command = [PROJECT / "scripts" / "with-other-engine", kind, *inner]

    with subprocess.Popen(command, env=variables, cwd=PROJECT, stdin=subprocess.DEVNULL) as process:
        try:
            assert process.wait() == 0, "See the captured output."
        finally:
            process.terminate()
