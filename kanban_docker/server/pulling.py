"""How an outside service takes a card."""

from typing import Any

from kanban_docker.board import calls, claims, tokens
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.errors import Forbidden
from kanban_docker.lanes import hermes
from kanban_docker.operations import claiming
from kanban_docker.operations.worker import WorkerOperations


def claim_next(dispatcher: Dispatcher, lane_token: str, retry_key: str | None) -> dict[str, Any] | None:
    """Claim the next card of the token's lane. A repeated key gets the same card again."""
    board, config = dispatcher.board, dispatcher.lanes.current
    key = retry_key and f"claim:{retry_key}"
    with board.write():
        # Inside the transaction, so that no claim can follow a revocation.
        token = tokens.find(board, lane_token)
        if not token or (name := token.lane) not in config.lanes or config.lanes[name].runtime != "pull":
            raise Forbidden("this token has been revoked, or its lane is no longer a pull lane.")
        if name in hermes.profiles(board.paths.home):
            raise Forbidden(hermes.name_clash(name))
        held = (claim for claim in claims.active(board) if key and claim.token_id == token.id and claim.current)
        claim = next((claim for claim in held if calls.earlier_reply(board, claim.run_id, key) is not None), None)
        if not (claim := claim or claiming.pull_next(board, config, name)):
            return None
        claims.amend(board, claim.run_id, token_id=token.id)
        calls.once(board, claim.run_id, key, dict)
        return {
            "run_id": claim.run_id,
            "token": dispatcher.supervisor.credentials.token(claim),
            "claim_ttl": claim.lease,
            "max_runtime": claim.time_limit,
            **WorkerOperations(dispatcher, claim).show(),
        }
