"""Listing the lanes in lanes.toml, and adding one."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from kanban_docker.board import cards, pauses
from kanban_docker.board.store import Board
from kanban_docker.dispatch import status
from kanban_docker.errors import Invalid, NotFound, TooLarge, did_you_mean
from kanban_docker.home import lanes_file
from kanban_docker.lanes import editing, loader
from kanban_docker.lanes.detect import Detected, detect
from kanban_docker.lanes.detect.project import Choice, Project
from kanban_docker.lanes.model import Lane
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.operations.actors import Actor
from kanban_docker.workspaces import folders, policy
from kanban_docker.workspaces.git.repository import Repository

_RUN_THE_BODY = 'exec sh -e "$KANBAN_BODY"'
_MOST_COPIED = 5000  # Files of a dev container's build context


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


def resume_lane(board: Board, actor: Actor, name: str) -> str:
    """End a pause that a lane's provider caused. Return what to tell the operator."""
    actor.require_operator()
    name, home, known = name.strip().lower(), board.paths.home, status.read(board).lanes
    if name not in (lanes := loader.load(home).lanes):
        raise NotFound(f"there is no lane '{name}'.{did_you_mean(name, lanes)}")
    if lanes[name].max_running == 0:
        raise Invalid(f"lane '{name}' is paused by max_running = 0. Raise or remove that in {lanes_file(home)}.")
    if name in pauses.in_force(board):
        pauses.lift(board, [name])
        return f"Lane '{name}' is resumed."
    if name in known and known[name].problem:
        raise Invalid(f"resuming cannot help lane '{name}': {known[name].problem}")
    return f"Lane '{name}' was not paused by its provider."


class AddedLane(NamedTuple):
    lane: Lane
    choices: dict[str, Choice]  # What was chosen for the user, by key
    left_out: list[str]


def add_lane(board: Board, name: str, keys: dict[str, Any], *, detect: bool = False) -> AddedLane:
    """Add a lane with those of the keys that are not None. Paths are taken from the current folder.

    A `repo` that is a subfolder of its repository becomes the `workdir`. With `detect`, the image, setup and check
    that are not given are chosen from the project's files.
    """
    home, name = board.paths.home, name.strip().lower()
    given = {key: value for key, value in keys.items() if value is not None}
    if build := given.get("build"):
        given["build"] = os.path.abspath(os.path.expanduser(build))
    choices = _locate_project(board, given) if given.get("repo") else {}
    found = _detect(given) if detect else Detected()
    with ExitStack() as undo:
        if found.build:
            folder = _build_folder(home, name, found, undo)
            found.choices["build"] = found.choices["build"]._replace(value=str(folder))
        given |= {key: choice.value for key, choice in found.choices.items() if choice.value}
        given |= {key: value for key, value in {"setup_files": found.setup_files, "env": found.env}.items() if value}
        editing.add_lane(home, name, given)
        undo.pop_all()
    return AddedLane(loader.load(home).lanes[name], choices | found.choices, found.left_out)


def _locate_project(board: Board, keys: dict[str, Any]) -> dict[str, Choice]:
    """Make `repo` the repository's root, and `workdir` the way from there to the project."""
    named = policy.real(keys["repo"])
    root = Path(folders.parse_choice(f"worktree:{named}", board.paths)[1] or named)
    folder = policy.real(named / keys.pop("workdir", ""))
    keys["repo"] = str(root)
    if folder == root or (named == folder and not folder.is_relative_to(root)):  # Git may keep its tree elsewhere.
        return {}
    workdir, repository = os.path.relpath(folder, root), Repository(root)
    if not (folder.is_relative_to(root) and repository.commit("HEAD") and repository.has_folder("HEAD", workdir)):
        raise Invalid(
            f"{root} has nothing committed in {workdir}, so cards would not have it. Commit it, or name the root."
        )
    keys["workdir"] = workdir
    return {"workdir": Choice(workdir, f"the project is in that folder of {root}")}


def _detect(keys: dict[str, Any]) -> Detected:
    if not keys.get("repo"):
        raise Invalid("--detect reads a repository. Name one, as in --repo .")
    if not kind_of(keys.get("runtime", "docker").lower()).in_container:
        raise Invalid("--detect chooses an image and a setup, which only a container lane has. Remove --runtime.")
    repository = Repository(Path(keys["repo"]))
    found = detect(_committed(repository).at(keys.get("workdir", "")), keys)
    if not keys.keys() & {"agent", "command"}:
        found.choices["command"] = Choice(_RUN_THE_BODY, "there is no --agent, so each card's body is run as a script")
        keys.setdefault("on_success", "complete")
    return found


def _committed(repository: Repository) -> Project:
    """The files of the commit that is checked out, which are all that a card gets. Links are followed within it."""
    if not (commit := repository.commit("HEAD")):
        raise Invalid(f"{repository.root} has no commit, and cards get only what is committed. Commit your files.")
    entries = (entry.partition("\t") for entry in repository.git("ls-tree", "-r", "-z", commit).split("\0"))
    is_program = {path: facts.startswith("100755") for facts, _, path in entries if " blob " in facts}

    def read(path: str) -> bytes:
        reply = repository.run(
            "cat-file", "--batch", "--follow-symlinks", "-z", stdin=os.fsencode(f"{commit}:{path}\0")
        )
        head, _, content = reply.stdout.partition(b"\n")
        return content[:-1] if b" blob " in head else b""

    return Project(is_program, cache(read))


def _build_folder(home: Path, name: str, found: Detected, undo: ExitStack) -> Path:
    """Copy a dev container's committed files into the home, to build it from there.

    The checkout will not do: with a card's branch checked out, it holds a Dockerfile that nobody has reviewed.
    """
    assert found.build
    context, dockerfile, text = found.build
    names = context.matching("*") if context else []
    if len(names) > _MOST_COPIED:
        raise TooLarge(f"{dockerfile} is built from over {_MOST_COPIED:,} files. Build it yourself, and give --image.")
    (home / "images").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=re.sub(r"\W", "-", name[:64]) + "-", dir=home / "images"))
    undo.callback(shutil.rmtree, folder)
    for each in names:
        if context and ".." not in PurePosixPath(each).parts:  # A tree can be made by hand.
            (folder / each).parent.mkdir(parents=True, exist_ok=True)
            (folder / each).write_bytes(context.content(each))
            (folder / each).chmod(0o755 if context.is_program(each) else 0o644)
    (folder / "Dockerfile").write_text(text, "utf-8")
    found.left_out.append(f"later changes to {dockerfile}: the lane is built from a copy, in {folder}.")
    return folder
