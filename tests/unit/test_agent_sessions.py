"""Which run is given a card's session, and what it is told. A few lines here stand for the agent."""

import os

import pytest

from kanban_docker.board import claims, comments, endings
from kanban_docker.board.endings import Failed
from kanban_docker.dispatch import agent_sessions, agents, inputs
from kanban_docker.guest import archive
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.operations import moves, review
from kanban_docker.operations.actors import Actor
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.workspaces.untrusted import remove_tree

CRASH = Failed("crashed", "it fell over")


class Run:
    """Starts a run of a card, as far as its files."""

    def __init__(self, operator, card, lane="coder", **keys):
        self.board, spec = operator.board, RunSpec(**{"agent": "codex", "model_key": "MODEL_KEY", **keys})
        self.board.paths.make_state()
        self.claim = claims.take(self.board, card, claims.NewRun(lane, "docker", spec.to_json(), "", 0, None, 60, True))
        self.folder = RunFolder.of(self.board.paths, self.claim.run_id)
        self.folder.root.mkdir(parents=True)
        launch = inputs.gather(self.board, card, lane, spec, operator.workspace(card), self.claim.run_id)
        agents.add_agent(self.board, self.claim, launch, "worker")
        self.prompt = (self.folder.inputs / "prompt.md").read_text()
        self.notice = (self.folder.inputs / "notice").read_text()
        self.found = sorted(os.listdir(self.folder.session))

    def end(self, *, is_answered=True, ending=CRASH, **facts):
        (self.folder.session / f"run{self.claim.run_id}").touch()
        with self.board.write():
            claim = claims.amend(self.board, self.claim.run_id, tokens_in=100 * is_answered, **facts)
        ending = agent_sessions.keep(self.board, claim, None, ending)
        moves.reclaim(self.board, Actor(), claim.task_id)
        with self.board.write():
            endings.release(self.board, claim.run_id, 1)
        remove_tree(self.folder.root)
        return ending


@pytest.fixture
def card(operator, monkeypatch):
    """It has had one run."""
    monkeypatch.setenv("MODEL_KEY", "made-up")
    card = operator.add("Paint the shed.", "coder")
    comments.add(operator.board, card, "user", "Before it all.")
    first = Run(operator, card)
    assert (first.found, first.notice) == ([], "")
    first.end()
    return card


def assert_afresh(operator, run, reason):
    assert (run.found, "Paint the shed." in run.prompt) == ([], True)
    assert reason in run.notice
    assert operator.kinds(run.claim.task_id)[-1] == "session_restarted"


def test_each_run_gets_the_session_and_only_what_is_new(operator, card):
    comments.add(operator.board, card, "user", "Make it green.")
    second = Run(operator, card)
    second.end()
    with operator.board.write():
        operator.board.update("tasks", {"id": card}, body="Paint the fence.")
    third = Run(operator, card, instructions="Use a brush.")

    words = ("Paint the shed.", "Before it all.", "Make it green.", "Paint the fence.", "Use a brush.")
    assert [each for each in words if each in second.prompt] == ["Make it green."]
    assert [each for each in words if each in third.prompt] == ["Paint the fence.", "Use a brush."]
    assert (second.found, third.found) == (["run1"], ["run1", "run2"])


def test_news_is_told_again_if_its_run_never_reached_the_model(operator, card):
    comments.add(operator.board, card, "user", "Make it green.")
    Run(operator, card).end(is_answered=False, ending=Failed("rate_limited", "overloaded", counts_as_failure=False))
    third = Run(operator, card)

    assert (third.found, "Make it green." in third.prompt) == (["run1"], True)


def test_another_card_gets_nothing(operator, card):
    assert Run(operator, operator.add(lane="coder")).found == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"lane": "other"}, "lane coder"), ({"agent": "hermes"}, "agent"), ({"role": "orchestrator"}, "role")],
)
def test_another_lane_agent_or_role_starts_afresh(operator, card, change, reason):
    assert_afresh(operator, Run(operator, card, **change), reason)


def test_a_conversation_that_outgrew_its_model_is_not_resumed(operator, card):
    Run(operator, card).end(fault="too_long")
    assert_afresh(operator, Run(operator, card), "too long")


def test_an_agent_that_dies_on_resuming_costs_the_card_nothing_and_does_so_once(operator, card):
    assert not Run(operator, card).end(is_answered=False).counts_as_failure
    assert_afresh(operator, third := Run(operator, card), "could not be resumed")
    assert third.end(is_answered=False).counts_as_failure


def test_a_session_past_its_limit_is_dropped(operator, card):
    second = Run(operator, card)
    with open(second.folder.session / "huge", "wb") as file:
        file.truncate(archive.LARGEST_SESSION + 1)
    second.end()

    assert operator.paths.session(card).stat().st_size < 1000
    assert_afresh(operator, Run(operator, card), "64 MiB")


def test_a_link_in_the_place_of_a_session_is_not_followed(operator, card, tmp_path):
    (private := tmp_path / "private").mkdir()
    (private / "diary").write_text("dear diary")
    second = Run(operator, card)
    remove_tree(second.folder.session)
    second.folder.session.symlink_to(private)
    second.end()

    assert b"dear diary" not in operator.paths.session(card).read_bytes()
    assert_afresh(operator, Run(operator, card), "could not be stored")


@pytest.mark.parametrize("length", [0, 20, 400])
def test_a_file_that_is_cut_short_starts_afresh(operator, card, length):
    os.truncate(operator.paths.session(card), length)
    assert_afresh(operator, Run(operator, card), "damaged")


def test_rerun_fresh_drops_the_session(operator, card):
    review.rerun(operator.board, Actor(), card, fresh=True)
    assert_afresh(operator, Run(operator, card), "none is kept")


def test_gc_removes_the_session_once_its_card_is_over(operator, card):
    operator.configure(coder={"runtime": "pull"})
    operator.run("gc")
    assert operator.paths.session(card).exists()
    operator.run("archive", card)
    operator.run("gc")
    assert not operator.paths.session(card).exists()


def test_a_later_run_is_told_that_its_dependencies_were_reset(operator, card):
    resumed = Run(operator, card)
    resumed.end()
    assert all("dependency folders" in run.prompt for run in (resumed, Run(operator, card, "other")))
