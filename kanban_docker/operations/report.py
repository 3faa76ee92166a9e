"""The report: all that needs a person, however old, and then what happened since some moment. It only reads."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.board import (
    activity,
    branches,
    cards,
    claims,
    events,
    lifecycle,
    overview,
    pull_requests,
    runs,
    steps,
    submissions,
    unheeded,
)
from kanban_docker.board.activity import RunCost
from kanban_docker.board.cards import Card
from kanban_docker.board.endings import headline
from kanban_docker.board.spending import Spent
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN, Submission
from kanban_docker.dispatch import status
from kanban_docker.errors import KanbanError
from kanban_docker.lanes import hermes
from kanban_docker.operations.explain import Explanation, budget_command, explain_stored, lane_problem
from kanban_docker.operations.since import parse_since
from kanban_docker.pipeline import latest
from kanban_docker.pipeline.latest import Latest
from kanban_docker.workspaces.git import sizes
from kanban_docker.workspaces.git.sizes import Size
from kanban_docker.workspaces.git.store import Change, Store

# The codes of explanations that do not pass without a person. The first two hold up the whole board.
_NOT_SERVED = ("no_dispatcher", "suspended")
_STUCK = (*_NOT_SERVED, "lane_problem", "low_disk", "paused", "config_error", "will_not_die", "no_such_lane")
# The sections that give a card's state
_OF_CARDS = (
    *("questions", "failures", "awaiting_review", "stuck_landing", "ready_to_land"),
    *("landed", "finished", "in_progress"),
)
_FAILED_OUTCOMES = {
    "crashed": "crashed",
    "timed_out": "timed out",
    "spawn_failed": "could not start",
    "failed": "ended in a failed check",
    "gave_up": "was given up",
}


class Action(NamedTuple):
    """Something that a person can do. The dashboard makes a button from its name."""

    name: str
    command: str


class Entry(NamedTuple):
    """A card in the report."""

    task_id: str
    title: str
    lane: str | None
    at: int | None = None  # When it came to this
    cause: str | None = None  # In the board's words
    text: str | None = None  # In a worker's, a check's or a person's
    base: str | None = None
    commit: str | None = None
    size: Size | None = None
    check: str | None = None  # What its check said of that commit
    hosts_refused: Sequence[str] = ()
    actions: Sequence[Action] = ()


class Problem(NamedTuple):
    """What keeps a lane, or the whole board, from working."""

    code: str
    cause: str
    command: str | None
    lane: str | None = None
    cards: int = 0  # How many it holds up


class FailingBase(NamedTuple):
    repo: str
    base: str
    commit: str
    text: str | None  # What the check said of the first card
    cards: list[Entry]
    command: str


class Backlog(NamedTuple):
    """A lane's ready cards, and why the first of them has not started."""

    lane: str
    cards: int
    cause: str


class Cost(NamedTuple):
    runs: int
    checks: int  # Of those runs
    failed: int
    seconds: int
    tokens: int
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    cost_usd: float | None  # Of the tokens that have a price. None if none has.
    unpriced_tokens: int


class CardCost(NamedTuple):
    task_id: str
    title: str
    tokens: int
    cost_usd: float | None
    unpriced_tokens: int


class Report(NamedTuple):
    since: int
    until: int
    # What needs a person
    problems: list[Problem]
    failing_bases: list[FailingBase]
    questions: list[Entry]
    failures: list[Entry]
    awaiting_review: list[Entry]
    stuck_landing: list[Entry]
    ready_to_land: list[Entry]
    # What happened, and what goes on
    landed: list[Entry]
    finished: list[Entry]
    retried: list[Entry]
    in_progress: list[Entry]
    backlog: list[Backlog]
    cost: Cost
    cost_by_lane: dict[str, Cost]
    cost_by_card: list[CardCost]  # The dearest first
    cards_by_status: dict[str, int]

    @property
    def needs_person(self) -> int:
        """How many things wait for a person. A failing base is one, however many cards it holds."""
        decisions = (self.questions, self.failures, self.awaiting_review, self.stuck_landing, self.ready_to_land)
        return len(self.problems) + len(self.failing_bases) + sum(map(len, decisions))

    def to_json(self) -> dict[str, Any]:
        return {"needs_person": self.needs_person, **_plain(self)}


