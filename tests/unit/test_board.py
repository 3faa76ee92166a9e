"""The board's rules, with no worker."""

import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from kanban_docker.api import Kanban
from kanban_docker.board import attachments, cards, comments, creation, details, events, lifecycle, limits, links, store
from kanban_docker.board.store import Board
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import Conflict, Invalid, KanbanError, NotFound
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import Config
from kanban_docker.operations import diagnostics
from kanban_docker.operations.claiming import claim_by_hand, pull_next
from kanban_docker.operations.explain import explain

RIVAL = """
import sys
from contextlib import suppress
from kanban_docker.board import creation
from kanban_docker.board.store import Board
from kanban_docker.operations.claiming import claim_by_hand, pull_next
from kanban_docker.errors import Conflict
from kanban_docker.home import BoardPaths, find_home
from kanban_docker.lanes.model import Config

print("ready", flush=True)
sys.stdin.read()
with Board(BoardPaths(find_home(sys.argv[1]))) as board:
    for number in range(20):
        card = creation.create(board, creation.NewCard("x", idempotency_key=f"key {number}"))
        with suppress(Conflict):
            print(claim_by_hand(board, Config(), card.id, 900).task_id)
"""


def add(board, **fields):
    return creation.create(board, creation.NewCard(**{"title": "x", **fields})).id


def test_cycles_are_refused_and_diamonds_are_not(board):
    top = add(board)
    left, right = add(board, parents=[top]), add(board, parents=[top])
    bottom = add(board, parents=[left])
    links.link(board, right, bottom)

    for parent, child in ((top, top), (left, top), (bottom, top)):
        with pytest.raises(Conflict, match="cycle"):
            links.link(board, parent, child)
    assert (links.parents(board, top), links.parents(board, bottom)) == ([], [left, right])


def test_an_idempotency_key_holds_until_its_card_is_archived(board):
    first = add(board, idempotency_key="nightly")
    lifecycle.complete(board, first)
    assert add(board, idempotency_key="nightly", title="other") == first

    lifecycle.archive(board, first)
    assert add(board, idempotency_key="nightly") != first


def test_rival_processes_on_a_new_home_make_and_claim_each_card_once(tmp_path):
    command = [sys.executable, "-c", RIVAL, tmp_path / "new"]
    rivals = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [rival.stdout.readline() for rival in rivals] == ["ready\n"] * 4
    for rival in rivals:
        rival.stdin.close()
    won = []
    for rival in rivals:
        with rival:
            won += rival.stdout.read().split()

    assert [rival.returncode for rival in rivals] == [0] * 4
    with Kanban(tmp_path / "new") as kanban:
        assert sorted(won) == sorted(card["id"] for card in kanban.list())
    assert len(won) == 20


def test_a_refused_operation_leaves_no_trace(board):
    parent, done = add(board), add(board)
    lifecycle.complete(board, done)
    before = events.last_id(board), cards.totals(board)

    with pytest.raises(NotFound):
        add(board, parents=[parent, "t_missing"])
    with pytest.raises(Conflict):
        lifecycle.complete(board, done, summary="again")

    assert (events.last_id(board), cards.totals(board)) == before
    assert (links.children(board, parent), board.value("SELECT count(*) FROM task_runs")) == ([], 0)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


EDGES = {
    "title": (limits.TITLE, lambda board, n: add(board, title="é" * n)),
    "body": (limits.BODY, lambda board, n: add(board, body="x" * n)),
    "assignee": (limits.NAME, lambda board, n: add(board, assignee="x" * n)),
    "tenant": (limits.NAME, lambda board, n: add(board, tenant="x" * n)),
    "priority": (2**63 - 1, lambda board, n: add(board, priority=n)),
    "comment": (limits.BODY, lambda board, n: comments.add(board, add(board), "me", "x" * n)),
    "summary": (limits.TEXT, lambda board, n: lifecycle.complete(board, add(board), summary="x" * n)),
    "nesting": (limits.NESTING, lambda board, n: lifecycle.complete(board, add(board), metadata=nested(n))),
    "attachment": (limits.ATTACHMENT, lambda board, n: attachments.add(board, add(board), "a", bytes(n), "me")),
}


@pytest.mark.parametrize(("limit", "attempt"), EDGES.values(), ids=EDGES)
def test_each_limit_holds_exactly_at_its_edge(board, limit, attempt):
    assert attempt(board, limit)
    with pytest.raises(Invalid):
        attempt(board, limit + 1)


def newer(path):
    with closing(apsw.Connection(str(path))) as database:
        database.execute("UPDATE kd_meta SET value = ? WHERE key = 'format'", (str(store.FORMAT_VERSION + 1),))


