"""What the board makes of agents' calls: their cost, budgets and paused lanes. The clock is the test's."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from kanban_docker.board import cards, claims, pauses, spending, steps
from kanban_docker.board.endings import Completed
from kanban_docker.board.spending import Budget, Spent, Tokens
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Content
from kanban_docker.dispatch import admission, collect, exits, status
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.errors import Forbidden, Invalid
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.operations import delegation
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.budgets import set_budget
from kanban_docker.operations.explain import explain
from kanban_docker.operations.lanes import resume_lane
from kanban_docker.pipeline import results, stages
from kanban_docker.proxy.model_faults import Fault
from kanban_docker.proxy.policies import ProviderPolicy
from kanban_docker.proxy.usage import Usage
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.units import parse_dollars, parse_tokens
from tests.support.dashboard import signed_in
from tests.support.lanes import listen

DAY = 24 * 3600
LANE = {"agent": "codex", "model_key": "MODEL_KEY"}
OVERLOAD = Fault("unavailable", "Overloaded", 529)


class Dispatcher:
    """Starts and ends runs that have no worker, and makes their calls."""

    def __init__(self, operator, board):
        self.operator, self.board = operator, board
        self.credentials = Credentials(board, Runtimes(board))
        self.configure()

    def configure(self, **keys):
        self.operator.configure({"deferral_limit": 2}, coder={**LANE, **keys}, critic=LANE)
        self.lanes = LiveConfig(self.operator.home)
        self.policy = ProviderPolicy(self.board, self.lanes, self.credentials)
        status.publish(self.board, self.lanes, {}, {}, None, slots=8)

    def start(self, card=None):
        self.card = card or self.operator.add(lane="coder")
        spec = self.lanes.current.spec_of("coder").to_json()
        self.claim = claims.take(self.board, self.card, claims.NewRun("coder", "docker", spec, "", 0, None, 60, False))
        self.token = self.credentials.token(self.claim)
        return self.card

    def start_review(self):
        self.claim = admission.admit_step(
            self.board, self.lanes.current, steps.find(self.board, self.card), served=True
        )
        self.token = self.credentials.token(self.claim)

    def make_card(self):
        request = delegation.CardRequest(title="a part", assignee="coder")
        with self.board.write():
            return delegation.create(self.board, self.lanes.current, self.claim, request).id

    def hand_in(self):
        evidence = results.Evidence(Content("files-1"))
        collect.record(self.board, self.lanes.current, self.claim, Completed("done"), evidence, 0)

    def call(self, output, model="gpt-5"):
        """At $10 for a million tokens."""
        route = self.policy.route(self.token)
        self.policy.spent(self.token, route, Usage((model,), Tokens(output=output)), Tokens())
        self.policy.answered(self.token)

    def fail(self, fault):
        return self.policy.failed(self.token, fault)

    def end(self):
        claim = claims.get(self.board, self.claim.run_id)
        ending = exits.meaning(claim, RunSpec.from_json(claim.spec), None, now=0, watched=True, tail="")
        collect.record(self.board, self.lanes.current, claim, ending, None, 1)
        return self.operator.card(self.card)

    def spend_all(self, output):
        self.call(output)
        with pytest.raises(Forbidden):
            self.call(1)
        return self.end()


@pytest.fixture
def clock(board):
    """Noon in UTC, so that a test's calls fall on one day."""
    return [board.clock() // DAY * DAY + DAY / 2]


@pytest.fixture
def runs(operator, clock, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "made-up-model-key")
    with Board(operator.paths, lambda: clock[0]) as board:
        yield Dispatcher(operator, board)


def test_a_looping_card_stops_by_default_and_one_command_lets_it_go_on(runs, operator):
    card = runs.start()
    assert runs.spend_all(5_000_000).status == "blocked"
    why = explain(runs.board, card)
    assert (why.code, why.cure) == ("over_budget", f"kanban-docker budget {card} --cost 100")
    for bad in (["--cost", "49"], ["--cost", "nan"], ["--tokens", "0"], []):
        operator.refused("budget", card, *bad)
    assert (operator.card(card).status, spending.own_budget(runs.board, card)) == ("blocked", (None, None))

    operator.run(*why.cure.split()[1:])
    runs.start(card)
    runs.call(4_999_999)
    assert runs.spend_all(1).status == "blocked"
    assert spending.of_card(runs.board, card, "coder") == Spent(10_000_000, 100, 0)


def test_a_model_with_no_price_is_bounded_by_tokens(runs):
    card = runs.start()
    runs.call(100_000_000, "made-up")
    with pytest.raises(Forbidden):
        runs.call(1, "made-up")
    runs.end()
    assert explain(runs.board, card).cure == f"kanban-docker budget {card} --tokens 200000000"


@pytest.mark.parametrize("key", ["cost_budget", "daily_cost_budget"])
def test_a_budget_in_dollars_is_never_passed_over_for_lack_of_a_price(runs, key):
    runs.configure(**{key: 5})
    runs.start()
    runs.call(1, "made-up")
    assert runs.end().consecutive_failures == 0
    assert "made-up" in pauses.in_force(runs.board)["coder"].cause


def test_a_cards_own_budget_in_dollars_needs_a_price_too_and_pauses_no_lane(runs):
    card = runs.start()
    runs.operator.run("budget", card, "--cost", "5")
    runs.call(1, "made-up")
    assert (runs.end().status, pauses.in_force(runs.board)) == ("blocked", {})


def test_a_daily_budget_holds_the_lanes_cards_until_midnight(runs, clock):
    runs.configure(daily_cost_budget=1.5)
    runs.start()
    runs.call(100_000)
    card = runs.start()
    assert runs.spend_all(50_000).status == "ready"
    clock[0] += DAY / 2
    runs.start(card)
    runs.call(10_000)
    assert [spent.cost_usd for spent in spending.by_day(runs.board).values()] == [1.5, 0.1]


def test_a_call_that_is_reported_in_parts_costs_what_the_whole_does(runs):
    card = runs.start()
    route, first, whole = runs.policy.route(runs.token), Tokens(1000, 1), Tokens(1000, 500)
    runs.policy.spent(runs.token, route, Usage(("gpt-5",), first), Tokens())
    runs.policy.spent(runs.token, route, Usage(("gpt-5",), whole), first)
    assert spending.of_card(runs.board, card, "coder") == Spent(1500, 0.00125 + 0.005, 0)


def test_an_overload_is_bounded_by_time_since_the_last_answer_and_not_by_count(runs, clock):
    runs.start()
    assert all(runs.fail(OVERLOAD) for _ in range(20))
    clock[0] += 119
    runs.call(1)
    assert runs.fail(OVERLOAD)
    clock[0] += 119
    assert 0 < runs.fail(OVERLOAD) <= 1
    clock[0] += 1
    assert runs.fail(OVERLOAD) is None
    card = runs.end()
    assert (card.status, card.consecutive_failures, list(pauses.in_force(runs.board))) == ("ready", 0, ["coder"])


def ride_out(runs, clock, card, fault=OVERLOAD):
    """Fail a run, and return for how long its lane then waits."""
    runs.start(card)
    runs.fail(fault)
    clock[0] += 120
    assert runs.fail(fault) is None
    assert (runs.end().status, cards.extras(runs.board, card).deferrals) == ("ready", 0)
    return pauses.in_force(runs.board)["coder"].end - clock[0]


@pytest.mark.parametrize("fault", [OVERLOAD, Fault("rate_limit", "Slow down", 429)])
def test_an_outage_costs_a_card_nothing_and_the_lanes_wait_grows_until_an_answer(runs, operator, clock, fault):
    card = operator.add(lane="coder")
    waits = [ride_out(runs, clock, card, fault) for _ in range(5)]
    assert waits == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8], abs=0.06)
    assert cards.extras(runs.board, card).not_before > pauses.in_force(runs.board)["coder"].end
    clock[0] += 1
    assert not pauses.in_force(runs.board)
    runs.start()
    runs.call(1)
    assert ride_out(runs, clock, card, fault) < 0.11


