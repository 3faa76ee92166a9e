"""Who may reach a board from outside: pull lanes' tokens, and the dashboard's links, sessions and metrics tokens."""

from kanban_docker.board import identity, sessions, tokens
from kanban_docker.board.sessions import Kind
from kanban_docker.board.sessions import Session as Session
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid, did_you_mean
from kanban_docker.operations.actors import Actor
lazy from kanban_docker.lanes import loader

LINK_LIFETIME = sessions.LIFETIMES["link"]


def create_token(board: Board, actor: Actor, lane: str, note: str | None) -> tuple[str, str]:
    """Make a token for a pull lane. Return its id and its secret, which cannot be shown again."""
    actor.require_operator()
    pull_lanes = [name for name, found in loader.load(board.paths.home).lanes.items() if found.kind.is_pull]
    if lane not in pull_lanes:
        hint = did_you_mean(lane, pull_lanes) or " To add one: `kanban-docker lanes add NAME --runtime pull`."
        raise Invalid(f"'{lane}' is not a pull lane.{hint}")
    return tokens.create(board, lane, note)


def list_tokens(board: Board) -> list[tokens.Token]:
    return tokens.every(board)


def revoke_token(board: Board, actor: Actor, token_id: str) -> list[str]:
    """Withdraw a token. Return the cards that were claimed with it, which are ready again."""
    actor.require_operator()
    return tokens.revoke(board, token_id)


def create_link(board: Board, actor: Actor, name: str) -> str:
    """Return a secret that signs one browser in under this name."""
    actor.require_operator()
    return sessions.issue(board, "link", name)


def create_metrics_token(board: Board, actor: Actor, name: str) -> str:
    actor.require_operator()
    return sessions.issue(board, "metrics", name)


def list_sessions(board: Board, actor: Actor) -> list[Session]:
    actor.require_operator()
    return sessions.every(board)


def revoke_sessions(board: Board, actor: Actor, id_or_name: str) -> list[Session]:
    actor.require_operator()
    return sessions.revoke(board, id_or_name)


def sign_in(board: Board, link_secret: str) -> str:
    """Spend a link, and return the secret of a browser's session."""
    return sessions.redeem(board, link_secret)


def sign_out(board: Board, session: Session) -> None:
    sessions.withdraw(board, session.id)


def find_session(board: Board, kind: Kind, secret: str) -> Session | None:
    return sessions.find(board, kind, secret)


def is_signed_in(board: Board, session_id: str) -> bool:
    return sessions.is_live(board, session_id)


def public_id(board: Board) -> str:
    """A name that tells this board from others, and may be shown before sign-in."""
    return tokens.hashed(identity.instance(board))[:12]
