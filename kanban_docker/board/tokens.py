"""Tokens that let an outside service claim a lane's cards. Only their hashes are stored."""

import hashlib
import os
from typing import NamedTuple

from kanban_docker.board import claims, lifecycle, limits
from kanban_docker.board.store import Board
from kanban_docker.errors import NotFound


class Token(NamedTuple):
    id: str
    lane: str
    note: str | None
    created_at: int
    revoked_at: int | None


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create(board: Board, lane: str, note: str | None = None) -> tuple[str, str]:
    """Make a token. Return its id and its secret, which cannot be shown again."""
    token_id = os.urandom(4).hex()
    secret = f"kdl_{token_id}_{os.urandom(24).hex()}"
    with board.write():
        note = limits.name("note", note)
        board.insert("kd_tokens", id=token_id, lane=lane, hash=hashed(secret), note=note, created_at=board.now())
    return token_id, secret


def _select(board: Board, clause: str, *bindings: str) -> list[Token]:
    return list(map(Token._make, board.rows(f"SELECT {', '.join(Token._fields)} FROM kd_tokens {clause}", *bindings)))


def find(board: Board, secret: str) -> Token | None:
    return next(iter(_select(board, "WHERE hash = ? AND revoked_at IS NULL", hashed(secret))), None)


def every(board: Board) -> list[Token]:
    return _select(board, "ORDER BY created_at")


def revoke(board: Board, token_id: str) -> list[str]:
    """Withdraw a token, and reclaim the cards that were claimed with it. Return those."""
    with board.write():
        sql = "UPDATE kd_tokens SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?"
        if not board.execute(sql, board.now(), token_id):
            raise NotFound("there is no token with that id. See `kanban-docker token list`.")
        taken = [claim for claim in claims.active(board) if claim.token_id == token_id and claim.current]
        return [lifecycle.reclaim(board, claim.task_id, "its lane token was revoked").id for claim in taken]
