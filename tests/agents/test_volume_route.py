"""A real agent on the route for Docker Desktop."""

from tests.support.model_server import Shell, Tool


def test_an_agent_reaches_its_model_and_the_boards_tools_through_the_volume(kanban, model):
    kanban.env["KANBAN_SOCKET_ROUTE"] = "volume"
    kanban.configure(coder=model.lane("claude-code"))
    model.script("ROUTE", Shell('kanban comment "$KANBAN_API"'), Tool("kanban_complete", {"summary": "through"}))
    card = kanban.add("Name your ROUTE", "coder")
    kanban.drain()

    assert [run.summary for run in kanban.runs(card)] == ["through"], kanban.describe(card)
    assert kanban.whole(card).comments[0].body == "unix:///kanban/sockets/api.sock"
    assert {request.key for request in model.requests} == {model.key}
    assert kanban.containers() + kanban.engine.volumes.list(filters={"label": kanban.label}) == []
