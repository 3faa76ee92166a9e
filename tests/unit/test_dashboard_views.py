"""Columns, the graph and diffs, as values."""

import re
import subprocess
import sys

from kanban_docker.board import graph, lifecycle, overview, submissions
from kanban_docker.board.overview import Filter
from kanban_docker.board.store import Board
from kanban_docker.pipeline import flow
from kanban_docker.server.dashboard import layout


def test_columns_are_cut_short_but_counted_in_full(operator, board):
    ready = [operator.add(priority=number, tenant="shop" if number else None) for number in range(4)]
    waiting, review, stuck, hermes = operator.add(parents=ready[:1]), operator.add(), operator.add(), operator.add()
    lifecycle.block(board, review, " Review-Required: look")
    lifecycle.block(board, stuck, "no review-required: here")
    with board.write():
        board.update("tasks", {"id": hermes}, status="triage")
    flow.catch_up(board)

    def shown(wanted):
        columns = overview.columns(board, wanted, 2).items()
        return {name: (column.total, [tile.id for tile in column.tiles]) for name, column in columns if column.total}

    assert shown(Filter()) == {
        "todo": (2, [waiting, hermes]),
        "ready": (4, [ready[3], ready[2]]),
        "blocked": (1, [stuck]),
        "review": (1, [review]),
    }
    assert shown(Filter(tenant="shop", lane="sh")) == {"ready": (3, [ready[3], ready[2]])}
    assert overview.tenants(board) == ["shop"]


def test_blocks_by_another_program_are_sorted_too_and_again_when_it_drops_our_trigger(operator, board):
    payloads = ['{"reason": "\\nREVIEW-required: look"}', '{"reason": 7}', "review-required: not JSON", ""]
    asks, *others = made = [operator.add() for _ in payloads]
    event = "INSERT INTO task_events (task_id, kind, payload, created_at) VALUES ('{}', 'blocked', '{}', 0);"

    def write(*statements):
        """With Python's own SQLite, as Hermes does. In this process it would undo APSW's locks."""
        program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        subprocess.run([sys.executable, "-c", program, board.paths.database, "".join(statements)], check=True)

    def sorted_out(opened):
        flow.catch_up(opened)
        columns = overview.columns(opened, Filter(), 10)
        return [[tile.id for tile in columns[name].tiles] for name in ("review", "blocked")]

    write(*map(event.format, made, payloads, strict=False), "UPDATE tasks SET status = 'blocked';")
    assert sorted_out(board) == [[asks], others]
    write(f"DELETE FROM tasks WHERE id = '{others.pop()}';")
    assert sorted_out(board) == [[asks], others]
    write(
        "DROP TRIGGER kd_block_update; DROP TRIGGER kd_move_status;",
        f"UPDATE tasks SET status = 'ready' WHERE id = '{others[0]}';",
    )
    with Board(board.paths) as reopened:
        assert sorted_out(reopened) == [[asks], others[1:]]


def test_columns_cost_little_more_when_many_cards_wait_for_a_person(operator, board):
    def add_waiting(count):
        with board.write():
            for reason in ["stuck", "review-required: look", None] * count:
                card = operator.add()
                stage = {"stuck": "superseded", None: "accepted"}.get(reason, "awaiting_review")
                content = submissions.Content("b", has_change=True)
                submissions.store(board, submissions.Submission(card, stage=stage, content=content))
                if reason:
                    lifecycle.block(board, card, reason)
                else:
                    lifecycle.complete(board, card)

    def steps_taken():
        steps = []
        board._db.set_progress_handler(lambda: bool(steps.append(1)), 1)
        done = overview.columns(board, Filter(), 5)["done"]
        board._db.set_progress_handler(None)
        assert [tile.awaits_landing for tile in done.tiles] == [True] * 5
        return len(steps)

    add_waiting(10)
    few = steps_taken()
    add_waiting(200)
    assert steps_taken() - few < 200 * 5  # Only the count of reviews grows, by a step along an index.


def test_the_graph_is_bounded_and_survives_a_cycle(operator, board):
    root = operator.add()
    children = [operator.add(parents=[root]) for _ in range(30)]
    near = graph.around(board, children[-1], 10)
    assert (len(near.tiles), len(near.links), near.is_cut) == (10, 9, True)

    with board.write():
        board.insert("task_links", parent_id=children[0], child_id=root)
    assert len({(node.x, node.y) for node in layout.arrange(graph.around(board, None, 100)).nodes}) == 31


def test_an_arrow_goes_round_a_card_that_is_in_its_way(operator, board):
    first = operator.add()
    between = operator.add(parents=[first])
    operator.add(parents=[first, between])
    drawing = layout.arrange(graph.around(board, first, 10))

    [passing] = [int(level) for arrow in drawing.arrows for level in re.findall(r"L\d+ (\d+)", arrow)]
    assert drawing.nodes[1].tile.id == between
    assert not 0 <= passing - drawing.nodes[1].y <= drawing.node_height
