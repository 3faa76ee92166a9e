"""Gives a running agent its card's new comments, by adding them to its requests to the model.

The agent does not know of the addition, so every later request gets it again at the same place. That keeps the
conversation whole and the provider's cache valid. If the agent has compacted that place away, it moves to the end.
"""

from collections.abc import Iterable

from kanban_docker.agents import guidance
from kanban_docker.agents.preset import Api
from kanban_docker.board import comments, context, run_state
from kanban_docker.board.claims import Claim
from kanban_docker.board.comments import Comment
from kanban_docker.board.store import Board
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.operations import inbox
from kanban_docker.proxy.conversation import Conversation

_Places = dict[str, list[int]]  # Comments' ids, by the anchor that they follow
_PLACES_KEPT = 200
_LONGEST_COMMENT = 16_000


class LiveComments:
    def __init__(self, board: Board, credentials: Credentials) -> None:
        self._board, self._credentials = board, credentials

    def add_to(self, token: str, api: Api, body: bytes) -> bytes:
        """Return the body to send on. It is unchanged unless it is the agent's main conversation."""
        board = self._board
        if not (claim := self._credentials.claim_for(token)):
            return body
        main_toolset = run_state.get(board, claim.run_id, "toolset")
        has_comments = inbox.waiting(board, claim) or run_state.get(board, claim.run_id, "places")
        if main_toolset and not has_comments:
            return body
        conversation = Conversation(api, body)
        if not (toolset := conversation.toolset):  # A call on the side, as for a title or a summary
            return body
        # The prompt tells the main conversation from a subagent's. Once that is compacted away, its tools do.
        if toolset != main_toolset:
            if not conversation.user_said(guidance.OPENING):
                return body
            with board.write():
                run_state.put(board, claim.run_id, "toolset", toolset)
        if not has_comments or not (places := self._place(claim, conversation)):
            return body
        return conversation.with_texts(
            {anchor: _text(comments.by_id(board, ids).values()) for anchor, ids in places.items()}
        )

    def _place(self, claim: Claim, conversation: Conversation) -> _Places:
        """Give every comment a place in this conversation, and return those places."""
        with self._board.write():
            places: _Places = run_state.get(self._board, claim.run_id, "places") or {}
            present = {anchor: ids for anchor, ids in places.items() if conversation.has_anchor(anchor)}
            if end := conversation.last_anchor:
                lost = set[int]().union(*places.values()).difference(*present.values())
                if added := [*sorted(lost), *inbox.take(self._board, claim)]:
                    present[end] = places[end] = [*places.get(end, ()), *added]
                    run_state.put(self._board, claim.run_id, "places", dict(list(places.items())[-_PLACES_KEPT:]))
            return present


def _text(found: Iterable[Comment]) -> str:
    parts = [guidance.NEW_COMMENTS]
    for comment in found:
        parts.append(f"From {' '.join(comment.author.split())}:\n{context.quoted(comment.body[:_LONGEST_COMMENT])}")
        if len(comment.body) > _LONGEST_COMMENT:
            parts.append("That comment goes on. `kanban_show` has all of it.")
    return "\n\n".join(parts)
