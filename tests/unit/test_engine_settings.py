"""The operator's Docker and proxy settings, against a stand-in engine."""

import json
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kanban_docker.runtimes.docker.engine import Engine


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(404 if "/images/" in self.path else 200)
        self.end_headers()
        self.wfile.write(b'{"ApiVersion": "1.52", "message": "no such image"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        yield server
        server.shutdown()


def test_no_call_goes_through_the_operators_proxy(stand_in, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{stand_in.server_port}")  # A proxy is sent whole URLs.
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with closing(Engine()) as engine:
        engine.call(lambda api: api.info())

    assert stand_in.paths == ["/version", "/v1.52/info"]


@pytest.mark.parametrize("image", ["kanban-docker-worker", "registry.example.com/tools"], ids=["build", "pull"])
def test_a_missing_credential_helper_is_named_and_not_taken_for_an_outage(stand_in, operator, tmp_path, image):
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "gone"}))
    operator.env["DOCKER_BUILDKIT"] = "0"
    operator.configure(tools={"image": image})

    assert re.search(r"docker-credential-gone.*credsStore", operator.refused("images", "build", "tools"), re.DOTALL)
