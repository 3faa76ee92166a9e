"""Keeps pull requests moving: publishes work that is due, and asks after the open ones at a polite rate."""

import logging
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from kanban_docker.board import branches, comments, pull_requests, submissions
from kanban_docker.board.branches import Base, Branch
from kanban_docker.board.store import Board
from kanban_docker.dispatch.background import Background
from kanban_docker.errors import KanbanError, NotFound
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.pipeline import code, flow
from kanban_docker.pipeline.forge import github, news, publisher
from kanban_docker.pipeline.forge.github import GitHub, RateLimited

log = logging.getLogger(__name__)
_JOB = "pull requests"
_WAITS = "forge_not_before"  # On the board, so that a restart does not cut a wait short
_LONGEST_RETRY = 1800.0


class Forge:
    """One job does all of it, so calls to the forge never overlap."""

    def __init__(self, board: Board, lanes: LiveConfig, background: Background) -> None:
        self._board, self._lanes, self._background = board, lanes, background
        self._github = GitHub(is_patient=True, not_before=board.meta(_WAITS))
        self._changes_seen: dict[Base, int] = {}
        self._ask_at = 0.0
        self._retries: dict[Hashable, tuple[float, float]] = {}  # When to try again, and the wait that led there
        self._last_limit = ""

    def interval(self) -> float:
        """The seconds for which the dispatcher may sleep."""
        return self._lanes.current.dispatcher.pull_request_interval

    def start_due(self) -> None:
        """Start the job if it is time to ask, or if a card has news that may need publishing."""
        changes, should_ask = branches.base_changes(self._board), time.monotonic() >= self._ask_at
        if _JOB in self._background.busy() or not (should_ask or changes != self._changes_seen):
            return
        self._changes_seen = changes
        if should_ask:
            self._ask_at = time.monotonic() + self.interval()
        has_auto_pr = any(lane.auto_pr for lane in self._lanes.current.lanes.values())
        has_open = pull_requests.open_urls(self._board) or publisher.withdrawn(self._board)
        if has_auto_pr or has_open or (should_ask and self._failing_bases()):
            self._background.start(_JOB, lambda: self._work(should_ask))

    def _work(self, should_ask: bool) -> None:
        waits = dict(self._github.not_before)
        try:
            if should_ask:
                self._ask()
            self._withdraw()
            self._publish()
        finally:
            if should_ask:
                self._ask_at = time.monotonic() + self.interval()
            if self._github.not_before != waits:
                self._board.set_meta(_WAITS, self._github.not_before)

    def _failing_bases(self) -> dict[Base, Branch]:
        """The remote bases that cards wait to see fixed, each with one such card's branch. Only a fetch moves them."""
        waiting = [each.task_id for each in submissions.on_failing_base(self._board) if each.hold]
        return {each.target: each for each in branches.of_cards(self._board, waiting).values() if each.base_is_remote}

    def _ask(self) -> None:
        for base, branch in self._failing_bases().items():
            if self._may_try(base):
                with self._trying(base, f"cannot follow {base.name}"):
                    code.fetch_base(self._board, branch)
        by_host: dict[str, dict[str, str]] = {}
        for task_id, url in pull_requests.open_urls(self._board).items():
            if self._may_try(url):
                try:
                    by_host.setdefault(github.pull_request_at(url)[0].host, {})[url] = task_id
                except NotFound as error:
                    self._failed(url, f"cannot follow the pull request of {task_id}", error)
        for host, card_of in by_host.items():
            if self._may_try(host):
                with self._trying(host, f"cannot ask {host} about pull requests"):
                    for url, status in self._github.statuses(list(card_of)):
                        self._take_in(card_of[url], url, status)

    def _take_in(self, task_id: str, url: str, status: github.Status | None) -> None:
        with self._trying(url, f"cannot follow {url}"):
            if status is None:
                raise NotFound("it is gone, or hidden from your `gh` login.")
            news.take_in(self._board, self._lanes.current, self._github, task_id, url, status)

    def _withdraw(self) -> None:
        for task_id, url in publisher.withdrawn(self._board).items():
            if self._may_try(key := ("withdraw", url)):
                with self._trying(key, f"cannot turn {url} back into a draft", tell=task_id):
                    news.withdraw(self._board, self._github, task_id, url)

    def _publish(self) -> None:
        for submission in publisher.due(self._board, self._lanes.current):
            task_id, key = submission.task_id, ("publish", submission.id, submission.approvals)
            if self._may_try(key):
                with self._trying(key, f"the pull request of {task_id} is not up to date", tell=task_id):
                    has_ended = news.notice_ending(self._board, self._github, task_id, or_closing=True)
                    if not has_ended and flow.current(self._board, task_id) == submission:
                        publisher.publish(self._board, self._lanes.current, self._github, task_id)

    def _may_try(self, key: Hashable) -> bool:
        return key not in self._retries or time.monotonic() >= self._retries[key][0]

    @contextmanager
    def _trying(self, key: Hashable, trouble: str, *, tell: str | None = None) -> Iterator[None]:
        """Report a failure, and put off the next try. The card `tell` hears of the first one."""
        try:
            yield
        except RateLimited as error:
            if str(error) != self._last_limit:
                log.warning("pull requests wait: %s", error)
            self._last_limit = str(error)
        except Exception as error:  # Whatever is wrong with one pull request, the others must go on.
            if tell and key not in self._retries:
                note = f"Its pull request is not up to date, and `serve` will try again: {error}"
                with self._board.write():
                    comments.add_once(self._board, tell, flow.BOARD, note)
            self._failed(key, trouble, error)
        else:
            self._retries.pop(key, None)

    def _failed(self, key: Hashable, trouble: str, error: Exception) -> None:
        log.warning("%s: %s", trouble, error, exc_info=not isinstance(error, KanbanError | OSError))
        wait = min(2 * self._retries[key][1], _LONGEST_RETRY) if key in self._retries else self.interval()
        self._retries[key] = (time.monotonic() + wait, wait)
