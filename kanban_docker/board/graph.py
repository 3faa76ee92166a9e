"""A bounded part of the dependency graph."""

import json
from typing import NamedTuple

from kanban_docker.board import overview
from kanban_docker.board.overview import Tile
from kanban_docker.board.store import Board

_OPEN_AND_LINKED = """
    SELECT id FROM tasks WHERE status IN ('running', 'blocked', 'review', 'ready', 'todo', 'scheduled', 'triage')
      AND EXISTS (SELECT 1 FROM task_links WHERE parent_id = id UNION ALL SELECT 1 FROM task_links WHERE child_id = id)
    LIMIT ?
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
    """The cards nearest to one card or, with None, to the unfinished cards that have links."""
    with board.read():
        found = [task_id] if task_id else board.column(_OPEN_AND_LINKED, limit // 2)
        is_cut = len(found) == limit // 2
        for near in found:  # It grows as we go, which makes the walk breadth first.
            found += [other for other in board.column(_NEIGHBOURS, near, limit + 1) if other not in found]
            if len(found) > limit:
                break
        tiles = overview.named(board, found[:limit])
        links = board.rows(_LINKS_AMONG, json.dumps([tile.id for tile in tiles]))
    return Graph(tiles, links, is_cut or len(found) > limit)
