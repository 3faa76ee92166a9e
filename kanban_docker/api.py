"""The Python API. docs/python.md describes it; everything outside this module may change."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from kanban_docker.board import catalog
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Stage
from kanban_docker.dispatch import single_pass
from kanban_docker.dispatch.single_pass import DispatchResult
from kanban_docker.errors import KanbanError
from kanban_docker.home import find_home
from kanban_docker.operations import cards, moves, queries, steering
from kanban_docker.operations.actors import Actor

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
        stack: bool = False,
        priority: int = 0,
        tenant: str | None = None,
        idempotency_key: str | None = None,
        max_runtime: str | float | None = None,
        max_retries: int | None = None,
        workspace: str | None = None,
    ) -> dict[str, Any]:
        request = cards.CardRequest(
            title=title,
            body=body,
            assignee=assignee,
            parents=parents,
            stack=stack,
            priority=priority,
            tenant=tenant,
            idempotency_key=idempotency_key,
            max_runtime=max_runtime,
            max_retries=max_retries,
            workspace=workspace,
        )
        return cards.create(self._board, Actor(), request).to_json()

    def show(self, task_id: str) -> dict[str, Any]:
        return queries.show(self._board, task_id).to_json()

    def list(
        self, *, assignee: str | None = None, status: str | None = None, stage: Stage | None = None
    ) -> Sequence[dict[str, Any]]:
        return [
            each.to_json() for each in queries.list_cards(self._board, assignee=assignee, status=status, stage=stage)
        ]

    def link(self, parent_id: str, child_id: str) -> None:
        cards.link(self._board, Actor(), parent_id, child_id)

    def comment(self, task_id: str, body: str, *, author: str = "user") -> None:
        cards.comment(self._board, Actor(author), task_id, body)

    def steer(self, task_id: str, text: str, *, author: str = "user") -> None:
        steering.steer(self._board, Actor(author), task_id, text)

    def complete(
        self,
        task_id: str,
        summary: str | None = None,
        metadata: dict[str, Any] | None = None,
        *,
        expected_run_id: int | None = None,
    ) -> None:
        moves.complete(
            self._board, Actor(), task_id, summary=summary, metadata=metadata, expected_run_id=expected_run_id
        )

    def block(self, task_id: str, reason: str, *, expected_run_id: int | None = None) -> None:
        moves.block(self._board, Actor(), task_id, reason, expected_run_id=expected_run_id)

    def unblock(self, task_id: str) -> None:
        moves.unblock(self._board, Actor(), task_id)

    def heartbeat(self, task_id: str, note: str | None = None, *, expected_run_id: int | None = None) -> None:
        moves.heartbeat(self._board, Actor(), task_id, note, expected_run_id)

    def dispatch_once(
        self, spawn_fn: Callable[..., int | None] | None = None, *, assignees: Iterable[str] | None = None
    ) -> DispatchResult:
        """One pass. `spawn_fn(task, workspace, board)` starts the cards of `assignees`, or of every host lane."""
        return single_pass.dispatch_once(self._board, spawn_fn=spawn_fn, assignees=assignees)
