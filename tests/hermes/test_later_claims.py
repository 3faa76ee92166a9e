"""A later Hermes takes back every running card whose claim is incomplete or has expired. Ours never are."""

import os
import time

import pytest

from kanban_docker.board import claims
from tests.support.lanes import call, listen
from tests.support.operator import HOLD, SH
from tests.support.repos import reviewer, steps
from tests.support.waiting import wait_for

HOUR = 3600
SECONDS_OF_WORK = int(os.environ.get("LONG_CARD_SECONDS", "4"))


def assert_claim_is_renewed(later, card):
    """Make the claim as it would be after 23 hours with no renewal, and wait for one."""
    now = int(time.time())
    later.ask("set", card, claim_expires=now + HOUR, last_heartbeat_at=now - 23 * HOUR)
    wait_for(lambda: later.ask("card", card)["claim_expires"] > now + 23 * HOUR, lambda: later.ask("card", card))
    later.wait_for_sweeps(1)
    found = later.ask("card", card)
    assert (found["status"], found["consecutive_failures"]) == ("running", 0)
    assert found["claim_lock"]
    assert found["last_heartbeat_at"] >= now


def test_the_stand_in_takes_back_incomplete_claims_and_counts_an_expired_one_as_a_failure(operator, later):
    faults = [{"claim_expires": None}, {"claim_lock": None}, {"claim_expires": 1}]
    made = [operator.add() for _ in faults]
    for card, fault in zip(made, faults, strict=True):
        operator.run("claim", card)
        later.ask("set", card, **fault)

    assert [operator.wait_status(card, "ready").consecutive_failures for card in made] == [0, 0, 1]
    assert [operator.outcomes(card) for card in made] == [["reclaimed"]] * 3


@pytest.mark.timeout(SECONDS_OF_WORK + 180)
def test_a_long_card_with_a_check_finishes_in_one_run_across_a_restart(kanban, later, repo):
    kanban.configure({"claim_ttl": "1s"}, coder=repo.lane(check="sleep 2; test -e new"))
    card = kanban.add(f"{HOLD} rm holding go; touch new", "coder")
    server = kanban.serve()
    kanban.wait_holding(card)
    later.wait_for_sweeps(SECONDS_OF_WORK // 2)
    kanban.kill(server)
    later.wait_for_sweeps(max(2, SECONDS_OF_WORK // 4))
    kanban.serve()
    later.wait_for_sweeps(SECONDS_OF_WORK // 4)
    kanban.release(card)
    kanban.wait_status(card, "done")

    assert steps(kanban, card) == ["work completed", "check passed"]
    assert not {"reconciled", "reclaimed"} & set(kanban.kinds(card))


def test_a_claim_is_renewed_during_setup(kanban, later, repo):
    kanban.configure(coder=repo.lane(setup="echo installing; sleep 600"))
    card = kanban.add("true", "coder")
    kanban.serve()
    wait_for(lambda: "installing" in kanban.log(card), lambda: kanban.describe(card))

    assert_claim_is_renewed(later, card)
    assert claims.active_on(kanban.board, card).started_at is None


def test_a_claim_is_renewed_between_steps(kanban, later):
    kanban.configure(sh={**SH, "reviewer": "critic"}, critic={**reviewer(), "secrets": ["NEVER_EXPORTED"]})
    card = kanban.add()
    kanban.serve()
    wait_for(lambda: steps(kanban, card) == ["work completed"], lambda: kanban.describe(card))

    assert_claim_is_renewed(later, card)
    assert steps(kanban, card) == ["work completed"]


def test_a_claim_is_renewed_while_the_engine_does_not_answer(kanban, later, faults):
    kanban.configure(sh=SH)
    card = kanban.add(HOLD)
    kanban.serve()
    kanban.wait_holding(card)
    faults.cut()
    wait_for(lambda: "no failure is counted" in kanban.said(), kanban.said)

    assert_claim_is_renewed(later, card)
    faults.is_down = False
    kanban.release(card)
    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["completed"]


def test_a_pull_lanes_claim_is_renewed_and_one_made_by_hand_is_not(operator, later):
    operator.configure(remote={"runtime": "pull"})
    card, by_hand = operator.add(lane="remote"), operator.add(lane="someone")
    operator.run("claim", by_hand)
    later.ask("set", by_hand, last_heartbeat_at=1)
    url = listen(operator)[1]
    token = call(url, operator.json("token", "create", "remote")["token"], "claims").json()["token"]

    assert_claim_is_renewed(later, card)
    assert later.ask("card", by_hand)["last_heartbeat_at"] == 1
    call(url, token, "verdict", {"outcome": "complete"})
    operator.wait_status(card, "done")
