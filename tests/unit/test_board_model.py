"""Any sequence of operations keeps the board's promises."""

import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, multiple, rule

from kanban_docker.board import cards, claims, creation, endings, lifecycle, links, overview, runs
from kanban_docker.board.store import Board
from kanban_docker.errors import Conflict, NotFound
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.model import Config
from kanban_docker.operations.claiming import claim_by_hand
from kanban_docker.pipeline import flow

LANES = st.sampled_from([None, "a", "b"])
ENDINGS = [
    endings.Completed("done"),
    endings.Blocked("why"),
    endings.Blocked("review-required: look"),
    endings.Blocked("waits", "dependency"),
    endings.Failed("crashed", "boom"),
    endings.Failed("rate_limited", "later", counts_as_failure=False),
]
MOVES = {
    "archive": lifecycle.archive,
    "block": lambda board, card: lifecycle.block(board, card, "held"),
    "complete": lambda board, card: lifecycle.complete(board, card, summary="by hand"),
    "force": lambda board, card: lifecycle.promote(board, card, actor="me", reason=None, force=True),
    "purge": lifecycle.purge,
    "reassign": lambda board, card: lifecycle.assign(board, card, "b"),
    "reclaim": lifecycle.reclaim,
    "unblock": lifecycle.unblock,
}


class BoardMachine(RuleBasedStateMachine):
    made = Bundle("cards")
    taken = Bundle("claims")

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.board = self.stack.enter_context(
            Board(BoardPaths(Path(self.stack.enter_context(tempfile.TemporaryDirectory()))))
        )
        self.board.rows("PRAGMA synchronous = OFF")

    def teardown(self):
        self.stack.close()

    def everything(self):
        return cards.search(self.board, archived=True)

    def has_open_parent(self, card):
        return any(
            cards.get(self.board, parent).status not in ("done", "archived")
            for parent in links.parents(self.board, card)
        )

    def asks_review(self, card):
        return (lifecycle.block_reason(self.board, card) or "").startswith("review-required:")

    def is_superseded(self, claim):
        card = cards.find(self.board, claim.task_id)
        return not card or card.current_run_id != claim.run_id

    @rule(target=made, lane=LANES)
    def create(self, lane):
        return creation.create(self.board, creation.NewCard("x", assignee=lane)).id

    @rule(parent=made, child=made, change=st.sampled_from([links.link, links.link, links.unlink]))
    def relate(self, parent, child, change):
        with suppress(Conflict, NotFound):
            change(self.board, parent, child)

    @rule(card=made, move=st.sampled_from(list(MOVES)))
    def move(self, card, move):
        with suppress(Conflict, NotFound):
            MOVES[move](self.board, card)

    @rule(target=taken, card=made)
    def claim(self, card):
        try:
            claim = claim_by_hand(self.board, Config(), card, 900)
        except Conflict, NotFound:
            return multiple()
        assert not self.has_open_parent(card)
        return claim

    @rule(claim=taken, ending=st.sampled_from(ENDINGS))
    def end(self, claim, ending):
        was_superseded, before = self.is_superseded(claim), self.everything()
        endings.finish(self.board, claim.run_id, ending, 0, endings.RetryPolicy(2, 2, 1))
        assert (self.everything() == before) == was_superseded

    @rule(claim=taken)
    def report_late(self, claim):
        if self.is_superseded(claim):
            with pytest.raises((Conflict, NotFound)):
                lifecycle.complete(self.board, claim.task_id, expected_run_id=claim.run_id)
            with pytest.raises((Conflict, NotFound)):
                claims.store_verdict(self.board, claim.run_id, "{}")

    @invariant()
    def a_card_has_one_open_run_exactly_while_it_runs(self):
        for card in self.everything():
            attempts = runs.of_card(self.board, card.id)
            assert [run.id for run in attempts if run.ended_at is None] == [card.current_run_id] * (
                card.status == "running"
            )
            assert sum(run.outcome == "completed" for run in attempts) <= 1

    @invariant()
    def no_card_waits_for_nothing(self):
        assert all(self.has_open_parent(card.id) for card in self.everything() if card.status == "todo")

    @invariant()
    def counts_are_right(self):
        kept = {
            (status, lane): n
            for status, lane, n in self.board.rows("SELECT status, assignee, cards FROM kd_counts")
            if n
        }
        assert kept == Counter((card.status, card.assignee or "") for card in self.everything())

    @invariant()
    def blocked_cards_are_in_the_right_column(self):
        flow.catch_up(self.board)
        columns = overview.columns(self.board, overview.Filter(), 1000)
        blocked = [card for card in self.everything() if card.status == "blocked"]
        for name, asks in (("blocked", False), ("review", True)):
            wanted = {card.id for card in blocked if self.asks_review(card) == asks}
            assert (columns[name].total, {tile.id for tile in columns[name].tiles}) == (len(wanted), wanted)


TestBoard = BoardMachine.TestCase
TestBoard.settings = settings(max_examples=25, stateful_step_count=40)
