import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.campaign import IS_LONG
from tests.support.engine import FaultyEngine, connect
from tests.support.loopback import reserved_port
from tests.support.operator import Operator
from tests.support.repos import Repo

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ryuk's image may be out of reach, and every test removes its own containers.
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"
for name in [name for name in os.environ if name.startswith(("KANBAN_", "HERMES_"))]:
    del os.environ[name]


@pytest.fixture
def operator(tmp_path):
    """A home, and the CLI pointed at it. Needs no engine until a container lane is served."""
    with Operator(tmp_path / "home") as operator:
        yield operator


@pytest.fixture
def board(operator):
    return operator.board


@pytest.fixture(scope="session")
def engine():
    """A client of the real engine. With none running, the tests that ask for it fail."""
    with connect() as client:
        yield client


@pytest.fixture
def kanban(operator, engine):
    """An operator whose containers are cleared away afterwards."""
    operator.engine = engine
    return operator


@pytest.fixture
def faults(kanban):
    """Puts a relay between the dispatcher and the real engine, to make faults that it cannot be asked for."""
    with FaultyEngine() as relay:
        kanban.env["DOCKER_HOST"] = relay.url
        yield relay


@pytest.fixture
def port():
    """For a server that starts late or is restarted, while other tests take ports."""
    with reserved_port() as port:
        yield port


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop", {"app.txt": "one\n", ".gitignore": "*.tmp\n"})


def pytest_collection_modifyitems(config, items):
    if not IS_LONG:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