def someone_elses(path):
    path.unlink()
    with closing(apsw.Connection(str(path))) as database:
        database.execute("CREATE TABLE tasks (name TEXT)")


SPOILERS = {
    "text": (lambda path: path.write_text("not a database\n" * 100), "backup"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:5000]), "backup"),
    "newer": (newer, "Upgrade kanban-docker"),
    "someone else's": (someone_elses, "cannot use the board"),
}


@pytest.mark.parametrize(("spoil", "cure"), SPOILERS.values(), ids=SPOILERS)
def test_a_file_that_cannot_be_used_is_refused_untouched(operator, tmp_path, spoil, cure):
    (home := tmp_path / "spoilt").mkdir()
    operator.run("backup", file := home / "kanban.db")
    spoil(file)
    before = file.read_bytes()

    with pytest.raises(KanbanError, match=cure):
        Board(BoardPaths(home))
    assert file.read_bytes() == before


def test_only_a_board_of_an_older_hermes_is_told_to_upgrade_it(board, tmp_path):
    (home := tmp_path / "older").mkdir()
    with closing(apsw.Connection(str(home / "kanban.db"))) as database:
        database.execute(store.SCHEMA_FILE.read_text().partition("-- Our tables.")[0]).fetchall()
        database.execute("ALTER TABLE tasks DROP COLUMN max_retries")
    before = (home / "kanban.db").read_bytes()

    with pytest.raises(KanbanError, match=r"an older Hermes made it, without tasks\.max_retries\. Upgrade Hermes"):
        Board(BoardPaths(home))
    assert (home / "kanban.db").read_bytes() == before

    for sql in ("SELECT missing FROM tasks", "SELECT 1 FROM missing", "SELEKT 1", "SELECT json('{')"):
        with pytest.raises(KanbanError, match="cannot use the board") as raised:
            board.rows(sql)
        assert "hermes" not in str(raised.value).replace(str(board.paths.database), "").lower()


@pytest.mark.parametrize(
    ("minutes", "severities"),
    [(29.9, []), (30, ["warning"]), (59.9, ["warning"]), (60, ["error"]), (179.9, ["error"]), (180, ["critical"])],
)
def test_a_stranded_card_grows_more_severe_from_when_it_became_ready(operator, board, minutes, severities):
    operator.configure(anyone={"runtime": "pull"})
    board.clock = lambda: 1_000_000
    card = add(board, assignee="anyone", blocked=True)
    board.clock = lambda: 2_000_000
    lifecycle.unblock(board, card)
    board.clock = lambda: 2_000_000 + minutes * 60

    found = diagnostics.find(board, 30 * 60, None)
    assert [(each.kind, each.severity) for each in found] == [("stranded_in_ready", word) for word in severities]


def test_a_card_with_no_lane_is_reported_at_once(board):
    card = add(board, assignee="nobody")

    assert [(each.card.id, each.kind) for each in diagnostics.find(board, 30 * 60, None)] == [(card, "no_lane")]


def test_everyday_operations_do_not_grow_with_the_board(operator, board):
    operator.configure(remote={"runtime": "pull"}, paused={"runtime": "process", "command": "true", "max_running": 0})
    dispatcher, steps = Dispatcher(board, LiveConfig(board.paths.home), serving=True), []
    board._db.set_progress_handler(lambda: bool(steps.append(1)), 1)

    def grow(count):
        with board.write():
            for _ in range(count):
                parent = add(board, assignee="remote", idempotency_key=str(len(steps)))
                lifecycle.complete(board, add(board, assignee="remote"), summary="done")
                add(board, assignee="nobody"), add(board, assignee="paused"), add(board, parents=[parent])
        for _ in range(2):
            dispatcher.reconcile()

    def cost(action):
        before = len(steps)
        action()
        return len(steps) - before

    def costs(key):
        card = add(board, assignee="remote")
        return {
            "create": cost(lambda: add(board, assignee="remote", parents=[card], idempotency_key=key)),
            "claim": cost(lambda: pull_next(board, dispatcher.lanes.current, "remote")),
            "claim by hand": cost(lambda: claim_by_hand(board, Config(), card, 900)),
            "complete": cost(lambda: lifecycle.complete(board, card, summary="done")),
            "show": cost(lambda: (details.read(board, cards.resolve(board, card[:9])), explain(board, card))),
            "stats": cost(lambda: cards.stats(board)),
            "pass": cost(lambda: (dispatcher.reconcile(), dispatcher.jobs.wait())),
            "idle pass": cost(dispatcher.reconcile),
        }

    grow(20)
    small = costs("small")
    grow(600)
    large = costs("large")
    dispatcher.close(5)

    # A scan of even one kind of card would add thousands of steps.
    assert {name: (small[name], count) for name, count in large.items() if not 0 < count < small[name] + 600} == {}
