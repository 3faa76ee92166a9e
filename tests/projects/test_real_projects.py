"""Projects that we did not write pass their own tests after `lanes add --detect` and `lanes test --allow`."""

import re
import tomllib

import pytest

from tests.support.manual import examples, follow
from tests.support.real_projects import INFLECTION, INICONFIG, SEMVER_COMPARE, npm_project, python_project, standing_in
from tests.support.repos import steps
from tests.support.shop import IMAGE

pytestmark = pytest.mark.timeout(600)  # They wait on a package index.


def first_try(kanban, repo):
    """Follow the manual. Return the lane that was written, and what was printed."""
    before = repo.git("status", "--porcelain", "--ignored")
    printed = follow(kanban, "sh", "-ec", "".join(examples("projects.md", "sh")), cwd=repo.path)
    assert (repo.git("status", "--porcelain", "--ignored"), repo.git("branch")) == (before, "* main")
    return tomllib.loads((kanban.home / "lanes.toml").read_text())["lanes"]["coder"], printed


def test_a_pip_project_on_the_built_in_image(kanban, tmp_path):
    lane, printed = first_try(kanban, python_project(tmp_path, INFLECTION))

    assert examples("projects.md", "text")[0] in printed
    assert "455 passed" in printed
    assert ("image" in lane, bool(lane["setup_hosts"])) == (False, True)


def test_a_uv_project_on_the_built_in_image(kanban, tmp_path):
    lane, printed = first_try(kanban, python_project(tmp_path, INICONFIG))

    assert re.search(r"= \d+ passed", printed)
    assert lane["check"].startswith("uv run ")


def test_an_npm_project_and_then_its_first_card(kanban, tmp_path):
    repo = npm_project(tmp_path, SEMVER_COMPARE)
    with standing_in(kanban.engine, IMAGE, "node:26"):
        lane, printed = first_try(kanban, repo)
        card = kanban.add("echo '// Compares versions.' >> index.js", "coder")
        kanban.drain()

    assert (lane["image"], "# pass  1" in printed) == ("node:26", True)
    assert steps(kanban, card) == ["work completed", "check passed"]
    assert repo.git("diff", "--name-only", "main", f"kanban/{card}") == "index.js"
