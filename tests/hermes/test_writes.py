"""No committed write is lost, although Hermes lets go of its file locks after each commit."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from kanban_docker.board.store import Board
from tests.support.hermes import Hermes
from tests.support.operator import Operator
from tests.support.waiting import wait_for


def comments_on_disk(hermes, card):
    """As a newcomer finds them, after checking the file."""
    with Hermes(hermes.home) as newcomer:
        assert newcomer.ask("sql", "PRAGMA integrity_check") == [["ok"]]
        return [comment["body"] for comment in newcomer.ask("call", "list_comments", card)]


def test_a_lasting_hermes_connection_and_our_short_commands_lose_none_of_1000_writes(hermes, ours):
    card = hermes.ask("call", "create_task", title="ledger")

    def theirs(number):
        hermes.ask("call", "add_comment", card, "hermes", f"theirs {number}")

    def mine(number):
        ours.run("comment", card, f"mine {number}")

    def committed(number):
        return hermes.ask("sql", "SELECT 1 FROM task_comments WHERE body = ?", f"mine {number}")

    with ThreadPoolExecutor(1) as pool:
        for number in range(500):
            command = pool.submit(mine, number)
            # Hermes writes while our command starts, or just as it closes the file, or after it has gone.
            while number % 3 == 1 and not (command.done() or committed(number)):
                pass
            if number % 3 == 2:
                command.result()
            theirs(number)
            command.result()

    found = comments_on_disk(hermes, card)
    assert sorted(found) == sorted(f"{side} {number}" for side in ("theirs", "mine") for number in range(500))
    assert [comment["body"] for comment in ours.json("show", card)["comments"]] == found


def test_our_commands_never_delete_the_wal_even_when_they_seem_to_be_alone(hermes, ours):
    """A recent SQLite can tell by itself that Hermes is still there, so the test above does not prove this."""
    card = ours.create()
    assert (hermes.home / "kanban.db-wal").stat().st_size > 0
    assert hermes.status(card) == "ready"


def test_while_we_serve_even_hermes_own_short_commands_cannot_delete_the_live_wal(hermes):
    card = hermes.ask("call", "create_task", title="ledger")
    with Operator(hermes.home) as operator:
        operator.serve()
        operator.board.close()  # Only `serve` may stand between Hermes and the loss.
        try:
            for number in range(3):
                hermes.ask("call", "add_comment", card, "hermes", f"lasting {number}")
                hermes.typed("comment", card, f"short {number}")
            found = comments_on_disk(hermes, card)
        finally:
            operator.board = Board(operator.paths)

    assert found == [f"{side} {number}" for number in range(3) for side in ("lasting", "short")]


def test_serve_uses_one_sqlite_library_only(operator, hermes):
    server = operator.serve()
    stray = hermes.create("--assignee", "nobody")
    wait_for(lambda: "skipped_nonspawnable" in operator.kinds(stray))

    loaded = [region.path for region in psutil.Process(server.pid).memory_maps()]
    assert any("apsw" in path for path in loaded)
    assert not any("_sqlite3" in path for path in loaded)
