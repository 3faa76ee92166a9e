"""An allowed loopback host, from a job on another node."""

from tests.support.loopback import web_server
from tests.support.swarm import ON_NODE, SWARM_PY


def test_an_allowed_loopback_host_is_the_dispatchers(kanban):
    with web_server() as server:
        kanban.configure({"failure_limit": 1}, py={**SWARM_PY, **ON_NODE, "allow_hosts": [server.address]})
        card = kanban.add(f"""python3 -c 'import urllib.request as u; u.urlopen("{server.url}")'""", "py")
        kanban.drain()

    assert [(run.outcome, run.hosts_reached) for run in kanban.runs(card)] == [("completed", [server.address])]
