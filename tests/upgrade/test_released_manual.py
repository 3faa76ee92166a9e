"""The released manual's examples, run as they were printed, on today's program."""

import sys

import pytest

from kanban_docker.board.store import Board
from kanban_docker.lanes import loader
from tests.support.manual import follow, following, released_examples

_PAGES_WITH_LANES = ("agents.md", "lanes.md", "projects.md", "review.md", "scaling.md")


def test_getting_started(kanban, repo):
    follow(kanban, "sh", "-ec", "".join(released_examples("getting-started.md", "sh")), cwd=repo.path)

    assert sorted(card["status"] for card in kanban.json("list")) == ["blocked", *["done"] * 4]
    assert repo.show("main", "NOTES.md") == "# Notes"


def test_boards_and_backups(kanban, tmp_path):
    kanban.run("init")
    kept = kanban.add(lane=None)
    kanban.board.close()
    follow(kanban, "sh", "-ec", "".join(released_examples("operations.md", "sh")), cwd=tmp_path)
    kanban.board = Board(kanban.paths)

    assert [card["status"] for card in kanban.json("--board", "shop", "list")] == ["done"]
    assert [card["id"] for card in kanban.json("list")] == [kept]


@pytest.mark.parametrize(("number", "printed"), [(0, "['Report']\n"), (1, "done\n")])
def test_the_python_api(kanban, number, printed):
    kanban.run("init")

    assert follow(kanban, sys.executable, "-c", released_examples("python.md", "python")[number]) == printed


def test_a_pull_lane(operator, port):
    with following(operator, released_examples("lanes.md", "sh")[0].replace(":8080", f":{port}")) as shell:
        assert shell.wait(120) == 0, operator.said()
        [card] = operator.json("list")
        operator.wait_status(card["id"], "done")


@pytest.mark.parametrize("page", _PAGES_WITH_LANES)
def test_its_lanes_files_load(tmp_path, page):
    loaded = [loader.from_text(tmp_path, text) for text in released_examples(page, "toml")]

    assert loaded
    assert all(config.lanes for config in loaded)
