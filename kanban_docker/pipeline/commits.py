"""The commit that delivers a card, whether it lands here or goes into a pull request."""

import re

from kanban_docker import plain_text
from kanban_docker.board import cards
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import code, flow
from kanban_docker.workspaces.git import landing
from kanban_docker.workspaces.git.store import Store

_ISSUE_KEY = re.compile(r"issue:(?:https?://[^/\s]+/([\w.-]+/[\w.-]+)/issues/(\d+)|(https?://[!-~]+))")
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=:?\s+(?:(?:[\w.-]+/[\w.-]+)?#\d|GH-\d|https?://\S+/issues/\d))",
    re.IGNORECASE,
)


def make(board: Board, config: Config, store: Store, submission: Submission, parent: str, tree: str) -> str:
    """Commit `tree` on `parent` as the operator, in the form that the submission's lane asks for."""
    lane, text = config.lanes.get(submission.lane), message(board, submission)
    if lane and lane.land == "merge":
        return landing.merge(store, parent, tree, code.work_of(submission.content), text)
    return landing.squash(store, parent, tree, text)


def message(board: Board, submission: Submission) -> str:
    return landing.message(
        title(board, submission.task_id),
        without_closing(submission.summary or ""),
        submission.task_id,
        RunSpec.from_json(submission.spec).agent,
        [author for _, author in submission.approvals if author != flow.BOARD],
        submission.message,
        closes=issue_of(board, submission.task_id),
    )


def title(board: Board, task_id: str) -> str:
    """A card's title, as the subject of a commit or a pull request."""
    return without_closing(cards.get(board, task_id).title_line)


def issue_of(board: Board, task_id: str) -> str | None:
    """The issue that a card was made from, as `OWNER/REPO#NUMBER`, or as its address if it is not on GitHub."""
    if match := _ISSUE_KEY.fullmatch(cards.idempotency_key(board, task_id) or ""):
        return match[3] or f"{match[1]}#{match[2]}"
    return None


def without_closing(text: str) -> str:
    """Reword "fixes #7" as "fixes issue #7", so that a card's or a worker's words close no issue."""
    return _CLOSING.sub(r"\g<0> issue", plain_text.clean(text))
