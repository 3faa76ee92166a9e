"""Cards run while everything around them is killed. CAMPAIGN=long gives 1,000 cards and over 100 kills."""

import itertools
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import docker
import pytest

from kanban_docker.board import cards, claims, events
from tests.support.campaign import IS_LONG
from tests.support.engine import FaultyEngine, connect
from tests.support.operator import SCRIPT, Operator
from tests.support.waiting import wait_for

CARDS, ROUNDS = (1000, 15) if IS_LONG else (80, 1)
WORK = """
    exec 9> lock; flock -n 9 || touch overlapped
    sleep 0.%d
    kanban complete --summary $HERMES_KANBAN_RUN_ID
    echo $HERMES_KANBAN_RUN_ID >> acknowledged
    sleep 0.1
"""


class Campaign:
    def __init__(self, kanban, relay, own_engine):
        self.kanban, self.relay, self.own_engine = kanban, relay, own_engine
        self.random = random.Random(2027)
        self.made, self.victims, self.tally = [], set(), Counter()
        self.server = kanban.serve()

    def add_cards(self, count):
        for _ in range(count):
            parents = self.random.sample(self.made[-20:], 1) if self.made and self.random.random() < 0.2 else []
            self.made.append(self.kanban.add(WORK % self.random.randrange(6), "py", parents=parents))

    def kill_dispatcher(self, moment):
        self.kanban.kill(self.server)
        self.relay.clear()
        self.tally[f"dispatcher killed at {moment}"] += 1
        self.server = self.kanban.serve()

    def kill_at_call(self, moment, call):
        self.relay.rule(call, "hang")
        before = self.relay.count(call)
        self.add_cards(1)
        wait_for(lambda: self.relay.count(call) > before, self.kanban.said)
        self.kill_dispatcher(moment)

    def kill_when(self, moment, has_reached):
        def reached():
            if not (held := claims.active(self.kanban.board)):
                self.add_cards(1)
            return any(map(has_reached, held))

        wait_for(reached, self.kanban.said)
        self.kill_dispatcher(moment)

    def kill_at_random(self):
        time.sleep(self.random.random())
        self.kill_dispatcher("random")

    def attack_container(self, how):
        self.add_cards(1)
        claim = wait_for(lambda: next((claim for claim in claims.active(self.kanban.board) if claim.handle), None))
        self.victims.add(claim.run_id)
        api = self.kanban.engine.api
        with suppress(docker.errors.APIError):
            api.kill(claim.handle) if how == "killed" else api.remove_container(claim.handle, force=True)
            self.tally[f"container {how}"] += 1

    def pause_engine(self):
        self.own_engine.signal(signal.SIGSTOP)
        time.sleep(2 if self.tally["engine paused"] % 5 < 4 else 12)  # The longer outlasts a call's patience.
        self.own_engine.signal(signal.SIGCONT)
        self.tally["engine paused"] += 1

    def restart_engine(self):
        wait_for(lambda: any(claim.handle for claim in claims.active(self.kanban.board)))
        self.own_engine.restart()
        self.tally["engine restarted"] += 1

    def faults(self):
        return [
            lambda: self.kill_when("claim", lambda claim: claim.started_at is None),
            lambda: self.kill_at_call("create", "POST .*/create"),
            lambda: self.kill_at_call("start", "POST .*/start"),
            lambda: self.kill_when("verdict", lambda claim: claim.verdict),
            lambda: self.kill_at_call("exit", r"GET .*-\d+/json"),
            lambda: self.kill_at_call("commit", "GET .*/logs.*follow=0"),
            lambda: self.kill_at_call("remove", "DELETE "),
            self.kill_at_random,
            lambda: self.attack_container("killed"),
            lambda: self.attack_container("removed"),
            self.pause_engine,
            self.restart_engine,
        ]


@pytest.mark.timeout(3600 if ROUNDS > 1 else 400)
def test_nothing_is_lost_doubled_or_charged(own_engine, tmp_path):
    with connect() as engine, FaultyEngine() as relay, Operator(tmp_path / "home") as kanban:
        kanban.engine, kanban.env["DOCKER_HOST"] = engine, relay.url
        kanban.configure({"max_running": 4, "failure_limit": 5}, py=SCRIPT)
        campaign = Campaign(kanban, relay, own_engine)
        plan = [campaign.random.sample(campaign.faults(), 12) for _ in range(ROUNDS)]
        for fault in itertools.chain(*plan):
            campaign.add_cards(CARDS // ROUNDS // 12 - 1)
            fault()
        campaign.add_cards(CARDS - len(campaign.made))
        kanban.kill(campaign.server)
        assert kanban.serve("--until-idle").wait(1800) == 0, kanban.said()

        assert cards.totals(kanban.board) == {"done": len(campaign.made)}
        for card in campaign.made:
            check_card(kanban, card, campaign.victims)
        assert (kanban.containers(), kanban.board.value("PRAGMA integrity_check")) == ([], "ok")
        outcomes = Counter(outcome for card in campaign.made for outcome in kanban.outcomes(card))
        print(len(campaign.made), "cards;", dict(outcomes), dict(sorted(campaign.tally.items())))


def check_card(kanban, card, victims):
    whole, workspace = kanban.whole(card), kanban.workspace(card)
    [result] = [run for run in whole.runs if run.outcome == "completed"]
    acknowledged = (workspace / "acknowledged").read_text().split() if (workspace / "acknowledged").exists() else []
    assert (result.summary, kanban.kinds(card).count("completed")) == (str(result.id), 1)
    assert acknowledged in ([], [result.summary]), kanban.describe(card)
    assert not (workspace / "overlapped").exists()
    assert {event.run_id for event in whole.events if (event.payload or {}).get("counted")} <= victims, whole.runs
    for parent in whole.parents:
        first_claim = next(event for event in whole.events if event.kind == "claimed")
        assert events.latest(kanban.board, parent, "completed").id < first_claim.id
