import asyncio
import io
import json
import os
import re
import socket
import subprocess
import sys
import zipfile
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kanban_docker.errors import Invalid
from kanban_docker.guest.relay import LOOPBACK_PATH
from kanban_docker.lanes.hosts import loopback_targets, parse_rule, parse_target
from kanban_docker.proxy import connect, egress
from kanban_docker.proxy.upstream import Upstream
from tests.support.loopback import background_loop, dead_port, make_certificate, relaying, unix_listener, web_server
from tests.support.waiting import wait_for

CREDENTIALS = f"Proxy-Authorization: Basic {b64encode(b'run:good').decode()}\r\n"


class Rig:
    """The policy, the resolver, and a worker's view of the proxy through the relay."""

    def __init__(self, folder):
        self.folder, self.allowed, self.records, self.lookups, self.names = folder, [], [], [], {}

    def rules(self, token):
        return [parse_rule(text) for text in self.allowed] if token == "good" else None

    def loopback_hosts(self, token):
        return loopback_targets(self.rules(token) or ())

    def record(self, token, host_port, allowed):
        self.records.append((host_port, allowed))

    def cure(self, token, needed):
        return f"An operator can run: kanban-docker allow $HERMES_KANBAN_TASK {needed}"

    async def resolve(self, name):
        self.lookups.append(name)
        if name not in self.names:
            raise socket.gaierror("no such name")
        return [ip_address(address) for address in self.names[name]]

    def connect(self, text=""):
        connection = socket.create_connection(("127.0.0.1", self.port), 10)
        connection.sendall(text.encode())
        return connection

    def ask(self, line, headers=CREDENTIALS, body=""):
        with self.connect(f"{line} HTTP/1.1\r\nHost: other.example.com\r\n{headers}\r\n{body}") as connection:
            return read_all(connection)

    def run(self, *command, **env):
        proxy = f"http://run:good@127.0.0.1:{self.port}"
        env |= {"PATH": os.environ["PATH"], "HOME": str(self.folder), "http_proxy": proxy, "https_proxy": proxy}
        env |= {"PIP_CONFIG_FILE": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True, timeout=60)
        return done.stdout + done.stderr


def read_all(connection):
    with connection.makefile("rb") as stream:
        return stream.read().decode()


@contextmanager
def proxying(folder, **environ):
    rig, path = Rig(folder), folder / "egress.sock"
    with background_loop() as run, relaying(path) as relay:
        proxy = run(egress.serve(unix_listener(path), rig, Upstream(environ), rig.resolve))
        rig.port = relay.port
        try:
            yield rig
        finally:
            run(proxy.aclose())


@pytest.fixture
def rig(tmp_path):
    with proxying(tmp_path) as rig:
        yield rig


@pytest.fixture
def site(rig):
    with web_server() as site:
        rig.allowed.append(site.address)
        yield site


@pytest.fixture
def secure_site(rig):
    with web_server(make_certificate(rig.folder)) as site:
        rig.allowed.append(site.address)
        yield site


def test_the_server_sees_the_judged_host_and_no_token(rig, site):
    name = f"a.example.com:{site.server_port}"
    rig.allowed.append(name)
    rig.names["a.example.com"] = ["127.0.0.1"]
    second = f"GET {site.url}/second HTTP/1.1\r\nHost: x\r\n\r\n"
    assert rig.ask(f"GET http://{name}?q", body=second).endswith("\r\n\r\nhello")
    [seen] = site.requests
    assert (seen.path, dict(seen.headers)) == ("/?q", {"Host": name, "Connection": "close"})
    assert rig.lookups == ["a.example.com"]
    wait_for(lambda: rig.records == [(name, True)])


@pytest.mark.parametrize(
    "line", ["CONNECT a.example.com:80", "GET http://A.example.com./", "HEAD http://a.example.com"]
)
def test_a_refusal_is_readable_recorded_and_needs_no_lookup(rig, line):
    status = rig.ask(line).splitlines()[0]
    assert status.startswith("HTTP/1.1 403 a.example.com:80 ")
    assert status.endswith("kanban-docker allow $HERMES_KANBAN_TASK a.example.com:80")
    assert (rig.records, rig.lookups) == ([("a.example.com:80", False)], [])


