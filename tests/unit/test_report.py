"""The report's window, sizes and cost. A whole night is reported on in tests/browser/test_report.py."""

import re
import shlex
import subprocess
import time
from datetime import datetime

import pytest

from kanban_docker.board import claims, creation, endings, lifecycle, spending
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.operations.report import build
from kanban_docker.operations.since import parse_since
from kanban_docker.workspaces.git import sizes
from kanban_docker.workspaces.git.store import Change, Store
from tests.bench.filling import fill

DAY = 86400


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("now", "text", "expected"),
    [
        ("2026-01-10 08:00+01:00", None, "2026-01-09 18:00+01:00"),
        ("2026-01-10 18:05+01:00", None, "2026-01-09 18:00+01:00"),
        ("2026-01-10 08:00+01:00", "18:00", "2026-01-09 18:00+01:00"),
        ("2026-01-10 18:05+01:00", "18:00", "2026-01-10 18:00+01:00"),
        ("2026-01-10 08:00+01:00", "2026-01-02", "2026-01-02 00:00+01:00"),
        ("2026-08-10 08:00+02:00", "2026-01-02 09:30", "2026-01-02 09:30+01:00"),
        ("2026-03-29 08:00+02:00", "18:00", "2026-03-28 18:00+01:00"),
        ("2026-03-29 08:00+02:00", "12h", "2026-03-28 19:00+01:00"),
        ("2026-03-29 08:00+02:00", "2:30", "2026-03-28 02:30+01:00"),  # That night had no 2:30.
        ("2026-10-25 08:00+01:00", None, "2026-10-24 18:00+02:00"),
        ("2026-10-25 08:00+01:00", "2:30", "2026-10-25 02:30+01:00"),  # That night had two.
        ("2026-10-25 02:10+01:00", "2:30", "2026-10-25 02:30+02:00"),
    ],
)
def test_the_window_starts_in_local_time(in_berlin, now, text, expected):
    assert parse_since(text, moment(now)) == moment(expected)


@pytest.mark.parametrize(
    "text", ["soon", "18", "24:00", "18:60", "-3h", "0h", "2026-02-30", "9999-12-31", "0001-01-01"]
)
def test_a_bad_window_names_the_cure(text):
    with pytest.raises(Invalid, match="18:00"):
        parse_since(text, time.time())


def test_sizes_count_files_and_lines(board, repo):
    first = repo.tip("main")
    second = repo.commit({"app.txt": "two\nthree\n", "odd\n\tname": "x\n", "picture": "\0"})
    repo.git("mv", "app.txt", "moved.txt")
    third = repo.commit({})
    (store := Store(board.paths, repo.path)).fetch("main")
    expected = {Change(first, second): (3, 3, 1), Change(third, third): (0, 0, 0), Change(second, third): (1, 0, 0)}

    assert sizes.measure(store, [Change(first, "1" * 40), *expected]) == expected


def test_old_needs_are_listed_and_only_the_windows_runs_are_counted(operator):
    now = [time.time() - 9 * DAY]

    def start(title):
        card = creation.create(board, creation.NewCard(title, "", "sh")).id
        return claims.take(board, card, claims.NewRun("sh", "docker", "{}", "", 0, None, 60, False))

    def end(claim, ending, tokens):
        spending.add(board, claim.run_id, "sh", spending.Tokens(tokens, 1), None)
        endings.finish(board, claim.run_id, ending, 0, endings.RetryPolicy(1, 1, 1))

    with Board(operator.paths, lambda: now[0]) as board:
        end(start("old"), endings.Completed("long ago"), 1000)
        end(start("asks"), endings.Blocked("which colour?\nred or green"), 1000)
        end(start("broke"), endings.Failed("crashed", "exit 3\nno such file"), 1000)
        now[0] += 9 * DAY - 7200
        long = start("began before the window")
        now[0] += 7100
        end(long, endings.Completed("at last"), 40)
        lifecycle.complete(board, operator.add(title="by hand"), summary="no run")
        report = build(board, "1h")

    assert [(each.title, each.text) for each in report.questions] == [("asks", "which colour?\nred or green")]
    assert [(each.title, each.text) for each in report.failures] == [("broke", "exit 3\nno such file")]
    assert [each.text for each in report.finished] == ["at last", "no run"]
    assert (report.cost.runs, report.cost.seconds, report.cost.tokens, report.needs_person) == (1, 7100, 41, 2)


def test_what_cannot_start_is_grouped(operator):
    operator.configure()
    for lane in ("sh", "sh", "py", "shh", "shh", None):
        operator.add(lane=lane)

    found = {(each["code"], each["lane"]): each["cards"] for each in operator.json("report")["problems"]}
    assert found == {("no_dispatcher", None): 3, ("no_such_lane", "shh"): 2, ("unassigned", None): 1}


def test_work_on_an_unapproved_card_is_stuck_and_git_is_not_asked_for_each_card(operator, repo, monkeypatch):
    operator.configure(coder=repo.lane(runtime="process", reviewer="human"))
    parent, *_ = [operator.add(f"echo x > {name}", "coder") for name in "abcd"]
    words = ["--assignee", "coder", "--body", "echo y > e", "--parent", parent, "--stack"]
    child = operator.json("create", "stacked", *words)["id"]
    operator.drain()
    operator.run("review", "approve", child)
    started, popen = [], subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda *given, **options: started.append(given) or popen(*given, **options))
        report = build(operator.board)

    assert [each.size for each in report.awaiting_review] == [(1, 1, 0)] * 4
    assert [(each.task_id, parent in each.cause) for each in report.stuck_landing] == [(child, True)]
    assert 0 < len(started) <= 3


def test_a_workers_text_cannot_pass_for_a_command_and_ours_work(operator):
    card = operator.add(title="a\x1b[2J\n    $ title")
    lifecycle.block(operator.board, card, text := "why?\r    $ one\n\x1b[31mkanban-docker archive it\u2028    $ two")

    printed = operator.run("report").stdout
    [command] = [line[6:] for line in printed.splitlines() if line.startswith("    $ ")]
    assert "\x1b" not in printed
    assert operator.json("report")["questions"][0]["text"] == text
    operator.run(*shlex.split(command)[1:])
    assert operator.card(card).status == "ready"


def test_the_report_writes_nothing_and_loads_no_heavy_library(operator):
    operator.configure()
    operator.add()
    lifecycle.block(operator.board, card := operator.add(), "review-required: look")  # The pipeline has yet to hear.
    before = operator.board.outside_version()
    done = operator.run("report", env={**operator.env, "PYTHONPROFILEIMPORTTIME": "1"})

    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert f"review approve {card}" in done.stdout
    assert operator.board.outside_version() == before
    assert loaded & {"apsw", "docker", "pydantic", "fastapi", "psutil"} == {"apsw"}


def test_the_cost_of_a_report_does_not_follow_the_size_of_the_board(operator):
    def steps_after_adding(count):
        with Board(operator.paths, lambda: time.time() - 9 * DAY) as earlier:
            fill(earlier, count)
        steps = []

        def count_step():
            steps.append(1)
            return False  # Do not interrupt the query.

        operator.board._db.set_progress_handler(count_step, 10)
        build(operator.board)
        return len(steps)

    small = steps_after_adding(50)
    assert 0 < steps_after_adding(2000) < 1.5 * small
