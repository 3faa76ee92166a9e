"""What is tried again, when, and how often."""

import itertools

from kanban_docker.board import cards
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.lanes.loader import LiveConfig
from tests.support.engine import peak_running
from tests.support.operator import HOLD, SH

COUNT_RUNS = "echo >> tries; tries=$(wc -l < tries)\n"


def test_exit_75_waits_longer_each_time_and_counts_no_failure(kanban):
    kanban.configure({"retry_delay": "500ms", "failure_limit": 1})
    card = kanban.add("cut -d' ' -f1 /proc/uptime >> starts; [ $(wc -l < starts) = 3 ] || exit 75")
    kanban.drain()

    starts = map(float, (kanban.workspace(card) / "starts").read_text().split())
    first_wait, second_wait = (later - earlier for earlier, later in itertools.pairwise(starts))
    assert kanban.outcomes(card) == ["rate_limited", "rate_limited", "completed"]
    assert first_wait >= 0.5
    assert second_wait >= 1.0


def test_endless_try_later_and_endless_dependency_blocks_are_bounded(kanban):
    kanban.configure({"deferral_limit": 3})
    later, waiting = kanban.add("exit 75"), kanban.add("kanban block --kind dependency the other team", "py")
    kanban.drain()

    assert kanban.outcomes(later) == ["rate_limited"] * 3
    assert kanban.outcomes(waiting) == ["blocked"] * 3
    assert "gave up after 3 tries: asked to be tried later" in kanban.json("why", later)["cause"]
    assert "no open parent: the other team" in kanban.json("why", waiting)["cause"]
    assert kanban.card(later).consecutive_failures == 0


def test_a_dependency_block_waits_for_a_card_that_the_worker_made(kanban):
    kanban.configure()
    body = """
        grep -q 'answer is 4[2]' $KANBAN_CONTEXT && exit 0
        kanban link $(kanban create research --assignee sh --body 'echo answer is $((6 * 7))') $HERMES_KANBAN_TASK
        kanban block --kind dependency need research
    """
    card = kanban.add(body, "py")
    kanban.drain()

    assert kanban.outcomes(card) == ["blocked", "completed"]


def test_rounds_of_review_and_questions_are_not_a_loop(kanban):
    kanban.configure()
    asks = "case $tries in 1|2|3) kanban request-review;; 4|5) kanban block --kind needs_input question $tries;; esac"
    card = kanban.add(COUNT_RUNS + asks, "py")
    kanban.serve()
    for _ in range(5):
        kanban.wait_status(card, "blocked")
        kanban.run("unblock", card)

    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["blocked"] * 5 + ["completed"]


def test_prose_has_no_effect_on_scheduling(kanban):
    kanban.configure()
    card = kanban.add(COUNT_RUNS + "echo 429 rate limit, quota, 401 unauthorized; [ $tries = 2 ]")
    kanban.run("comment", card, "see https://example.com/shop/pull/12")
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"]


def test_cards_that_cannot_start_each_give_their_reason_without_a_flood_of_events(kanban):
    kanban.configure(builder={**SH, "max_running": 1})
    running = kanban.add(HOLD, "builder")
    waiting = {
        "unassigned": kanban.add(lane=None),
        "no_such_lane": kanban.add(lane="biulder"),
        "lane_full": kanban.add(lane="builder"),
    }
    kanban.run("dispatch")
    kanban.wait_holding(running)
    assert {code: kanban.json("show", card)["why"]["code"] for code, card in waiting.items()} == {
        code: code for code in waiting
    }

    for _ in range(10):
        dispatcher = Dispatcher(kanban.board, LiveConfig(kanban.home), serving=False)
        for _ in range(10):
            dispatcher.reconcile()
        dispatcher.close(30)

    assert "Did you mean 'builder'?" in kanban.run("why", waiting["no_such_lane"]).stdout
    assert kanban.kinds(waiting["no_such_lane"]) == ["created", "skipped_nonspawnable"]
    assert kanban.kinds(waiting["unassigned"]) == kanban.kinds(waiting["lane_full"]) == ["created"]
    assert {kanban.card(card).status for card in waiting.values()} == {"ready"}


def test_priority_decides_the_order_across_lanes(kanban):
    kanban.configure({"max_running": 1}, a=SH, b=SH)
    low, high, first, second = (
        kanban.add(lane=lane, priority=n) for lane, n in (("a", -1), ("b", 9), ("a", 0), ("a", 0))
    )
    kanban.drain()

    assert sorted([low, high, first, second], key=lambda card: kanban.runs(card)[0].id) == [high, first, second, low]


def test_a_lane_keeps_to_its_cap(kanban):
    kanban.configure(sh={**SH, "max_running": 2})
    made = [kanban.add(HOLD if n < 2 else "sleep 0.3") for n in range(6)]
    with peak_running(kanban) as peak:
        server = kanban.serve("--until-idle")
        for step in (kanban.wait_holding, kanban.release):  # Short runs might never overlap.
            for card in made[:2]:
                step(card)
        assert server.wait(150) == 0

    assert peak == [2]
    assert {kanban.card(card).status for card in made} == {"done"}


def test_a_card_that_keeps_making_itself_parents_is_bounded(kanban):
    kanban.configure({"deferral_limit": 2})
    card = kanban.add(
        "kanban link $(kanban create more --assignee sh) $HERMES_KANBAN_TASK; kanban block --kind dependency more", "py"
    )
    kanban.drain()

    assert kanban.outcomes(card) == ["blocked"] * 2  # Whether or not a parent was done before the card began to wait.
    assert "gave up after 2 tries" in kanban.json("why", card)["cause"]


def test_a_backoff_that_ends_during_a_pass_calls_for_another_at_once(operator, board):
    operator.configure(local={"runtime": "process", "command": "true"})
    card, due = operator.add(lane="local"), board.clock() + 3600
    with board.write():
        cards.set_extras(board, card, not_before=due)
    dispatcher = Dispatcher(board, LiveConfig(operator.home), serving=True)
    dispatcher.publish = lambda: setattr(board, "clock", lambda: due + 1)

    assert dispatcher.reconcile() == 0
    dispatcher.close(1)
