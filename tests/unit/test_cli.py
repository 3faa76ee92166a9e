"""The command line's manners."""

import re
import subprocess

import pytest

from kanban_docker.board import comments, lifecycle
from kanban_docker.cli.main import VERBS
from tests.support.operator import SH
from tests.support.terminal import Terminal

NASTY = "safe\x1b[2J\x1b]0;title\x07\x9b31m\x08\x00\u202eend"


def with_id(operator, task_id):
    card = operator.add(title=f"card {task_id}")
    with operator.board.write():
        operator.board.update("tasks", {"id": card}, id=task_id)


def on_terminal(operator, *words, **variables):
    with Terminal(operator, *words, **variables) as terminal:
        return terminal.finish()


def test_a_unique_start_of_an_id_is_enough(operator):
    for task_id in ("t_abc11111", "t_abc22222"):
        with_id(operator, task_id)

    assert {operator.json("show", typed)["task"]["id"] for typed in ("t_abc1", " ABC1 ")} == {"t_abc11111"}
    assert "t_abc11111, t_abc22222" in operator.refused("archive", "abc")
    assert all("no card" in operator.refused("archive", typed) for typed in ("", "t_", "%"))
    assert len(operator.json("list")) == 2


def test_a_suggested_command_acts_on_the_same_home_and_board(operator):
    operator.run("boards", "create", "shop")
    card = operator.json("--board", "shop", "create", "x", "--initial-status", "blocked")["id"]
    cure = operator.run("--board", "shop", "why", card).stdout.splitlines()[-1].strip()

    assert cure == f"kanban-docker --home {operator.home} --board shop unblock {card}"
    assert cure in operator.run("--board", "shop", "show", card).stdout
    assert cure == operator.json("--board", "shop", "why", card)["cure"]
    assert cure == operator.json("--board", "shop", "show", card)["why"]["cure"]
    assert f"`kanban-docker --home {operator.home} list`" in operator.refused("show", card)
    assert "`kanban-docker list`" in operator.refused("show", card, env={**operator.env, "KANBAN_HOME": operator.home})


def test_serve_says_what_it_leaves_waiting(operator):
    operator.configure(local={"runtime": "process", "command": "true"})
    failing, stray = operator.add(lane="local", max_retries=1), operator.add(lane="locl")
    shown = on_terminal(operator, "serve", "--until-idle", KANBAN_HOME=str(operator.home))

    assert 'set on_success = "complete"' in shown
    assert f"kanban-docker unblock {failing}" in shown
    assert f"kanban-docker assign {stray} local" in shown


def test_near_misses_get_a_suggestion(operator):
    operator.configure(builder=SH)

    assert "Did you mean 'show'?" in operator.refused("shwo")
    assert "Did you mean 'builder'?" in operator.run("create", "x", "--assignee", "biulder").stderr
    assert "Did you mean 'default'?" in operator.refused("--board", "defualt", "list")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("unb", "unblock"),
        ("show t_a", "t_abc11111"),
        ("show ab", "abc11111"),
        ("create x --assignee bu", "builder"),
        ("token rev", "revoke"),
    ],
)
def test_shell_completion(operator, typed, offered):
    operator.configure(builder=SH)
    with_id(operator, "t_abc11111")
    words = f"kanban-docker --home {operator.home} {typed}"
    asking = {
        "_KANBAN_DOCKER_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(len(words.split()) - 1),
    }

    assert operator.run(env=operator.env | asking).stdout.split() == [offered]


def test_colour_and_hints_are_for_terminals_only(operator):
    assert operator.run("list").stdout == ""
    assert "No cards" in on_terminal(operator, "list")
    assert re.fullmatch(r"t_[0-9a-f]{8}\n", operator.run("create", "x").stdout)

    assert "\x1b[" in on_terminal(operator, "list")
    for plain in (
        operator.run("list").stdout,
        on_terminal(operator, "list", NO_COLOR="1"),
        on_terminal(operator, "list", TERM="dumb"),
    ):
        assert ("ready" in plain, "\x1b" in plain) == (True, False)