class _Open(NamedTuple):
    """A card whose work is on its way."""

    card: Card
    submission: Submission
    branch: branches.Branch | None


def build(board: Board, since: str | None = None) -> Report:
    """Report on the board. `since` is a time, a duration or a date, as `parse_since` takes it."""
    now = board.now()
    start = parse_since(since, now)
    changed = latest.changed(board)
    with board.read():
        work = _open_work(board, changed)
        blocked = [card for card in activity.with_status(board, "blocked") if card.id not in work]
        failing_bases, questions, failures = _blocked(board, blocked, changed)
        review = [_for_review(board, each) for each in work.values() if each.submission.stage == "awaiting_review"]
        ready, stuck, queued = _landing(board, work)
        running = activity.with_status(board, "running")
        in_progress = [_entry(card, cause=explain_stored(board, card.id).cause) for card in running]
        problems, backlog = _problems(board)
        ran = activity.runs(board, start)
        given_up = {entry.task_id for entry in failures} | {
            each.task_id for base in failing_bases for each in base.cards
        }
        report = Report(
            since=start,
            until=now,
            problems=problems,
            failing_bases=failing_bases,
            questions=questions,
            failures=failures,
            awaiting_review=review,
            stuck_landing=stuck,
            ready_to_land=ready,
            landed=_landed(board, start, changed),
            finished=[
                Entry(each.task_id, each.title, each.lane, each.at, text=each.summary)
                for each in activity.completions(board, start)
                if each.task_id not in work
            ],
            retried=_retried(board, [run for run in ran if run.task_id not in given_up]),
            in_progress=[*in_progress, *queued],
            backlog=backlog,
            cost=_cost(ran, now),
            cost_by_lane={
                lane: _cost([run for run in ran if run.lane == lane], now) for lane in sorted({run.lane for run in ran})
            },
            cost_by_card=_cost_by_card(board, ran),
            cards_by_status={name: count for name, count in cards.totals(board).items() if name != "archived"},
        )
    measured = _sizes(board, [work[entry.task_id] for entry in (*review, *ready)])
    report = report._replace(
        awaiting_review=[entry._replace(size=measured.get(entry.task_id)) for entry in review],
        ready_to_land=[entry._replace(size=measured.get(entry.task_id)) for entry in ready],
    )
    with board.read():
        sections: dict[str, Any] = {name: _with_unheeded(board, getattr(report, name)) for name in _OF_CARDS}
    return report._replace(**sections)


def _with_unheeded(board: Board, entries: list[Entry]) -> list[Entry]:
    """The entries, each saying so if its card's worker ended without heeding a person."""
    return [
        entry._replace(cause=f"{entry.cause or ''} {note}".strip())
        if (note := unheeded.of_card(board, entry.task_id))
        else entry
        for entry in entries
    ]


def _entry(card: Card, **facts: Any) -> Entry:
    return Entry(card.id, card.title, card.assignee, **facts)


def _action(verb: str, *words: str) -> Action:
    return Action(verb.split()[-1], f"kanban-docker {verb} {shlex.join(words)}")


