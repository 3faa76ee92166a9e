"""Services beside a worker, and read-only mounts."""

import pytest

from tests.support.operator import HOLD, SCRIPT, SH, SH_IMAGE
from tests.support.shop import DATABASE_IMAGE
from tests.support.waiting import wait_for


def service(command, **keys):
    return {**SH, "services": {"web": {"image": SH_IMAGE, "port": 8080, "command": command, **keys}}}


LISTEN = "httpd -f -p 8080 -h /etc"


def test_a_database_that_starts_as_root_is_ready_limited_and_cut_off(kanban):
    database = {"image": DATABASE_IMAGE, "port": 5432, "memory": "300m", "env": {"GREETING": "hi"}}
    kanban.configure(py={**SCRIPT, "services": {"db": database}})
    card = kanban.add(f"""python3 -c 'import socket; socket.create_connection(("localhost", 5432))'; {HOLD}""", "py")
    kanban.run("dispatch")
    kanban.wait_holding(card)

    [found] = [
        kanban.engine.containers.get(item["Id"]) for item in kanban.containers() if item["Names"][0].endswith("-db")
    ]
    host = found.attrs["HostConfig"]
    assert (host["Memory"], host["PidsLimit"], host["PortBindings"]) == (300 * 2**20, 1024, None)
    assert (
        found.exec_run(["sh", "-c", "echo $GREETING; sed 1d /proc/net/route; ls /kanban /workspaces 2>&-"]).output
        == b"hi\n"
    )
    assert found.exec_run(["stat", "-c", "%U", "/proc/1", "/var/lib/data"]).output == b"root\npostgres\n"
    kanban.release(card)
    kanban.drain()
    assert (kanban.outcomes(card), kanban.containers()) == (["completed"], [])


@pytest.mark.parametrize(
    ("lane", "cause"),
    [
        (service("echo bad config; exit 3"), "service 'web' exited with status 3: bad config"),
        (
            service("echo thinking; sleep 600", start_timeout="1s"),
            "service 'web' did not accept connections on port 8080 within 1s: thinking",
        ),
    ],
)
def test_a_service_that_does_not_start_names_its_cause_and_uses_no_attempt(kanban, faults, lane, cause):
    kanban.configure({"failure_limit": 1, "retry_delay": "1h"}, sh=lane)
    card = kanban.add()
    faults.rule("-web/logs", "hang")  # A slow start can use up the timeout before the service has said anything.
    dispatch = kanban.start("dispatch")
    wait_for(lambda: faults.count("-web/logs"))
    [web] = [item["Id"] for item in kanban.containers() if item["Names"][0].endswith("-web")]
    wait_for(lambda: kanban.engine.api.logs(web))
    faults.resume.set()

    assert dispatch.wait(60) == 0
    assert cause in kanban.run("why", card).stdout
    assert (kanban.card(card).status, kanban.card(card).consecutive_failures, kanban.containers()) == ("ready", 0, [])


def test_a_service_that_dies_under_its_worker_has_its_log_kept(kanban):
    kanban.configure({"failure_limit": 1}, sh=service(f"echo serving; exec {LISTEN}"))
    card = kanban.add(f"[ -e go ] && exit; {HOLD} exit 1")
    kanban.serve()
    kanban.wait_holding(card)
    [web] = [item["Id"] for item in kanban.containers() if item["Names"][0].endswith("-web")]
    kanban.engine.api.kill(web)
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert "service 'web' exited with status 137: serving" in kanban.runs(card)[0].error


@pytest.mark.parametrize("call", ["create.*service-web", r"create.*-1$", "-1/logs", "DELETE.*-relay"])
def test_no_service_outlives_its_run_across_a_kill(kanban, faults, call):
    faults.rule(call, "hang")
    kanban.configure(sh=service(LISTEN))
    card = kanban.add("printf 'GET /hosts HTTP/1.0\\r\\n\\r\\n' | nc 127.0.0.1 8080 | grep -q localhost")
    server = kanban.serve()
    wait_for(lambda: faults.count(call))
    kanban.kill(server)
    assert kanban.containers(running=True)
    faults.clear()
    kanban.drain()

    assert (kanban.outcomes(card), kanban.containers()) == (["completed"], [])


def test_services_are_adopted_with_their_worker(kanban):
    kanban.configure(sh=service(LISTEN))
    card = kanban.add(f"{HOLD} printf 'GET /hosts HTTP/1.0\\r\\n\\r\\n' | nc 127.0.0.1 8080 | grep -q localhost")
    server = kanban.serve()
    kanban.wait_holding(card)
    kanban.kill(server)
    kanban.serve()
    kanban.wait_status(kanban.add(), "done")
    kanban.release(card)

    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["completed"]
    wait_for(lambda: not kanban.containers())


def test_mounts_are_read_only_and_cannot_expose_the_board(kanban, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data").chmod(0o777)
    (tmp_path / "data" / "rates").write_text("1.5\n")
    kanban.configure(sh={**SH, "mounts": [f"{tmp_path}/data:/data"]}, nosy={**SH, "mounts": [f"{tmp_path}:/data"]})
    card, nosy = kanban.add("if touch /data/new 2>/dev/null; then exit 1; fi; cat /data/rates"), kanban.add(lane="nosy")
    kanban.drain()

    assert kanban.runs(card)[0].summary == "1.5"
    assert "would expose the board's home" in kanban.run("why", nosy).stdout
