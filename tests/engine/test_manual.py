"""The manual's examples, run as they are printed."""

import re
import sys
import tomllib
from contextlib import suppress

import docker
import pytest

from kanban_docker.board.store import Board
from kanban_docker.runtimes.docker.images import shipped
from tests.support.manual import examples, follow, following
from tests.support.repos import steps


def test_getting_started_ends_in_a_landed_commit(kanban, repo):
    printed = follow(kanban, "sh", "-ec", "".join(examples("getting-started.md", "sh")), cwd=repo.path)

    assert "\nhello\n" in printed
    assert re.sub(r"t_\w{8}", "ID", examples("getting-started.md", "text")[0]) in re.sub(r"t_\w{8}", "ID", printed)
    assert {card["title"]: card["status"] for card in kanban.json("list")} == {
        **dict.fromkeys(("Say hello", "Count", "Report", "Start the notes"), "done"),
        "Fail": "blocked",
    }
    assert repo.show("main", "NOTES.md") == "# Notes"


def test_the_tutorial_goes_from_a_plan_to_main(kanban, tmp_path):
    (tmp_path / "gitconfig").write_text("[user]\nname = Operator\nemail = operator@example.com\n")
    kanban.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    printed = follow(kanban, "sh", "-ec", "".join(examples("tutorial.md", "sh")), cwd=tmp_path)

    assert printed.endswith(examples("tutorial.md", "text")[0])
    assert "Goodbye" in follow(kanban, "make", "test", cwd=tmp_path / "greeter")


def test_a_plan_is_imported_as_its_page_shows(operator, repo):
    follow(operator, "sh", "-ec", examples("plans.md", "sh")[0], cwd=repo.path)

    assert {card["title"]: card["status"] for card in operator.json("list")} == {
        "Add a basket": "ready",
        "Add payment": "todo",
    }


def test_a_lane_is_added_and_runs_a_card(kanban):
    follow(kanban, "sh", "-ec", examples("lanes.md", "sh")[0])

    [card] = kanban.json("list", "--status", "done")
    assert kanban.whole(card["id"]).latest_summary == "42"


def test_two_cards_land_together(kanban, repo):
    follow(kanban, "sh", "-ec", "".join(examples("landing.md", "sh")), cwd=repo.path)

    assert repo.git("log", "--format=%s", "-2").split("\n") == ["Start a to-do list", "Start the notes"]


def test_the_engine_is_named(kanban, engine):
    assert engine.info()["ServerVersion"] in follow(kanban, "sh", "-ec", "".join(examples("engines.md", "sh")))


def test_the_sandbox_is_proved(kanban):
    assert "sandbox" in follow(kanban, "sh", "-ec", "".join(examples("security.md", "sh")))


def test_a_second_board_is_served_and_the_first_is_backed_up_and_restored(kanban, tmp_path):
    kanban.run("init")
    kept = kanban.add(lane=None)
    kanban.board.close()  # As the page says, before a restore.
    follow(kanban, "sh", "-ec", "".join(examples("operations.md", "sh")), cwd=tmp_path)
    kanban.board = Board(kanban.paths)

    assert [card["status"] for card in kanban.json("--board", "shop", "list")] == ["done"]
    assert [(card["id"] == kept, card["assignee"]) for card in kanban.json("list")] == [(True, None), (False, "script")]


@pytest.mark.parametrize(("number", "printed"), [(0, "['Report']\n"), (1, "done\n")])
def test_the_python_examples(kanban, number, printed):
    kanban.run("init")

    assert follow(kanban, sys.executable, "-c", examples("python.md", "python")[number]) == printed


def test_curl_claims_and_ends_a_pull_card(operator, port):
    script = examples("lanes.md", "sh")[1].replace(":8080", f":{port}")
    with following(operator, script) as shell:
        assert shell.wait(120) == 0, operator.said()
        [card] = operator.json("list")
        operator.wait_status(card["id"], "done")
    assert operator.whole(card["id"]).latest_summary == "Done"


def test_a_reviewer_with_its_own_image_is_tried_on_a_card(kanban, repo, tmp_path):
    [lanes] = (tomllib.loads(text)["lanes"] for text in examples("review.md", "toml") if "lanes.no-todo" in text)
    (folder := tmp_path / "user" / "no-todo").mkdir(parents=True)
    (folder / "review").write_text(lanes["no-todo"]["command"])
    (folder / "Dockerfile").write_text(f'FROM {shipped("worker").tag}\nCOPY review /review\nCMD ["sh", "/review"]\n')
    kanban.env["HOME"] = str(folder.parent)
    kanban.configure(coder=repo.lane(reviewer="human"))
    cards = [kanban.add(f"echo {text} >> app.txt", "coder") for text in ("fine", "TODO")]
    kanban.drain()
    add, run = examples("review.md", "sh")[1].splitlines()
    follow(kanban, "sh", "-ec", "\n".join([add, *(run.replace("ID", card) for card in cards)]))

    assert [steps(kanban, card)[1:] for card in cards] == [["review approved"], ["review changes_requested"]]
    with suppress(docker.errors.APIError):
        kanban.engine.api.remove_image(kanban.runs(cards[0])[1].image_id, force=True)
