"""`steer`, and the verdict that waits for a person's comment, on a board with no worker."""

import pytest

from kanban_docker.board import claims, run_state, steps
from kanban_docker.board.endings import Completed
from kanban_docker.board.submissions import Content
from kanban_docker.dispatch import admission, collect
from kanban_docker.errors import Conflict
from kanban_docker.lanes import loader
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.operations import inbox, moves, steering
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline.results import Evidence


def running(operator, agent="codex", **keys):
    spec = RunSpec(agent=agent, **keys).to_json()
    return claims.take(
        operator.board, operator.add(lane="coder"), claims.NewRun("coder", "docker", spec, "", 0, None, 60, True)
    )


def test_the_card_shows_whether_and_when_each_steer_was_delivered(operator):
    claim = running(operator)
    card = claim.task_id

    def states():
        return [
            (each["text"], bool(each["delivered_at"]), each["is_pending"])
            for each in operator.json("show", card)["steers"]
        ]

    operator.run("steer", card, "Make", "it", "green.")
    assert states() == [("Make it green.", False, True)]
    inbox.take(operator.board, claim)
    operator.run("steer", card, "Gloss.")
    moves.reclaim(operator.board, Actor(), card)

    assert states() == [("Make it green.", True, False), ("Gloss.", False, False)]
    assert f"to run {claim.run_id}: delivered" in operator.run("show", card).stdout


@pytest.mark.parametrize(("agent", "is_interrupted"), [("codex", True), (None, False)])
def test_only_an_agent_is_to_be_interrupted(operator, agent, is_interrupted):
    operator.run("steer", running(operator, agent).task_id, "Stop that.")
    assert bool(run_state.of_active_runs(operator.board, run_state.INTERRUPT_AT)) == is_interrupted


def test_a_steer_that_no_worker_could_get_is_refused_and_leaves_no_comment(operator):
    idle, ending, busy = operator.add(), running(operator), running(operator).task_id
    claims.store_verdict(operator.board, ending.run_id, "{}")

    for card in (idle, ending.task_id):
        assert f"comment {card}" in operator.refused("steer", card, "Hello")
    operator.refused("steer", busy, " ")
    operator.refused("steer", busy, "Hello", "--author", "coder")
    assert [operator.whole(card).comments for card in (idle, ending.task_id, busy)] == [[], [], []]


@pytest.mark.parametrize("gate", [{"check": ["true"]}, {"reviewer": ["critic"]}])
def test_a_steer_never_goes_to_a_check_or_a_reviewer(operator, gate):
    operator.configure(critic={"agent": "codex"})
    board, config, claim = operator.board, loader.load(operator.home), running(operator, **gate)
    collect.record(board, config, claim, Completed(), Evidence(Content("files-1")), 0)
    assert admission.admit_step(board, config, steps.find(board, claim.task_id), served=True)

    assert not steering.is_possible(board, claim.task_id)
    with pytest.raises(Conflict, match="review request-changes"):
        steering.steer(board, Actor(), claim.task_id, "Make it green.")
