"""Who may use the dashboard: one-use links, the browsers that spent them, and scrapers. Only hashes are stored."""

import os
from typing import Literal, NamedTuple

from kanban_docker.board import limits
from kanban_docker.board.store import Board
from kanban_docker.board.tokens import hashed
from kanban_docker.errors import Forbidden, Invalid, NotFound

Kind = Literal["link", "browser", "metrics"]
LIFETIMES: dict[Kind, int] = {"link": 10 * 60, "browser": 30 * 86400}
# A secret counts only with its kind's prefix. Browsers once kept kdd_ secrets in cookies, which other ports have seen.
_PREFIXES: dict[Kind, str] = {"link": "kdl_", "browser": "kdb_", "metrics": "kdd_"}


class Session(NamedTuple):
    id: str
    kind: Kind
    name: str
    created_at: int
    expires_at: int | None


def issue(board: Board, kind: Kind, name: str) -> str:
    """Make a link, a browser's session or a metrics token. Return its secret, which cannot be shown again."""
    if not (holder := limits.name("name", name)):
        raise Invalid("the name is empty. Give the one that comments and approvals should carry.")
    now, session_id = board.now(), os.urandom(4).hex()
    secret = f"{_PREFIXES[kind]}{session_id}_{os.urandom(24).hex()}"
    made = Session(session_id, kind, holder, now, now + LIFETIMES[kind] if kind in LIFETIMES else None)
    with board.write():
        board.execute("DELETE FROM kd_sessions WHERE expires_at <= ?", now)
        board.insert("kd_sessions", hash=hashed(secret), **made._asdict())
    return secret


def _live(board: Board, condition: str, *bindings: str) -> list[Session]:
    sql = f"SELECT {', '.join(Session._fields)} FROM kd_sessions WHERE coalesce(expires_at > ?, 1) AND {condition}"
    return list(map(Session._make, board.rows(f"{sql} ORDER BY created_at", board.now(), *bindings)))


def find(board: Board, kind: Kind, secret: str) -> Session | None:
    if not (secret.isascii() and secret.startswith(_PREFIXES[kind])):
        return None
    return next(iter(_live(board, "kind = ? AND hash = ?", kind, hashed(secret))), None)


def is_live(board: Board, session_id: str) -> bool:
    return bool(_live(board, "id = ?", session_id))


def every(board: Board) -> list[Session]:
    return _live(board, "1")


def redeem(board: Board, link_secret: str) -> str:
    """Spend a link, and return a browser's secret in the same name."""
    if find(board, "link", link_secret):  # Looking first keeps strangers away from the write lock.
        with board.write():
            if link := find(board, "link", link_secret):
                withdraw(board, link.id)
                return issue(board, "browser", link.name)
    raise Forbidden("this link has been used, or has expired. Get a new one with `kanban-docker dashboard`.")


def withdraw(board: Board, session_id: str) -> None:
    with board.write():
        board.execute("DELETE FROM kd_sessions WHERE id = ?", session_id)


def revoke(board: Board, id_or_name: str) -> list[Session]:
    with board.write():
        if not (found := _live(board, "? IN (id, name)", id_or_name)):
            raise NotFound(f"nobody is signed in as '{id_or_name}'. See `kanban-docker dashboard list`.")
        for each in found:
            withdraw(board, each.id)
    return found
