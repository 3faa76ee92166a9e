"""Looking at what a card has changed, round by round. Nothing here writes to the board."""

from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

lazy from unidiff.patch import Hunk

from kanban_docker.board import claims, line_comments, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.line_comments import LineComment, Place
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Content, Judgement, Submission
from kanban_docker.errors import Conflict, Invalid, NotFound
from kanban_docker.home import BoardPaths
from kanban_docker.operations.actors import UNNAMED, login_name
from kanban_docker.pipeline import code, flow, latest
from kanban_docker.workspaces.git import diffs, objects
from kanban_docker.workspaces.git.diffs import LARGEST_TEXT, FileChange, Form, first_lines
from kanban_docker.workspaces.git.objects import SUBMODULE
from kanban_docker.workspaces.git.repository import GitError
from kanban_docker.workspaces.git.store import Change, Store

__all__ = ["LARGEST_TEXT", "SUBMODULE", "FileChange", "Form", "first_lines"]  # For the front ends, from the git layer


class WorkChanged(Conflict):
    """The work is no longer what the person has looked at."""


class Round(NamedTuple):
    """One version of a card's work. The last has no submission if it has not been handed in."""

    number: int
    content: Content
    submission: Submission | None


class Review(NamedTuple):
    round: Round
    author: str


class PlacedComment(NamedTuple):
    """A line comment, and where its lines are in the round that is being looked at."""

    comment: LineComment
    place: Place
    has_changed: bool

    def to_json(self) -> dict[str, Any]:
        fields = {
            name: getattr(self.comment, name) for name in ("id", "author", "body", "quote", "is_sent", "created_at")
        }
        written = {"commit": self.comment.revision, "written_at": str(self.comment.place)}
        return {**fields, **self.place._asdict(), **written, "has_changed": self.has_changed}


@lru_cache(maxsize=8)  # A page asks for a few files at a time, and commits never change.
def _files(paths: BoardPaths, repo: Path, change: Change) -> list[FileChange]:
    return diffs.files(Store(paths, repo), change)


class Diff:
    """What one round of a code card has changed: in all, or since an earlier round."""

    def __init__(self, board: Board, branch: Branch, shown: Round, since: Round | None = None) -> None:
        self._board, self._task_id, self._store = board, branch.task_id, Store(board.paths, Path(branch.repo))
        self.shown, self.since = shown, since

    @cached_property
    def _compared(self) -> tuple[Change, list[str]]:
        change = code.work_of(self.shown.content).change
        if not self.since:
            return change, []
        return diffs.between_rounds(self._store, code.work_of(self.since.content).change, change)

    @property
    def change(self) -> Change:
        return self._compared[0]

    @property
    def conflicts(self) -> list[str]:
        """The files in which the earlier round conflicts with this one's base. Their old side has the markers."""
        return self._compared[1]

    @property
    def files(self) -> list[FileChange]:
        return _files(self._board.paths, self._store.source.root, self.change)

    def sizes(self, files: list[FileChange]) -> dict[str, int]:
        return diffs.sizes(self._store, files)

    def content(self, blob: str) -> bytes:
        return objects.read(self._store, [blob])[0] or b""

    def hunks(self, file: FileChange) -> list[Hunk]:
        old, new = (entry.id if entry and entry.mode != SUBMODULE else None for entry in (file.old, file.new))
        return diffs.hunks(self._store, old, new)

    def write(self, target: IO[bytes], *, form: Form = "patch") -> None:
        diffs.write_patch(self._store, self.change, target, form=form)

    def comments(self) -> list[PlacedComment]:
        """The card's line comments, each followed to this round."""
        store, revision = self._store, self.shown.content.revision

        @cache
        def renames(source: str) -> dict[str, str]:
            return {
                file.old_name: file.name for file in _files(store.paths, store.source.root, Change(source, revision))
            }

        @cache
        def edits(source: str, path: str, blob: str) -> tuple[str, list[Hunk]]:
            if not (found := diffs.find_blob(store, revision, path)):
                path = renames(source).get(path, path)
                found = diffs.find_blob(store, revision, path)
            return path, diffs.hunks(store, blob, found)

        def follow(comment: LineComment) -> PlacedComment:
            place = comment.place
            if comment.revision == revision:
                return PlacedComment(comment, place, False)
            try:
                path, hunks = edits(comment.revision, place.path, comment.blob)
            except GitError:  # `gc` has freed a version that no round holds.
                return PlacedComment(comment, place, True)
            line, end_line, was_touched = diffs.follow_lines(hunks, place.line, place.end_line)
            if place.side == "old" and was_touched:  # It is still removed.
                return PlacedComment(comment, place, False)
            return PlacedComment(comment, Place(path, line, end_line), was_touched or place.side == "old")

        return list(map(follow, line_comments.of_card(self._board, self._task_id)))


