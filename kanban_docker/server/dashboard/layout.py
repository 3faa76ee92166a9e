"""Places a dependency graph's cards in ranks, parents to the left of their children."""

from collections import defaultdict
from itertools import groupby, pairwise
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from kanban_docker.board.graph import Graph
from kanban_docker.board.overview import Tile

_WIDTH, _HEIGHT = 236, 88
_ACROSS, _GAP, _MARGIN = _WIDTH + 64, 18, 6
_Place = tuple[str, int]  # A card and a rank: the card itself, or its arrows on their way through a later rank.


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
    ranks = _ranks(graph)
    # An arrow that skips ranks gets a place in each, or it would seem to come from a card that it passes behind.
    routes = [
        [
            *((parent, rank) for rank in range(ranks[parent], max(ranks[child], ranks[parent] + 1))),
            (child, ranks[child]),
        ]
        for parent, child in graph.links
    ]
    sources: dict[_Place, set[_Place]] = {place: set() for place in ranks.items()}
    for source, target in (step for route in routes for step in pairwise(route)):
        sources.setdefault(target, set()).add(source)
    middles = _stack(sources, ranks)
    nodes = [Node(tile, _left(ranks[tile.id]), middles[tile.id, ranks[tile.id]] - _HEIGHT // 2) for tile in graph.tiles]
    return Drawing(
        sorted(nodes, key=lambda node: (node.x, node.y)),
        [_arrow([(_left(place[1]), middles[place]) for place in route]) for route in routes],
        _left(max(ranks.values(), default=0)) + _WIDTH + _MARGIN,
        max(middles.values(), default=0) + _HEIGHT // 2 + _MARGIN,
    )


def _ranks(graph: Graph) -> dict[str, int]:
    parents = defaultdict[str, set[str]](set)
    for parent, child in graph.links:
        parents[child].add(parent)
    ranks: dict[str, int] = {}
    while waiting := [tile.id for tile in graph.tiles if tile.id not in ranks]:
        # Another program could have written a cycle. Its cards then share a rank.
        free = [card for card in waiting if parents[card] <= ranks.keys()] or waiting
        ranks |= dict.fromkeys(free, max(ranks.values(), default=-1) + 1)
    return ranks


def _stack(sources: dict[_Place, set[_Place]], ranks: dict[str, int]) -> dict[_Place, int]:
    """The height of each place's middle: level with what leads to it, as far as there is room."""
    middles: dict[_Place, int] = {}
    for _, places in groupby(sorted(sources, key=itemgetter(1)), key=itemgetter(1)):
        wished = {place: fmean([middles[s] for s in sources[place] if s in middles] or [0]) for place in places}
        free_from = _MARGIN
        for card, rank in sorted(wished, key=wished.__getitem__):
            half = _HEIGHT // 2 if ranks[card] == rank else 0
            middles[card, rank] = max(round(wished[card, rank]), free_from + half)
            free_from = middles[card, rank] + half + _GAP
    return middles


def _left(rank: int) -> int:
    return _MARGIN + rank * _ACROSS


def _arrow(stops: list[tuple[int, int]]) -> str:
    """The SVG path of an arrow: straight across each rank that it passes, and curved in between."""
    path = ""
    for (left, level), (end, next_level) in pairwise(stops):
        start, bend = left + _WIDTH, (left + _WIDTH + end) // 2
        path += f"{'L' if path else 'M'}{start} {level}C{bend} {level} {bend} {next_level} {end - 2} {next_level}"
    return path
