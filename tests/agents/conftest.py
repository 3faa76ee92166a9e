import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def model(kanban):
    with ModelServer() as server:
        kanban.env["MODEL_KEY"] = server.key = "made-up-model-key-0123456789abcdef"
        server.lane = lambda agent, **keys: {"agent": agent, "model_url": server.url, "model_key": "MODEL_KEY", **keys}
        yield server
