"""A later Hermes's status `review` and its cards' options, and stacked cards beside both releases."""

import pytest

from kanban_docker.board import claims
from tests.support.hermes import PROFILE
from tests.support.lanes import call, listen
from tests.support.operator import HOLD, SH
from tests.support.repos import reviewer, steps, thread
from tests.support.waiting import wait_for

# The first run is still going when Hermes moves the card. The second ends by itself.
TWO_ROUNDS = f"""
if [ -e new ]; then cp "$KANBAN_CONTEXT" context.tmp; echo second > new; exit; fi
echo first > new; trap exit TERM; {HOLD}
"""


def awaiting_review(kanban):
    return [card["id"] for card in kanban.json("review", "list") if card["stage"] == "awaiting_review"]


@pytest.fixture
def move_to_review(kanban, later, repo):
    def move(**options):
        repo.commit({".gitignore": "*.tmp\nholding\n"})
        kanban.configure(coder=repo.lane())
        card = kanban.add(TWO_ROUNDS, "coder")
        kanban.serve()
        kanban.wait_holding(card)
        later.ask("request_review", card, "have a look", force=True, **options)
        wait_for(lambda: not claims.active_on(kanban.board, card), lambda: kanban.describe(card))
        return card

    return move


def test_a_card_in_review_is_listed_approved_and_landed(kanban, repo, move_to_review):
    card = move_to_review()
    assert (kanban.card(card).status, awaiting_review(kanban)) == ("review", [card])
    kanban.refused("land", card)

    kanban.run("review", "approve", card)
    assert (kanban.card(card).status, awaiting_review(kanban)) == ("done", [])
    kanban.run("land", card)
    assert repo.show("main", "new") == "first"


@pytest.mark.parametrize("way", ["our verb", "request-changes", "reopen-review"])
def test_a_card_in_review_is_sent_back_to_its_lane(kanban, hermes, later, repo, move_to_review, way):
    card = move_to_review(reviewer=None if way == "our verb" else PROFILE)
    if way == "our verb":
        kanban.run("review", "request-changes", card, "make it second")
    elif way == "request-changes":
        later.ask("claim_review", card)
        assert awaiting_review(kanban) == []
        later.ask("request_changes", card, "make it second")
    else:
        hermes.run("comment", card, "make it second")
        later.ask("reopen_review", card)
    kanban.wait_status(card, "done")

    assert "make it second" in (kanban.workspace(card) / "context.tmp").read_text()
    assert (kanban.card(card).consecutive_failures, awaiting_review(kanban)) == (0, [])
    kanban.run("land", card)
    assert repo.show("main", "new") == "second"


def test_a_stacked_child_starts_while_its_parent_awaits_a_person_and_lands(kanban, hermes, later, repo, ours):
    def both_look():
        later.wait_for_sweeps(1)
        taken = hermes.ask("dispatch")
        assert (taken["reclaimed"], taken["promoted"], taken["spawned"]) == (0, 0, [])
        return {card["id"]: card["status"] for card in hermes.json("list")}

    kanban.configure(coder=repo.lane(reviewer="human"))
    parent = ours.create("--assignee", "coder", "--body", "echo a > lower")
    body = f"cp lower upper; {HOLD} rm holding go"
    child = ours.create("--assignee", "coder", "--body", body, "--parent", parent, "--stack")
    assert both_look() == {parent: "ready", child: "todo"}
    kanban.serve()
    kanban.wait_holding(child)
    assert both_look() == {parent: "blocked", child: "running"}
    kanban.release(child)
    kanban.wait_status(child, "blocked")
    assert both_look() == {parent: "blocked", child: "blocked"}

    ours.run("review", "approve", parent, child)
    kanban.run("land", parent, child)
    assert both_look() == {parent: "done", child: "done"}
    assert (repo.show("main", "upper"), steps(kanban, child)) == ("a", ["work completed"])
    assert hermes.json("show", child)["parents"] == [parent]


def test_a_card_with_a_contract_is_done_only_when_a_person_approves(kanban, later, repo):
    kanban.configure(sh=SH, coder=repo.lane(reviewer="critic", auto_land=True), critic=reviewer())
    plain, code, local = kanban.add(), kanban.add("touch new", "coder"), kanban.add()
    for card, contract in {plain: "acme/shop", code: "acme/shop", local: "local-only"}.items():
        later.ask("set", card, completion_contract=contract)
    kanban.drain()

    assert [kanban.card(card).status for card in (plain, code, local)] == ["blocked", "blocked", "done"]
    assert steps(kanban, code) == ["work completed", "review approved"]
    assert "completion_contract" in thread(kanban, plain)
    assert "new" not in repo.files("main")
    kanban.run("review", "approve", plain, code)
    assert [kanban.card(card).status for card in (plain, code)] == ["done", "done"]


def test_a_pull_worker_cannot_finish_a_card_with_a_contract(operator, later):
    operator.configure(remote={"runtime": "pull"})
    card, url = operator.add(lane="remote"), listen(operator)[1]
    later.ask("set", card, completion_contract="acme/shop")
    token = call(url, operator.json("token", "create", "remote")["token"], "claims").json()["token"]
    call(url, token, "verdict", {"outcome": "complete"})
    operator.wait_status(card, "blocked")

    operator.run("review", "approve", card)
    assert operator.card(card).status == "done"


def test_options_that_a_lane_cannot_follow_are_named_on_the_card_once(kanban, later):
    kanban.configure(sh=SH)
    card = kanban.add("test -e tried || { touch tried; exit 1; }")
    options = {"model_override": "big", "provider_override": "other", "reasoning_effort": "high"}
    later.ask("set", card, **options)
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"]
    assert [thread(kanban, card).count(name) for name in options] == [1, 1, 1]


def test_our_verb_returns_a_card_to_its_lane_from_a_reviewers_profile(kanban, move_to_review):
    card = move_to_review(reviewer=PROFILE)
    kanban.run("review", "request-changes", card, "make it second")

    assert kanban.card(card).assignee == "coder"
    kanban.wait_status(card, "done")


def test_a_card_with_a_reviewers_profile_must_pass_its_lanes_check_to_land(kanban, repo, move_to_review):
    card = move_to_review(reviewer=PROFILE)
    kanban.configure(coder=repo.lane(check="false"))
    kanban.run("review", "approve", card)

    kanban.refused("land", card)
    assert "new" not in repo.files("main")


def test_a_recheck_does_not_finish_a_card_with_a_contract(kanban, later, repo):
    kanban.configure(coder=repo.lane(check="true"))
    card = kanban.add("touch new", "coder")
    later.ask("set", card, completion_contract="acme/shop")
    kanban.drain()
    kanban.run("recheck", card)

    assert (kanban.card(card).status, awaiting_review(kanban)) == ("blocked", [card])
