"""Dependencies between cards."""

from kanban_docker.board import cards, events, transitions
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, NotFound

_REACHES = """
    WITH RECURSIVE below(id) AS (
        SELECT ?1
        UNION SELECT child_id FROM task_links JOIN below ON parent_id = id
        UNION SELECT task_id FROM kd_stacks JOIN below ON parent_id = id
    )
    SELECT 1 FROM below WHERE id = ?2 LIMIT 1
"""


def parents(board: Board, task_id: str) -> list[str]:
    linked = board.column("SELECT parent_id FROM task_links WHERE child_id = ? ORDER BY rowid", task_id)
    return list(dict.fromkeys([*linked, *stacked_parents(board, task_id)]))


def children(board: Board, task_id: str) -> list[str]:
    linked = board.column("SELECT child_id FROM task_links WHERE parent_id = ? ORDER BY rowid", task_id)
    return list(dict.fromkeys([*linked, *_stacked_children(board, task_id)]))


def stacked_parents(board: Board, task_id: str) -> list[str]:
    return board.column("SELECT parent_id FROM kd_stacks JOIN tasks ON id = parent_id WHERE task_id = ?", task_id)


def _stacked_children(board: Board, task_id: str) -> list[str]:
    return board.column("SELECT task_id FROM kd_stacks JOIN tasks ON id = task_id WHERE parent_id = ?", task_id)


def stack(board: Board, parent_id: str, child_id: str) -> None:
    board.execute("INSERT OR IGNORE INTO kd_stacks VALUES (?, ?)", parent_id, child_id)


def release_stacked(board: Board, parent_id: str) -> None:
    """Let stacked children start. Hermes holds back any card with an open parent, so their links go for now."""
    for child_id in _stacked_children(board, parent_id):
        board.execute("DELETE FROM task_links WHERE parent_id = ? AND child_id = ?", parent_id, child_id)
        transitions.promote_free(board, "id = ?", child_id)


def restore_stacked(board: Board, parent_id: str) -> None:
    """Put back the links that `release_stacked` took away."""
    for child_id in _stacked_children(board, parent_id):
        board.execute("INSERT OR IGNORE INTO task_links (parent_id, child_id) VALUES (?, ?)", parent_id, child_id)
        transitions.wait_for_parents(board, cards.get(board, child_id))


def link(board: Board, parent_id: str, child_id: str) -> None:
    with board.write():
        cards.get(board, parent_id)
        child = cards.get(board, child_id)
        if board.value(_REACHES, child_id, parent_id):
            raise Conflict(
                f"cannot make {child_id} wait for {parent_id}: that would be a cycle. "
                "Check the order: the parent comes first."
            )
        if board.execute("INSERT OR IGNORE INTO task_links (parent_id, child_id) VALUES (?, ?)", parent_id, child_id):
            events.add(board, child_id, "linked", {"parent": parent_id, "child": child_id})
        transitions.wait_for_parents(board, child)


def unlink(board: Board, parent_id: str, child_id: str) -> None:
    with board.write():
        removed = board.execute("DELETE FROM task_links WHERE parent_id = ? AND child_id = ?", parent_id, child_id)
        removed += board.execute("DELETE FROM kd_stacks WHERE parent_id = ? AND task_id = ?", parent_id, child_id)
        if not removed:
            raise NotFound(f"{child_id} does not wait for {parent_id}. Check the order: the parent comes first.")
        events.add(board, child_id, "unlinked", {"parent": parent_id, "child": child_id})
        transitions.promote_free(board, "id = ?", child_id)
