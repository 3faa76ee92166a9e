"""The Python API. docs/python.md describes it; everything outside this module may change."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from kanban_docker.board import cards, catalog, claims, comments, creation, details, lifecycle, links
from kanban_docker.board.store import Board
from kanban_docker.dispatch import single_pass
from kanban_docker.dispatch.single_pass import DispatchResult
from kanban_docker.errors import KanbanError
from kanban_docker.home import find_home
from kanban_docker.units import parse_duration
from kanban_docker.workspaces import folders

__all__ = ["DispatchResult", "Kanban", "KanbanError"]


class Kanban:
    """One board, with an operator's rights. Cards are the dictionaries that `--json` prints."""

    def __init__(self, home: str | Path | None = None, board: str | None = None) -> None:
        self._board = Board(catalog.choose(catalog.require_home(find_home(home)), board))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._board.close()

    def create(
        self,
        title: str,
        *,
        assignee: str | None = None,
        body: str | None = None,
        parents: Sequence[str] = (),
        priority: int = 0,
        tenant: str | None = None,
        idempotency_key: str | None = None,
        max_runtime: str | float | None = None,
        max_retries: int | None = None,
        workspace: str | None = None,
    ) -> dict[str, Any]:
        kind, path = folders.parse_choice(workspace, self._board.paths)
        limit = None if max_runtime is None else parse_duration(max_runtime)
        new = creation.NewCard(title, body, assignee, parents, priority, tenant, idempotency_key, limit, max_retries)
        return creation.create(
            self._board, new._replace(workspace_kind=kind, workspace_path=path, base=folders.base_branch(kind, path))
        ).to_json()

    def show(self, task_id: str) -> dict[str, Any]:
        return details.read(self._board, task_id).to_json()

    def list(self, *, assignee: str | None = None, status: str | None = None) -> Sequence[dict[str, Any]]:
        return details.listed(self._board, cards.search(self._board, assignee=assignee, status=status))

    def link(self, parent_id: str, child_id: str) -> None:
        links.link(self._board, parent_id, child_id)

    def comment(self, task_id: str, body: str, *, author: str = "user") -> None:
        comments.add(self._board, task_id, author, body)

    def complete(
        self,
        task_id: str,
        summary: str | None = None,
        metadata: dict[str, Any] | None = None,
        *,
        expected_run_id: int | None = None,
    ) -> None:
        lifecycle.complete(self._board, task_id, summary=summary, metadata=metadata, expected_run_id=expected_run_id)

    def block(self, task_id: str, reason: str, *, expected_run_id: int | None = None) -> None:
        lifecycle.block(self._board, task_id, reason, expected_run_id=expected_run_id)

    def unblock(self, task_id: str) -> None:
        lifecycle.unblock(self._board, task_id)

    def heartbeat(self, task_id: str, note: str | None = None, *, expected_run_id: int | None = None) -> None:
        claims.heartbeat(self._board, task_id, note, expected_run_id)

    def dispatch_once(
        self, spawn_fn: Callable[..., int | None] | None = None, *, assignees: Iterable[str] | None = None
    ) -> DispatchResult:
        """One pass. `spawn_fn(task, workspace, board)` starts the cards of `assignees`, or of every host lane."""
        return single_pass.dispatch_once(self._board, spawn_fn=spawn_fn, assignees=assignees)
