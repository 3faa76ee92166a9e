"""Listing the lanes in lanes.toml, and adding one."""

import os
from typing import Any, NamedTuple

from kanban_docker.board import cards
from kanban_docker.board.store import Board
from kanban_docker.dispatch import status
from kanban_docker.lanes import editing, loader
from kanban_docker.lanes.model import Lane
from kanban_docker.workspaces import folders


class ListedLane(NamedTuple):
    name: str
    lane: Lane
    counts: dict[str, int]  # Its cards, by status
    problem: str | None

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.lane.model_dump(mode="json"), "counts": self.counts, "problem": self.problem}


def list_lanes(board: Board) -> list[ListedLane]:
    by_lane, config = cards.stats(board)["by_assignee"], loader.load(board.paths.home)
    # Whether a lane is paused is read from lanes.toml, since no dispatcher may have seen it yet.
    problems = {name: lane.problem for name, lane in status.read(board).lanes.items() if not lane.is_paused}
    listed = []
    for name, lane in config.lanes.items():
        counts, problem = by_lane.get(name, {}), problems.get(name)
        if counts.get("ready") and not problem:
            problem = status.pause_of(config, name)
        listed.append(ListedLane(name, lane, counts, problem))
    return listed


def add_lane(board: Board, name: str, keys: dict[str, Any]) -> Lane:
    """Add a lane with those of the keys that are not None, and return it. Paths are taken from the current folder."""
    given = {key: value for key, value in keys.items() if value is not None}
    if build := given.get("build"):
        given["build"] = os.path.abspath(os.path.expanduser(build))
    if repo := given.get("repo"):
        given["repo"] = folders.parse_choice(f"worktree:{repo}", board.paths)[1]
    editing.add_lane(board.paths.home, name, given)
    return loader.load(board.paths.home).lanes[name.strip().lower()]
