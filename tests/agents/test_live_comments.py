"""A comment reaches each real agent at its next turn, and a card's own model is the one that is asked."""

import json

from kanban_docker.board import comments
from tests.support.campaign import each_agent
from tests.support.model_server import Shell, Tool
from tests.support.operator import HOLD
from tests.support.waiting import wait_for


def places_of(words, request):
    return [number for number, turn in enumerate(request.turns) if words in json.dumps(turn)]


@each_agent("claude-code")
def test_a_new_comment_is_in_the_next_request_and_stays_in_its_place(kanban, model, agent):
    kanban.configure(coder=model.lane(agent))
    model.script("PAINT", Shell(HOLD), Shell("true"), Tool("kanban_complete", {"summary": "painted"}))
    card = kanban.add("PAINT the shed", "coder")
    with kanban.board.write():
        kanban.board.update("tasks", {"id": card}, model_override="anthropic/chosen-model")
    kanban.serve()
    kanban.wait_holding(card)
    comments.add(kanban.board, card, "user", "Make it green.")
    kanban.release(card)
    kanban.wait_status(card, "done")

    first, second, *rest = [request for request in model.requests if request.tools]
    assert "Make it green." not in first.prompt
    assert "Make it green." in second.prompt
    [place] = places_of("Make it green.", second)
    assert {tuple(places_of("Make it green.", request)) for request in rest} == {(place,)}
    assert kanban.kinds(card).count("comments_delivered") == 1
    assert first.body["model"].endswith("chosen-model")


def test_a_comment_stays_in_its_place_across_a_restart(kanban, model):
    kanban.configure(coder=model.lane("claude-code"))
    model.script("PAINT", Shell(HOLD), Shell(f"rm go; touch again; {HOLD}"), Tool("kanban_complete"))
    card = kanban.add("PAINT the shed", "coder")
    server = kanban.serve()
    kanban.wait_holding(card)
    comments.add(kanban.board, card, "user", "Make it green.")
    kanban.release(card)
    wait_for((kanban.workspace(card) / "again").exists, lambda: kanban.describe(card))
    kanban.kill(server)
    kanban.serve()
    kanban.release(card)
    kanban.wait_status(card, "done")

    _, before, after, *_ = [request for request in model.requests if request.tools]
    assert places_of("Make it green.", before) == places_of("Make it green.", after) != []
    assert kanban.outcomes(card) == ["completed"]
