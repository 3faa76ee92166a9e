"""What a card's check and each of its reviewers said, or failed to say, round by round."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kanban_docker.board.details import CardDetails
from kanban_docker.board.runs import Run
from kanban_docker.board.submissions import HUMAN, Judgement
from kanban_docker.operations.changes import Round, round_of
from kanban_docker.pipeline import stages

_VERDICTS = ("approved", "changes_requested")


class Opinion(NamedTuple):
    author: str
    outcome: str  # A verdict, `no_verdict`, or else how the reviewer's run ended or stands
    note: str | None
    round: int | None
    created_at: int
    stands_in_for: Sequence[str] = ()  # The reviewer lanes in whose place a person approved


class Checks(NamedTuple):
    own: Judgement | None
    on_landing: Judgement | None  # Of the work together with the base as it then was


def checks(whole: CardDetails, rounds: list[Round], shown: Round) -> Checks:
    """The last check of a round's files, which may have run for an earlier round that had the same."""
    tree = shown.content.tree
    same = {shown.content.revision, *(each.content.revision for each in rounds if tree and each.content.tree == tree)}
    found = [each for each in reversed(whole.judgements) if each.gate == "check"]
    of_round = [each for each in found if shown.submission and each.submission_id == shown.submission.id]
    if shown.submission and shown.submission.stage == "rejected":
        # The queue then checked the base alone, to see whose fault it was. That pass says nothing of the work.
        of_round = [each for each in of_round if each.judgement == "failed"]
    return Checks(
        next((each for each in found if each.revision in same), None),
        next((each for each in of_round if each.revision not in same), None),
    )


def of_reviewers(whole: CardDetails, rounds: list[Round]) -> list[Opinion]:
    """The newest first."""
    silent = (run for run in whole.runs if run.step_key == "review" and run.outcome not in _VERDICTS)
    found = [*(_without_verdict(run, rounds) for run in silent), *_verdicts(whole, rounds)]
    return sorted(found, key=lambda opinion: (opinion.round or 0, opinion.created_at))[::-1]


def _verdicts(whole: CardDetails, rounds: list[Round]) -> Iterator[Opinion]:
    """One for each thing that was said, although an approval may be stored once for each reviewer that it is for."""
    said = {}
    for each in whole.judgements:
        if each.gate != "check":
            judged = round_of(rounds, each)
            said[each.author, each.judgement, each.note, judged and judged.number] = each, judged
    for each, judged in said.values():
        approvals = judged.submission.approvals if judged and judged.submission and each.judgement == "approved" else ()
        lanes = [lane for lane, author in approvals if author == each.author and lane not in (HUMAN, author)]
        yield Opinion(each.author, each.judgement, each.note, judged.number if judged else None, each.created_at, lanes)


def _without_verdict(run: Run, rounds: list[Round]) -> Opinion:
    earlier = [each for each in rounds if each.submission and (each.submission.run_id or 0) < run.id]
    judged = [each for each in earlier if each.content.revision == run.commit] or earlier
    outcome = "no_verdict" if run.outcome == "blocked" else run.outcome or run.status
    note = "\n\n".join(filter(None, [run.summary, run.error])) or None
    return Opinion(run.profile or "", outcome, note, judged[-1].number if judged else None, run.started_at)


def yet_to_approve(whole: CardDetails) -> list[str]:
    """The reviewers whose approval the latest work still needs, in order."""
    submission = whole.submission
    return stages.pending_reviewers(submission) if submission and submission.is_open else []
