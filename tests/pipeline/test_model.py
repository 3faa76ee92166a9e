"""Any sequence of runs, crashes, people's moves and Hermes's moves keeps the pipeline's promises.

The board and git are real. There is no engine: the test plays each run.
"""

import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hypothesis import event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from kanban_docker.board import branches, cards, claims, endings, events, queue, steps
from kanban_docker.board.store import Board
from kanban_docker.dispatch import admission, collect
from kanban_docker.errors import KanbanError
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.operations import cards as card_operations
from kanban_docker.operations import landing, moves, queries, review
from kanban_docker.operations.actors import Actor
from kanban_docker.pipeline import clones, failed_checks, flow, recheck, sync
from kanban_docker.pipeline import queue as landing_queue
from tests.support.repos import Repo

ME = Actor("maintainer")
CARD = st.integers(0, 2)
CRASH = st.none() | st.integers(0, 150)  # After so many statements
# How a run goes. The first is the good way.
LUCK = st.sampled_from(["good"] * 5 + ["bad", "clash", "same", "crash"])
MOST_RUNS = 3 * 40


class Crash(BaseException):
    pass


class PipelineMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        place = Path(self.stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.repo = Repo(place / "repo", {"app.txt": "one\n"})
        self.board = self.stack.enter_context(Board(BoardPaths(place / "home")))
        self.board.rows("PRAGMA synchronous = OFF")
        coder = {"runtime": "process", "command": "true", "check": "true", "reviewer": ["critic", "human"]}
        limits = {"retry_delay": "1ms", "max_failed_checks": 2, "max_review_rounds": 2, "deferral_limit": 2}
        lanes = {"coder": {**coder, "repo": str(self.repo.path)}, "critic": {"command": "true"}}
        self.config = Config.model_validate({"dispatcher": limits, "lanes": lanes}, context={"home": place})
        self.made = []
        self.versions = 0
        self.passed_trees = set()
        self.approved = set()  # A card, and the text of its file
        self.settled = set()  # Cards that are accepted, and that nobody has asked to run again
        self.main = self.repo.tip("main")

    def teardown(self):
        with self.stack:
            if self.made and not sys.exception():
                self.finish()

    def finish(self):
        """Whatever has happened, good runs and a willing reviewer get every card landed."""
        self.commit_to_the_base("fine")
        for _ in range(8):
            wanted = [card for card in self.made if cards.get(self.board, card).status != "archived"]
            if not (left := [card for card in wanted if flow.current(self.board, card).stage != "landed"]):
                return
            self.approve(range(3), then_land=True, crash=None)
            while self.one_run("good"):
                self.check_the_base()
            self.check_the_base()
            for card in left:
                submission = flow.current(self.board, card)
                is_stuck = submission.stage in ("rejected", "superseded") or not submission.content.has_change
                if submission.stage != "landed" and (is_stuck or submission.content.parents or submission.reason):
                    self.ask_again(self.made.index(card), "rerun")
            while self.one_run("good"):
                self.check_the_base()
        raise AssertionError([flow.current(self.board, card) for card in left])

    @contextmanager
    def crashing(self, after):
        """Stop dead after so many statements, as a killed process would."""
        rows, left = self.board.rows, [after]

        def counted(*arguments):
            if left[0] is not None:
                left[0] -= 1
                if left[0] < 0:
                    left[0] = None
                    raise Crash
            return rows(*arguments)

        self.board.rows = counted
        try:
            with suppress(Crash):
                yield
        finally:
            del self.board.rows

    @initialize(is_stacked=st.booleans(), lucks=st.lists(LUCK, min_size=2, max_size=2), approved=st.sets(CARD))
    def create(self, is_stacked, lucks, approved):
        """Start with work that awaits review or landing, since random steps alone seldom get that far."""
        for number in range(3):
            parents = self.made[:1] if number == 2 else []
            request = card_operations.CardRequest(
                "x", assignee="coder", parents=parents, stack=is_stacked and bool(parents)
            )
            self.made.append(card_operations.create(self.board, ME, request).id)
        self.dispatch([*lucks, *["good"] * 9], None)
        self.commit_to_the_base("fine")
        self.approve(approved, then_land=True, crash=None)

    @rule(lucks=st.lists(LUCK, min_size=1, max_size=4), crash=CRASH)
    def dispatch(self, lucks, crash):
        with self.crashing(crash):
            for luck in lucks:
                self.one_run(luck)
                self.check_the_base()
            self.follow_bases()

    def follow_bases(self):
        for base in branches.base_tips(self.board):
            recheck.follow(self.board, self.config, base, sync.base(self.board, base))
            landing_queue.advance(self.board, self.config, base)

    def one_run(self, luck):
        """Play the run that a crash left open, or else the next that is due. Return whether there was one."""
        if not (claim := next(iter(claims.active(self.board)), None) or self.admit()):
            return False
        ending = self.play(claim, luck) if claim.current else endings.Failed("reclaimed", "moved")
        ending, evidence = collect.examine(self.board, None, claim, ending, Masker([]))
        collect.record(self.board, self.config, claim, ending, evidence, 0)
        return True

    def admit(self):
        self.follow_bases()
        flow.catch_up(self.board)
        with self.board.write():
            self.board.execute("UPDATE kd_cards SET not_before = 0")
        for step in steps.due(self.board):
            is_due = step.kind != "base" or failed_checks.needs_base_check(self.board, self.config, step)
            if is_due and (claim := admission.admit_step(self.board, self.config, step, served=True)):
                return claim
        for card in queue.startable(self.board, "coder", 9):
            if claim := admission.admit(self.board, self.config, card, served=True, sockets=[]):
                assert card.id not in self.settled, "approved work was run again unasked"
                return claim
        return None

    def play(self, claim, luck):
        folder = Path(claim.workspace)
        if luck == "crash":
            return endings.Failed("crashed", "boom")
        if claim.step == "review":
            return endings.Judged(luck == "good", "so I say")
        if claim.step:
            clones.make_for_step(self.board, claim)
            texts = [file.read_text() for file in folder.iterdir() if file.is_file()]
            passed = not any("bad" in text for text in texts) and sum("clash" in text for text in texts) < 2
            if passed:
                self.passed_trees.add(Repo(folder).tip("HEAD^{tree}"))
            else:
                self.settled.clear()  # A check that fails is a cause to run again.
            return endings.Judged(passed, "checked")
        clones.make_for_worker(self.board, claim, RunSpec.from_json(claim.spec))
        clones.mark_unsaved(self.board, claim)
        if luck != "same":
            self.versions += 1
            (folder / claim.task_id).write_text(f"{luck} {self.versions}")
        return endings.Completed("done")

    def text_of(self, card):
        """The card's file, as a reviewer would see it."""
        return self.repo.git("show", f"kanban/{card}:{card}", check=False)

    @rule(numbers=st.sets(CARD, min_size=1), then_land=st.booleans(), crash=CRASH)
    def approve(self, numbers, then_land, crash):
        for card in (self.made[number] for number in sorted(numbers)):
            with suppress(KanbanError):
                text = self.text_of(card)
                is_accepted = review.approve(self.board, self.config, ME, card).is_accepted
                self.approved.add((card, text))
                self.settled |= {card} if is_accepted else set()
        if then_land:
            self.land(crash)

    @rule(crash=CRASH)
    def land(self, crash):
        landing.request(self.board, self.config, ME, self.made)
        with self.crashing(crash):
            landing.advance(self.board, self.config, self.made)

    @rule(number=CARD, verb=st.sampled_from(["request_changes", "rerun", "unblock", "reclaim"]))
    def ask_again(self, number, verb):
        card = self.made[number]
        with suppress(KanbanError):
            if verb == "request_changes":
                text = self.text_of(card)
                review.request_changes(self.board, self.config, ME, card, "again")
                self.approved.discard((card, text))
            else:
                getattr(review if verb == "rerun" else moves, verb)(self.board, ME, card)
            self.settled.discard(card)

    @rule(number=CARD, verb=st.sampled_from(["complete", "block", "recheck"]))
    def step_in(self, number, verb):
        card = self.made[number]
        with suppress(KanbanError):
            if verb == "recheck":
                review.check_again(self.board, self.config, ME, card)
                self.settled.discard(card)
            elif verb == "block":
                moves.block(self.board, ME, card, "review-required: look")
            else:
                moves.complete(self.board, ME, card)

    @rule(number=CARD, status=st.sampled_from(["ready", "blocked", "review", "done", "archived"]))
    def move_as_hermes(self, number, status):
        if cards.get(self.board, card := self.made[number]).status not in ("archived", status):
            with self.board.write():
                claim = dict.fromkeys(("claim_lock", "claim_expires", "current_run_id"))
                self.board.update("tasks", {"id": card}, status=status, **claim)
                events.add(self.board, card, status, {"reason": "by Hermes"})
            self.settled.discard(card)

    @rule(text=st.sampled_from(["fine", "fine", "clash", "bad"]))
    def commit_to_the_base(self, text):
        self.check_the_base()
        self.versions += 1
        self.main = self.repo.commit({"app.txt": f"{text} {self.versions}"})

    @rule(luck=st.sampled_from(["bad", "clash", "same", "crash"]))
    def every_retry_is_bounded(self, luck):
        assert not all(self.one_run(luck) for _ in range(MOST_RUNS))

    @invariant()
    def check_the_base(self):
        """It moves only to a tree that passed, and gains only approved work, once."""
        if (tip := self.repo.tip("main")) == self.main:
            return
        event("something landed")
        assert self.repo.tip("main^{tree}") in self.passed_trees
        for name in self.repo.git("diff", "--name-only", self.main, tip).split():
            assert (name, self.repo.show(tip, name)) in self.approved
        assert self.repo.git("status", "--porcelain") == ""
        self.main = tip

    @invariant()
    def status_and_stage_agree(self):
        for listed in queries.list_cards(self.board, archived=True):
            card = listed.card
            if listed.stage in ("checking", "reviewing"):
                assert (card.status, bool(card.claim_lock), bool(steps.find(self.board, card.id))) == (
                    "running",
                    True,
                    True,
                )
            elif listed.stage == "awaiting_review":
                assert card.status in ("blocked", "review", "done")
            elif listed.stage in ("queued", "landing"):
                assert card.status in ("done", "archived")
        assert self.board.value("SELECT count(*) FROM tasks WHERE status = 'running' AND claim_expires IS NULL") == 0


TestPipeline = PipelineMachine.TestCase
TestPipeline.settings = settings(max_examples=10, stateful_step_count=20)
