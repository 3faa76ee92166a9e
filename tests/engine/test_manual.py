"""The manual's examples, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kanban_docker.board.store import Board

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(kanban, repo):
    """Runs a program in a repository, with the command on PATH and the test's home."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**kanban.env, "KANBAN_HOME": str(kanban.home), "PATH": path}

    def follow(*command):
        done = subprocess.run(command, cwd=repo.path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return follow


def test_getting_started_ends_in_a_landed_commit(kanban, repo, follow):
    printed = follow("sh", "-ec", "".join(examples("getting-started.md", "sh")))

    assert "\nhello\n" in printed
    assert re.sub(r"t_\w{8}", "ID", examples("getting-started.md", "text")[0]) in re.sub(r"t_\w{8}", "ID", printed)
    assert {card["title"]: card["status"] for card in kanban.json("list")} == {
        **dict.fromkeys(("Say hello", "Count", "Report", "Start the notes"), "done"),
        "Fail": "blocked",
    }
    assert repo.show("main", "NOTES.md") == "# Notes"


def test_a_second_board_is_served_and_the_first_is_backed_up_and_restored(kanban, follow):
    kanban.run("init")
    kept = kanban.add(lane=None)
    kanban.board.close()  # As the page says, before a restore.
    follow("sh", "-ec", "".join(examples("operations.md", "sh")))
    kanban.board = Board(kanban.paths)

    assert [card["status"] for card in kanban.json("--board", "shop", "list")] == ["done"]
    assert [card["id"] for card in kanban.json("list")] == [kept]


@pytest.mark.parametrize(("number", "printed"), [(0, "['Report']\n"), (1, "done\n")])
def test_the_python_examples(kanban, follow, number, printed):
    kanban.run("init")

    assert follow(sys.executable, "-c", examples("python.md", "python")[number]) == printed