def _plain(value: Any) -> Any:
    """A value as JSON has it, with each named tuple as an object."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value


def _open_work(board: Board, changed: dict[str, Latest]) -> dict[str, _Open]:
    stored = [*submissions.under_review(board), *submissions.awaiting_landing(board)]
    known = branches.of_cards(board, [each.task_id for each in stored])
    latest = {each.task_id: Latest(each, known.get(each.task_id)) for each in stored} | changed
    return {
        task_id: _Open(card, submission, branch)
        for task_id, (submission, branch) in latest.items()
        if submission and submission.is_open and (card := cards.find(board, task_id)) and card.status != "archived"
    }


def _sizes(board: Board, work: list[_Open]) -> dict[str, Size]:
    """The size of each card's change, measured for a whole repository at once."""
    by_repo: dict[str, dict[str, Change]] = {}
    for card, submission, branch in work:
        if branch and submission.content.start:
            by_repo.setdefault(branch.repo, {})[card.id] = Change(submission.content.start, submission.content.revision)
    found: dict[str, Size] = {}
    for repo, changes in by_repo.items():
        with suppress(KanbanError, OSError):  # `diff` says what is wrong with a store.
            measured = sizes.measure(Store(board.paths, Path(repo)), set(changes.values()))
            found |= {task_id: measured[change] for task_id, change in changes.items() if change in measured}
    return found


def _for_review(board: Board, work: _Open) -> Entry:
    card, submission, branch = work
    revision, notes = submission.content.revision, []
    if submission.is_edited:
        notes.append("A person has changed the work since it was handed in.")
    elif card.status == "done":
        notes.append("It is marked done, but has not been approved.")
    if submission.reason:
        notes.append(f"It is up to a person: {headline(submission.reason).rstrip('.')}.")
    if people := [author for reviewer, author in submission.approvals if reviewer == HUMAN]:
        notes.append(f"{', '.join(people)} approved, and it needs another person.")
    pin = ["--commit", revision[:12] if branch else revision] if revision else []
    check, asked = submissions.last_check(board, card.id, revision), events.latest(board, card.id, "blocked")
    return _entry(
        card,
        at=asked.created_at if asked and card.status == "blocked" else card.completed_at,
        cause=" ".join(notes) or None,
        text=submission.summary,
        base=branch.base if branch else None,
        commit=revision or None,
        check=check.judgement if check else None,
        actions=[_action("diff" if branch else "show", card.id), _action("review approve", card.id, *pin)],
    )


def _landing(board: Board, work: dict[str, _Open]) -> tuple[list[Entry], list[Entry], list[Entry]]:
    """The accepted cards: those that are ready to land, those that are stuck, and those that are on their way."""
    ready, stuck, queued = [], [], []
    for card, submission, branch in work.values():
        if not (submission.awaits_landing and branch):
            continue
        entry = _entry(card, at=card.completed_at, base=branch.base, commit=submission.content.revision)
        land = _action("land", card.id)
        if parent := _unapproved_parent(board, submission, branch, work):
            cause = f"It builds on commits of {parent}, which are not approved."
            stuck.append(entry._replace(cause=cause, actions=[_action("why", parent)]))
        elif submission.stage != "accepted" or pull_requests.delivers(board, branch):
            why = explain_stored(board, card.id)
            if submission.reason or why.code in (*_STUCK, "awaiting_pull_request"):
                stuck.append(entry._replace(cause=why.cause, actions=[Action("fix", why.cure)] if why.cure else []))
            else:
                queued.append(entry._replace(cause=why.cause))
        elif submission.was_undone:
            stuck.append(
                entry._replace(cause="Its landing was undone, so it lands again only by name.", actions=[land])
            )
        elif submission.reason:
            stuck.append(entry._replace(cause="It did not land.", text=submission.reason, actions=[land]))
        else:
            ready.append(entry._replace(actions=[land]))
    return ready, stuck, queued


def _unapproved_parent(
    board: Board, submission: Submission, branch: branches.Branch, work: dict[str, _Open]
) -> str | None:
    for task_id, other in branches.of_cards(board, list(submission.content.parents)).items():
        parent = work[task_id].submission if task_id in work else submissions.latest(board, task_id)
        is_beneath = other.target == branch.target and other.has_change
        if is_beneath and parent and not parent.is_accepted and parent.position is None:
            return task_id
    return None


