"""What agents have spent, by run, card, lane and day. And the budgets that single cards have been given."""

import json
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from kanban_docker.board.store import Board

BudgetName = Literal["token_budget", "cost_budget"]
SharedBudgetName = Literal["shared_token_budget", "shared_cost_budget"]
SHARED: dict[BudgetName, SharedBudgetName] = {
    "token_budget": "shared_token_budget",
    "cost_budget": "shared_cost_budget",
}
_WEEK = 7 * 24 * 3600
_SUMS = "coalesce(sum(tokens), 0), coalesce(sum(tokens_priced), 0), total(cost)"
# Whether a row of kd_cards is a card that a worker made, and not as part of a plan that a person has approved.
_IS_DELEGATED = """
    EXISTS (SELECT 1 FROM tasks WHERE tasks.id = made_by_task) AND NOT EXISTS (
        SELECT 1 FROM kd_judgements CROSS JOIN kd_submissions ON kd_submissions.id = submission_id
        WHERE kd_judgements.task_id = made_by_task AND gate = 'human' AND judgement = 'approved'
          AND run_id >= made_by_run AND spec ->> 'role' = 'orchestrator'
    )
"""


class Tokens(NamedTuple):
    """The counts do not overlap, since each has a price of its own."""

    input: int = 0
    output: int = 0
    cached: int = 0  # Read from the provider's cache
    cache_writes: int = 0
    long_cache_writes: int = 0  # Kept for an hour, at a higher price

    def beyond(self, earlier: Tokens) -> Tokens:
        return Tokens(*(max(0, now - before) for now, before in zip(self, earlier, strict=True)))


class Spent(NamedTuple):
    tokens: int = 0
    cost_usd: float | None = None  # Of the tokens that have a price. None if none has.
    unpriced_tokens: int = 0

    def towards(self, name: BudgetName) -> float:
        return self.tokens if name == "token_budget" else self.cost_usd or 0

    @classmethod
    def from_columns(cls, tokens: int, priced: int, cost: float) -> Spent:
        return cls(tokens, round(cost, 9) if priced else None, tokens - priced)

    @classmethod
    def total(cls, parts: Iterable[Spent]) -> Spent:
        tokens, priced, cost = 0, 0, 0.0
        for part in parts:
            tokens += part.tokens
            priced += part.tokens - part.unpriced_tokens
            cost += part.cost_usd or 0
        return cls.from_columns(tokens, priced, cost)


class Budget(NamedTuple):
    tokens: int | None = None
    cost_usd: float | None = None

    def named(self, name: BudgetName) -> float | None:
        return self.tokens if name == "token_budget" else self.cost_usd


class Family(NamedTuple):
    """A card and those that share its budget, because its worker made them, or theirs did."""

    head: str
    members: list[str]  # The head too


class Exhausted(NamedTuple):
    """A budget that has blocked a card."""

    name: BudgetName
    used: float
    holder: str  # The card whose budget it is


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def add(board: Board, run_id: int, lane: str, tokens: Tokens, cost: float | None) -> None:
    """Record a call to a model. `cost` is in US dollars, or None if the model has no known price."""
    writes, priced = tokens.cache_writes + tokens.long_cache_writes, 0 if cost is None else sum(tokens)
    to_run = """
        UPDATE kd_runs SET tokens_in = tokens_in + ?, tokens_out = tokens_out + ?, tokens_cached = tokens_cached + ?,
                           tokens_cache_writes = tokens_cache_writes + ?, tokens_priced = tokens_priced + ?,
                           cost = cost + ?
        WHERE run_id = ?
    """
    to_day = """
        INSERT INTO kd_spending (lane, day, tokens, tokens_priced, cost) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET tokens = tokens + ?3, tokens_priced = tokens_priced + ?4, cost = cost + ?5
    """
    with board.write():
        board.execute(to_run, tokens.input + writes, tokens.output, tokens.cached, writes, priced, cost or 0, run_id)
        board.execute(to_day, lane, _day(board.clock()), sum(tokens), priced, cost or 0)


def of_run(board: Board, run_id: int) -> Spent:
    return _of_runs(board, "run_id = ?", run_id)


