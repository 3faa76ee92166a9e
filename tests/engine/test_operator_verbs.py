"""doctor, ps, shell, gc, backup, tail, watch, and several boards."""

import shutil
import signal
import subprocess

import pytest

from kanban_docker.board import identity
from kanban_docker.home import BoardPaths
from tests.support.lanes import LANES
from tests.support.operator import HOLD, SH, SH_IMAGE, Operator
from tests.support.terminal import Terminal
from tests.support.waiting import wait_for


def results(checks):
    return {check["name"]: check["result"] for check in checks}


def follow(operator, path, *words):
    with open(path, "w") as output:
        return operator.start(*words, stdout=output, stderr=output)


def test_doctor_proves_the_sandbox_and_leaves_nothing(kanban):
    kanban.configure()
    found = results(kanban.json("doctor"))

    assert {found[name] for name in ("board", "lanes", "image", "mounts", "socket", "sandbox")} == {"ok"}
    assert found["dispatcher"] == "warning"
    assert (kanban.json("list"), list(kanban.paths.state.glob("kanban-docker-*"))) == ([], [])


def test_doctor_names_each_fault(operator, tmp_path):
    operator.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    operator.configure(sh={**SH, "secrets": ["UNSET_SECRET"]})
    said = operator.run("doctor", status=1).stdout
    assert "UNSET_SECRET" in said
    assert "No such file or directory. Start Docker" in said

    operator.write_lanes("[lanes.sh]\nimgae = 'x'")
    assert "Did you mean 'image'?" in operator.run("doctor", status=1).stdout


