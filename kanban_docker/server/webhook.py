"""Tells a chat channel of cards that need a person. The board's events are the queue, so a restart loses none."""

import html
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from kanban_docker.board import cards, events
from kanban_docker.board.events import Event
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, KanbanError
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.operations.explain import explain_stored
from kanban_docker.plain_text import clean
from kanban_docker.proxy.model_apis import retry_after
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.server.addresses import is_loopback

log = logging.getLogger(__name__)
_POLL, _PATIENCE, _LONGEST_WAIT = 0.25, 10.0, 300
_QUOTED = 600
_REPLAYED = 1000  # The most quiet events that a restart goes over again
# An event -> what `why` may say after it that calls for a person -> the headline.
_NEEDS = {
    "blocked": {
        "awaiting_review": "Awaiting review",
        "host_refused": "Refused a host",
        "gave_up": "Out of attempts",
        "blocked": "Blocked",
    },
    "completed": {"awaiting_landing": "Ready to land"},
    "approved": {"awaiting_landing": "Ready to land"},  # A card that was marked done before its review
    "skipped_nonspawnable": {"no_such_lane": "No such lane"},
}


def _inert(text: str) -> str:
    """Fit for a code block: it cannot close that, make a link or mention anyone."""
    return html.escape(clean(text[:_QUOTED]), quote=False).replace("`", "'").replace("@", "@\u200b")


def notice(board: Board, event: Event, dashboard: str | None) -> dict[str, Any] | None:
    """None if the card needs nobody, or has moved on since."""
    card = cards.find(board, event.task_id)
    if not card or events.latest(board, card.id, *_NEEDS) != event:
        return None
    why = explain_stored(board, card.id)
    if not (headline := _NEEDS[event.kind].get(why.code)):
        return None
    url = dashboard and f"{dashboard}/cards/{quote(card.id, safe='')}"
    name = f"<{url}|{_inert(card.id)}>" if url else _inert(card.id)
    quoted = "\n".join(map(_inert, filter(None, [card.title_line, why.cause, why.cure])))
    return {
        "text": f"{headline}: {name} on board {board.paths.slug}\n```\n{quoted}\n```",
        "unfurl_links": False,
        "unfurl_media": False,
        "kanban": {"event_id": event.id, "board": board.paths.slug, "task_id": card.id, "code": why.code, "url": url},
    }


class _Notifier(threading.Thread):
    def __init__(self, board: Board, lanes: LiveConfig, url: str, dashboard: str | None) -> None:
        super().__init__(daemon=True)
        self.closing = threading.Event()
        self._board, self._lanes, self._url, self._dashboard = board, lanes, url, dashboard
        upstream = Upstream()
        proxy = upstream.httpx_proxy_for(httpx.URL(url))
        self._client = httpx.Client(timeout=_PATIENCE, verify=upstream.tls, proxy=proxy, trust_env=False)
        place = board.meta("webhook") or {"after": events.last_id(board), "tries": 0}
        self._after: int = place["after"]
        self._kept_after = self._after
        self._tries: int = place["tries"]
        board.set_meta("webhook", place)

    def run(self) -> None:
        pause = 0.0
        with self._client:
            while not self.closing.wait(pause):
                pause = self._catch_up()
            if not self._tries:
                self._catch_up()  # `serve --until-idle` ends at the very moment that a card comes to need a person.

    def _catch_up(self) -> float:
        """Return how long to wait before the next look."""
        try:
            newest = events.last_id(self._board)
            while event := events.first_between(self._board, self._after, newest, *_NEEDS):
                if (message := notice(self._board, event, self._dashboard)) and (pause := self._send(event, message)):
                    return pause
                self._after, self._tries = event.id, 0
            self._after = max(self._after, newest)
            if self._after - self._kept_after >= _REPLAYED:
                self._keep_place(self._after, self._tries)
        except (KanbanError, OSError) as error:
            log.warning("the webhook must wait: %s", error)
            return _PATIENCE
        return _POLL

    def _send(self, event: Event, message: dict[str, Any]) -> float | None:
        """Return the wait before another try, if there is to be one."""
        policy, tries = self._lanes.current.dispatcher.retry_policy, self._tries + 1
        failure, least_wait = self._post(message)
        if failure and least_wait is not None and tries < policy.deferral_limit:
            self._keep_place(event.id - 1, tries)
            return max(policy.delay(tries), least_wait)
        with self._board.write():
            if failure:
                log.warning("gave up on the notice of %s: %s. Check KANBAN_WEBHOOK_URL.", event.task_id, failure)
                events.add(self._board, event.task_id, "notice_failed", {"error": failure, "tries": tries})
            self._keep_place(event.id, 0)
        return None

    def _post(self, message: dict[str, Any]) -> tuple[str | None, float | None]:
        """What went wrong, without the URL, which is a secret; and the least wait, if another try could help."""
        try:
            with self._client.stream("POST", self._url, json=message) as reply:
                status, asked = reply.status_code, retry_after(reply.headers)
        except httpx.HTTPError as error:
            return f"the webhook did not answer ({type(error).__name__})", 0
        if reply.is_success:
            return None, None
        wait = min(asked or 0, _LONGEST_WAIT)
        return f"the webhook answered {status}", wait if status in (408, 429) or status >= 500 else None

    def _keep_place(self, after: int, tries: int) -> None:
        self._after, self._kept_after, self._tries = after, after, tries
        self._board.set_meta("webhook", {"after": after, "tries": tries})


def _is_fit(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
        is_private = parsed.scheme == "https" or (parsed.scheme == "http" and is_loopback(parsed.host))
        return is_private and bool(parsed.host.encode("idna")) and (parsed.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        return False


@contextmanager
def notifying(board: Board, lanes: LiveConfig, url: str, dashboard: str | None) -> Iterator[None]:
    if not _is_fit(url):
        raise Invalid("KANBAN_WEBHOOK_URL is not an https URL. Write it like https://chat.example.com/hooks/SECRET.")
    notifier = _Notifier(board, lanes, url, dashboard)
    notifier.start()
    try:
        yield
    finally:
        notifier.closing.set()
        notifier.join(_PATIENCE)
