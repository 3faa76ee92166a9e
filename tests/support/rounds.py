"""One card's life with a real agent: two steers, a review, a second round, and a late comment. For any runtime."""

import json

from kanban_docker.board import comments
from kanban_docker.operations import steering
from kanban_docker.operations.actors import Actor
from tests.support.model_server import Shell, Silence, Tool
from tests.support.operator import HOLD
from tests.support.waiting import wait_for

COMPLETE = Tool("kanban_complete", {"summary": "all done"})


def said(request):
    return json.dumps(request.turns)


def steer(kanban, model, card, words):
    """Steer a card's agent, and return its next request."""
    before = len(model.requests)
    steering.steer(kanban.board, Actor("user"), card, words)
    return wait_for(lambda: model.requests[before:], lambda: kanban.describe(card))[0]


def steer_and_resume(kanban, model, repo, lane):
    """Run the card, with `serve` killed between its rounds, and check all that its agent and its reviewer were sent."""
    kanban.configure(coder={**lane, "repo": str(repo.path), "reviewer": ["critic", "human"]}, critic=lane)
    edit = Shell("echo twoo >> app.txt # PRIVATE-REASON")
    model.script("SPELL", Silence(), edit, Shell(f"({HOLD})"), Shell("rm holding"), COMPLETE, role="worker")

    def complete_too_soon(_):
        comments.add(kanban.board, card, "user", "One more thing.")
        return Tool("kanban_complete", {"summary": "too soon"})

    model.script("SPELL", Shell("sed -i s/twoo/two/ app.txt"), complete_too_soon, COMPLETE, role="worker")
    look = Shell("cat $(find /kanban/out /kanban/in $HOME -type f) | grep -ac 'PRIVATE.REASO[N]' | sed s/^/FOUND-/")
    model.script("SPELL", look, Tool("kanban_block", {"reason": "ask a person"}), role="reviewer")
    card = kanban.add("SPELL the next number", "coder")
    server = kanban.serve()

    wait_for(lambda: model.requests, lambda: kanban.describe(card))
    after_thinking = said(steer(kanban, model, card, "Be brief."))
    assert (after_thinking.count("SPELL the next number"), after_thinking.count("Be brief.")) == (1, 1)
    kanban.wait_holding(card)
    after_command = said(steer(kanban, model, card, "Use lower case."))
    assert (after_command.count("Be brief."), after_command.count("Use lower case.")) == (1, 1)
    assert "PRIVATE-REASON" in after_command

    wait_for(lambda: kanban.whole(card).awaiting_review, lambda: kanban.describe(card))
    assert (kanban.outcomes(card), kanban.kinds(card).count("interrupted")) == (["completed", "blocked"], 2)
    reviews = [request for request in model.requests if request.role == "reviewer"]
    assert "FOUND-0" in "".join(reviews[-1].results)
    assert not any("PRIVATE-REASON" in json.dumps(request.body) for request in reviews)

    kanban.kill(server)
    kanban.configure(coder={**lane, "repo": str(repo.path)})
    repo.commit({"other.txt": "the base moves\n"})
    kanban.run("review", "request-changes", card, "one o too many")
    before = len(model.requests)
    kanban.drain()

    second_round = said(model.requests[before])
    once = ("SPELL the next number", "Be brief.", "Use lower case.", "one o too many")
    assert {words: second_round.count(words) for words in once} == dict.fromkeys(once, 1)
    assert "PRIVATE-REASON" in second_round
    assert repo.tip("main")[:12] in second_round
    assert kanban.kinds(card).count("session_resumed") == 1
    assert repo.show(f"kanban/{card}", "app.txt") == "one\ntwo"
    after_verdict = next(request for request in model.requests[before:] if "One more thing." in said(request))
    assert "One more thing." in after_verdict.results[-1]
    assert (kanban.runs(card)[-1].summary, kanban.card(card).status) == ("all done", "done")
