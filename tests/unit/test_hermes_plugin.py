import json

from kanban_docker.guest import hermes_plugin
from tests.support.loopback import web_server


def test_a_call_whose_reply_is_cut_short_is_sent_again_with_the_same_key(monkeypatch):
    def die_once(handler):
        if len(board.requests) == 1:
            handler.start(headers={"Content-Length": 100, "Connection": "close"})
        else:
            handler.reply(json.dumps({"result": {"content": [{"text": "stored"}]}}).encode())

    with web_server() as board:
        board.script = die_once
        monkeypatch.setenv("KANBAN_MCP_URL", board.url)
        assert hermes_plugin._handler("kanban_comment")({"body": "hello"}) == "stored"
    first, second = (request.headers["Idempotency-Key"] for request in board.requests)
    assert first == second
