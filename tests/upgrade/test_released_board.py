"""A board that the released version left, mid-work, opens and carries on. That version is run from git's history."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import tomlkit

from kanban_docker.board.store import FORMAT_VERSION
from tests.support.operator import HOLD, SH, Operator
from tests.support.released import Released, unpack
from tests.support.repos import APPROVE, reviewer, steps

PAUSE = "while [ -e /gate/closed ]; do sleep 0.05; done"


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def released(released_source, tmp_path):
    return Released(released_source, tmp_path / "home")


def test_code_cards_at_every_stage_carry_on_and_land(released, engine, repo, tmp_path):
    (gate := tmp_path / "gate").mkdir()
    gated = {"mounts": [f"{gate}:/gate"]}
    lanes = {
        "plain": repo.lane(check="true"),
        "strict": repo.lane(reviewer=["critic", "human"]),
        "checked": repo.lane(check=PAUSE, **gated),
        "judged": repo.lane(reviewer="slow"),
        "critic": reviewer(),
        "slow": {**reviewer(f"{PAUSE}; {APPROVE}"), **gated},
        "sh": SH,
    }
    (released.home / "lanes.toml").write_text(tomlkit.dumps({"dispatcher": {"max_running": 8}, "lanes": lanes}))
    cards = {name: released.create("plain", f"echo x > {name}") for name in ("landed", "accepted", "landing")}
    cards["child"] = released.create("plain", "cp accepted child", "--parent", cards["accepted"])
    cards |= {name: released.create("strict", f"echo x >> {name}") for name in ("awaiting", "rejected", "by-hand")}
    released.run("serve", "--until-idle")
    released.run("land", cards["landed"])
    released.run("complete", cards["by-hand"])
    released.run("review", "request-changes", cards["rejected"], "again")
    released.run("block", cards["rejected"], "not yet")

    (gate / "closed").touch()
    cards["checking"] = released.create("checked", "echo x > checking")
    cards["reviewing"] = released.create("judged", "echo x > reviewing")
    cards["running"] = released.create("plain", f"echo x > running; {HOLD} rm go holding")
    old_server = released.start("serve", stderr=subprocess.DEVNULL)
    try:
        for name, step in (("checking", "check"), ("reviewing", "review"), ("running", None)):
            released.wait_for_run(cards[name], step)
        lanes["plain"] = repo.lane(check=PAUSE, **gated)
        (released.home / "lanes.toml").write_text(tomlkit.dumps({"dispatcher": {"max_running": 8}, "lanes": lanes}))
        old_land = released.start("land", cards["landing"], stderr=subprocess.DEVNULL)
        released.wait_for_run(cards["landing"], "land")
        old_land.kill()
        old_land.wait()
        today = [sys.executable, "-m", "kanban_docker", "--home", released.home, "list"]
        assert subprocess.run(today, capture_output=True).returncode == 1  # Not under the old dispatcher's feet
    finally:
        old_server.send_signal(signal.SIGTERM)
        old_server.wait(30)

    with Operator(released.home) as kanban:
        kanban.engine = engine
        stages = {card["id"]: card["stage"] for card in kanban.json("list")}
        assert {name: stages[card] for name, card in cards.items()} == {
            **dict.fromkeys(("accepted", "child", "landing"), "accepted"),
            **dict.fromkeys(("awaiting", "by-hand"), "awaiting_review"),
            **{name: name for name in ("landed", "checking", "reviewing")},
            "rejected": "superseded",
            "running": None,
        }
        assert kanban.run("diff", cards["child"], "--stat").stdout.split()[0] == "child"
        (gate / "closed").unlink()
        kanban.wait_holding(cards["running"])
        kanban.release(cards["running"])
        kanban.run("unblock", cards["rejected"])
        kanban.drain()
        kanban.run("review", "approve", cards["awaiting"], cards["by-hand"], cards["rejected"])
        before = repo.tip("main")
        kanban.run("land", "--all")

        assert set(repo.files("main")) == {".gitignore", "app.txt", *cards}
        assert repo.git("rev-list", "--count", f"{before}..main") == str(len(cards) - 1)
        assert steps(kanban, cards["running"])[:2] == ["work completed", "check passed"]
        assert steps(kanban, cards["checking"])[:2] == ["work completed", "check passed"]
        assert steps(kanban, cards["awaiting"])[:2] == ["work completed", "review approved"]
        assert repo.git("for-each-ref", "refs/kanban") == ""
        assert (kanban.paths.root / "format-1-backup.db").exists()


# Dies inside the migration's transaction, after so many of SQLite's own steps.
DYING = """
import apsw, os, signal, sys
left = int(sys.argv.pop(1))
def hook(connection):
    def count():
        global left
        left -= connection.in_transaction
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return False
    connection.set_progress_handler(count, 50)
apsw.connection_hooks.append(hook)
from kanban_docker.cli.main import main
main()
"""


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return sorted(connection.iterdump())


def test_a_migration_that_is_killed_half_way_loses_nothing(released, repo):
    local = repo.lane(runtime="process", reviewer="human")
    (released.home / "lanes.toml").write_text(tomlkit.dumps({"lanes": {"local": local}}))
    card = released.create("local", "touch new")
    released.run("serve", "--until-idle")
    before, kills = dump(released.home / "kanban.db"), 0
    while (
        subprocess.run([sys.executable, "-c", DYING, str(3**kills), "--home", released.home, "stats"]).returncode == -9
    ):
        assert dump(released.home / "kanban.db") == before
        kills += 1

    assert kills > 3
    with Operator(released.home) as kanban:
        assert kanban.board.meta("format") == FORMAT_VERSION
        assert dump(kanban.paths.root / "format-1-backup.db") == before
        kanban.run("review", "approve", card)
        kanban.run("land", card)
    assert "new" in repo.files("main")
