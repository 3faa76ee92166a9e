"""Each program reads what the other wrote."""

from pathlib import Path

import pytest

from kanban_docker.board.store import Board
from kanban_docker.home import BoardPaths


@pytest.fixture(params=["hermes writes", "we write"])
def sides(request, hermes, ours):
    return (hermes, ours) if request.param == "hermes writes" else (ours, hermes)


@pytest.mark.parametrize("maker", ["hermes", "us"])
def test_cards_comments_attachments_and_links(sides, tmp_path):
    writer, reader = sides
    file = tmp_path / "résumé.bin"
    file.write_bytes(bytes(range(256)))
    parent = writer.create(title="first")
    options = ("--body", "ligne un\n二行目", "--priority", 7, "--tenant", "acme", "--skill", "sql", "--max-retries", 3)
    child = writer.create(*options, "--assignee", "sh", title="naïve ✓")
    writer.run("link", parent, child)
    writer.run("comment", child, "use\nblue", "--author", "ada")
    writer.run("attach", child, file, "--author", "ada")

    shown = reader.json("show", child)
    wanted = {"title": "naïve ✓", "body": "ligne un\n二行目", "priority": 7, "tenant": "acme", "skills": ["sql"]}
    assert shown["task"].items() >= {**wanted, "max_retries": 3, "assignee": "sh", "status": "todo"}.items()
    assert (shown["parents"], reader.json("show", parent)["children"]) == ([parent], [child])
    assert [(comment["author"], comment["body"]) for comment in shown["comments"]] == [("ada", "use\nblue")]
    assert {"created", "linked", "commented", "attached"} <= {event["kind"] for event in shown["events"]}
    [attachment] = reader.json("attachments", child)
    assert (attachment["filename"], attachment["size"], attachment["uploaded_by"]) == (file.name, 256, "ada")
    assert Path(attachment["stored_path"]).read_bytes() == file.read_bytes()

    writer.run("complete", parent, "--summary", "found the key", "--metadata", '{"door": 9}')
    assert reader.status(child) == "ready"
    assert "found the key" in reader.run("context", child).stdout
    assert reader.json("runs", parent)[0]["metadata"] == {"door": 9}
    assert reader.json("stats")["by_status"] == {"done": 1, "ready": 1}


def test_boards_and_the_current_board(sides, tmp_path):
    writer, reader = sides

    def boards():
        return {board["slug"]: board for board in reader.json("boards", "list")}

    writer.run("boards", "create", "shop", "--description", "Sells tea", "--icon", "🍵", "--color", "#0a0", "--switch")
    writer.run("boards", "rename", "shop", "Tea shop")
    writer.run("boards", "set-default-workdir", "shop", tmp_path)
    card = writer.create()

    details = {"name": "Tea shop", "description": "Sells tea", "icon": "🍵", "color": "#0a0", "is_current": True}
    assert boards()["shop"].items() >= {**details, "default_workdir": str(tmp_path), "total": 1}.items()
    assert [found["id"] for found in reader.json("list")] == [card]
    assert reader.json("--board", "default", "list") == []

    writer.run("boards", "switch", "default")
    assert reader.json("list") == []
    assert [found["id"] for found in reader.json("--board", "shop", "list")] == [card]

    writer.run("boards", "switch", "shop")
    writer.run("boards", "rm", "shop")
    assert {slug: board["is_current"] for slug, board in boards().items()} == {"default": True}


def test_the_tables_that_we_make_are_the_ones_that_hermes_makes(hermes):
    query = """
        SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name NOT LIKE 'kd_%' ORDER BY 1, 2
    """
    with Board(BoardPaths(hermes.home.with_name("other"))) as board:
        assert [list(row) for row in board.rows(query)] == hermes.ask("sql", query)


def test_columns_statuses_and_events_that_we_do_not_know_are_tolerated(kanban, hermes, ours):
    kanban.configure()
    for table in ("tasks", "task_runs", "task_events", "task_comments", "task_links", "task_attachments"):
        hermes.ask("sql", f"ALTER TABLE {table} ADD COLUMN novelty TEXT NOT NULL DEFAULT 'new'")
    odd, plain = hermes.create("--assignee", "sh"), hermes.create("--assignee", "sh", "--body", "true")
    child = ours.create("--assignee", "sh", "--parent", odd)
    hermes.ask("sql", "UPDATE tasks SET status = 'pondering' WHERE id = ?", odd)
    hermes.ask("sql", "UPDATE tasks SET novelty = 'kept'")
    for card in (odd, plain):
        for payload in ('{"depth": 3}', "[1, 2]", "not JSON", None):
            insert = "INSERT INTO task_events (task_id, kind, payload, created_at) VALUES (?, 'mused', ?, 1)"
            hermes.ask("sql", insert, card, payload)
    ours.run("comment", plain, "hello")

    kanban.drain()

    assert [ours.status(card) for card in (odd, plain, child)] == ["pondering", "done", "todo"]
    for words in (["list"], ["stats"], ["assignees"], ["boards"], ["show", odd], ["why", odd]):
        assert "pondering" in ours.run(*words).stdout.lower(), words
    assert ours.run("show", plain).stdout.count("mused") == 4
    assert ours.json("diagnostics") == []
    assert "it is pondering" in ours.run("complete", odd, status=1).stderr
    ours.run("archive", odd)
    assert hermes.ask("sql", "SELECT DISTINCT novelty FROM tasks") == [["kept"]]