def test_runs_that_meet_an_outage_together_are_one_try(runs):
    together = [runs.start() and runs.claim.run_id for _ in range(3)]
    assert [pauses.count_outage(runs.board, "coder", run_id) for run_id in together] == [1, 1, 1]


def test_an_outage_that_never_ends_is_left_to_a_person(runs, operator, clock):
    card = operator.add(lane="coder")
    runs.board.set_meta("outages", {"coder": (199, 0)})
    ride_out(runs, clock, card)
    assert explain(runs.board, card).cure == "kanban-docker lanes resume coder"
    resume_lane(runs.board, Actor(), "coder")
    assert ride_out(runs, clock, card) < 0.11


@pytest.mark.parametrize(
    ("model", "half", "option", "raised"),
    [("gpt-5", 2_500_000, "--cost 100", Budget(cost_usd=100)), ("x", 50_000_000, "--tokens 200000000", Budget(10**9))],
)
def test_cards_that_workers_make_share_the_budget_of_the_one_that_a_person_made(runs, model, half, option, raised):
    head = runs.start()
    child, sibling, favoured = runs.make_card(), runs.make_card(), runs.make_card()
    runs.call(half, model)
    runs.start(child)
    grandchild = runs.make_card()
    runs.call(half, model)
    for card in (sibling, grandchild, favoured):
        runs.start(card)
        with pytest.raises(Forbidden):
            runs.call(1, model)
        runs.end()
        assert explain(runs.board, card).cure == f"kanban-docker budget {head} {option}"

    set_budget(runs.board, Actor(), favoured, raised)
    runs.start(favoured)
    runs.call(1, model)
    assert runs.operator.card(sibling).status == "blocked"
    set_budget(runs.board, Actor(), head, raised)
    for card in (sibling, grandchild):
        runs.start(card)
        runs.call(1, model)