def test_any_request_gets_an_answer_and_none_reaches_a_server_that_is_not_allowed(rig, site):
    with web_server() as other:
        pieces = st.sampled_from([site.address, other.address, "a.example.com", "http://", *"@/\\#?:[]% \0é", "\r\n"])
        hosts = st.sampled_from([site.address, other.address])
        targets = st.tuples(hosts | pieces, st.lists(pieces, max_size=3).map("".join)).map("".join)
        headers = st.sampled_from(["", f"Host: {other.address}\r\n", "Content-Length: -1\r\n", ": \r\n"])

        @given(st.sampled_from(["GET http://", "GET ", "CONNECT ", ""]), targets, headers)
        @example("GET http://", site.address, "")
        def ask(start, target, header):
            with rig.connect(f"{start}{target} HTTP/1.1\r\nHost: x\r\n{CREDENTIALS}{header}\r\n") as connection:
                connection.shutdown(socket.SHUT_WR)
                assert re.match(r"HTTP/1\.1 (200|4\d\d) ", read_all(connection))

        ask()
    assert (bool(site.requests), other.requests) == (True, [])


def test_a_name_cannot_lead_to_unlisted_loopback(rig, site):
    rig.allowed[:] = [name := f"a.example.com:{site.server_port}"]
    rig.names["a.example.com"] = ["127.0.0.1"]
    assert f"allow $HERMES_KANBAN_TASK {site.address}" in rig.ask(f"GET http://{name}/")
    assert not site.requests


def test_of_mixed_addresses_only_the_allowed_are_kept(tmp_path):
    rig = Rig(tmp_path)
    rig.names["a.example.com"] = ["10.1.2.3", "11.1.2.3"]
    question = [parse_rule("*.example.com")], parse_target("a.example.com:443"), rig.resolve
    assert asyncio.run(connect.allowed_addresses(*question, is_proxied=False)) == [ip_address("11.1.2.3")]
    with pytest.raises(connect.NotAllowed):
        asyncio.run(connect.allowed_addresses(*question, is_proxied=True))


def test_a_missing_or_wrong_token_is_challenged(rig, site):
    for headers in (
        "",
        "Proxy-Authorization: Basic é\r\n",
        f"Proxy-Authorization: Basic {b64encode(b'run:x').decode()}\r\n",
    ):
        reply = rig.ask(f"GET {site.url}", headers)
        assert reply.startswith("HTTP/1.1 407")
        assert "Proxy-Authenticate: Basic" in reply
    assert not site.requests


def test_wrong_requests_are_refused(rig, site):
    for line in (
        "GET /",
        f"GET https://{site.address}/",
        f"GET http://me@{site.address}/",
        "CONNECT example.com",
        "\0",
    ):
        assert rig.ask(line).startswith("HTTP/1.1 400")
    for size in (70_000, 300_000):
        assert rig.ask(f"GET {site.url}", f"{CREDENTIALS}X: {'x' * size}\r\n").startswith("HTTP/1.1 431")
    assert not site.requests


def test_an_unreachable_host_is_named(rig):
    with dead_port() as port:
        rig.allowed += [f"127.0.0.1:{port}", "a.example.com"]
        assert f"502 cannot reach 127.0.0.1:{port}" in rig.ask(f"CONNECT 127.0.0.1:{port}")
    assert "no such name" in rig.ask("CONNECT a.example.com:443")


def test_a_tunnel_keeps_early_bytes_and_half_closes(rig):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rig.allowed.append(address := f"127.0.0.1:{listener.getsockname()[1]}")
        with (
            rig.connect(f"CONNECT {address} HTTP/1.0\r\n{CREDENTIALS}\r\nearly") as client,
            listener.accept()[0] as server,
        ):
            client.shutdown(socket.SHUT_WR)
            server.sendall(read_all(server).upper().encode())
            server.close()
            assert read_all(client).endswith("\r\n\r\nEARLY")


def test_connections_are_limited_and_given_back(rig, site, monkeypatch):
    monkeypatch.setattr(egress, "CONNECTIONS_PER_TOKEN", 1)
    with rig.connect(f"CONNECT {site.address} HTTP/1.0\r\n{CREDENTIALS}\r\n") as held:
        assert b" 200 " in held.recv(100)
        assert rig.ask(f"GET {site.url}").startswith("HTTP/1.1 429")
    wait_for(lambda: rig.ask(f"GET {site.url}").endswith("hello"))


def test_silent_connections_are_dropped(rig, site, monkeypatch):
    monkeypatch.setattr(egress, "IDLE_TIMEOUT", 0.05)
    assert rig.ask(f"CONNECT {site.address}").startswith("HTTP/1.1 200")
    monkeypatch.setattr(egress, "HEADER_TIMEOUT", 0.05)
    with rig.connect("GET") as connection:
        assert read_all(connection) == ""