def _blocked(
    board: Board, blocked: list[Card], changed: dict[str, Latest]
) -> tuple[list[FailingBase], list[Entry], list[Entry]]:
    """Part blocked cards into those on a failing base, questions, and failures."""
    questions, failures = [], []
    on_base: dict[tuple[str, str, str], list[tuple[Entry, Submission]]] = {}
    for card in blocked:
        submission = changed[card.id].submission if card.id in changed else submissions.latest(board, card.id)
        if submission and submission.stage == "landed":
            continue
        entry, has_failed = _blocked_entry(board, card, submission)
        if submission and submission.hold and submission.failing_base and (branch := branches.find(board, card.id)):
            on_base.setdefault((branch.repo, branch.base, submission.failing_base), []).append((entry, submission))
        elif has_failed:
            failures.append(entry)
        else:
            questions.append(entry)
    bases = []
    for (repo, base, commit), group in on_base.items():
        first = group[0][0]
        if any(submission.hold == "failing_base" for _, submission in group):
            waiting = [Entry(entry.task_id, entry.title, entry.lane, entry.at) for entry, _ in group]
            bases.append(FailingBase(repo, base, commit, first.text, waiting, _action("log", first.task_id).command))
        else:  # Nothing waits, and the card may have been meant to fix that check.
            also = f"The check fails on {base} itself ({commit[:12]})."
            failures += [entry._replace(cause=f"{entry.cause} {also}", base=base) for entry, _ in group]
    return bases, questions, failures


def _blocked_entry(board: Board, card: Card, submission: Submission | None) -> tuple[Entry, bool]:
    """A blocked card's entry, and whether a failure blocked it."""
    blocked = events.latest(board, card.id, "blocked", "gave_up")
    last = events.latest(board, card.id, "gave_up", "unblocked")
    last_run = next(reversed(runs.of_card(board, card.id)), None)
    refused = last_run.hosts_refused if last_run else []
    entry = _entry(card, at=blocked.created_at if blocked else card.created_at, hosts_refused=refused)
    allow = [_action("allow", card.id, host) for host in refused[:1]]
    log, rerun = _action("log", card.id), _action("rerun", card.id)
    reason = lifecycle.block_reason(board, card)
    if submission and submission.hold == "pull_request":
        why = explain_stored(board, card.id)
        return entry._replace(cause=why.cause, actions=[Action("fix", why.cure)] if why.cure else []), False
    if submission and submission.hold:
        cause = "Its check could not be run." if submission.hold == "no_check" else "It is out of tries."
        actions = [log, *allow, _action("recheck", card.id), rerun]
        return entry._replace(cause=cause, text=submission.reason, actions=actions), True
    if last and last.kind == "gave_up":
        error = last_run.error if last_run else None
        text = error or card.last_failure_error or reason
        return entry._replace(cause="It is out of tries.", text=text, actions=[log, *allow, rerun]), True
    if command := budget_command(board, card.id):
        return entry._replace(cause="It is over its budget.", text=reason, actions=[log, Action("fix", command)]), False
    answer = _action("unblock", card.id, "--reason", "ANSWER")
    return entry._replace(
        cause=None if reason else "No reason was given.", text=reason, actions=[*allow, answer]
    ), False


def _problems(board: Board) -> tuple[list[Problem], list[Backlog]]:
    """What cannot work until a person acts, and the lanes whose ready cards only wait for their turn."""
    known, backlog = status.read(board), []
    found = {
        (name, "lane_problem"): Problem(*lane_problem(name, lane), lane=name)
        for name, lane in known.lanes.items()
        if lane.problem
    }
    if known.config_error:
        found["", "config_error"] = Problem("config_error", known.config_error, "kanban-docker doctor")

    def add(lane: str, why: Explanation, count: int) -> None:
        if why.code in (*_NOT_SERVED, "config_error"):
            lane = ""
        cause = "No dispatcher is running." if why.code == "no_dispatcher" else why.cause
        problem = found.get((lane, why.code)) or Problem(why.code, cause, why.cure, lane or None)
        found[lane, why.code] = problem._replace(cards=problem.cards + count)

    for state, lane, count in overview.counts(board):
        if state != "ready" or not count or not (first := activity.next_ready(board, lane)):
            continue
        why = explain_stored(board, first)
        if (lane, "lane_problem") in found:
            add(lane, why._replace(code="lane_problem"), count)
        elif _is_stuck(board, known, lane, why):
            add(lane, why, count)
        else:
            backlog.append(Backlog(lane, count, why.cause))
    for task_id, lane in dict(_under_way(board)).items():
        if (why := explain_stored(board, task_id)).code in _STUCK:
            add(lane, why, 1)
    return list(found.values()), backlog


