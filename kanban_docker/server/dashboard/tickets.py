"""Short-lived links to single files, since a browser's download cannot carry the session's header."""

import hmac
import os
import re
from urllib.parse import unquote

from kanban_docker.board.store import Board
from kanban_docker.operations import access
from kanban_docker.operations.access import Session

LIFETIME = 60


class Tickets:
    """A ticket opens one path, until it expires, its session ends or `serve` stops."""

    def __init__(self, board: Board) -> None:
        self._board, self._key = board, os.urandom(32)

    def add_to(self, session: Session, address: str) -> str:
        path, _, query = address.partition("?")
        ticket = self._sign(unquote(path), session.id, str(self._board.now() + LIFETIME))
        return f"{path}?{query}&ticket={ticket}" if query else f"{path}?ticket={ticket}"

    def admits(self, path: str, ticket: str) -> bool:
        if not (match := re.fullmatch(r"([0-9a-f]+)\.([0-9]{1,12})\.[0-9a-f]+", ticket)):
            return False
        session_id, expires_at = match.groups()
        if not hmac.compare_digest(ticket, self._sign(path, session_id, expires_at)):
            return False
        return self._board.now() < int(expires_at) and access.is_signed_in(self._board, session_id)

    def _sign(self, path: str, session_id: str, expires_at: str) -> str:
        proof = hmac.new(self._key, f"{session_id} {expires_at} {path}".encode(), "sha256").hexdigest()
        return f"{session_id}.{expires_at}.{proof}"