def test_curl_uploads_and_downloads(rig, site, secure_site):
    (rig.folder / "big").write_bytes(content := os.urandom(3_000_000))
    for server in (site, secure_site):
        server.script = lambda handler: handler.reply(handler.server.requests[-1].body)
        for framing in ("X: y", "Transfer-Encoding: chunked"):
            assert not rig.run(
                "curl", "-sS", "--cacert", "test.pem", "-H", framing, "--data-binary", "@big", "-o", "back", server.url
            )
            assert (rig.folder / "back").read_bytes() == content


def test_git_answers_the_challenge(rig, secure_site):
    secure_site.script = lambda handler: handler.reply(b"a" * 40 + b"\trefs/heads/main\n")
    assert "refs/heads/main" in rig.run("git", "ls-remote", secure_site.url, GIT_SSL_CAINFO="test.pem")


def test_pip_downloads_and_shows_a_refusal(rig, secure_site):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        archive.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    page = b'<!doctype html><a href="/toy-1-py3-none-any.whl">toy</a>', 200, {"Content-Type": "text/html"}
    secure_site.script = lambda handler: handler.reply(*([wheel.getvalue()] if ".whl" in handler.path else page))
    options = "-m pip download toy --disable-pip-version-check --retries 1 --cert test.pem --index-url"
    with web_server() as other:
        output = rig.run(
            sys.executable, *options.split(), secure_site.url, "--extra-index-url", f"https://{other.address}"
        )
    assert "Successfully downloaded toy" in output
    assert f"kanban-docker allow $HERMES_KANBAN_TASK {other.address}" in output


def test_the_operators_proxy_gets_its_own_credentials(tmp_path):
    with web_server() as outer, ExitStack() as stack:
        url = f"http://me:p%40ss@{outer.address}"
        rig = stack.enter_context(proxying(tmp_path, HTTP_PROXY=url, https_proxy=url))
        rig.allowed.append("a.example.com")
        assert rig.ask("GET http://a.example.com/x").endswith("hello")
        inner = "GET /inner HTTP/1.1\r\nConnection: close\r\n\r\n"
        outer.script = lambda handler: handler.start(headers={}) if handler.command == "CONNECT" else handler.reply()
        assert rig.ask("CONNECT a.example.com:443", body=inner).endswith("hello")
        assert " 403 " in rig.ask("CONNECT b.example.com:443")
        expected = f"Basic {b64encode(b'me:p@ss').decode()}"
        assert [(seen.path, seen.headers["Proxy-Authorization"]) for seen in outer.requests] == [
            ("http://a.example.com/x", expected),
            ("a.example.com:443", expected),
            ("/inner", None),
        ]
        outer.script = lambda handler: handler.reply(status=407)
        for line in ("GET http://a.example.com/", "CONNECT a.example.com:443"):
            assert rig.ask(line).startswith("HTTP/1.1 502")


def test_a_relay_is_told_its_loopback_hosts_and_many_relays_ask_less_often(rig):
    def ask():
        return json.loads(rig.ask(f"GET {LOOPBACK_PATH}").partition("\r\n\r\n")[2])

    rig.allowed += ["127.0.0.1:5000", "localhost", "127.0.0.2:5001", "*.localhost:5002", "a.example.com:5003"]
    assert ask() == {"hosts": [["127.0.0.1", 5000], ["localhost", 80], ["localhost", 443]], "pause": 1}
    wait_for(lambda: [ask() for _ in range(20)][-1]["pause"] > 2)
    assert rig.ask(f"GET {LOOPBACK_PATH}", "").startswith("HTTP/1.1 407")


def test_no_proxy():
    upstream = Upstream(
        {"HTTPS_PROXY": "proxy.example.com:3128", "NO_PROXY": ".example.org, example.net:8443,10.0.0.0/8"}
    )
    for text in ("example.org", "a.example.org", "example.net:8443", "10.1.2.3", "127.0.0.1", "localhost"):
        assert not upstream.proxy_for("https", parse_target(text, 443))
    for text in ("badexample.org", "example.net", "192.0.2.7"):
        assert upstream.proxy_for("https", parse_target(text, 443)) == "http://proxy.example.com:3128"


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "SSL_CERT_FILE"])
def test_an_unusable_setting_is_named(name):
    with pytest.raises(Invalid, match=name):
        Upstream({name: "socks5://proxy.example.com"})


def test_the_relay_waits_for_its_socket_and_stops_when_told(tmp_path):
    path = tmp_path / "late.sock"
    with relaying(path) as relay, socket.create_connection(("127.0.0.1", relay.port), 10) as client:
        client.sendall(b"patient")
        with unix_listener(path) as listener, listener.accept()[0] as server:
            assert server.recv(100) == b"patient"
            relay.process.terminate()
            assert relay.process.wait(5) == 0
