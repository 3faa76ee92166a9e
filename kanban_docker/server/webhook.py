"""Tells a chat channel of cards that need a person."""

import html
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, KanbanError
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.operations.notices import Notice, Outbox
from kanban_docker.plain_text import clean
from kanban_docker.proxy.model_apis import retry_after
from kanban_docker.proxy.upstream import Upstream
from kanban_docker.server.addresses import is_loopback

log = logging.getLogger(__name__)
_POLL, _TIMEOUT, _LONGEST_WAIT = 0.25, 10.0, 300
_QUOTED = 600


def _inert(text: str) -> str:
    """Escape text for a code block, so that it cannot close the block, make a link or mention anyone."""
    return html.escape(clean(text[:_QUOTED]), quote=False).replace("`", "'").replace("@", "@\u200b")


def _message(board: Board, notice: Notice, dashboard: str | None) -> dict[str, Any]:
    event, card, headline, why = notice
    url = f"{dashboard}/cards/{quote(card.id, safe='')}" if dashboard else None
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
        self._client = httpx.Client(timeout=_TIMEOUT, verify=upstream.tls, proxy=proxy, trust_env=False)
        self._outbox = Outbox(board)

    def run(self) -> None:
        pause = 0.0
        with self._client:
            while not self.closing.wait(pause):
                pause = self._catch_up()
            if not self._outbox.tries:
                self._catch_up()  # `serve --until-idle` ends at the very moment that a card comes to need a person.

    def _catch_up(self) -> float:
        """Send the notices that are due. Return how long to wait before the next look."""
        try:
            while notice := self._outbox.first():
                if pause := self._send(notice):
                    return pause
        except (KanbanError, OSError) as error:
            log.warning("the webhook must wait: %s", error)
            return _TIMEOUT
        return _POLL

    def _send(self, notice: Notice) -> float | None:
        """Send a notice. Return the wait before another try, if there is to be one."""
        policy, tries = self._lanes.current.dispatcher.retry_policy, self._outbox.tries + 1
        failure, least_wait = self._post(_message(self._board, notice, self._dashboard))
        if not failure:
            self._outbox.mark_sent(notice)
        elif least_wait is not None and tries < policy.deferral_limit:
            self._outbox.keep_for_retry(notice)
            return max(policy.delay(tries), least_wait)
        else:
            log.warning("gave up on the notice of %s: %s. Check KANBAN_WEBHOOK_URL.", notice.card.id, failure)
            self._outbox.give_up(notice, failure)
        return None

    def _post(self, message: dict[str, Any]) -> tuple[str | None, float | None]:
        """Post a message. Return any failure, without the secret URL, and the least wait if a retry could help."""
        try:
            with self._client.stream("POST", self._url, json=message) as reply:
                status, asked = reply.status_code, retry_after(reply.headers)
        except httpx.HTTPError as error:
            return f"the webhook did not answer ({type(error).__name__})", 0
        if reply.is_success:
            return None, None
        wait = min(asked or 0, _LONGEST_WAIT)
        return f"the webhook answered {status}", wait if status in (408, 429) or status >= 500 else None


def _is_usable(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
        is_private = parsed.scheme == "https" or (parsed.scheme == "http" and is_loopback(parsed.host))
        return is_private and bool(parsed.host.encode("idna")) and (parsed.port or 0) < 2**16
    except httpx.InvalidURL, ValueError:
        return False


@contextmanager
def notifying(board: Board, lanes: LiveConfig, url: str, dashboard: str | None) -> Iterator[None]:
    if not _is_usable(url):
        raise Invalid("KANBAN_WEBHOOK_URL is not an https URL. Write it like https://chat.example.com/hooks/SECRET.")
    notifier = _Notifier(board, lanes, url, dashboard)
    notifier.start()
    try:
        yield
    finally:
        notifier.closing.set()
        notifier.join(_TIMEOUT)
