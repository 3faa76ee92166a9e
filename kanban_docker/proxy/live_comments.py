"""Gives a running agent its card's new comments, by adding them to its requests to the model.

The agent does not know of the addition, so every later request gets it again at the same place. That keeps the
conversation whole and the provider's cache valid. If the agent has compacted that place away, it moves to the end.
The places are kept with the card's session, so they hold in a resumed run too. But a comment from an earlier run
never moves, since it would read as new.
"""

from kanban_docker.agents import guidance
from kanban_docker.agents.preset import Api
from kanban_docker.board import claims, run_state
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.errors import Forbidden
from kanban_docker.operations import inbox
from kanban_docker.proxy.conversation import Conversation

_Places = dict[str, list[int]]  # Comments' ids, by the anchor that they follow
_PLACES_KEPT = 200


class LiveComments:
    def __init__(self, board: Board, credentials: Credentials) -> None:
        self._board, self._credentials = board, credentials

    def add_to(self, token: str, api: Api, body: bytes) -> bytes:
        """Return the body to send on. It is unchanged unless it is the agent's main conversation."""
        board = self._board
        if not (claim := self._credentials.claim_for(token)):
            return body
        main_toolset = run_state.get(board, claim.run_id, run_state.TOOLSET)
        has_comments = inbox.waiting(board, claim) or run_state.get(board, claim.run_id, run_state.PLACES)
        if main_toolset and not has_comments:
            return body
        conversation = Conversation(api, body)
        if not (toolset := conversation.toolset):  # A call on the side, as for a title or a summary
            return body
        # The prompt tells the main conversation from a subagent's. Once that is compacted away, its tools do.
        if toolset != main_toolset:
            if not conversation.user_said(guidance.OPENING):
                return body
            if not main_toolset:
                self._require_sound_start(claim, conversation)
            with board.write():
                run_state.put(board, claim.run_id, run_state.TOOLSET, toolset)
        if not has_comments or not (places := self._place(claim, conversation)):
            return body
        return conversation.with_texts(
            {anchor: inbox.as_text(board, guidance.NEW_COMMENTS, ids) for anchor, ids in places.items()}
        )

    def _require_sound_start(self, claim: Claim, conversation: Conversation) -> None:
        """Refuse a program's first call if it has gone on without the board's tools, or without its session."""
        if not conversation.offers("kanban_block"):
            cause = "its agent started without the board's tools, so it could give no verdict"
            claims.amend(self._board, claim.run_id, stop_reason=claim.stop_reason or "no_model", trouble=cause)
            raise Forbidden(f"this run is being stopped: {cause}.")
        if not (conversation.has_reply or conversation.user_said(guidance.FIRST_PROMPT_ONLY)):
            with self._board.write():
                run_state.put(self._board, claim.run_id, run_state.SESSION_LOST, True)
            raise Forbidden("the agent did not find the conversation that it was to resume.")

    def _place(self, claim: Claim, conversation: Conversation) -> _Places:
        """Give every comment a place in this conversation, and return those places."""
        with self._board.write():
            places: _Places = run_state.get(self._board, claim.run_id, run_state.PLACES) or {}
            present = {anchor: ids for anchor, ids in places.items() if conversation.has_anchor(anchor)}
            if end := conversation.last_anchor:
                old = run_state.get(self._board, claim.run_id, run_state.OLD_COMMENTS) or ()
                lost = set[int]().union(*places.values()).difference(old, *present.values())
                if added := [*sorted(lost), *inbox.take(self._board, claim)]:
                    present[end] = places[end] = [*places.get(end, ()), *added]
                    latest = dict(list(places.items())[-_PLACES_KEPT:])
                    run_state.put(self._board, claim.run_id, run_state.PLACES, latest)
            return present
