"""The cards that wait for a person, in the order in which to clear them, and the approved ones on their way to land."""

from collections.abc import Collection
from typing import NamedTuple

from kanban_docker.board import branches, overview, pull_requests, submissions
from kanban_docker.board.overview import Tile
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.pipeline import parents


class Position(NamedTuple):
    """Where a card is among those that await review. The order wraps round, so a skipped card comes up again."""

    number: int | None  # None if it does not await review itself
    total: int
    previous: Tile | None
    next: Tile | None


class Landing(NamedTuple):
    tile: Tile
    submission: Submission
    is_by_pull_request: bool

    @property
    def is_ready(self) -> bool:
        """Whether `land --all` would take it."""
        is_left_out = self.submission.was_undone or self.is_by_pull_request
        return self.tile.awaits_landing and self.submission.stage == "accepted" and not is_left_out

    @property
    def is_under_way(self) -> bool:
        """Whether it has a place in the landing queue, which it keeps while its worker resolves a conflict."""
        return self.submission.position is not None


def awaiting(board: Board) -> list[Tile]:
    """The oldest card first, which puts a parent before its children."""
    return list(filter(_awaits_review, overview.named(board, submissions.ids_at(board, "awaiting_review"))))


def _awaits_review(tile: Tile) -> bool:
    return tile.stage == "awaiting_review" and tile.status != "archived"


def position(board: Board, task_id: str) -> Position:
    tiles = overview.named(board, [*submissions.ids_at(board, "awaiting_review"), task_id])
    tiles = [tile for tile in tiles if tile.id == task_id or _awaits_review(tile)]
    index = [tile.id for tile in tiles].index(task_id)
    others = tiles[index + 1 :] + tiles[:index]
    number = index + 1 if _awaits_review(tiles[index]) else None
    previous, following = (others[-1], others[0]) if others else (None, None)
    return Position(number, len(others) + bool(number), previous, following)


def landings(board: Board, followed: Collection[str] = ()) -> list[Landing]:
    """The cards that are approved or in a landing queue, and what has become of the `followed` ones."""
    with board.read():
        found = [*submissions.awaiting_landing(board), *submissions.with_position(board)]
        found += filter(None, (submissions.latest(board, task_id) for task_id in followed))
        by_card = {each.task_id: each for each in found}
        known = branches.of_cards(board, list(by_card)).values()
        by_pull_request = {branch.task_id for branch in known if pull_requests.delivers(board, branch)}
        tiles = overview.named(board, list(by_card))
        return [Landing(tile, by_card[tile.id], tile.id in by_pull_request) for tile in tiles]


def lands_with(board: Board, submission: Submission | None) -> list[Tile]:
    """The unlanded cards that a submission builds on, which land when it does."""
    if not (submission and submission.is_open and submission.content.has_change):
        return []
    return overview.named(board, parents.before_landing(board, submission))
