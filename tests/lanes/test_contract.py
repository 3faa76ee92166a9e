"""Parts of Hermes's lane protocol that do not depend on the kind of lane."""

import json

import pytest

from kanban_docker.api import Kanban, KanbanError
from kanban_docker.lanes.settings import Settings
from tests.support.lanes import LANES, verdict
from tests.support.operator import SCRIPT

LOCAL = {**SCRIPT, "runtime": "process"}
FACTS = {"changed_files": ["a.py"], "tests_run": 3, "diff_path": "a.diff", "decisions": ["kept the name"]}


def test_a_card_with_no_lane_waits_for_its_own_and_is_reported_once(operator):
    operator.configure(other=LOCAL)
    card = operator.add(lane="later")
    for _ in range(3):
        assert operator.json("dispatch")["skipped_nonspawnable"] == [card]
    assert (operator.card(card).status, operator.kinds(card)) == ("ready", ["created", "skipped_nonspawnable"])

    operator.configure(other=LOCAL, later=LOCAL)
    operator.drain()
    assert [(run.profile, run.outcome) for run in operator.runs(card)] == [("later", "completed")]


def test_a_host_worker_gets_the_board_file_and_leaves_a_full_trail(operator):
    operator.configure(local=LOCAL)
    card = operator.add(
        "echo $HERMES_KANBAN_DB; echo oops >&2; kanban heartbeat >/dev/null; kanban show --json >seen\n"
        "[ -e tried ] || { touch tried; exit 3; }\n" + verdict(summary="fine"),
        "local",
    )
    operator.drain()

    assert (operator.home / "kanban" / "logs" / f"{card}.log").read_text().count(
        f"{operator.paths.database}\noops\n"
    ) == 2
    seen = json.loads((operator.workspace(card) / "seen").read_text())
    assert [(run["outcome"], run["exit_code"]) for run in seen["runs"]] == [("crashed", 3), (None, None)]
    assert {"claimed", "heartbeat", "crashed"} <= {event["kind"] for event in seen["events"]}


def test_a_time_limit_is_an_event_and_counts_towards_the_breaker(operator):
    operator.configure(local=LOCAL)
    card = operator.add("sleep 600", "local", max_runtime=1, max_retries=1)
    operator.drain()

    assert operator.kinds(card)[-3:] == ["timed_out", "gave_up", "blocked"]


@pytest.mark.parametrize("answer", ["Approved.", "Please rename it."])
def test_review_by_comment_block_and_unblock(operator, answer):
    operator.configure(local=LANES["process"])
    ask = f"kanban comment '{json.dumps(FACTS)}'; kanban block 'review-required: a new parser'"
    card = operator.add(
        f"if [ -e asked ]; then kanban show --json >seen; kanban complete; else touch asked; {ask}; fi", "local"
    )
    operator.drain()
    assert operator.json("show", card)["awaiting_review"]

    operator.run("comment", card, answer)
    operator.run("unblock", card)
    operator.drain()

    seen = json.loads((operator.workspace(card) / "seen").read_text())
    assert [comment["body"] for comment in seen["comments"]] == [json.dumps(FACTS), answer]
    assert (operator.outcomes(card), operator.card(card).status) == (["blocked", "completed"], "done")


@pytest.mark.parametrize("call", ["complete", "block", "heartbeat"])
def test_a_report_with_a_superseded_run_id_changes_nothing(operator, call):
    card = operator.add(lane="by-hand")
    operator.run("claim", card)
    old = operator.card(card).current_run_id
    operator.run("reclaim", card)
    operator.run("claim", card)
    before = operator.whole(card)

    with Kanban(operator.home) as api, pytest.raises(KanbanError, match="no longer holds"):
        getattr(api, call)(card, "late", expected_run_id=old)
    assert operator.whole(card) == before


def test_the_defaults_are_the_protocols_and_the_stranded_threshold_can_be_set(operator, board):
    defaults = Settings()
    assert (defaults.claim_ttl, defaults.failure_limit, defaults.stranded_threshold) == (15 * 60, 2, 30 * 60)
    ten_minutes_ago = board.now() - 600
    board.clock = lambda: ten_minutes_ago
    for lane in ("local", "nobody"):
        operator.add(lane=lane)
    operator.configure(local=LOCAL)
    found = [(card["assignee"], each["kind"]) for card in operator.json("diagnostics") for each in card["diagnostics"]]
    assert found == [("nobody", "no_lane")]

    operator.configure({"stranded_threshold": "4m"}, local=LOCAL)
    found = [each for card in operator.json("diagnostics") for each in card["diagnostics"]]
    assert [(each["kind"], each["severity"]) for each in found] == [("stranded_in_ready", "error")] * 2
