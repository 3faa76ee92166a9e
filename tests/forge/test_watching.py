"""What `serve` does with news from an open pull request."""

import time

import pytest

from kanban_docker.board import events, line_comments
from kanban_docker.operations import notices
from tests.support.github import HOST
from tests.support.operator import HOLD
from tests.support.repos import steps, thread
from tests.support.waiting import wait_for

NEW_EACH_TIME = "echo $HERMES_KANBAN_RUN_ID >> new"


@pytest.fixture
def opened(operator, shop):
    """Starts `serve` on a new card, and returns that and its pull request."""

    def opened(body=NEW_EACH_TIME):
        card = operator.add(body, "coder")
        operator.serve()
        wait_for(lambda: "pull_request" in operator.kinds(card), lambda: operator.describe(card))
        return card, shop.pulls[-1]

    return opened


def test_failed_checks_go_back_together_a_bounded_number_of_times(operator, configure, forge, opened):
    configure({"max_pull_request_rounds": 1}, auto_pr=True)
    card, pull = opened()
    first = pull.head
    with forge.lock:
        pull.check("tests", None)
        pull.check("flaky", "FAILURE", summary="FIRST TRY")
        pull.check("flaky", "SUCCESS")
        pull.check("reply", "FAILURE", log="OUTSIDER", event="pull_request_review_comment")
        pull.status("deploy", "ERROR", "no such bucket")
    forge.wait_for_polls()
    assert steps(operator, card) == ["work completed"]

    pull.check("tests", "TIMED_OUT", summary="too slow")
    second = pull.wait_for_push(first)
    said = thread(operator, card)
    assert ("too slow" in said, "no such bucket" in said) == (True, True)
    assert ("FIRST TRY" in said, "OUTSIDER" in said) == (False, False)

    pull.check("tests", "FAILURE", summary="still wrong")
    operator.wait_status(card, "blocked")
    assert (operator.json("why", card)["code"], len(operator.runs(card))) == ("pull_request_held", 2)
    operator.run("unblock", card)
    pull.wait_for_push(second)
    assert "still wrong" in thread(operator, card)


def test_only_standing_words_of_people_who_can_push_reach_the_worker(operator, configure, forge, shop, opened):
    configure(auto_pr=True)
    card, pull = opened("printf 'a\\nb\\nc\\n' > app.txt; cat suggested > seen || true; echo run $HERMES_KANBAN_RUN_ID")
    with forge.lock:
        pull.review("passer-by", "CHANGES_REQUESTED", "IGNORED", [("app.txt", 1, "IGNORED")], can_push=False)
        pull.review("owner", "CHANGES_REQUESTED", "IGNORED")
        pull.review("owner", "APPROVED")
        pull.review("owner", "DISMISSED", "IGNORED", [("app.txt", 1, "IGNORED")])
        pull.review("owner", "PENDING", "IGNORED", [("app.txt", 1, "IGNORED")])
        pull.review("owner", "COMMENTED", "", [("app.txt", 1, "IGNORED")])
        pull.threads[-1]["isResolved"] = True
    forge.wait_for_polls()
    assert steps(operator, card) == ["work completed"]

    forge.page_size = 2
    with forge.lock:
        theirs = shop.push_from_elsewhere({"suggested": "by a colleague\n"}, pull.branch)
        places = [("app.txt", (2, 3), "range"), ("app.txt", -1, "removed"), ("app.txt", None, "on the whole file")]
        pull.review("maintainer", "CHANGES_REQUESTED", "", places)
        for number in range(3):
            pull.review("owner", "COMMENTED", "", [(pull.threads[-3], f"reply {number}")])
    pull.wait_for_push(theirs)

    found = {each.body: (each.author, each.quote, each.is_sent) for each in line_comments.of_card(operator.board, card)}
    assert found == {
        "range": ("@maintainer", "b\nc", True),
        "removed": ("@maintainer", "one", True),
        **{f"reply {number}": ("@owner", "b\nc", True) for number in range(3)},
    }
    assert ("on the whole file" in thread(operator, card), "IGNORED" in thread(operator, card)) == (True, False)
    assert shop.show(pull.head, "seen") == "by a colleague"

    # The request still stands on the forge. A second one brings only what is new, and an answer in words is shown.
    head, body = pull.head, pull.body
    forge.wait_for_polls()
    assert len(operator.runs(card)) == 2
    pull.review("maintainer", "CHANGES_REQUESTED", "Why?")
    wait_for(lambda: f"run {len(operator.runs(card))}" in pull.body != body, lambda: operator.describe(card))
    assert (pull.head, thread(operator, card).count("reply 0")) == (head, 1)


