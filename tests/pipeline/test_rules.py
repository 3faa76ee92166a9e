"""The pipeline's rules, as pure functions."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.board.submissions import HUMAN, Content, Submission
from kanban_docker.errors import Conflict
from kanban_docker.pipeline import queue, stages
from kanban_docker.pipeline.stages import Approved, CardMoved, CheckFailed, CheckPassed, Rules, Submitted

RULES = Rules(max_failed_checks=3, max_review_rounds=2)
WORK = Content("head", "tree", "base", "base", has_change=True)


def draft(*reviewers, content=WORK, needs_check=True):
    return Submission("t_1", reviewers=reviewers, needs_check=needs_check, content=content)


def after(*events, submission=None):
    submission = submission or Submission("t_1")
    for event in events:
        submission = stages.advance(submission, event, RULES)
        submission = submission._replace(id=submission.id or 1)
    return submission


def by(person):
    return Approved(HUMAN, person)


@pytest.mark.parametrize(
    ("events", "stage"),
    [
        ([], "checking"),
        ([CheckPassed()], "reviewing"),
        ([CheckPassed(), Approved("critic", "critic")], "awaiting_review"),
        ([CheckPassed(), Approved("critic", "critic"), by("a")], "accepted"),
        ([CheckPassed(), stages.NoJudgement("crashed"), by("a")], "accepted"),
        ([CheckPassed(), stages.ChangesRequested("critic", "critic")], "rejected"),
        ([CheckFailed("no")], "rejected"),
        ([by("a")], "checking"),
        ([stages.Queued(1), stages.LandingStarted()], "checking"),
        ([CardMoved("ready")], "superseded"),
        ([CardMoved("done", WORK)], "awaiting_review"),
        ([CheckPassed(), stages.Edited(WORK._replace(revision="mine")), by("a")], "reviewing"),
        ([stages.Landed("by hand"), stages.Undone()], "awaiting_review"),
    ],
)
def test_where_events_lead(events, stage):
    assert after(Submitted(draft("critic", HUMAN)), *events).stage == stage


@pytest.mark.parametrize(("is_same", "stage"), [(True, "queued"), (False, "awaiting_review")])
def test_an_approval_and_a_place_in_the_queue_carry_over_only_to_the_same_change(is_same, stage):
    sent_back = after(
        Submitted(draft(HUMAN)), CheckPassed(), by("a"), stages.Queued(7), stages.LandingFailed("conflict")
    )
    again = after(Submitted(draft(HUMAN), is_same=is_same), CheckPassed(), submission=sent_back)
    assert (again.stage, again.position) == (stage, 7 if is_same else None)


def test_a_lane_named_twice_reviews_once():
    assert after(Submitted(draft("critic", "critic")), CheckPassed(), Approved("critic", "critic")).stage == "accepted"


EVENTS = st.one_of(
    st.builds(Submitted, st.just(draft("critic", HUMAN, HUMAN)), st.none() | st.just("unfit"), st.booleans()),
    st.builds(CheckFailed, st.just("no"), st.booleans()),
    st.builds(CardMoved, st.sampled_from(["ready", "done", "blocked", "archived"]), st.just(WORK)),
    st.sampled_from(
        [
            *[CheckPassed(), Approved("critic", "critic"), by("a"), by("A"), by("b"), stages.Queued(1)] * 3,
            stages.NoJudgement("crashed"),
            stages.ChangesRequested(HUMAN, "a"),
            stages.Edited(WORK),
            stages.LandingStarted(),
            stages.LandingFailed("conflict"),
            stages.Dequeued("in the way"),
        ]
    ),
)


@given(st.lists(EVENTS, min_size=20, max_size=60))
def test_nothing_is_accepted_without_two_people_since_changes_were_last_requested(events):
    submission, people = Submission("t_1"), set()
    for event in [Submitted(draft("critic", HUMAN, HUMAN)), *events]:
        try:
            before, submission = submission, after(event, submission=submission)
        except Conflict:
            continue
        if isinstance(event, Approved) and event.reviewer == HUMAN:
            people.add(event.author.lower())
        elif isinstance(event, stages.ChangesRequested) and submission != before:
            people.clear()
        assert not submission.is_accepted or len(people) == 2
        assert submission.failed_checks <= RULES.max_failed_checks


@given(st.integers(1, 64), st.data())
def test_halving_lands_every_good_card_and_no_bad_one_on_few_checks(size, data):
    bad = data.draw(st.sets(st.integers(0, size - 1), max_size=3))
    waiting, landed, known = list(range(size)), [], {}
    while waiting:
        trees = [(*landed, *waiting[: index + 1]) for index in range(len(waiting))]
        action, count = queue.decide([known.get(tree) for tree in trees])
        if action == "check":
            assert trees[count - 1] not in known
            known[trees[count - 1]] = not bad & set(trees[count - 1])
        else:
            landed += waiting[:count] if action == "land" else []
            waiting = waiting[count:]

    assert landed == [card for card in range(size) if card not in bad]
    assert len(known) <= 1 + len(bad) * (math.ceil(math.log2(size)) + 1)
