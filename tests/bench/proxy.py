"""The model proxy of a real `serve`, with a real run's token, against calling the provider directly."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kanban_docker.board import claims
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.lanes.model import Lane
from kanban_docker.runtimes.registry import Runtimes
from tests.bench.containers import CLOCK, clock_of, lane, since
from tests.bench.measuring import operator, scaled, side_by_side
from tests.support.loopback import relaying
from tests.support.model_server import ModelServer, Tool
from tests.support.waiting import wait_for


class Provider(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        pieces = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["max_tokens"]
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for event in [b'data: {"text": "word"}\n\n'] * pieces + [b'data: {"usage": {"output_tokens": 1}}\n\n', b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            time.sleep(0.05 * bool(event))


def ask(connection, token, kilobytes=1, pieces=1):
    body = {
        "model": "m",
        "max_tokens": pieces,
        "stream": True,
        "messages": [{"role": "user", "content": "word " * 200}] * kilobytes,
    }
    content, started = json.dumps(body).encode(), time.perf_counter()
    connection.request("POST", "/v1/messages", content, {"x-api-key": token})
    reply = connection.getresponse()
    reply.read(1)
    assert reply.status == 200, reply.read()
    return reply, (time.perf_counter() - started) * 1000


def first_byte(connection, token, kilobytes):
    reply, taken = ask(connection, token, kilobytes)
    reply.read()
    return taken


def agents_token(kanban, url):
    """Of a run that is claimed as an agent's but has no container, so that only the proxy is measured."""
    spec = Lane(agent="claude-code", model_url=url, model_key="KEY").spec.to_json()
    with kanban.board.write():
        claim = claims.take(
            kanban.board, kanban.add(lane="agent"), claims.NewRun("agent", "manual", spec, "/", 0, None, 900, True)
        )
        claims.mark_started(kanban.board, claim, None, None, time.time())
    return Credentials(kanban.board, Runtimes(kanban.board)).token(claim)


def agents_start():
    with operator() as kanban, ModelServer() as model:
        kanban.env["KEY"] = model.key = "made-up-model-key-0123456789"
        kanban.configure(coder={"agent": "claude-code", "model_url": model.url, "model_key": "KEY"})
        model.script("", Tool("kanban_complete", {"summary": "done"}))
        kanban.serve()

        def turn():
            before, stored = len(model.requests), time.time()
            card = kanban.add("Finish at once.", "coder")
            wait_for(lambda: len(model.requests) > before, lambda: kanban.describe(card))
            asked = time.time()
            kanban.wait_status(card, "done")
            wait_for(lambda: not kanban.containers())
            return (asked - stored) * 1000, (
                claims.get(kanban.board, kanban.runs(card)[0].id).started_at - stored
            ) * 1000

        asked, started = map(statistics.median, zip(*[turn() for _ in range(scaled(5) + 1)][1:], strict=True))
    yield "A stored card to Claude Code's first model request", asked, started, "to its container's start"


def run():
    yield from streams()
    yield from agents_start()


def streams():
    with operator() as kanban, ExitStack() as stack:
        provider = stack.enter_context(subprocess.Popen([sys.executable, "-m", __name__], stdout=subprocess.PIPE))
        stack.callback(provider.kill)
        port = int(provider.stdout.readline())
        kanban.configure(clock=lane(*CLOCK))
        kanban.env["KEY"] = "made-up-model-key-0123456789"
        kanban.serve()
        relay = stack.enter_context(relaying(kanban.paths.model_socket))
        tokens = [agents_token(kanban, f"http://127.0.0.1:{port}") for _ in range(50)]
        direct, proxied = HTTPConnection("127.0.0.1", port), HTTPConnection("127.0.0.1", relay.port)
        for size in (1, 100):
            ours, theirs = side_by_side(
                *(lambda via=via, size=size: first_byte(via, tokens[0], size) for via in (proxied, direct)), rounds=60
            )
            yield f"Added to a model's first streamed byte, {size} kB request", ours - theirs, None, ""

        def start():
            return side_by_side(lambda: since(lambda: clock_of(kanban, kanban.add(lane="clock"))), rounds=15)[0]

        quiet = start()
        open_streams = [ask(HTTPConnection("127.0.0.1", relay.port), token, pieces=1000) for token in tokens]
        yield f"A card's start beside {len(open_streams)} streams of 20 events a second", start(), quiet, "with none"


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    print(server.server_port, flush=True)
    server.serve_forever()