def test_a_conflict_with_a_remote_base_goes_back_to_the_worker(operator, configure, shop, opened):
    configure(base="origin/main", auto_pr=True)
    _, pull = opened("git merge origin/main || true; echo ours > app.txt; git commit -qam ours")
    first, theirs = pull.head, shop.push_from_elsewhere({"app.txt": "theirs\n"})

    assert shop.tip(f"{pull.wait_for_push(first)}^") == theirs


def test_a_closed_pull_request_holds_its_card_until_a_person_acts(operator, configure, shop, opened):
    configure(auto_pr=True)
    card, pull = opened()
    pull.close()
    operator.wait_status(card, "blocked")
    assert operator.json("why", card)["code"] == "pull_request_held"
    assert [each["task_id"] for each in operator.json("report")["questions"]] == [card]
    assert notices.of_event(operator.board, events.latest(operator.board, card, "blocked"))
    operator.refused("land", card)

    operator.run("recheck", card)
    wait_for(lambda: len(shop.pulls) == 2, lambda: operator.describe(card))
    assert (shop.pulls[1].head, len(operator.runs(card))) == (pull.head, 1)


@pytest.mark.parametrize(("ending", "status"), [("squash", "done"), ("close", "blocked")])
def test_an_ending_during_a_round_stops_the_worker(operator, configure, opened, ending, status):
    configure(auto_pr=True)
    card, pull = opened(f"if [ -e new ]; then {HOLD} fi; touch new")
    pull.check("tests", "FAILURE")
    operator.wait_holding(card)
    wait_for(lambda: pull.is_draft, operator.said)
    pull.is_draft = False  # Someone marks it ready again.
    getattr(pull, ending)()

    operator.wait_status(card, status)
    wait_for(lambda: operator.json("ps") == [], lambda: operator.describe(card))
    assert (operator.card(card).status, "landed" in operator.kinds(card)) == (status, ending == "squash")


def test_a_merge_that_lacks_the_latest_work_is_no_landing(operator, configure, shop):
    configure()
    card = operator.add(NEW_EACH_TIME, "coder")
    operator.drain()
    operator.run("pr", card)
    shop.pulls[0].squash()
    operator.run("review", "request-changes", card, "more")
    with_no_gh = {"GH_TOKEN": "expired", "GH_ENTERPRISE_TOKEN": "expired"}
    operator.env, before = operator.env | with_no_gh, operator.env
    operator.drain()
    operator.env = before
    operator.drain()

    assert (operator.json("show", card)["stage"], len(shop.pulls)) == ("accepted", 1)
    assert "without the card's latest work" in thread(operator, card)


def test_a_contract_is_met_by_every_required_check_and_nothing_less(operator, configure, forge, shop):
    shop.protected_by, shop.ruleset = ["tests"], ["audit"]
    configure(auto_pr=True)
    card, other = operator.add("touch a", "coder"), operator.add("touch b", "coder")
    with operator.board.write():  # As later versions of Hermes store it
        operator.board.execute("ALTER TABLE tasks ADD COLUMN completion_contract TEXT")
        operator.board.update("tasks", {"id": card}, completion_contract="Acme/Shop")
        operator.board.update("tasks", {"id": other}, completion_contract="acme/other")
    operator.serve()
    wait_for(lambda: len(shop.pulls) == 2, operator.said)
    for pull in shop.pulls:
        pull.check("tests", "SUCCESS")
    forge.wait_for_polls()
    assert operator.card(card).status == "blocked"

    for pull in shop.pulls:
        pull.status("audit", "SUCCESS")
    operator.wait_status(card, "done")
    forge.wait_for_polls()
    assert {pull.branch: pull.is_draft for pull in shop.pulls} == {f"kanban/{card}": False, f"kanban/{other}": True}


@pytest.mark.parametrize("gh", ["debian", "current"])
def test_serve_asks_about_all_in_one_call_and_waits_when_it_is_told_to(operator, configure, forge, shop):
    configure(auto_pr=True)
    cards = [operator.add(f"touch {name}", "coder") for name in "ab"]
    serve = operator.serve()
    wait_for(lambda: all("pull_request" in operator.kinds(card) for card in cards), operator.said)
    forge.wait_for_polls(1)
    start = len(forge.calls)
    forge.wait_for_polls()
    assert {text.count("pullRequest(number") for _, text in forge.calls[start:]} == {2}

    with forge.lock:
        start = len(forge.calls)
        forge.interruptions.append((403, {"Retry-After": 1}, {"message": "You have exceeded a secondary rate limit."}))
    forge.wait_for_polls()
    assert forge.calls[start + 1][0] - forge.calls[start][0] >= 1

    forge.remaining = 100  # What is left is the operator's, even after a restart.
    wait_for(lambda: operator.board.meta("forge_not_before")[HOST] > time.time() + 600, operator.said)
    operator.kill(serve)
    start = len(forge.calls)
    operator.drain()
    assert len(forge.calls) == start
    operator.run("pr", cards[0])
