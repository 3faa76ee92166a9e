import pytest

from kanban_docker.board.store import Board
from kanban_docker.home import BoardPaths
from tests.support.hermes import Hermes, LaterHermes, QuickCli
from tests.support.operator import Operator


@pytest.fixture
def maker():
    """Which program makes the board file. Tests parametrize this to try both."""
    return "hermes"


@pytest.fixture
def hermes(tmp_path, maker):
    with Hermes(tmp_path / "home") as hermes:
        if maker == "us":
            Board(BoardPaths(hermes.home)).close()
        hermes.run("init")
        hermes.add_profile()
        yield hermes


@pytest.fixture
def operator(hermes):
    with Operator(hermes.home) as operator:
        yield operator


@pytest.fixture
def later(operator):
    """The stand-in for a later Hermes, sweeping the board every second."""
    with LaterHermes(operator.paths.database) as later:
        yield later


@pytest.fixture
def ours(hermes):
    """Our CLI on Hermes's home. Unlike `operator`, it keeps no connection open."""
    with QuickCli(hermes.home) as cli:
        yield cli
