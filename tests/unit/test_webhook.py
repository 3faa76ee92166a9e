"""Notices of cards that need a person, sent to a server on loopback."""

import json

import pytest

from kanban_docker.board import events, lifecycle
from tests.support.lanes import listen
from tests.support.loopback import make_certificate, web_server
from tests.support.waiting import wait_for

IDLE = {"runtime": "pull"}


@pytest.fixture
def chat(operator):
    def answer(handler):
        status = 503 if handler.path in server.down else server.status
        server.calls.append((status, json.loads(server.requests[-1].body)))
        handler.reply(status=status)

    with web_server() as server:
        server.calls, server.status, server.script = [], 200, answer
        server.down = set()
        server.accepted = lambda: [message["kanban"]["task_id"] for status, message in server.calls if status == 200]
        operator.env["KANBAN_WEBHOOK_URL"] = f"{server.url}/made-up-secret"
        operator.configure(idle=IDLE)
        yield server


def blocked(operator, reason="a question", **fields):
    return lifecycle.block(operator.board, operator.add(lane="idle", **fields), reason).id


def test_only_new_needs_are_told_and_a_workers_words_stay_text(operator, chat):
    blocked(operator, "from before there was a webhook")
    _, url = listen(operator)
    lifecycle.complete(operator.board, operator.add(lane="idle"))
    review = blocked(operator, "review-required: ``` <https://example.com|click> @here", title="<!channel> & co")
    misspelt = operator.add(lane="idel")
    wait_for(lambda: len(chat.calls) >= 2, operator.said)

    assert chat.accepted() == [review, misspelt]
    headline, quoted, rest = chat.calls[0][1]["text"].split("```")
    assert (headline, rest) == (f"Awaiting review: <{url}/cards/{review}|{review}> on board default\n", "")
    assert "&lt;!channel&gt; &amp; co" in quoted
    assert not any(live in quoted for live in ("<", "@here"))


def test_notices_outlive_an_outage_and_a_kill_and_are_not_repeated(operator, chat):
    dispatcher, told = operator.serve(), blocked(operator)
    wait_for(chat.accepted, operator.said)
    chat.down.add("/made-up-secret")  # For good, since a call may outlive the dispatcher that made it.
    pending = blocked(operator)
    wait_for(lambda: len(chat.calls) >= 3, operator.said)
    operator.kill(dispatcher)
    lifecycle.unblock(operator.board, blocked(operator, "answered before anyone could be told"))
    meanwhile = blocked(operator)
    operator.env["KANBAN_WEBHOOK_URL"] += "-mended"
    operator.serve()

    wait_for(lambda: meanwhile in chat.accepted(), operator.said)
    assert chat.accepted() == [told, pending, meanwhile]


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (404, 1)])
def test_tries_are_bounded_and_the_url_stays_secret(operator, chat, status, tries):
    operator.configure({"deferral_limit": 3}, idle=IDLE)
    chat.status = status
    operator.serve()
    lost = blocked(operator)
    wait_for(lambda: "notice_failed" in operator.kinds(lost), operator.said)
    assert len(chat.calls) == tries

    chat.status = 200
    later = blocked(operator)
    assert wait_for(chat.accepted, operator.said) == [later]
    assert f"answered {status}" in operator.said()
    assert "made-up-secret" not in operator.said() + str(operator.whole(lost))


def test_a_dispatcher_that_ends_when_idle_tells_of_its_last_card(operator, chat):
    operator.configure({"failure_limit": 1}, local={"runtime": "process", "command": "exit 3"})
    card = operator.add(lane="local")
    operator.drain()
    assert [message["text"].partition(" on ")[0] for _, message in chat.calls] == [f"Out of attempts: {card}"]


def test_accepted_commits_are_told_of_as_ready_to_land(operator, chat, repo):
    command = "echo two >> app.txt"
    operator.configure(
        local={"runtime": "process", "command": command, "on_success": "complete", "repo": str(repo.path)}
    )
    card = operator.add(lane="local")
    operator.drain()
    assert [message["text"].partition(" on ")[0] for _, message in chat.calls] == [f"Ready to land: {card}"]


@pytest.mark.parametrize("done_first", [False, True])
def test_an_approval_is_told_of_once_as_ready_to_land(operator, chat, repo, done_first):
    lane = {"runtime": "process", "command": "echo two >> app.txt", "on_success": "review", "repo": str(repo.path)}
    operator.configure(local=lane)
    card = operator.add(lane="local")
    operator.drain()
    if done_first:
        operator.run("complete", card)
        operator.drain()
    operator.run("review", "approve", card)
    operator.drain()
    assert [message["kanban"]["code"] for _, message in chat.calls] == ["awaiting_review", "awaiting_landing"]


def test_a_restart_does_not_go_over_a_long_quiet_history_again(operator, chat):
    card = operator.add(lane="idle")
    operator.serve()
    wait_for(lambda: operator.board.meta("webhook"), operator.said)
    with operator.board.write():
        for _ in range(1000):
            events.add(operator.board, card, "heartbeat")
    wait_for(lambda: operator.board.meta("webhook")["after"] >= 1000, operator.said)
    assert not chat.calls


def test_the_operators_ca_bundle_is_trusted_as_it_is_by_the_proxies(operator, tmp_path):
    operator.configure({"failure_limit": 1}, local={"runtime": "process", "command": "exit 3"})
    card, certificate = operator.add(lane="local"), make_certificate(tmp_path)
    with web_server(certificate) as server:
        operator.env |= {"KANBAN_WEBHOOK_URL": server.url, "REQUESTS_CA_BUNDLE": str(certificate)}
        operator.drain()
    assert [json.loads(seen.body)["kanban"]["task_id"] for seen in server.requests] == [card]


@pytest.mark.parametrize("url", ["chat.example.com/hook", "http://chat.example.com/hook", "https://", "https://a:b"])
def test_a_mistaken_url_is_explained(operator, url):
    refusal = operator.refused("serve", "--until-idle", env={**operator.env, "KANBAN_WEBHOOK_URL": url})
    assert "Write it like https://" in refusal
