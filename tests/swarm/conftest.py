import os
from contextlib import closing
from functools import partial

import pytest

from tests.support.lanes import LaneUnderTest
from tests.support.operator import SCRIPT, SH_IMAGE
from tests.support.swarm import ON_SWARM, LiveFile, two_nodes


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs them all, in turn, so that there is one Swarm."""
    for item in items:
        if "swarm" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("swarm"))


@pytest.fixture(scope="session")
def swarm(engine):
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("starting more engines needs root")
    with two_nodes() as swarm:
        yield swarm


@pytest.fixture
def kanban(operator, swarm):
    """Its `wait_holding` and `release` look on the nodes."""
    operator.env["DOCKER_HOST"] = swarm.url
    operator.live_workspace = partial(LiveFile, swarm, operator)
    yield operator
    for process in operator.processes:
        process.kill()
    swarm.clear(operator)


@pytest.fixture
def lane(kanban):
    keys = {"image": SH_IMAGE, "command": SCRIPT["command"], **ON_SWARM}
    with closing(LaneUnderTest(kanban, "swarm", keys)) as lane:
        yield lane


@pytest.fixture
def lane_that_we_start(lane):
    return lane