def of_card(board: Board, task_id: str, lane: str) -> Spent:
    """What a card's runs on one lane have spent."""
    return _of_runs(board, "task_runs.task_id = ? AND lane = ?", task_id, lane)


def of_family(board: Board, family: Family, *, in_reviews: bool = False) -> Spent:
    """What a family's workers have spent on all lanes, or else its reviewers."""
    condition = "task_runs.task_id IN (SELECT value FROM json_each(?)) AND (step IS NOT NULL) = ?"
    return _of_runs(board, condition, json.dumps(family.members), in_reviews)


def family_of(board: Board, task_id: str, name: BudgetName | None) -> Family:
    """The cards that share a budget with this one. With a `name`, a card that has its own of that kind shares none."""
    shares = f"{_IS_DELEGATED} AND {name or 'NULL'} IS NULL"
    while maker := board.value(f"SELECT made_by_task FROM kd_cards WHERE task_id = ? AND {shares}", task_id):
        task_id = maker
    sql = f"""
        WITH RECURSIVE family (member) AS (
            SELECT ? UNION SELECT task_id FROM family CROSS JOIN kd_cards ON made_by_task = member WHERE {shares}
        )
        SELECT member FROM family
    """
    return Family(task_id, board.column(sql, task_id))


def _of_runs(board: Board, condition: str, *values: str | int) -> Spent:
    sql = f"""
        SELECT {_SUMS} FROM (
            SELECT tokens_in + tokens_out + tokens_cached AS tokens, tokens_priced, cost
            FROM task_runs JOIN kd_runs ON run_id = id WHERE {condition}
        )
    """
    return Spent.from_columns(*board.rows(sql, *values)[0])


def today(board: Board, lane: str) -> Spent:
    sql = f"SELECT {_SUMS} FROM kd_spending WHERE lane = ? AND day = ?"
    return Spent.from_columns(*board.rows(sql, lane, _day(board.clock()))[0])


def by_lane(board: Board) -> dict[str, dict[str, Spent]]:
    """What each lane has spent `today`, and in `total`."""
    rows = board.rows(f"SELECT lane, {_SUMS} FROM kd_spending GROUP BY lane")
    return {lane: {"today": today(board, lane), "total": Spent.from_columns(*sums)} for lane, *sums in rows}


def by_day(board: Board) -> dict[str, Spent]:
    """What all lanes have spent on each of the last seven days, in UTC. Days with nothing are left out."""
    sql = f"SELECT day, {_SUMS} FROM kd_spending WHERE day > ? GROUP BY day ORDER BY day"
    return {day: Spent.from_columns(*sums) for day, *sums in board.rows(sql, _day(board.clock() - _WEEK))}


def own_budget(board: Board, task_id: str) -> Budget:
    rows = board.rows("SELECT token_budget, cost_budget FROM kd_cards WHERE task_id = ?", task_id)
    return Budget(*rows[0]) if rows else Budget()


def set_own_budget(board: Board, task_id: str, budget: Budget) -> None:
    """Give a card budgets that replace its lanes'. One that is None stays as it was."""
    sql = """
        INSERT INTO kd_cards (task_id, token_budget, cost_budget) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET token_budget = coalesce(?2, token_budget), cost_budget = coalesce(?3, cost_budget)
    """
    board.execute(sql, task_id, *budget)


def exhausted(board: Board, task_id: str) -> Exhausted | None:
    """The budget that blocked a card's last run, if one did."""
    sql = """
        SELECT coalesce(fault, 'token_budget'), lane FROM task_runs JOIN kd_runs ON run_id = id
        WHERE id = (SELECT max(+id) FROM task_runs WHERE task_id = ?)
          AND stop_reason = 'over_budget' AND outcome = 'blocked' AND verdict IS NULL AND step IS NULL
    """
    for fault, lane in board.rows(sql, task_id):
        if (name := fault.removeprefix("shared_")) == fault:
            return Exhausted(name, of_card(board, task_id, lane).towards(name), task_id)
        family = family_of(board, task_id, name)
        return Exhausted(name, of_family(board, family).towards(name), family.head)
    return None
