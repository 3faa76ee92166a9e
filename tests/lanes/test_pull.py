"""Outside services that claim cards over TCP."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from testcontainers.core.container import DockerContainer

from kanban_docker.board import claims
from kanban_docker.errors import Invalid
from kanban_docker.runtimes.docker.images import shipped
from kanban_docker.server.addresses import parse_address
from tests.support.lanes import PULL_WORKER, call, listen, verdict
from tests.support.waiting import wait_for

PULL = {"runtime": "pull"}


@pytest.fixture
def token(operator):
    operator.configure(remote=PULL, other=PULL)
    return operator.run("token", "create", "remote").stdout.strip()


@pytest.fixture
def url(operator, token):
    return listen(operator)[1]


def test_a_service_in_a_container_finishes_a_card_and_loses_one_when_it_dies(kanban, token):
    kanban.configure({"claim_ttl": "1h"}, remote=PULL)
    command = ["python3", "-c", PULL_WORKER.read_text(), listen(kanban)[1], token, "/tmp"]
    with DockerContainer(shipped("worker").tag, command=command).with_kwargs(network_mode="host") as service:
        finished = kanban.add(verdict(summary="from afar"), "remote")
        kanban.wait_status(finished, "done")
        lost = kanban.add("sleep 300", "remote")
        first = wait_for(lambda: claims.active_on(kanban.board, lost), lambda: kanban.describe(lost))
        wait_for(lambda: claims.get(kanban.board, first.run_id).lease_expires > first.lease_expires)
        assert kanban.outcomes(lost) == [None]

        def is_lost_after_its_lease():  # A heartbeat that was under way may renew it once more.
            claims.amend(kanban.board, first.run_id, lease_expires=first.lease_expires - 3600)
            return kanban.card(lost).status == "ready"

        service.get_wrapped_container().kill()
        wait_for(is_lost_after_its_lease, lambda: kanban.describe(lost))

    assert kanban.runs(finished)[0].summary == "from afar"
    assert (kanban.outcomes(lost), kanban.card(lost).consecutive_failures) == (["reclaimed"], 0)


def test_long_polls_each_get_a_different_card_of_their_own_lane(operator, url, token):
    operator.add(lane="other")
    assert call(url, token, "claims?wait=0.1").status_code == 204

    with ThreadPoolExecutor(4) as pool:
        polls = [pool.submit(call, url, token, "claims?wait=50") for _ in range(4)]
        cards = [operator.add(lane="remote") for _ in polls]

    assert sorted(poll.result().json()["task"]["id"] for poll in polls) == sorted(cards)


def test_a_long_poll_gets_a_card_when_its_backoff_ends(operator, token):
    operator.configure({"retry_delay": "2s"}, remote=PULL)
    card, (_, url) = operator.add(lane="remote"), listen(operator)
    waits = {"outcome": "block", "kind": "dependency", "reason": "later"}
    call(url, call(url, token, "claims").json()["token"], "verdict", waits)

    assert call(url, token, "claims?wait=15").status_code == 200
    assert operator.outcomes(card) == ["blocked", None]


def test_a_token_is_stored_hashed_and_revoking_it_takes_its_cards_back(operator, url, token):
    card = operator.add(lane="remote")
    run_token = call(url, token, "claims").json()["token"]
    stored = b"".join(path.read_bytes() for path in operator.home.glob("kanban.db*"))
    (listed,) = operator.json("token", "list")
    assert not any(secret[-40:].encode() in stored + str(listed).encode() for secret in (token, run_token))

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(call, url, token, "claims?wait=50")
        assert f"{card} is ready" in operator.run("token", "revoke", listed["id"]).stdout

    assert waiting.result().status_code in (401, 403)
    assert call(url, token, "claims").status_code == 401
    assert call(url, run_token, "verdict", {"outcome": "complete"}).status_code == 409
    assert operator.outcomes(card) == ["reclaimed"]


def test_every_call_can_be_retried(operator, url, token):
    card, spare = operator.add(lane="remote"), operator.add(lane="remote")
    first, again = (call(url, token, "claims", key="k").json() for _ in range(2))
    assert (first["run_id"], first["token"]) == (again["run_id"], again["token"])

    assert len({call(url, first["token"], "comments", {"body": "once"}, key="c").text for _ in range(2)}) == 1
    done = {"outcome": "complete", "summary": "first"}
    assert call(url, first["token"], "verdict", done).status_code == 200
    operator.wait_status(card, "done")
    assert call(url, first["token"], "verdict", done).status_code == 200
    assert call(url, first["token"], "verdict", {**done, "summary": "second"}).status_code == 409
    assert (len(operator.whole(card).comments), operator.card(spare).status) == (1, "ready")


def test_mistaken_calls_get_a_status_and_a_reason(operator, url, token):
    card = operator.add(lane="remote")
    run_token = call(url, token, "claims").json()["token"]
    mistakes = [
        (401, "wrong", "claims", None),
        (403, run_token, "claims", None),
        (403, token, "heartbeat", None),
        (400, token, "claims?wait=soon", None),
        (400, token, "claims?wait=nan", None),
        (400, run_token, "verdict", {"outcome": "done"}),
        (400, run_token, "verdict", {"outcome": "block"}),
        (400, run_token, "verdict", {"outcome": "complete", "artifacts": ["report.txt"]}),
        (400, run_token, "comments", {"body": " "}),
        (413, run_token, "comments", {"body": "x" * (2**20 + 1)}),
        (404, run_token, "nowhere", None),
    ]
    for status, *request in mistakes:
        reply = call(url, *request)
        assert (reply.status_code, list(reply.json())) == (status, ["error"]), request[1]
    assert httpx.post(f"{url}/v1/claims", trust_env=False).headers["www-authenticate"] == "Bearer"
    assert operator.outcomes(card) == [None]


def test_the_api_describes_itself_without_a_token(url):
    with httpx.Client(base_url=url, trust_env=False) as client:
        paths, page = client.get("/openapi.json").json()["paths"], client.get("/docs").text

    assert {"/v1/claims", "/v1/heartbeat", "/v1/verdict", "/v1/card"} <= set(paths)
    assert all(word in page for word in [*paths, "Idempotency-Key", "request_review"])
    assert "://" not in page


def test_tls(operator, token, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=board -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    card = operator.add(lane="remote")
    _, url = listen(operator, "--tls-cert", certificate, "--tls-key", key)

    with httpx.Client(verify=ssl.create_default_context(cafile=certificate), trust_env=False, timeout=60) as client:
        assert url.startswith("https://")
        assert (
            client.post(f"{url}/v1/claims", headers={"Authorization": f"Bearer {token}"}).json()["task"]["id"] == card
        )
        with pytest.raises(httpx.TransportError):
            client.get(f"{url.replace('https', 'http')}/docs")


@pytest.mark.parametrize("address", ["0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "board.invalid:8080"])
def test_off_loopback_tls_is_required(address):
    # Asks the parser, so that a broken guard could still bind nothing.
    with pytest.raises(Invalid, match="without TLS"):
        parse_address(address, None, None)


def test_mistaken_addresses_and_lanes_are_explained(operator, token, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in operator.refused("serve", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert "not an address" in operator.refused("serve", "--listen", "127.0.0.1:65536")
    assert "cannot load" in operator.refused("serve", "--listen", "127.0.0.1:0", "--tls-cert", tmp_path / "none.pem")
    assert "Did you mean 'remote'?" in operator.refused("token", "create", "remoet")
    assert "no token with that id" in operator.refused("token", "revoke", "nothing")


def test_work_that_the_board_cannot_see_needs_a_new_review_after_each_run(operator, token, url):
    operator.configure(remote={**PULL, "reviewer": "human"})
    card = operator.add(lane="remote")
    for summary in ("first", "something else"):
        run_token = call(url, token, "claims?wait=30").json()["token"]
        call(url, run_token, "verdict", {"outcome": "complete", "summary": summary})
        wait_for(lambda: operator.card(card).status != "running")
        assert operator.whole(card).awaiting_review
        operator.run("review", "approve", card, *(["--follow-up", "go on"] if summary == "first" else []))

    assert operator.card(card).status == "done"