def test_ps_measures_containers_and_processes(kanban, tmp_path):
    kanban.configure(sh=SH, local=LANES["process"])
    cards = [kanban.add("touch holding; while :; do :; done", lane) for lane in ("sh", "local")]
    kanban.run("dispatch")
    container, _ = (kanban.wait_holding(card).handle for card in cards)
    workers = {worker["task_id"]: worker for worker in kanban.json("ps")}

    assert [workers[card]["container_id"] for card in cards] == [container, None]
    assert all(worker["cpu_percent"] > 1 and worker["memory_bytes"] > 0 for worker in workers.values())

    without_engine = kanban.run("ps", env={**kanban.env, "DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert all(word in without_engine.stdout for word in (*cards, container[:12]))
    assert "cannot reach" in without_engine.stderr


def test_shell_runs_in_the_sandbox_without_secrets(kanban):
    kanban.env["KEY"] = "hunter2-key"
    kanban.configure(sh={**SH, "secrets": ["KEY"]}, local=LANES["process"])
    card = kanban.add(blocked=True)
    done = kanban.run(
        "shell",
        card,
        "--",
        "sh",
        "-c",
        "cat > note; pwd; id -u; echo [$KEY$KANBAN_TOKEN]; touch /x; exit 7",
        input="piped",
        status=7,
    )

    place, uid, secrets = done.stdout.split()
    assert (place, secrets, uid != "0") == (f"/workspaces/{card}", "[]", True)
    assert "Read-only" in done.stderr
    assert (kanban.workspace(card) / "note").read_text() == "piped"

    kanban.run("unblock", card)
    assert "Read-only" in kanban.refused("shell", card, "--", "touch", "note")
    assert "no sandbox" in kanban.refused("shell", kanban.add(lane="local"))
    assert kanban.containers() == []


@pytest.mark.parametrize("ending", ["exit", signal.SIGHUP, signal.SIGTERM])
def test_an_interactive_shell_leaves_nothing_however_it_ends(kanban, ending):
    kanban.configure()
    with Terminal(kanban, "shell", kanban.add(blocked=True)) as terminal:
        terminal.type("test -t 0 && echo answer $((6 * 7))")
        terminal.expect("answer 42")
        terminal.type("exit 3") if ending == "exit" else terminal.process.send_signal(ending)
        terminal.finish()

    assert (kanban.containers(), list(kanban.paths.runs.iterdir())) == ([], [])
    assert terminal.process.returncode == (3 if ending == "exit" else 128 + ending)


def test_gc_lists_sizes_and_removes_only_what_is_ours_and_finished(kanban, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    folder.chmod(0o777)
    (folder / "precious").touch()
    kanban.configure()
    archived = kanban.add(f"mkdir -p a/b; head -c 5000 /dev/zero > a/b/file; ln -s {folder} link; chmod 500 a/b a")
    done, blocked = kanban.add("touch result"), kanban.add("touch draft; exit 1", max_retries=1)
    in_folder = kanban.add(workspace_kind="dir", workspace_path=str(folder))
    foreign = kanban.add(lane="hermes-profile")
    kanban.drain()
    kanban.workspace(foreign).mkdir()
    kanban.run("archive", archived, in_folder, foreign)

    with Operator(tmp_path / "other") as neighbour:
        neighbour.engine = kanban.engine
        for owner in (kanban, neighbour):
            instance = identity.instance(owner.board)
            labels = {"kanban-docker.instance": instance, "kanban-docker.run": "99"}
            kanban.engine.containers.create(
                SH_IMAGE, "true", name=f"kanban-{instance}-99", labels=labels, network_mode="none"
            )

        planned = kanban.json("gc", "--dry-run")
        assert [(item["kind"], item["name"]) for item in planned] == [
            ("container", "of run 99"),
            ("workspace", str(kanban.workspace(archived))),
        ]
        on_disk = subprocess.check_output(["du", "-sk", kanban.workspace(archived)])
        assert planned[1]["bytes"] == int(on_disk.split()[0]) * 1024
        assert "Would free" in kanban.run("gc", "--dry-run").stdout
        assert kanban.json("gc") == planned
        assert (len(kanban.containers()), len(neighbour.containers())) == (0, 1)

    assert {path.name for path in kanban.paths.workspaces.iterdir()} == {done, blocked, foreign}
    kanban.run("gc", "--workspace-retention-days", 0)
    assert {path.name for path in kanban.paths.workspaces.iterdir()} == {blocked, foreign}
    assert (folder / "precious").exists()


def test_a_backup_taken_while_serving_restores_into_a_new_home(kanban, tmp_path):
    kanban.configure()
    kanban.serve()
    card = kanban.add("echo kept")
    kanban.wait_status(card, "done")
    (home := tmp_path / "restored").mkdir()
    shutil.copy(kanban.run("backup", tmp_path).stdout.strip(), home / "kanban.db")

    with Operator(home) as restored:
        assert results(restored.json("doctor"))["sandbox"] == "ok"
        assert restored.json("show", card)["latest_summary"] == "kept"
        assert restored.label != kanban.label


def test_backup_overwrites_nothing_and_is_not_stopped_by_an_interrupted_one(operator, tmp_path):
    target = tmp_path / "copy.db"
    (tmp_path / "copy.db.partial").touch()
    operator.run("backup", target)

    assert target.stat().st_mode & 0o077 == 0
    assert "it exists" in operator.refused("backup", target)
    assert f"there is no folder {tmp_path}/missing" in operator.refused("backup", tmp_path / "missing" / "copy.db")


def test_tail_and_watch_follow_live(kanban, tmp_path):
    kanban.configure(sh=SH, other=SH)
    watched, tailed = tmp_path / "watched", tmp_path / "tailed"
    watch = follow(kanban, watched, "watch", "--assignee", "sh", "--kinds", "claimed,completed")
    wait_for(lambda: "Watching" in watched.read_text())
    unrelated, card = kanban.add(lane="other"), kanban.add(f"echo first words\n{HOLD}echo last words; echo bye")
    tail = follow(kanban, tailed, "tail", card)
    kanban.serve()
    wait_for(lambda: "first words" in tailed.read_text(), tailed.read_text)
    kanban.wait_status(unrelated, "done")
    kanban.release(card)

    assert tail.wait(60) == 0
    order = ["created", "claimed", "first words", "last words", "completed"]
    assert sorted(order, key=tailed.read_text().index) == order
    assert tailed.read_text().count("first words") == 1
    wait_for(lambda: "completed" in watched.read_text())
    watch.send_signal(signal.SIGINT)
    assert watch.wait(60) == 130
    assert [line.split()[2:4] for line in watched.read_text().splitlines()[1:]] == [
        ["claimed", card],
        ["completed", card],
    ]


def test_several_boards_are_served_at_once(kanban):
    kanban.configure()
    kanban.run("boards", "create", "second")
    body = f"{HOLD}echo on $HERMES_KANBAN_BOARD"
    first = kanban.add(body)
    second = kanban.json("--board", "second", "create", "x", "--assignee", "sh", "--body", body, "--max-runtime", "2m")[
        "id"
    ]
    paths = BoardPaths(kanban.home, "second")
    other = kanban.start("--board", "second", "serve", "--until-idle", stderr=subprocess.DEVNULL)
    kanban.serve()
    try:
        kanban.wait_holding(first)
        wait_for((paths.workspaces / second / "holding").exists)
        assert "already running" in kanban.refused("serve")
        kanban.release(first)
        kanban.wait_status(first, "done")
    finally:
        (paths.workspaces / second / "go").touch()

    assert other.wait(60) == 0
    assert [(run["id"], run["summary"]) for run in kanban.json("--board", "second", "runs", second)] == [
        (1, "on second")
    ]
    assert [(run.id, run.summary) for run in kanban.runs(first)] == [(1, "on default")]
    assert [board["counts"] for board in kanban.json("boards", "list")] == [{"done": 1}] * 2