def branch_now(board: Board, task_id: str) -> Branch | None:
    """The card's branch, with whatever a person has committed to it. Under a worker, that waits for its save."""
    submission, branch = latest.of_card(board, task_id)
    if not branch or (submission and submission.stage == "landed") or claims.active_on(board, task_id):
        return branch
    store = code.store_for(board, branch.repo)
    return code.with_edits(store, branch, store.source.tip(branch.name))


def require_branch(board: Board, task_id: str) -> Branch:
    if branch := branch_now(board, task_id):
        return branch
    raise Conflict(
        f"{task_id} has no commits: it is not a code card, or has not run. See `kanban-docker why {task_id}`."
    )


def rounds(board: Board, task_id: str, branch: Branch | None) -> list[Round]:
    """The card's submissions, oldest first, and then the branch if it has moved on from the last of them."""
    handed_in = [each for each in submissions.of_card(board, task_id) if each.content.start or not branch]
    found = [Round(number, each.content, each) for number, each in enumerate(handed_in, 1)]
    if branch and not (found and found[-1].content.revision == branch.head):
        found.append(Round(len(found) + 1, flow.content_of(branch), None))
    return found


def pick_round(found: list[Round], number: int) -> Round:
    if not 1 <= number <= len(found):
        raise NotFound(f"there is no round {number}. The card has {len(found)}.")
    return found[number - 1]


def round_of(found: list[Round], judgement: Judgement) -> Round | None:
    """The round that a check or a reviewer judged. Version 0.1 noted only its revision."""
    same = (each for each in found if each.content.revision == judgement.revision)
    if judgement.submission_id is not None:
        same = (each for each in found if each.submission and each.submission.id == judgement.submission_id)
    return next(same, None)


def last_review(board: Board, task_id: str, found: list[Round], name: str | None) -> Review | None:
    """The last verdict that someone gave on one of these rounds. With no name, it is any person's."""
    # Unless told otherwise, an operator has one name in a terminal and another in the dashboard.
    operator = {UNNAMED, login_name().casefold()}
    names = operator if name and name.casefold() in operator else {(name or "").casefold()}
    for verdict in reversed(submissions.judgements(board, task_id)):
        is_theirs = verdict.author.casefold() in names if name else verdict.gate == HUMAN
        if is_theirs and verdict.gate != "check" and (judged := round_of(found, verdict)):
            return Review(judged, verdict.author)
    return None


def diff(board: Board, branch: Branch, *, number: int | None = None, since: int | None = None) -> Diff:
    """A round, or else the work as it now is: the whole of it, or what is new since another round."""
    found = rounds(board, branch.task_id, branch)
    shown = found[-1] if number is None else pick_round(found, number)
    return Diff(board, branch, shown, None if since is None else pick_round(found, since))


def require_revision(submission: Submission, seen: str | None) -> None:
    """Refuse to act on work other than what the person has seen."""
    revision = submission.content.revision
    if seen is not None and not seen.strip():  # As from a variable that was not set
        raise Invalid("the commit is empty. Give the one that `kanban-docker diff` showed, or leave it out.")
    if seen and not revision.startswith(seen.strip().lower()):
        look = "diff" if submission.content.start else "show"
        raise WorkChanged(
            f"the work is at {revision[:12]}, not {seen}. Look again: `kanban-docker {look} {submission.task_id}`."
        )
