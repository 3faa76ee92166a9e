"""Runs that fail, or cannot be collected, end with their true cause."""

import errno
import os
from contextlib import closing

import pytest

from kanban_docker.board import claims
from kanban_docker.dispatch import collect, inputs
from kanban_docker.dispatch.single_pass import dispatch_once
from kanban_docker.errors import Unavailable
from kanban_docker.runtimes.protocol import CannotStart
from kanban_docker.runtimes.registry import Runtimes
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.waiting import wait_for

LOCAL = {**SCRIPT, "runtime": "process"}
VERDICT = """echo '{"outcome": "complete", "summary": "all fixed", "artifacts": ["app.txt"]}' > $KANBAN_RESULT"""


def wait_for_exit(operator, card):
    claim = claims.active_on(operator.board, card)
    with closing(Runtimes(operator.board)) as runtimes:
        wait_for(lambda: runtimes[claim.runtime].inspect(claim.run_id).state == "exited")


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_why_gives_the_cause_of_real_failures(kanban):
    kanban.configure({"failure_limit": 1}, sh={**SH, "tmp_size": "8m"}, py={**SCRIPT, "tmp_size": "8m"})
    mapped = (
        "import mmap; f = open('/dev/shm/a', 'w+b'); f.truncate(2**24); mmap.mmap(f.fileno(), 0).write(bytes(2**24))"
    )
    made = {
        kanban.add("cargo build"): "not in the image",
        kanban.add("touch run; ./run"): "cannot be executed",
        kanban.add("mkdir /var-cache"): "read-only part of its container",
        kanban.add("touch a; chown 0 a"): "only as root",
        kanban.add("dd if=/dev/zero of=/tmp/a bs=1M count=9", "py"): "/tmp is full, at 8 MiB",
        kanban.add(f'python3 -c "{mapped}"', "py"): "/dev/shm is full, at 8 MiB",
        kanban.add("echo fatal: no remote; echo bye; exit 4"): "status 4: fatal: no remote",
    }
    kanban.drain()

    for card, cause in made.items():
        assert cause in kanban.json("why", card)["cause"]


def test_shared_memory_is_as_large_as_tmp_size(kanban):
    kanban.configure(sh={**SH, "tmp_size": "100m"})
    card = kanban.add("dd if=/dev/zero of=/dev/shm/a bs=1M count=80 2>/dev/null; df -k /dev/shm | tail -n 1")
    kanban.drain()

    assert kanban.runs(card)[0].summary.split()[1] == str(100 * 1024)


@pytest.mark.parametrize("verb", [["dispatch"], ["serve", "--until-idle"]], ids=["dispatch", "serve"])
def test_a_log_that_cannot_be_written_blocks_the_card_and_loses_nothing(kanban, repo, verb):
    kanban.configure(coder=repo.lane())
    card = kanban.add(f"{HOLD} rm holding go; echo two > app.txt; echo parting words; {VERDICT}", "coder")
    kanban.run("dispatch")
    kanban.wait_holding(card)
    kanban.paths.log(card).unlink()
    kanban.paths.log(card).mkdir()
    kanban.release(card)
    wait_for_exit(kanban, card)
    kanban.run(*verb)

    whole = kanban.whole(card)
    assert (whole.card.status, kanban.containers()) == ("blocked", [])
    assert f"{kanban.paths.log(card)}: Is a directory" in kanban.json("why", card)["cause"]
    assert "all fixed" in whole.comments[-1].body
    assert "parting words" in whole.comments[-1].body
    assert [attachment.filename for attachment in whole.attachments] == ["app.txt"]
    assert repo.git("show", f"kanban/{card}:app.txt").strip() == "two"


def test_no_worker_starts_without_a_log(operator):
    operator.configure(local=LOCAL)
    card = operator.add("touch ran", "local")
    operator.paths.log(card).mkdir(parents=True)
    operator.drain()

    assert "Is a directory" in operator.json("why", card)["cause"]
    assert (operator.card(card).status, (operator.workspace(card) / "ran").exists()) == ("blocked", False)


def test_artifacts_that_cannot_be_stored_block_the_card_with_its_verdict(operator):
    operator.configure(local=LOCAL)
    card = operator.add(f"touch app.txt; {VERDICT}", "local")
    operator.paths.attachments.touch()
    operator.drain()

    assert str(operator.paths.attachments) in operator.json("why", card)["cause"]
    assert "all fixed" in operator.whole(card).comments[-1].body


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), Unavailable("locked")])
def test_a_full_disk_or_a_locked_board_is_waited_out(operator, monkeypatch, error):
    operator.configure(local=LOCAL)
    card = operator.add("echo fine", "local")
    operator.run("dispatch")
    wait_for_exit(operator, card)
    with monkeypatch.context() as patch:
        patch.setattr(collect, "from_verdict", raising(error))
        assert dispatch_once(operator.board).problems == [str(error)]

    assert dispatch_once(operator.board).completed == [card]


@pytest.mark.parametrize("error", [CannotStart(""), OSError(), RuntimeError("\n")])
def test_an_error_with_no_message_ends_the_run_under_its_name(operator, monkeypatch, error):
    operator.configure({"retry_delay": "1h"}, local=LOCAL)
    card = operator.add(lane="local")
    monkeypatch.setattr(inputs, "prepare", raising(error))

    assert dispatch_once(operator.board).problems == []
    assert [(run.outcome, run.error) for run in operator.runs(card)] == [("spawn_failed", repr(error))]
