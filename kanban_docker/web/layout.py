"""Places a dependency graph's cards in ranks, parents to the left of their children."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from kanban_docker.board.graph import Graph
from kanban_docker.board.overview import Tile

_WIDTH, _HEIGHT = 236, 76
_ACROSS, _DOWN, _MARGIN = _WIDTH + 64, _HEIGHT + 20, 6


class Node(NamedTuple):
    tile: Tile
    x: int
    y: int


class Drawing(NamedTuple):
    nodes: list[Node]
    arrows: list[str]  # SVG paths
    width: int
    height: int
    node_width: int = _WIDTH
    node_height: int = _HEIGHT


def arrange(graph: Graph) -> Drawing:
    parents = defaultdict[str, list[str]](list)
    for parent, child in graph.links:
        parents[child].append(parent)
    placed: dict[str, Node] = {}
    waiting, rank = graph.tiles, 0
    while waiting:
        # Another program could have written a cycle. Its cards then share a rank.
        free = [tile for tile in waiting if all(parent in placed for parent in parents[tile.id])] or waiting
        level = {tile.id: fmean([placed[p].y for p in parents[tile.id] if p in placed] or [0]) for tile in free}
        lowest = _MARGIN - _DOWN
        for tile in sorted(free, key=lambda tile: level[tile.id]):
            lowest = max(round(level[tile.id]), lowest + _DOWN)
            placed[tile.id] = Node(tile, _MARGIN + rank * _ACROSS, lowest)
        waiting, rank = [tile for tile in waiting if tile.id not in placed], rank + 1
    nodes = list(placed.values())
    return Drawing(
        nodes,
        [_arrow(placed[parent], placed[child]) for parent, child in graph.links],
        max((node.x for node in nodes), default=0) + _WIDTH + _MARGIN,
        max((node.y for node in nodes), default=0) + _HEIGHT + _MARGIN,
    )


def _arrow(parent: Node, child: Node) -> str:
    start, end = parent.x + _WIDTH, child.x - 2
    top, bottom, bend = parent.y + _HEIGHT // 2, child.y + _HEIGHT // 2, (start + end) // 2
    return f"M{start} {top}C{bend} {top} {bend} {bottom} {end} {bottom}"
