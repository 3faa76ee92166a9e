"""A node is not sent the history and dependencies that it already has."""

import random
from pathlib import Path

from tests.support.projects import install
from tests.support.repos import steps
from tests.support.swarm import ON_NODE, ON_SWARM
from tests.support.waiting import wait_for

MEGABYTE = 2**20
DEPENDENCY = "node_modules/package0/lib0/file0.js"


def test_history_and_dependencies_cross_once_and_each_run_gets_them_as_setup_left_them(kanban, swarm, repo):
    (repo.path / "old").write_bytes(random.Random(0).randbytes(2 * MEGABYTE))
    repo.commit({})
    (repo.path / "old").unlink()
    repo.commit({})
    setup = f"{install(210, lines=500)}; cd; {install(210, 'cache', lines=500)}"
    whole = "set -e; test $(find node_modules ~/cache -type f | wc -l) = 420; git fsck"
    clean = f"{whole}; if grep -rq poison node_modules ~ || ls /kanban/parcels; then exit 1; fi"
    kanban.configure(
        coder=repo.lane(**ON_SWARM, **ON_NODE, setup=setup, check=f"if [ -e first ]; then {clean}; fi; git fsck")
    )
    dispatcher = kanban.serve()
    spoil = f"echo poison | tee -a {DEPENDENCY} ~/cache/new; rm -r node_modules/package1"
    with swarm.captured() as first_traffic:
        first = kanban.add(f"{clean}; {spoil}; touch first; kanban complete --artifact {DEPENDENCY}", "coder")
        kanban.wait_status(first, "done")
    repo.commit({"app.txt": "two\n"})
    with swarm.captured() as later_traffic:
        later = kanban.add(f"{clean}; grep two app.txt; git add -f {DEPENDENCY}", "coder")
        kanban.wait_status(later, "done")

    assert steps(kanban, first) == ["work completed", "check passed"], kanban.describe(first)
    assert Path(kanban.whole(first).attachments[0].stored_path).read_text().endswith("poison\n")
    assert repo.git("diff", "--name-only", "main", f"kanban/{later}") == DEPENDENCY
    assert len(first_traffic) > 5 * MEGABYTE > MEGABYTE > len(later_traffic)
    assert not list(kanban.paths.workspaces.glob("*/node_modules"))
    wait_for(lambda: not any(kanban.paths.overlays.glob("kanban-*")))

    [volume] = swarm.node.api.volumes({"label": kanban.label, "name": "parcels"})["Volumes"]
    assert len(list(Path(volume["Mountpoint"]).iterdir())) == 3
    dispatcher.terminate()
    wait_for(lambda: not any(Path(volume["Mountpoint"]).iterdir()))
