"""Where a code card's commits are."""

from typing import Any, NamedTuple

from kanban_docker.board.store import Board

# Of kd_work joined to tasks: accepted, done, and not yet on the base branch.
AWAITS_LANDING = "landed IS NULL AND head != start AND head = accepted_head AND status = 'done'"
ALL_AWAITING_LANDING = f"INDEXED BY kd_work_unlanded CROSS JOIN tasks ON id = task_id WHERE {AWAITS_LANDING}"


class Work(NamedTuple):
    """See kd_work in schema.sql."""

    task_id: str
    repo: str
    base: str
    branch: str
    start: str
    since: str
    head: str
    branch_tip: str | None = None
    inherited: str = "{}"
    clone_at: str | None = None
    clone_on_host: bool = False
    unsaved: bool = False
    candidate: str | None = None
    landed: str | None = None
    pushed: str | None = None
    pr_url: str | None = None

    @property
    def is_safe_to_lose(self) -> bool:
        return not self.unsaved and (self.landed is not None or self.head == self.start)

    def to_json(self) -> dict[str, Any]:
        shown = {name: getattr(self, name) for name in ("repo", "base", "branch", "start", "landed", "pr_url")}
        return {**shown, "commit": self.head}


def _select(board: Board, clause: str, *bindings: Any) -> list[Work]:
    columns = ", ".join(f"kd_work.{name}" for name in Work._fields)
    return list(map(Work._make, board.rows(f"SELECT {columns} FROM kd_work {clause}", *bindings)))


def find(board: Board, task_id: str) -> Work | None:
    return next(iter(_select(board, "WHERE task_id = ?", task_id)), None)


def of_parents(board: Board, task_id: str) -> list[Work]:
    return _select(
        board, "JOIN task_links ON parent_id = task_id WHERE child_id = ? ORDER BY task_links.rowid", task_id
    )


def awaiting_landing(board: Board, task_id: str | None = None) -> list[Work]:
    if task_id:
        return _select(board, f"CROSS JOIN tasks ON id = task_id WHERE {AWAITS_LANDING} AND task_id = ?", task_id)
    return _select(board, ALL_AWAITING_LANDING)


def begin(board: Board, work: Work) -> Work:
    with board.write():
        board.insert("kd_work", **work._asdict())
        board.update("tasks", {"id": work.task_id}, branch_name=work.branch)
    return work


def amend(board: Board, work: Work, **columns: Any) -> Work:
    with board.write():
        board.update("kd_work", {"task_id": work.task_id}, **columns)
    return work._replace(**columns)


def forget(board: Board, task_id: str) -> None:
    with board.write():
        board.execute("DELETE FROM kd_work WHERE task_id = ? AND task_id NOT IN (SELECT id FROM tasks)", task_id)
