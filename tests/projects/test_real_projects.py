"""Projects that we did not write pass their own tests after `lanes add --detect` and `lanes test --allow`."""

import re
import tomllib

import pytest

from tests.support.real_projects import INFLECTION, PASTEL, SEMVER_COMPARE, npm_project, python_project, standing_in
from tests.support.repos import steps
from tests.support.shop import IMAGE

pytestmark = pytest.mark.timeout(600)  # They wait on a package index.


def first_try(kanban, repo):
    """Return the lane that was written, and what the test printed."""
    kanban.run("lanes", "add", "coder", "--repo", ".", "--detect", cwd=repo.path)
    printed = kanban.run("lanes", "test", "coder", "--allow", timeout=400).stdout
    assert (repo.git("status", "--porcelain", "--ignored"), repo.git("branch")) == ("", "* main")
    return tomllib.loads((kanban.home / "lanes.toml").read_text())["lanes"]["coder"], printed


def test_a_pip_project_on_the_built_in_image(kanban, tmp_path):
    lane, printed = first_try(kanban, python_project(tmp_path, INFLECTION))

    assert "455 passed" in printed
    assert ("image" in lane, bool(lane["setup_hosts"])) == (False, True)


def test_a_poetry_project_on_the_built_in_image(kanban, tmp_path):
    lane, printed = first_try(kanban, python_project(tmp_path, PASTEL))

    assert re.search(r"= \d+ passed", printed)
    assert lane["check"].startswith("poetry run ")


def test_an_npm_project_and_then_its_first_card(kanban, tmp_path):
    repo = npm_project(tmp_path, SEMVER_COMPARE)
    with standing_in(kanban.engine, IMAGE, "node:22"):
        lane, printed = first_try(kanban, repo)
        card = kanban.add("echo '// Compares versions.' >> index.js", "coder")
        kanban.drain()

    assert (lane["image"], "# pass  1" in printed) == ("node:22", True)
    assert steps(kanban, card) == ["work completed", "check passed"]
    assert repo.git("diff", "--name-only", "main", f"kanban/{card}") == "index.js"