def _is_stuck(board: Board, known: status.Status, lane: str, why: Explanation) -> bool:
    """Whether a ready card will not start until a person acts."""
    if why.code == "unassigned":  # Hermes can be set to give an assignee to cards that have none.
        return not hermes.installation(board.paths.home)
    if why.code in ("lane_full", "board_full"):
        return 0 in (known.max_running, known.lanes[lane].max_running)
    return why.code in _STUCK


def _under_way(board: Board) -> Iterator[tuple[str, str]]:
    """Each card that has a run or a step, with the lane of that."""
    yield from ((step.task_id, step.lane) for step in steps.due(board))
    yield from ((claim.task_id, claim.lane) for claim in claims.active(board) if cards.find(board, claim.task_id))


def _landed(board: Board, since: int, changed: dict[str, Latest]) -> list[Entry]:
    """What the board has recorded and is still on its base, and then what was merged by hand since it last looked."""
    found = {
        each.task_id: Entry(each.task_id, each.title, each.lane, each.at, base=each.base, commit=each.commit)
        for each in activity.landings(board, since)
    }
    for task_id, (submission, branch) in changed.items():
        stored = submissions.latest(board, task_id)
        if not (submission and submission.landed and branch):
            found.pop(task_id, None)
        elif task_id in found:  # The base was rewritten.
            found[task_id] = found[task_id]._replace(commit=submission.landed)
        elif stored and not stored.landed:
            found[task_id] = _entry(cards.get(board, task_id), base=branch.base, commit=submission.landed)
    return list(found.values())


def _retried(board: Board, ran: list[RunCost]) -> list[Entry]:
    """The cards that had failed runs and went on, each with its last failure."""
    # A check of the base, or of a batch, is no failure of the card that it ran under.
    failed = [run for run in ran if run.outcome in _FAILED_OUTCOMES and run.step not in ("base", "land")]
    counts, found = Counter(run.task_id for run in failed), []
    for task_id, run in {run.task_id: run for run in failed}.items():
        if card := cards.find(board, task_id):
            which = "A run" if counts[task_id] == 1 else f"{counts[task_id]} runs failed. The last"
            cause = f"{which} {_FAILED_OUTCOMES[run.outcome or '']}."
            found.append(_entry(card, at=run.ended_at, cause=cause, text=run.error))
    return found


def _cost(ran: list[RunCost], now: int) -> Cost:
    return Cost(
        runs=len(ran),
        checks=sum(run.step in ("check", "base", "land") for run in ran),
        failed=sum(run.outcome in _FAILED_OUTCOMES for run in ran),
        seconds=sum(max(0, (run.ended_at or now) - run.started_at) for run in ran),
        tokens_in=sum(run.tokens_in for run in ran),
        tokens_out=sum(run.tokens_out for run in ran),
        tokens_cached=sum(run.tokens_cached for run in ran),
        **Spent.total(run.spent for run in ran)._asdict(),
    )


def _cost_by_card(board: Board, ran: list[RunCost]) -> list[CardCost]:
    by_card: dict[str, list[Spent]] = {}
    for run in ran:
        if run.spent.tokens:
            by_card.setdefault(run.task_id, []).append(run.spent)
    found = [
        CardCost(card.id, card.title, *Spent.total(parts))
        for task_id, parts in by_card.items()
        if (card := cards.find(board, task_id))
    ]
    return sorted(found, key=lambda each: (each.cost_usd or 0, each.tokens), reverse=True)
