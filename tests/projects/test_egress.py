"""What a worker can reach through the proxy."""

from tests.support.index import Index
from tests.support.operator import SCRIPT, SH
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
