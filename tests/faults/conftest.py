import os

import pytest

from tests.support.own_engine import bridged_engine


@pytest.fixture
def own_engine(engine):
    """One that can be restarted and paused."""
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("starting a second engine needs root")
    with bridged_engine() as own:
        yield own
