"""The columns in which Hermes says how a card is to be run. Most exist only once a release after 0.19.0 adds them."""

from typing import NamedTuple

from kanban_docker.board.store import Board


class CardOptions(NamedTuple):
    model_override: str | None = None
    provider_override: str | None = None
    reasoning_effort: str | None = None
    completion_contract: str | None = None


def read(board: Board, task_id: str) -> CardOptions:
    present = board.column("SELECT name FROM pragma_table_info('tasks')")
    names = [name for name in CardOptions._fields if name in present]
    if not names:
        return CardOptions()
    columns = ", ".join(f"nullif(trim(CAST({name} AS TEXT)), '')" for name in names)
    for row in board.rows(f"SELECT {columns} FROM tasks WHERE id = ?", task_id):
        return CardOptions(**dict(zip(names, row, strict=True)))
    return CardOptions()
