"""Who the dashboard lets in, and what it makes of bad input. Its pages are tested in tests/browser."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from kanban_docker.board import attachments, lifecycle, sessions
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.server.addresses import parse_public_url
from kanban_docker.server.dashboard import metrics, tickets
from kanban_docker.server.dashboard.auth import SESSION_HEADER
from kanban_docker.server.dashboard.site import Site
from tests.support.dashboard import signed_in, stranger
from tests.support.lanes import call, listen
from tests.support.loopback import make_certificate
from tests.support.operator import Operator
from tests.support.waiting import wait_for

PUBLIC = "https://board.example.com"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Operator(tmp_path_factory.mktemp("dashboard") / "home") as operator:
        operator.configure(remote={"runtime": "pull"})
        operator.url = listen(operator, "--public-url", PUBLIC)[1]
        yield operator


@pytest.fixture
def client(served):
    with signed_in(served, served.url) as client:
        yield client


@pytest.fixture
def nobody(served):
    with stranger(served.url) as client:
        yield client


@pytest.fixture
def card(served):
    return served.add(lane="elsewhere", title="a private title")


def test_nothing_of_the_board_is_served_without_signing_in(served, nobody, card):
    file = attachments.add(served.board, card, "notes.txt", b"private", "worker")
    own = [f"/cards/{card}{rest}" for rest in ("", "/review", "/log", f"/attachments/{file.id}")]
    for path in [
        "/",
        "/report",
        "/graph",
        "/diagnostics",
        "/new",
        "/metrics",
        "/nowhere",
        f"/changes?log={card}",
        *own,
    ]:
        reply = nobody.get(path, headers={"Accept": "text/html"})
        assert (reply.status_code, "private" in reply.text) == (401, False), path
    assert nobody.post(f"/cards/{card}/archive", json={}).status_code == 401
    assert nobody.get(f"/static/..%2Fcards%2F{card}").status_code == 404
    assert nobody.get("/healthz").json() == {"status": "ok"}


def test_a_link_works_once_and_only_hashes_are_stored(served, nobody):
    address, _, secret = served.run("dashboard", "--name", "reviewer").stdout.strip().partition("#")
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: nobody.post("/sign-in", json={"secret": secret}), range(4)))

    assert address == f"{PUBLIC}/sign-in"
    assert sorted(reply.status_code for reply in replies) == [200, 403, 403, 403]
    [granted] = [reply for reply in replies if reply.is_success]
    assert "set-cookie" not in granted.headers
    nobody.headers[SESSION_HEADER] = session = granted.json()["session"]
    stored = b"".join(path.read_bytes() for path in served.home.glob("kanban.db*"))
    assert not any(each.encode() in stored for each in (secret, session))
    assert nobody.get("/").status_code == 200
    served.run("dashboard", "revoke", "reviewer")
    assert nobody.get("/").status_code == 401
    assert "dashboard list" in served.refused("dashboard", "revoke", "reviewer")


def test_links_and_sign_ins_expire(served, nobody):
    def aged(kind):
        with Board(served.paths, lambda: time.time() - sessions.LIFETIMES[kind]) as earlier:
            return sessions.issue(earlier, kind, "late")

    assert "has expired" in nobody.post("/sign-in", json={"secret": aged("link")}).json()["error"]
    assert nobody.get("/", headers={SESSION_HEADER: aged("browser")}).status_code == 401


def test_no_other_token_is_an_operators_and_an_operators_is_no_workers(served, client, nobody):
    card, lane_token = served.add(lane="remote"), served.json("token", "create", "remote")["token"]
    run_token = call(served.url, lane_token, "claims").json()["token"]
    scraper = served.run("dashboard", "metrics-token").stdout.strip()
    own = client.headers[SESSION_HEADER]

    for token in (lane_token, run_token, scraper):
        headers = {"Authorization": f"Bearer {token}", SESSION_HEADER: token}
        assert nobody.post(f"/cards/{card}/stop", json={}, headers=headers).status_code == 401
        assert nobody.post("/sign-in", json={"secret": token}).status_code == 403
        assert nobody.get("/metrics", headers=headers).status_code == (200 if token == scraper else 401)
    assert client.post("/v1/claims", headers={"Authorization": f"Bearer {own}"}).status_code == 401
    assert "a worker cannot" in served.refused("dashboard", env={**served.env, "HERMES_KANBAN_RUN_ID": "1"})
    assert served.card(card).status == "running"

    with httpx.Client(
        transport=httpx.HTTPTransport(uds=str(served.paths.socket)), base_url="http://localhost"
    ) as inside:
        assert inside.get("/", headers={SESSION_HEADER: own}).status_code == 401
        assert inside.get("/sign-in", headers={"Authorization": f"Bearer {run_token}"}).status_code == 404


def test_a_request_from_another_page_changes_nothing(served, client, card):
    for origin in ("https://other.example.com", "http://127.0.0.1:1", "null", ""):
        assert client.post(f"/cards/{card}/archive", json={}, headers={"Origin": origin}).status_code == 403
    assert client.post(f"/cards/{card}/archive", data={"a": "form"}).status_code == 415
    assert client.get(f"/cards/{card}/archive").status_code == 405
    del client.headers["Origin"]
    assert client.post(f"/cards/{card}/archive", json={}).status_code == 403
    assert served.card(card).status == "ready"
    assert client.post(f"/cards/{card}/archive", json={}, headers={"Origin": PUBLIC}).status_code == 200


def test_only_known_host_names_are_served(client):
    names = {"other.example.com": 421, "localhost.example.com:80": 421, "board.example.com": 200, "[::1]:80": 200}
    assert {name: client.get("/sign-in", headers={"Host": name}).status_code for name in names} == names


def test_a_secret_that_was_kept_in_a_cookie_is_no_session(served, nobody, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(sessions._PREFIXES, "browser", "kdd_")
        secret = sessions.issue(served.board, "browser", "earlier")
    assert nobody.get("/", headers={SESSION_HEADER: secret}).status_code == 401


def test_a_ticket_opens_one_file_until_its_session_ends(served, nobody, card):
    first, second = (attachments.add(served.board, card, name, b"private", "worker") for name in "ab")
    with signed_in(served, served.url, "ticket holder") as client:
        link = re.search(rf'"(/cards/{card}/attachments/{first.id}\?[^"]+)"', client.get(f"/cards/{card}").text)[1]
    ticket = link.partition("?")[2]

    assert nobody.get(link).content == b"private"
    for other in ("/", f"/cards/{card}", f"/cards/{card}/attachments/{second.id}", "/metrics"):
        assert nobody.get(f"{other}?{ticket}").status_code == 401
    assert nobody.post(f"/cards/{card}/archive?{ticket}", json={}).status_code == 401
    assert nobody.get(link.replace(".", ".9", 1)).status_code == 401
    served.run("dashboard", "revoke", "ticket holder")
    assert nobody.get(link).status_code == 401


def test_a_ticket_expires(served):
    now = [time.time()]
    with Board(served.paths, lambda: now[0]) as board:
        issuer, session = tickets.Tickets(board), sessions.find(board, "browser", sessions.issue(board, "browser", "a"))
        ticket = issuer.add_to(session, "/a%20file").partition("ticket=")[2]
        assert issuer.admits("/a file", ticket)
        now[0] += tickets.LIFETIME + 1
        assert not issuer.admits("/a file", ticket)


def test_attachments_are_inert_and_only_come_from_the_boards_folder(served, client, card):
    file = attachments.add(served.board, card, 'dräwing".svg', b"<svg onload='alert(1)'/>", "worker")
    reply = client.get(f"/cards/{card}/attachments/{file.id}")
    assert (reply.headers["content-type"], reply.headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert reply.headers["content-disposition"].startswith("attachment;")
    assert reply.headers["content-security-policy"].startswith("sandbox")
    assert "script-src 'self';" in client.get("/").headers["content-security-policy"]

    with served.board.write():
        served.board.update("task_attachments", {"id": file.id}, stored_path=str(served.home / "lanes.toml"))
    assert client.get(f"/cards/{card}/attachments/{file.id}").status_code == 404


def test_an_approval_must_name_the_work_as_it_now_is(served, client, card):
    lifecycle.block(served.board, card, "review-required: look")
    assert client.post(f"/cards/{card}/approve", json={"commit": ""}).status_code == 400
    assert "Look again" in client.post(f"/cards/{card}/approve", json={"commit": "0" * 40}).json()["error"]
    shown = client.get(f"/cards/{card}/review").text.partition('name="commit" value="')[2].partition('"')[0]
    assert client.post(f"/cards/{card}/approve", json={"commit": shown}).status_code == 200
    assert [finding.author for finding in served.whole(card).judgements] == ["maintainer"]


def test_the_log_comes_in_whole_characters_and_bounded_pieces(served, client, card):
    def news(**place):
        return client.get("/changes", params={"log": card, **place}).json()["log"]

    log = served.paths.log(card)
    log.parent.mkdir(exist_ok=True)
    log.write_bytes("a€".encode()[:-1])
    first = news()
    log.write_bytes("a€\x1b[31mb\x1b[".encode())
    assert (first["text"], news(size=first["size"], after=first["after"])["text"]) == ("a", "€b")
    log.write_bytes(b"x" * 2**20 + b"end")
    last = news()
    assert (last["is_cut"], last["text"][-3:], len(last["text"]) < 2**18) == (True, "end", True)


def test_a_log_can_be_downloaded_while_it_grows(served, client, card):
    log = served.paths.log(card)
    log.parent.mkdir(exist_ok=True)
    log.write_bytes(start := b"x" * 20_000_000)  # More than sockets hold, so the server has yet to read its end.
    with client.stream("GET", f"/cards/{card}/log") as reply, open(log, "ab", buffering=0) as file:
        file.write(b"more")
        assert reply.read() in (start, start + b"more")
    assert reply.headers["content-disposition"].startswith("attachment;")


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/cards", '{"title": " "}', "title is empty"),
        ("/cards", '{"title": "x", "parents": "t_nothing"}', "no card 't_nothing'"),
        ("/cards", '{"title": "x", "max_runtime": "soon"}', "Write it like 90s"),
        ("/cards", '{"title": "x", "priority": "high"}', "riority"),
        ("/cards", '{"title": "x", "priority": 99999999999999999999}', "too large"),
        ("/cards", '{"title": "x", "workspace": "dir:/"}', "orkspace"),
        ("/cards", '{"title": "\\ud800"}', "valid"),
        ("/cards", "{", "JSON"),
        ("/cards/t_nothing/comment", '{"text": "x"}', "no card"),
        ("/cards/{card}/allow", '{"host": "not a host"}', "not a host"),
        ("/cards/{card}/land", "{}", "has no commits"),
        ("/cards/land", "{}", "ready to land"),
        ("/cards/{card}/recheck", "{}", "no finished run"),
        ("/cards/t_nothing/rerun", "{}", "no card"),
        ("/cards/{card}/unblock", "{}", "ready already"),
        ("/sign-in", '{"secret": "' + "x" * 2000 + '"}', "over the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_explained(client, card, path, body, words):
    reply = client.post(path.format(card=card), content=body, headers={"Content-Type": "application/json"})
    assert reply.is_client_error
    assert words in reply.json()["error"]


def test_a_report_since_no_time_names_the_cure(client):
    reply = client.get("/report", params={"since": "soon"})
    assert (reply.status_code, "18:00" in reply.json()["error"]) == (400, True)


def test_a_form_sent_twice_makes_one_card(client):
    form = {"title": "once", "key": "dashboard-1"}
    assert client.post("/cards", json=form).json()["go"] == client.post("/cards", json=form).json()["go"]


def test_metrics_follow_the_board(served, client):
    def scrape():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    before, odd = scrape(), 'a "lane"'
    lifecycle.block(served.board, asking := served.add(lane=odd), "review-required: look")
    wait_for(lambda: served.whole(asking).awaiting_review)  # The dispatcher's next pass stores its stage.
    lifecycle.complete(served.board, served.add(lane=odd), summary="done")
    after = scrape()

    assert after["kanban_cards", odd, "blocked"] == after["kanban_runs_total", odd, "completed"] == 1
    assert after["kanban_cards_needing_person", "review"] == before["kanban_cards_needing_person", "review"] + 1
    assert after["kanban_cards_needing_person", "unblock"] == before["kanban_cards_needing_person", "unblock"]


def test_health_fails_while_the_dispatcher_finishes_no_pass(board, monkeypatch):
    passes = []
    site = Site(board.paths, None, lambda: len(passes), threading.Event(), set(), None)
    monkeypatch.setattr(metrics, "_STALLED", 0.5)
    wait_for(lambda: metrics.health(site).status_code == 503)
    passes.append("one")
    assert metrics.health(site).status_code == 200


def test_signing_in_over_tls(operator, tmp_path):
    operator.configure(remote={"runtime": "pull"})
    _, url = listen(operator, "--tls-cert", make_certificate(tmp_path))
    with signed_in(operator, url) as client:
        assert client.post("/cards", json={"title": "over TLS"}).status_code == 200


def test_a_link_needs_a_dispatcher_that_listens(operator):
    operator.configure(remote={"runtime": "pull"})
    operator.kill(listen(operator)[0])
    assert "serve --listen" in operator.refused("dashboard")
    operator.serve()
    assert "serve --listen" in operator.refused("dashboard")


def test_a_public_url_is_an_origin_that_is_safe_to_sign_in_to():
    assert parse_public_url(" HTTPS://Board.Example.com:443/ ") == PUBLIC
    assert parse_public_url("http://[::1]:8080") == "http://[::1]:8080"
    for text in ("board.example.com", f"{PUBLIC}/board", f"{PUBLIC}:99999", "http://board.example.com"):
        with pytest.raises(Invalid, match="https"):
            parse_public_url(text)
