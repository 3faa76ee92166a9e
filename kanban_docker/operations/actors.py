"""Who is acting. Every operation that changes the board takes one."""

import getpass
import os
from typing import NamedTuple

from kanban_docker.errors import Forbidden

UNNAMED = "user"


def login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's uid may have no name.
        return UNNAMED


class Actor(NamedTuple):
    name: str = UNNAMED
    task_id: str | None = None  # Of a worker on the host: its card, and its run
    run_id: int | None = None
    may_name_paths: bool = True  # Signing in to the dashboard does not give a shell's reach.

    @classmethod
    def from_environment(cls, name: str | None = None) -> Actor:
        """Whoever runs this process: an operator, or a worker on the host."""
        name, run_id = name or os.environ.get("HERMES_PROFILE") or UNNAMED, os.environ.get("HERMES_KANBAN_RUN_ID", "")
        if run_id.isdecimal():
            return cls(name, os.environ.get("HERMES_KANBAN_TASK"), int(run_id))
        return cls(name)

    def run_on(self, task_id: str) -> int | None:
        """The actor's run, if the actor is this card's worker."""
        return self.run_id if self.task_id == task_id else None

    def require_operator(self) -> None:
        if self.run_id is not None:
            raise Forbidden("a worker cannot act as an operator. Run this in a terminal of your own.")

    def require_not_worker_of(self, task_id: str, verb: str) -> None:
        if self.run_on(task_id):
            raise Forbidden(f"a worker cannot {verb} its own card. Someone else must do that for {task_id}.")