def test_a_reader_that_leaves_early_causes_no_complaint(operator):
    card = operator.add("a line\n" * 100_000)
    process = operator.start("show", card, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert card.encode() in process.stdout.readline()
    process.stdout.close()

    assert process.communicate(timeout=60)[1] == b""
    operator.processes.remove(process)


@pytest.mark.parametrize("verb", ["list", "show", "runs", "why", "log", "context", "tail"])
def test_a_workers_control_characters_never_reach_the_terminal(operator, verb):
    card = operator.add(NASTY, title=NASTY)
    comments.add(operator.board, card, NASTY, NASTY)
    lifecycle.block(operator.board, card, NASTY, metadata={NASTY: NASTY})
    operator.paths.logs.mkdir()
    operator.paths.log(card).write_bytes(NASTY.encode() + b"\xff")
    if verb == "tail":
        lifecycle.archive(operator.board, card)
    shown = on_terminal(operator, verb, *[card] * (verb != "list"), NO_COLOR="1", COLUMNS="200")

    assert "safe" in shown
    assert shown.replace("\r\n", "").isprintable(), shown


def test_text_that_the_locale_cannot_show_is_replaced(operator):
    operator.add(title="naïve 日本")

    assert "na?ve ??" in operator.run("list", env={**operator.env, "PYTHONIOENCODING": "ascii"}).stdout


def test_board_verbs_load_no_heavy_library(operator):
    operator.configure()
    card, env = operator.add(), {**operator.env, "PYTHONPROFILEIMPORTTIME": "1"}
    for words in (["create", "x", "--assignee", "sh"], ["list"], ["show", card], ["log", card], ["complete", card]):
        loaded = set(re.findall(r"\| +(\w+)", operator.run(*words, env=env, status=None).stderr))

        assert "apsw" in loaded
        assert loaded & {"docker", "pydantic", "rich", "fastapi", "psutil"} == set(), words


def test_help_lists_every_verb(operator):
    assert set(VERBS) <= set(operator.run("--help").stdout.split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["create", " "], "title is empty"),
        (["create", "\udcff"], "UTF-8"),
        (["create", "x", "--priority", "9" * 30], "too large"),
        (["create", "x", "--max-runtime", "soon"], "not a duration"),
        (["create", "x", "--max-retries", "0"], "1 or more"),
        (["create", "x", "--body-file", "missing.md"], "missing.md"),
        (["create", "x", "--body-file", "."], "directory"),
        (["create", "x", "--workspace", "elsewhere"], "scratch, dir:PATH"),
        (["create", "x", "--parent", "t_none"], "no card"),
        (["show", "\udcff"], "UTF-8"),
        (["complete", "CARD", "--metadata", "[1]"], "not a JSON object"),
        (["complete", "CARD", "--metadata", '{"n": NaN}'], "not plain JSON"),
        (["complete", "CARD", "--metadata", '{"n": "\\ud800"}'], "UTF-8"),
        (["unblock", "CARD"], "ready already"),
        (["heartbeat", "CARD"], "not running"),
        (["claim", "CARD", "--ttl", "9" * 400], "ttl"),
        (["tail", "CARD", "--interval", "nan"], "interval"),
        (["gc", "--dry-run", "--event-retention-days", "9" * 400], "event-retention-days"),
        (["list", "--limit", "9" * 30], "too large"),
        (["boards", "create", "../up"], "not a board name"),
        (["backup", "\udcff.db"], "UTF-8"),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(operator, tmp_path, words, message):
    operator.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    card = operator.add()

    assert message in operator.refused(*(card if word == "CARD" else word for word in words), cwd=tmp_path)
    assert operator.board.column("SELECT kind FROM task_events") == ["created"]


def test_a_body_file_saved_on_windows_or_piped_is_read_as_written(operator, tmp_path):
    (tmp_path / "body.md").write_bytes("\ufeffé\r\n  two\r\n".encode())
    (tmp_path / "wide.md").write_bytes("é".encode("utf-16"))

    assert operator.json("create", "x", "--body-file", tmp_path / "body.md")["body"] == "é\n  two\n"
    assert operator.json("create", "x", "--body-file", "-", input="piped")["body"] == "piped"
    assert "'-' is empty" in operator.run("create", "x", "--body-file", "-", input="").stderr
    assert "Save it as UTF-8" in operator.refused("create", "x", "--body-file", tmp_path / "wide.md")


def test_a_lanes_command_is_kept_word_for_word(operator):
    operator.run("lanes", "add", "tool", "--", "program", "--ids", "1", "2")

    assert {lane["name"]: lane["command"] for lane in operator.json("lanes")}["tool"] == ["program", "--ids", "1", "2"]