@pytest.mark.parametrize(
    ("role", "reviewer", "is_shared"),
    [("orchestrator", "human", False), ("orchestrator", "critic", True), ("worker", "human", True)],
)
def test_only_a_persons_approval_of_a_plan_gives_each_of_its_cards_a_budget(runs, role, reviewer, is_shared):
    runs.configure(role=role, reviewer=reviewer, may_assign=["coder"])
    head, part = runs.start(), runs.make_card()
    runs.hand_in()
    with runs.board.write():
        results.approve(runs.board, runs.lanes.current, head, stages.Approved(reviewer, "someone"), None)
    assert spending.family_of(runs.board, part, "cost_budget").head == (head if is_shared else part)


def test_a_cards_own_budget_is_not_its_reviewers(runs):
    runs.configure(reviewer="critic")
    card = runs.start()
    set_budget(runs.board, Actor(), card, Budget(10, 0.01))
    runs.hand_in()
    runs.start_review()
    runs.call(100, "made-up")
    runs.call(100_000)
    runs.spend_all(4_900_000)
    why = explain(runs.board, card)
    assert (why.code, "$50.00" in why.cause, "review approve" in why.cure) == ("awaiting_review", True, True)


def test_raising_the_wrong_budget_names_the_right_one(runs, operator):
    card = runs.start()
    runs.spend_all(5_000_000)
    assert f"budget {card} --cost 100" in operator.run("budget", card, "--tokens", "200m").stdout
    with pytest.raises(Invalid, match="too large"):
        set_budget(runs.board, Actor(), card, Budget(parse_tokens("9" * 400)))


def test_amounts_are_read_as_people_write_them():
    assert list(map(parse_dollars, ["$5", "2.50", "1,000", ".5"])) == [5, 2.5, 1000, 0.5]
    assert list(map(parse_tokens, ["2m", "1.5K", "2,000", "7"])) == [2_000_000, 1500, 2000, 7]
    for parse in (parse_dollars, parse_tokens):
        for bad in ("", "-1", "1,5", "lots", "inf"):
            with pytest.raises(Invalid, match="Write it like"):
                parse(bad)


def test_resuming_a_lane_that_may_run_nothing_names_the_key(runs):
    runs.configure(max_running=0)
    with pytest.raises(Invalid, match="max_running"):
        resume_lane(runs.board, Actor(), "coder")


def test_a_wait_is_quoted_only_if_the_provider_gave_one(runs, clock):
    runs.start()
    assert runs.fail(Fault("rate_limit", "Slow down", 429)) < 1
    assert "try again in" not in pauses.in_force(runs.board)["coder"].cause
    assert runs.fail(Fault("rate_limit", "Slow down", 429, 60)) == 60
    assert "try again in 1m" in pauses.in_force(runs.board)["coder"].cause
    clock[0] += 60
    assert not pauses.in_force(runs.board)


@pytest.mark.parametrize("kind", ["bad_key", "no_credit", "no_access"])
def test_a_paused_lane_uses_up_none_of_a_cards_tries(runs, operator, kind):
    card = operator.add(lane="coder")
    for _ in range(3):
        pauses.lift(runs.board, ["coder"])
        runs.start(card)
        assert runs.fail(Fault(kind, "In its own words", 400)) is None
        assert runs.end().status == "ready"
        why = explain(runs.board, card)
        assert ("In its own words" in why.cause, why.cure) == (True, "kanban-docker lanes resume coder")


def test_a_fault_from_before_an_edit_to_the_lane_does_not_pause_it(runs):
    runs.configure(model="mispelt")
    runs.start()
    runs.fail(Fault("no_access", "No such model", 404))
    runs.configure(model="gpt-5")
    assert (runs.end().status, pauses.in_force(runs.board)) == ("ready", {})


def test_resuming_names_a_lane_that_does_not_exist(runs, operator):
    assert "coder" in operator.refused("lanes", "resume", "codre")


def test_every_view_gives_the_cost_and_says_what_is_unknown(runs, operator, clock):
    clock[0] = operator.board.clock()
    card = runs.start()
    runs.call(123_000)
    runs.end()
    runs.start(card)
    runs.call(7, "made-up")
    runs.end()

    spent = {"tokens": 123_007, "cost_usd": 1.23, "unpriced_tokens": 7}
    stats, report = operator.json("stats"), operator.json("report")
    sums = [operator.json("show", card), stats["cost_by_lane"]["coder"]["total"], *stats["cost_by_day"].values()]
    sums += [report["cost"], report["cost_by_lane"]["coder"], *report["cost_by_card"]]
    assert [{name: each[name] for name in spent} for each in sums] == [spent] * 6
    assert [run["cost_usd"] for run in operator.json("runs", card)] == [1.23, None]
    for command in (["show", card], ["stats"], ["report"]):
        assert "$1.23 + unknown" in operator.run(*command).stdout

    operator.configure(coder={"runtime": "pull"})
    with signed_in(operator, listen(operator)[1]) as client:
        for path in (f"/cards/{card}", "/report", "/diagnostics"):
            assert "$1.23 + unknown" in client.get(path).text
        families = text_string_to_metric_families(client.get("/metrics").text)
    metrics = {each.name: each.value for family in families for each in family.samples}
    assert (metrics["kanban_model_cost_dollars_total"], metrics["kanban_model_unpriced_tokens_total"]) == (1.23, 7)
