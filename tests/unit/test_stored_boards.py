"""Boards that users already have must keep opening."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kanban_docker.board import cards, submissions
from kanban_docker.board.store import FORMAT_VERSION
from tests.support.operator import SCRIPT, Operator
from tests.support.stored_board import COMMAND, FOLDER, restore

STATUSES = {
    **{
        name: name
        for name in ("triage", "todo", "scheduled", "ready", "running", "blocked", "review", "done", "archived")
    },
    **dict.fromkeys(("gave up", "awaiting review"), "blocked"),
}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    with Operator(restore(FOLDER / f"format-{request.param}", tmp_path)) as operator:
        operator.ids = {card.title: card.id for card in cards.select(operator.board, "")}
        yield operator


def test_a_stored_board_opens_whole(stored):
    shown = {title: stored.json("show", card) for title, card in stored.ids.items()}
    done, delivered = shown["done"], shown["awaiting review"]

    assert stored.board.damage() is None
    assert {title: card["task"]["status"] for title, card in shown.items()} == STATUSES
    assert sum(cards.totals(stored.board).values()) == len(STATUSES)
    assert (done["children"], shown["todo"]["parents"]) == ([delivered["task"]["id"]], [stored.ids["ready"]])
    assert [comment["body"] for comment in done["comments"]] == ["Zählt für ✓"]
    assert [(run["summary"], run["metadata"]) for run in done["runs"]] == [("counted", {"files": 42})]
    assert [Path(file["stored_path"]).read_text() for file in done["attachments"]] == ["kept\n"]
    assert [(run["outcome"], run["exit_code"]) for run in shown["gave up"]["runs"]] == [("crashed", 3)] * 2
    assert "gave_up" in stored.kinds(stored.ids["gave up"])
    assert delivered["awaiting_review"]
    revision = submissions.latest(stored.board, delivered["task"]["id"]).content.revision
    assert [(found["gate"], found["revision"]) for found in delivered["reviews"]] == [("check", revision)]
    assert [token["lane"] for token in stored.json("token", "list")] == ["remote"]


def test_work_goes_on_from_a_stored_board(stored):
    stored.configure(local={**SCRIPT, "runtime": "process"})
    stored.run("complete", stored.ids["ready"], stored.ids["running"])
    stored.run("unblock", stored.ids["blocked"])
    stored.drain()

    assert [stored.card(stored.ids[title]).status for title in ("todo", "blocked")] == ["done", "done"]


def schema_of(query):
    """Tables by their columns, since ALTER TABLE words them its own way; indexes and triggers by their text."""
    schema = {}
    for kind, name, sql in list(query("SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL")):
        columns = [tuple(column) for column in query(f"PRAGMA table_info({name})")]
        schema[name] = columns if kind == "table" else " ".join(re.sub(r"--.*", "", sql).split())
    return schema


def test_a_migrated_board_has_the_schema_of_a_new_one(stored, tmp_path):
    with Operator(tmp_path / "new") as new:
        assert schema_of(stored.board.rows) == schema_of(new.board.rows)


def test_the_schema_changes_only_with_the_format_version(board):
    current = FOLDER / f"format-{FORMAT_VERSION}" / "board.sql"
    assert current.exists(), f"store a board in the new format: {COMMAND}"
    with closing(sqlite3.connect(":memory:")) as stored:  # Not through Board, which might add what is missing.
        stored.executescript(current.read_text("utf-8"))
        cure = f"raise FORMAT_VERSION, migrate older boards, then run: {COMMAND}"
        assert schema_of(board.rows) == schema_of(stored.execute), cure
