"""Code cards are written, checked and landed while the dispatcher is killed. CAMPAIGN=long gives 200 cards.

What passed is recorded by the check itself, and what landed by git. The board is not asked about either.
"""

import random
import shutil
import threading
import time
from collections import Counter
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kanban_docker.board import submissions
from tests.support.campaign import IS_LONG
from tests.support.engine import FaultyEngine
from tests.support.repos import steps
from tests.support.waiting import wait_for

ROUNDS, CARDS, RANDOM_KILLS = (10, 20, 8) if IS_LONG else (1, 4, 0)
# The report goes through the dispatcher's proxy, so it is repeated until one is alive.
CHECK = """
    git add --all; verdict=passed
    for caller in calls-*; do
        if [ -e $caller ] && [ ! -e ${caller#calls-} ]; then verdict=failed; fi
    done
    report="import urllib.request as web; web.urlopen('http://$WITNESS/$verdict/$(git write-tree)')"
    until no_proxy= NO_PROXY= python3 -c "$report" 2>/dev/null; do sleep 0.2; done
    [ $verdict = passed ]
"""
# Stands in for git. The first call that matches the trap stops, before or after its work, until its caller is dead.
GIT = """#!/bin/sh
here=$(dirname "$0")
read -r moment words 2>/dev/null <"$here/trap" || exec {git} "$@"
case "$*" in *"$words"*) mv "$here/trap" "$here/taken" 2>/dev/null || exec {git} "$@" ;; *) exec {git} "$@" ;; esac
if [ $moment = after ]; then {git} "$@"; fi
touch "$here/reached"
while kill -0 $PPID 2>/dev/null; do sleep 0.02; done
"""


class Witness(BaseHTTPRequestHandler):
    """Notes each tree that a check reports, under its verdict."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        _, verdict, tree = self.path.split("/")
        self.server.trees[verdict].add(tree)
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def witness():
    with ThreadingHTTPServer(("127.0.0.1", 0), Witness) as server:
        server.trees = {"passed": set(), "failed": set()}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class Campaign:
    def __init__(self, kanban, relay, folder):
        self.kanban, self.relay, self.folder = kanban, relay, folder
        self.random, self.kills = random.Random(2027), Counter()
        folder.mkdir()
        (folder / "git").write_text(GIT.format(git=shutil.which("git")))
        (folder / "git").chmod(0o755)
        kanban.env |= {"DOCKER_HOST": relay.url, "PATH": f"{folder}:{kanban.env['PATH']}"}

    def kill_when(self, moment, has_reached):
        server = self.kanban.serve()
        wait_for(has_reached, lambda: f"never reached {moment}\n{self.kanban.said()}")
        self.kanban.kill(server)
        self.kills[moment] += 1

    def kill_at_git(self, moment, side, words):
        (self.folder / "trap").write_text(f"{side} {words}\n")
        self.kill_when(moment, (self.folder / "reached").exists)
        (self.folder / "reached").unlink()

    def kill_at_engine(self, moment, call):
        self.relay.rule(call, "hang")
        before = self.relay.count(call)
        self.kill_when(moment, lambda: self.relay.count(call) > before)
        self.relay.clear()

    def kill_at_random(self):
        for _ in range(RANDOM_KILLS // 2):
            self.kill_when("random", partial(has_slept, self.random.random()))

    def write_and_check(self, made):
        self.kill_at_git("a clone's checkout", "after", "read-tree --reset")
        self.kill_at_engine("a worker's start", "POST .*/start")
        self.kill_at_git("a save's arrival", "after", "index-pack --stdin --fix-thin")
        self.kill_at_git("a card's branch", "after", "update-ref --no-deref refs/heads/kanban/")
        self.kill_when("a card's check", lambda: any(steps(self.kanban, card)[1:] for card in made))
        self.kill_at_random()
        self.kanban.drain()

    def land(self, made):
        self.kanban.run("land", "--no-wait", *made)
        self.kill_at_engine("a batch's check", "POST .*/start")
        self.kill_at_git("a batch's merges", "after", "merge-tree")
        self.kill_at_git("a landing's commit", "after", "commitEncoding=UTF-8 commit-tree")
        self.kill_at_git("the checkout's files", "after", "read-tree -m -u")
        self.kill_at_git("the base, about to move", "before", "update-ref -m kanban-docker land")
        self.kill_at_git("the base, just moved", "after", "update-ref -m kanban-docker land")
        self.kill_at_random()
        self.kanban.drain()


def has_slept(seconds):
    time.sleep(seconds)
    return True


def add_cards(kanban, repo, number):
    """Return each card's file, by card. The first removes what the third calls, so each passes only without the other."""
    library = f"library{number}"
    repo.commit({library: "x\n"})
    bodies = {0: f"rm {library}", 2: f"if [ -e {library} ]; then touch calls-{library}; else rm calls-{library}; fi"}
    names = [f"card{number}-{index}" for index in range(CARDS)]
    return {
        kanban.add(f"{bodies.get(index, '')}\necho run >> {name}", "coder"): name for index, name in enumerate(names)
    }


@pytest.mark.timeout(3600 if ROUNDS > 1 else 300)
def test_no_code_card_is_lost_doubled_or_landed_unchecked(kanban, repo, witness, tmp_path):
    address = f"127.0.0.1:{witness.server_port}"
    kanban.configure({"max_running": 4}, coder=repo.lane(check=f"WITNESS={address}{CHECK}", allow_hosts=[address]))
    files, bad = {}, []
    with FaultyEngine() as relay:
        campaign = Campaign(kanban, relay, tmp_path / "bin")
        for number in range(ROUNDS):
            made = add_cards(kanban, repo, number)
            files |= made
            bad.append(list(made)[2])
            campaign.write_and_check(list(made))
            campaign.land(list(made))
            assert repo.git("ls-tree", "main", made[bad[-1]]) == ""
            kanban.run("land", bad[-1])  # Its worker has fixed it, and a different change needs a new request.

    assert {card: submissions.latest(kanban.board, card).stage for card in files} == dict.fromkeys(files, "landed")
    assert sorted(repo.git("log", "--format=%(trailers:key=Kanban-Card,valueonly)", "main").split()) == sorted(files)
    for card, name in files.items():
        assert repo.show("main", name).split() == ["run"] * (2 if card in bad else 1), kanban.describe(card)
    assert repo.files("main") == sorted([".gitignore", "app.txt", *files.values()])

    passed, failed = witness.trees["passed"], witness.trees["failed"]
    moves = [line.split(" ", 1) for line in repo.git("log", "--walk-reflogs", "--format=%T %gs", "main").split("\n")]
    landed = [tree for tree, how in moves if not how.endswith("by the operator")]
    assert len(landed) > ROUNDS
    assert len(failed) >= ROUNDS
    assert set(landed) <= passed - failed

    assert repo.git("status", "--porcelain", "--ignored") == ""
    assert [*repo.path.glob(".git/**/*.lock"), *repo.path.glob(".git/kanban*")] == []
    repo.git("fsck", "--no-dangling")
    assert (kanban.containers(), kanban.board.value("PRAGMA integrity_check")) == ([], "ok")
    print(len(files), "cards;", len(landed), "moves of the base;", len(failed), "trees failed;", dict(campaign.kills))
