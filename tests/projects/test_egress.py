"""What a worker can reach through the proxy."""

from kanban_docker.lanes.model import API_PORT
from tests.support.index import Index
from tests.support.loopback import web_server
from tests.support.operator import HOLD, SCRIPT, SH, SH_IMAGE
from tests.support.shop import IMAGE


def install(index):
    return f"pip install -q --retries 0 --target lib --trusted-host {index.address} -i http://{index.address}/simple pricing"


def test_pip_installs_from_an_allowed_index_and_is_refused_another_until_it_is_allowed(kanban):
    with Index() as allowed, Index() as other:
        kanban.configure({"failure_limit": 1}, py={**SCRIPT, "image": IMAGE, "allow_hosts": [allowed.address]})
        fine, refused, still_refused = (kanban.add(install(index), "py") for index in (allowed, other, other))
        kanban.drain()
        assert (kanban.workspace(fine) / "lib" / "pricing.py").exists(), kanban.describe(fine)
        assert [(run.hosts_reached, run.hosts_refused) for card in (fine, refused) for run in kanban.runs(card)] == [
            ([allowed.address], []),
            ([], [other.address]),
        ]
        assert other.paths == []
        assert kanban.json("why", refused)["cure"].endswith(f" allow {refused} {other.address}")

        kanban.run("allow", refused, other.address)
        kanban.run("unblock", still_refused)
        kanban.drain()
        assert [kanban.card(card).status for card in (refused, still_refused)] == ["done", "blocked"]

        kanban.run("allow", still_refused, other.address, "--lane")
        kanban.drain()
    assert kanban.card(still_refused).status == "done"
    assert kanban.json("lanes")[0]["allow_hosts"] == [allowed.address, other.address]


def test_a_refusal_is_readable_and_there_is_no_way_round_the_proxy(kanban):
    with Index() as index:
        kanban.configure(py={**SCRIPT, "image": IMAGE, "allow_hosts": []})
        url = f"http://{index.address}/shout"
        card = kanban.add(f"curl -s {url}; ! curl -s --noproxy '*' {url} || exit 1; cat /proc/net/route | wc -l", "py")
        kanban.drain()

    assert f"kanban-docker allow $HERMES_KANBAN_TASK {index.address}" in kanban.log(card)
    assert (kanban.card(card).status, kanban.log(card).split()[-1], index.paths) == ("done", "1", [])
    assert "host_refused" in kanban.kinds(card)


def test_a_card_on_a_lane_with_no_hosts_can_be_granted_one_even_with_only_sh(kanban):
    with Index() as index:
        kanban.configure({"failure_limit": 1}, sh=SH)
        credentials = '$(printf %s "$http_proxy" | sed "s|.*//||; s|@.*||" | base64 | tr -d "\\n")'
        request = f"GET http://{index.address}/shout HTTP/1.1\\r\\nHost: {index.address}\\r\\nProxy-Authorization: Basic {credentials}\\r\\n\\r\\n"
        card = kanban.add(
            f'(printf "{request}"; sleep 60) | nc 127.0.0.1 ${{http_proxy##*:}} > reply & [ -n "$http_proxy" ]; until grep -qs tarball reply; do sleep 0.05; done'
        )
        kanban.drain()
        kanban.run("allow", card, index.address)
        kanban.drain()

    assert (kanban.outcomes(card), kanban.containers()) == (["crashed", "completed"], [])


def test_a_host_that_setup_is_refused_is_put_down_to_setup_hosts(kanban):
    with Index() as allowed, Index() as other:
        lane = {**SCRIPT, "image": IMAGE, "setup": f"curl --fail {other.address}", "setup_hosts": [allowed.address]}
        kanban.configure({"deferral_limit": 1}, py=lane)
        card = kanban.add(lane="py")
        kanban.drain()
    assert f"refused {other.address}, which is not in setup_hosts" in kanban.json("why", card)["cause"]


def test_a_proxy_setting_that_cannot_work_holds_only_the_lanes_that_need_it(kanban):
    kanban.env |= dict.fromkeys(("https_proxy", "HTTPS_PROXY"), "socks5://127.0.0.1:1")
    kanban.configure(online={**SH, "allow_hosts": []}, sh=SH)
    waiting, other = kanban.add(lane="online"), kanban.add()
    kanban.drain()

    assert (kanban.outcomes(waiting), kanban.outcomes(other)) == ([], ["completed"])
    assert "HTTPS_PROXY is not an HTTP proxy" in kanban.json("why", waiting)["cause"]


def fetch_with_each_client(url):
    return f"""
curl -fsS {url}/curl
python3 -c 'import urllib.request; urllib.request.urlopen("{url}/python")'
node -e 'fetch("{url}/node").then(reply => process.exit(reply.ok ? 0 : 1))'
"""


def test_allowed_loopback_hosts_are_reached_and_recorded_beside_the_workers_own_servers(kanban):
    with web_server() as by_address, web_server() as by_name, web_server() as shadowed, web_server() as other:
        named = f"localhost:{by_name.server_port}"
        service = {"image": SH_IMAGE, "port": shadowed.server_port}
        service["command"] = f"httpd -f -p {shadowed.server_port} -h /etc"
        hosts = [by_address.address, named, shadowed.address]
        lane = {**SCRIPT, "image": IMAGE, "allow_hosts": hosts, "services": {"web": service}}
        kanban.configure({"failure_limit": 1}, py=lane)
        body = f"""
            touch curl python node; python3 -m http.server 8000 &
            curl -fsS --retry 60 --retry-connrefused --retry-delay 1 http://localhost:8000/curl
            curl -fsS {shadowed.url}/hosts
            curl -fsS -H "Authorization: Bearer $KANBAN_TOKEN" http://127.0.0.1:{API_PORT}/v1/card
            ! curl -sS {other.url} || exit 1
        """
        urls = (by_address.url, f"http://{named}", "http://127.0.0.1:8000")
        card = kanban.add(body + "".join(map(fetch_with_each_client, urls)), "py")
        kanban.drain()

    assert kanban.card(card).status == "done", kanban.describe(card)
    for server in (by_address, by_name):
        assert [seen.path for seen in server.requests] == ["/curl", "/python", "/node"]
    assert (shadowed.requests, other.requests) == ([], [])
    [run] = kanban.runs(card)
    assert (sorted(run.hosts_reached), run.hosts_refused) == ([by_address.address, named], [])


def test_setup_reaches_its_loopback_host_and_a_running_worker_one_that_it_is_granted(kanban):
    with web_server() as for_setup, web_server() as granted:
        setup = {"setup": f"curl -fsS {for_setup.url}/setup", "setup_hosts": [for_setup.address]}
        kanban.configure({"failure_limit": 1}, py={**SCRIPT, "image": IMAGE, "allow_hosts": [], **setup})
        body = f"! curl -s {for_setup.url} || exit 1; ! curl -s {granted.url} || exit 1\n{HOLD}"
        card = kanban.add(f"{body}until curl -fs {granted.url}; do sleep 0.1; done", "py")
        kanban.serve()
        kanban.wait_holding(card)
        kanban.run("allow", card, granted.address)
        kanban.release(card)
        kanban.wait_status(card, "done")

    assert [seen.path for seen in for_setup.requests] == ["/setup"]
    assert [run.hosts_reached for run in kanban.runs(card)] == [[granted.address]]
