"""Whole-home backups, clearing away, a home in a repository, true causes, a hung engine, and handing over."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from kanban_docker.board import attachments, cards, claims, pauses, wakeup
from kanban_docker.board.store import Board
from kanban_docker.dispatch import cleanup, disk, status
from kanban_docker.dispatch.loop import open_loop
from kanban_docker.errors import Conflict
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.untrusted import disk_usage
from tests.support.operator import HOLD, SCRIPT, SH, Operator
from tests.support.repos import Repo
from tests.support.waiting import wait_for

LOCAL = {**SCRIPT, "runtime": "process"}


def test_a_backup_of_a_home_in_use_is_a_home_of_its_own(kanban, tmp_path):
    kanban.configure()
    kanban.run("boards", "create", "second")
    (store := kanban.paths.root / "git" / "a.git").mkdir(parents=True)
    (store / "HEAD").write_text("kept")
    done = kanban.add("echo said; echo one > a; ln a b; ln -s /etc link; mkfifo pipe; truncate -s 1G hole")
    busy = kanban.add(f"[ -e holding ] && exit\n{HOLD}")
    attachments.add(kanban.board, done, "note.txt", b"note", "user")
    kanban.serve()
    kanban.wait_status(done, "done")
    kanban.wait_holding(busy)
    kanban.run("backup", "--all", home := tmp_path / "restored")

    assert not (home / "kanban" / "dispatcher").exists()
    assert BoardPaths(home, "second").database.exists()
    assert (home / "kanban/git/a.git/HEAD").read_text() == "kept"
    assert "inside the home" in kanban.refused("backup", "--all", kanban.home / "copy")
    with Operator(home) as restored:
        restored.engine, folder = kanban.engine, restored.workspace(done)
        stored = Path(attachments.of_card(restored.board, done)[0].stored_path)
        assert (stored.is_relative_to(home), stored.read_text()) == (True, "note")
        assert restored.card(done).workspace_path == cards.last_workspace(restored.board, done) == str(folder)
        assert (restored.log(done), os.readlink(folder / "link")) == ("said\n", "/etc")
        assert (folder / "a").samefile(folder / "b")
        assert (folder / "hole").stat().st_size == 2**30 > 1000 * disk_usage(folder, set())
        restored.configure({"failure_limit": 1})  # Losing its worker is not the card's failure.
        restored.drain()
        assert restored.card(busy).status == "done"
    assert len(kanban.containers(running=True)) == 1


def test_serve_clears_landed_and_archived_workspaces_and_keeps_the_rest(kanban, repo):
    kanban.configure(sh=SH, coder=repo.lane())
    done, archived, foreign = kanban.add(), kanban.add(), kanban.add(lane="elsewhere")
    landed, dropped, unlanded = (kanban.add(f"echo x > {name}", "coder") for name in "abc")
    kanban.serve()
    for card in (done, archived, landed, dropped, unlanded):
        kanban.wait_status(card, "done")
    kanban.workspace(foreign).mkdir()
    (old_run := kanban.paths.runs / "999").mkdir()
    kanban.run("archive", foreign, archived, dropped)
    kanban.run("land", landed)

    wait_for(lambda: not any(path.exists() for path in [old_run, *map(kanban.workspace, (archived, landed, dropped))]))
    assert all(kanban.workspace(card).exists() for card in (done, foreign, unlanded))
    assert repo.show(f"kanban/{dropped}", "b") == "x"


def test_gc_spares_a_card_that_is_reopened_while_it_works(operator):
    operator.configure(script={**SCRIPT, "runtime": "process"})
    card = operator.add("touch result", "script")
    operator.drain()
    [workspace] = cleanup.on_disk(operator.board, cleanup.Retention(30, 30, 0))
    operator.run("rerun", card)

    with pytest.raises(Conflict):
        workspace.remove()
    assert (operator.workspace(card) / "result").exists()


def test_gc_names_unsaved_work_and_removes_it_only_with_its_card(operator, repo):
    operator.env["TOKEN"] = "made-up-token-1234"
    operator.configure({"failure_limit": 1}, coder=repo.lane(runtime="process", secrets=["TOKEN"]))
    card = operator.add("echo $TOKEN > leak; exit 1", "coder")
    operator.drain()
    operator.run("archive", card)
    assert str(operator.workspace(card)) in operator.run("gc").stderr
    assert operator.workspace(card).exists()

    operator.run("archive", "--rm", card)
    operator.run("gc")
    assert not operator.workspace(card).exists()
    assert not operator.paths.log(card).exists()


def test_a_setup_that_fills_the_disk_is_stopped_and_its_worker_never_starts(kanban):
    kanban.configure(sh={**SH, "setup": "echo begun; sleep 600"})
    card = kanban.add("touch ran")
    kanban.serve()
    wait_for(lambda: "begun" in kanban.log(card))
    claims.amend(kanban.board, claims.active_on(kanban.board, card).run_id, stop_reason="disk_full", trouble="full")

    kanban.wait_status(card, "blocked")
    assert (kanban.outcomes(card), (kanban.workspace(card) / "ran").exists()) == (["blocked"], False)


@pytest.mark.parametrize(
    ("free", "written", "culprit"),
    [
        (100, {1: 900}, None),  # There is still room.
        (50, {1: 100, 2: 850}, 2),
        (50, {1: 100}, None),  # Something else took most of the space.
    ],
)
def test_only_the_run_that_took_most_of_the_space_is_blamed(free, written, culprit):
    assert disk.judge(disk.Sample(disk.Space(1000, 100), {}), disk.Sample(disk.Space(free, 100), written))[0] == culprit


def test_small_writes_to_a_low_disk_are_blamed_once_they_add_up():
    baseline, culprits = disk.Sample(disk.Space(90, 100), {}), []
    for size in (10, 20, 30):
        culprit, baseline = disk.judge(baseline, disk.Sample(disk.Space(90 - size, 100), {1: size}))
        culprits.append(culprit)
    assert culprits == [None, None, 1]


def test_sizes_are_those_that_du_gives(tmp_path):
    for number in range(200):
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "small").write_text("x")
        (tmp_path / str(number) / "twin").hardlink_to(tmp_path / "0" / "small")

    assert disk_usage(tmp_path, set()) == int(subprocess.check_output(["du", "-sk", tmp_path]).split()[0]) * 1024


def test_a_home_in_a_repository_ignores_itself_and_not_hermess_files(tmp_path):
    repo = Repo(tmp_path / "project", {"hermes/.gitignore": "theirs"})
    (repo.path / "hermes" / "config.yaml").touch()
    for name in ("own", "hermes"):
        with Operator(repo.path / name) as operator:
            operator.run("init")
            operator.run("dispatch")
    (repo.path / "hermes" / "theirs").touch()

    assert repo.git("status", "--porcelain", "-uall").splitlines() == ["M hermes/.gitignore", "?? hermes/config.yaml"]


def test_a_card_with_no_lane_is_flagged_at_once_and_a_paused_lane_says_so(operator):
    operator.configure(local={**LOCAL, "max_running": 0})
    paused, misspelt, unassigned = (operator.add(lane=lane) for lane in ("local", "locl", None))

    found = {card["task_id"]: card["diagnostics"][0]["kind"] for card in operator.json("diagnostics")}
    assert found == {misspelt: "no_lane", unassigned: "no_lane"}
    assert "paused" in operator.json("lanes")[0]["problem"]
    operator.run("dispatch")
    assert "paused" in status.read(operator.board).lanes["local"].problem
    assert operator.json("why", paused)["code"] == "lane_full"


def test_a_card_out_of_attempts_over_a_refused_host_is_diagnosed(kanban):
    kanban.configure(py={**SCRIPT, "allow_hosts": ["127.0.0.1:9"]})
    fetch = "python3 -c 'import urllib.request as u; u.urlopen(\"http://refused.invalid\")'"
    card = kanban.add(fetch, "py", max_retries=1)
    kanban.drain()

    assert kanban.json("why", card)["code"] == "host_refused"
    assert kanban.json("diagnostics")[0]["diagnostics"][0]["kind"] == "repeated_failures"


def test_doctor_and_why_notice_a_suspended_serve(kanban):
    kanban.configure(local=LOCAL)
    server = kanban.serve()
    assert not wakeup.is_suspended(kanban.paths)
    with kanban.board.write():  # So that it is not stopped with the write lock in hand.
        server.send_signal(signal.SIGSTOP)
        wait_for(lambda: wakeup.is_suspended(kanban.paths))
    card = kanban.add(lane="local")

    kanban.wait_why(card, "suspended")
    assert ("dispatcher", "failed") in [(check["name"], check["result"]) for check in kanban.json("doctor", status=1)]
    server.send_signal(signal.SIGCONT)
    kanban.wait_status(card, "done")


def test_doctor_fails_on_a_refused_key(kanban):
    kanban.configure(local=LOCAL)
    with Board(kanban.paths) as board, open_loop(board) as loop:
        pauses.begin(board, "local", pauses.Pause("its key was refused"))
        loop.dispatcher.publish()
        assert {"name": "lane local", "result": "failed", "detail": "its key was refused"} in kanban.json(
            "doctor", status=1
        )


def test_a_hung_engine_holds_up_no_other_lane(kanban, faults):
    faults.rule("/containers/json|/images/", "hang")
    kanban.configure(sh=SH, local=LOCAL)
    waiting = kanban.add(priority=9)
    kanban.serve()
    wait_for(lambda: faults.count("/containers/json") and faults.count("/images/"))
    kanban.wait_status(kanban.add(lane="local"), "done")

    assert not status.read(kanban.board).outages  # The calls had not even timed out.
    faults.resume.set()
    kanban.wait_status(waiting, "done")


def test_land_hands_the_board_over_to_serve(kanban, repo):
    kanban.configure(sh=SH, coder=repo.lane(check=f"[ -e moved ] || exit 0; {HOLD}"))
    card = kanban.add("echo two >> app.txt", "coder")
    kanban.drain()
    repo.commit({"moved": ""})
    other, land = kanban.add(), kanban.start("land", card, stdout=subprocess.DEVNULL)
    check = wait_for(lambda: (claim := claims.active_on(kanban.board, card)) and claim.handle and claim)
    assert kanban.card(other).status == "ready"

    server = kanban.serve()
    kanban.wait_status(other, "done")
    assert "already running" in kanban.refused("serve")
    Path(check.workspace, "go").touch()
    assert (land.wait(60), server.poll(), repo.show("main", "app.txt")) == (0, None, "one\ntwo")
