"""A bounded part of the dependency graph."""

import json
from typing import NamedTuple

from kanban_docker.board import overview
from kanban_docker.board.overview import Tile
from kanban_docker.board.store import Board

_LATELY = 86400
_IS_LINKED = (
    "EXISTS (SELECT 1 FROM task_links WHERE parent_id = id UNION ALL SELECT 1 FROM task_links WHERE child_id = id)"
)
_OPEN = f"""
    SELECT id FROM tasks WHERE status IN ('running', 'blocked', 'review', 'ready', 'todo', 'scheduled', 'triage')
    AND {_IS_LINKED} LIMIT ?
"""
_FINISHED_SINCE = f"""
    SELECT id FROM (
        SELECT id FROM tasks INDEXED BY kd_done_order WHERE status = 'done' AND completed_at > ?
        ORDER BY completed_at DESC LIMIT 1000
    ) WHERE {_IS_LINKED}
"""
_NEIGHBOURS = """
    SELECT parent_id FROM task_links WHERE child_id = ?1
    UNION ALL SELECT child_id FROM task_links WHERE parent_id = ?1 LIMIT ?2
"""
_LINKS_AMONG = """
    SELECT parent_id, child_id FROM task_links
    WHERE child_id IN (SELECT value FROM json_each(?1)) AND +parent_id IN (SELECT value FROM json_each(?1))
"""


class Graph(NamedTuple):
    tiles: list[Tile]
    links: list[tuple[str, str]]  # Parent, child
    is_cut: bool


def around(board: Board, task_id: str | None, limit: int) -> Graph:
    """The cards nearest to one card or, with None, to the linked cards that are open or finished in the last day."""
    found: list[str] = []
    with board.read():
        starts = [task_id] if task_id else board.column(_OPEN, limit // 2)
        is_cut = len(starts) == limit // 2
        _walk(board, starts, found, limit)
        if not task_id and len(found) <= limit:
            for finished in board.column(_FINISHED_SINCE, board.now() - _LATELY):
                _walk(board, [finished], found, limit)
        tiles = overview.named(board, found[:limit])
        links = board.rows(_LINKS_AMONG, json.dumps([tile.id for tile in tiles]))
    return Graph(tiles, links, is_cut or len(found) > limit)


def _walk(board: Board, starts: list[str], found: list[str], limit: int) -> None:
    """Add cards to `found`, breadth first, until it is past the limit."""
    walked = len(found)
    found += [start for start in starts if start not in found]
    while walked < len(found) <= limit:
        found += [other for other in board.column(_NEIGHBOURS, found[walked], limit + 1) if other not in found]
        walked += 1
