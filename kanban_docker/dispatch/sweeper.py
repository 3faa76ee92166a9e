"""Clears away, while `serve` runs, what nobody can need: spent workspaces and the folders of ended runs.
It also makes the spare checkouts that workers have used up, and removes those that nobody has come for.

It follows the board's events, so its cost does not depend on how many cards there are.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kanban_docker.board import branches, cards, claims, events
from kanban_docker.board.store import Board
from kanban_docker.dispatch import cleanup
from kanban_docker.errors import KanbanError, Unavailable
from kanban_docker.workspaces import folders
from kanban_docker.workspaces.git import checkouts
from kanban_docker.workspaces.untrusted import remove_tree

log = logging.getLogger(__name__)
_EVERY = 2.0
_EXPIRE_EVERY = 600.0
_EVENTS_BETWEEN_SAVES = 1000


class Sweeper:
    """Sweeps on a thread.

    `is_done_with` says whether an ended run's worker is gone, so that its folder may go too. `has_room` says whether
    the disk has room for a run.
    """

    def __init__(self, board: Board, is_done_with: Callable[[int], bool], has_room: Callable[[], bool]) -> None:
        self._board, self._is_done_with, self._has_room = board, is_done_with, has_room
        self._saved = self._board.meta("swept")
        self._after: int | None = self._saved["after"] if self._saved else None
        self._waiting: set[str] = set(self._saved["waiting"]) if self._saved else set()  # Archived, with a run active
        self._failed_runs: set[str] = set()
        self._expire_at = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        """Sweep once more, for at most that long. The next `serve` finishes whatever is cut short."""
        self._stopping.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._stopping.wait(_EVERY)
            with suppress(Unavailable, OSError):  # The pass reports a board or a disk that cannot be used.
                self._sweep_workspaces()
                self._sweep_run_folders()
            if not is_last:
                self._keep_checkouts()

    def _keep_checkouts(self) -> None:
        try:
            if not self._has_room():  # They must never be what keeps a card from starting.
                checkouts.expire(self._board.paths, most=0)
                return
            checkouts.restock(self._board.paths)
            if time.monotonic() >= self._expire_at:
                self._expire_at = time.monotonic() + _EXPIRE_EVERY
                checkouts.expire(self._board.paths)
        except (KanbanError, OSError) as error:  # The next worker checks its files out itself.
            log.warning("cannot keep a spare checkout: %s", error)

    def _sweep_workspaces(self) -> None:
        if self._after is None:  # The first time, the folders are fewer than the events.
            newest = events.last_id(self._board)
            self._sweep_cards({folder.name for folder in self._board.paths.workspaces.glob("*")})
            self._after = newest
        self._sweep_cards(self._waiting.copy())
        while page := events.since(self._board, self._after):
            self._sweep_cards({event.task_id for event in page})
            self._after = page[-1].id
        place = {"after": self._after, "waiting": sorted(self._waiting)}
        saved = self._saved
        if not saved or saved["waiting"] != place["waiting"] or self._after - saved["after"] >= _EVENTS_BETWEEN_SAVES:
            self._board.set_meta("swept", place)
            self._saved = place

    def _sweep_cards(self, task_ids: set[str]) -> None:
        for task_id in filter(folders.is_folder_name, task_ids):
            places = cleanup.workspace_folders(self._board.paths, task_id)
            if not any(map(os.path.lexists, places)) or not self._is_due(task_id):
                continue
            try:
                self._remove_workspace(task_id)
            except OSError as error:
                log.warning("cannot remove the workspace of %s: %s", task_id, error)

    def _is_due(self, task_id: str) -> bool:
        """Whether a card of ours is archived or has landed, with its work saved. Notes one to come back to."""
        board = self._board
        self._waiting.discard(task_id)
        if not (card := cards.find(board, task_id)) or not (
            card.status == "archived" or cleanup.has_landed(board, task_id)
        ):
            return False
        if claims.active_on(board, task_id):
            self._waiting.add(task_id)
        is_ours = branches.find(board, task_id) or cards.last_workspace(board, task_id) == str(
            board.paths.workspaces / task_id
        )
        return bool(is_ours) and cleanup.is_spent(board, task_id)

    def _remove_workspace(self, task_id: str) -> None:
        with cleanup.files_lock(self._board.paths, shared=False):
            for folder in cleanup.workspace_folders(self._board.paths, task_id)[:-1]:
                cleanup.remove_workspace_folder(self._board, task_id, folder, lambda: self._is_due(task_id))

    def _sweep_run_folders(self) -> None:
        for folder in cleanup.ended_run_folders(self._board):
            if folder.name not in self._failed_runs and self._is_done_with(int(folder.name)):
                try:
                    remove_tree(folder)
                except OSError as error:
                    self._failed_runs.add(folder.name)
                    log.warning("cannot remove %s: %s", folder, error)
