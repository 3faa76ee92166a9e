"""Line comments: tied to the code when they are written, and given to the worker with the next verdict."""

from collections.abc import Collection

from kanban_docker.board import branches, comments, limits, line_comments
from kanban_docker.board.context import quoted
from kanban_docker.board.line_comments import LineComment, Place
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, Invalid, TooLarge
from kanban_docker.pipeline import code, flow
from kanban_docker.plain_text import shown_path, spelt_out
from kanban_docker.workspaces.git import diffs, objects
from kanban_docker.workspaces.git.store import Change

# Together these keep what a verdict sends within the limit of one comment in the thread.
_LONGEST_COMMENT, _MOST_UNSENT = 20_000, 200
_QUOTED_LINES, _QUOTED_WIDTH = 20, 200


def add(board: Board, task_id: str, author: str, place: Place, body: str, change: Change | None = None) -> LineComment:
    """Keep a comment for the next verdict. Its lines are those of `change`, or else of the latest submission.

    Raises Invalid if there are no such lines. The same comment twice is kept once, so a retry is harmless.
    """
    author, body = limits.required("author", author, limits.NAME), limits.required("comment", body, _LONGEST_COMMENT)
    branch, content = branches.find(board, task_id), flow.current(board, task_id).content
    if not branch or not (change or content.start):
        raise Conflict(f"{task_id} has handed in no commits, so it has no lines to comment on. Add a plain comment.")
    store, change = code.store_for(board, branch.repo), change or code.work_of(content).change
    is_new = place.side == "new"
    blob = diffs.find_blob(store, change.end if is_new else change.start, place.path)
    if not blob or (text := objects.read(store, [blob])[0]) is None:
        if is_new and diffs.find_blob(store, change.start, place.path):
            raise Invalid(f"the work removed '{place.path}'. To comment on its old lines, add --removed.")
        where = "the work" if is_new else "what the work started from"
        raise Invalid(
            f"{where} has no file '{place.path}'. Give its path from the repository's root, as the diff does."
        )
    place = place._replace(path=shown_path(place.path))
    comment = LineComment(0, author, body, change.end, blob, _quote(text, place), False, board.now(), place)
    with board.write():
        waiting = unsent(board, task_id)
        for other in waiting:
            if other._replace(id=0, created_at=comment.created_at) == comment:
                return other
        if len(waiting) >= _MOST_UNSENT:
            raise TooLarge(f"{task_id} has {_MOST_UNSENT} line comments that wait for a verdict. Give one now.")
        return line_comments.add(board, task_id, comment)


def _quote(text: bytes, place: Place) -> str:
    rows = text.removesuffix(b"\n").split(b"\n") if text else []
    if not 1 <= place.line <= place.end_line <= len(rows):
        raise Invalid(
            f"there is no {place}: that file has {len(rows):,} lines. Use the numbers of the {place.side} version."
        )
    rows = rows[place.line - 1 : place.end_line]
    shown = [spelt_out(row.removesuffix(b"\r").decode(errors="surrogateescape")) for row in rows[:_QUOTED_LINES]]
    shown = [row if len(row) <= _QUOTED_WIDTH else f"{row[:_QUOTED_WIDTH]}…" for row in shown]
    return "\n".join([*shown, "…"] if len(rows) > _QUOTED_LINES else shown)


def unsent(board: Board, task_id: str) -> list[LineComment]:
    return [comment for comment in line_comments.of_card(board, task_id) if not comment.is_sent]


def left_unsent(board: Board, task_id: str) -> str | None:
    """For approved work, which no verdict awaits: that it has comments which nobody has read, and what to do."""
    if not unsent(board, task_id):
        return None
    return (
        f"it has line comments that its approval did not send. Send it back with them: `kanban-docker review "
        f"request-changes {task_id}`. To keep the work as it is: `kanban-docker review approve {task_id}`"
    )


def send(board: Board, task_id: str, author: str, *, only_own: bool, ids: Collection[int] | None = None) -> None:
    """Put the waiting comments in the card's thread, where its worker reads them, after the verdict of `author`."""
    taken = [comment for comment in unsent(board, task_id) if comment.author == author or not only_own]
    if taken := [comment for comment in taken if ids is None or comment.id in ids]:
        revision = flow.current(board, task_id).content.revision
        comments.add(board, task_id, author, "\n\n".join(_as_text(comment, author, revision) for comment in taken))
        line_comments.mark_sent(board, [comment.id for comment in taken])


def _as_text(comment: LineComment, sender: str, revision: str) -> str:
    remarks = []
    if comment.place.side == "old":
        remarks.append("removed by the work, and numbered as before it")
    if comment.revision != revision:
        remarks.append(f"as of commit {comment.revision[:12]}")
    if comment.author != sender:
        remarks.append(f"from {comment.author}")
    heading = f"{comment.place} ({'; '.join(remarks)})" if remarks else str(comment.place)
    return "\n".join(filter(None, [heading, quoted(comment.quote), comment.body]))
