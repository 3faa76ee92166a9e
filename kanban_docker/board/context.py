"""A card as Markdown: what its worker reads first."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from kanban_docker.board.attachments import Attachment
from kanban_docker.board.branches import Branch
from kanban_docker.board.cards import Card
from kanban_docker.board.comments import Comment
from kanban_docker.board.details import CardDetails, Handoff
from kanban_docker.board.lifecycle import review_request
from kanban_docker.board.runs import Run

_ATTEMPTS_SHOWN = 10


def attachment_place(task_id: str, attachment: Attachment) -> PurePosixPath:
    """Where a worker finds its copy, from the folder that holds the context file."""
    return PurePosixPath("attachments", task_id, PurePosixPath(attachment.stored_path).name)


class Told(NamedTuple):
    """How much of a card its agent's conversation holds."""

    parts: list[str]  # A digest of each of `standing_parts`
    last_comment: int
    start: str | None  # The commit that its work stood on


def render(details: CardDetails, handoffs: list[Handoff]) -> str:
    parts = [*standing_parts(details, handoffs), *_attempts(details), _thread("Comments", details.comments)]
    return _joined(parts) + "\n"


def standing_parts(details: CardDetails, handoffs: list[Handoff]) -> list[str]:
    """What a card asks and is given, in parts that can each be told again when they change."""
    card = details.card
    facts = {"Lane": card.assignee, "Tenant": card.tenant, "Priority": card.priority}
    if branch := details.branch:
        facts["Repository"] = f"a private clone, on branch {branch.name}; the base branch is {branch.base}"
    listed = "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)
    parts = [
        _joined([f"# {card.id}: {card.title_line}", listed]),
        f"## Task\n\n{card.body}" if card.body else None,
        _files(card.id, details.attachments),
        "## Handoffs from parent cards" if handoffs else None,
        *map(_handoff, handoffs),
        "## Cards that this card has made" if details.made else None,
        *map(_made_card, details.made),
    ]
    return list(filter(None, parts))


def digests(parts: list[str]) -> list[str]:
    return [hashlib.sha256(part.encode(errors="replace")).hexdigest()[:16] for part in parts]


def news(details: CardDetails, parts: list[str], comments: list[Comment], told: Told, since_run: int) -> str:
    """What a conversation that was last added to by that run has not heard. Checks and reviews speak in comments."""
    changed = [part for part, digest in zip(parts, digests(parts), strict=True) if digest not in told.parts]
    own = [run for run in details.runs if run.id >= since_run and run.ended_at is not None and not run.step_key]
    return _joined(
        [
            *(["These parts of your card are new, or replace what you were told.", *changed] if changed else []),
            *map(_cut_short, own[-_ATTEMPTS_SHOWN:]),
            _moved_branch(details.branch, told.start, own[-1].commit if own else None),
            _thread("New comments", comments),
        ]
    )


def _joined(parts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, parts))


def _handoff(handoff: Handoff) -> str:
    heading = f"### {handoff.card.id}: {handoff.card.title_line} ({handoff.card.status})"
    files = _files(handoff.card.id, handoff.attachments)
    return _joined([heading, quoted(handoff.summary), _metadata(handoff.metadata), files])


def _made_card(card: Card) -> str:
    return _joined([f"### {card.id} for {card.assignee}: {card.title_line} ({card.status})", quoted(card.body)])


def _cut_short(run: Run) -> str | None:
    """How one of the agent's own runs ended, unless it handed in its work."""
    if run.outcome == "completed" or review_request(run.summary or "") is not None:
        return None
    cause = (run.error or run.summary or "").strip().partition("\n")[0]
    return _joined([f"Your run {run.id} ended as {run.outcome}.", quoted(cause), _refused_hosts(run)])


def _moved_branch(branch: Branch | None, old_start: str | None, old_head: str | None) -> str | None:
    if branch and old_start and branch.start != old_start:
        return (
            f"Your work now stands on {branch.start[:12]}, not {old_start[:12]}: {branch.base}, or a parent card's "
            f"work, has moved. `git diff {old_start[:12]} {branch.start[:12]}` shows how. Read a file again before "
            "you change it."
        )
    if branch and old_head and branch.head != old_head:
        return f"Someone has changed your branch. `git diff {old_head[:12]} {branch.head[:12]}` shows how."
    return None


def _refused_hosts(run: Run) -> str | None:
    return f"Hosts that it was refused: {', '.join(run.hosts_refused)}" if run.hosts_refused else None


def _thread(heading: str, comments: list[Comment]) -> str | None:
    said = [_joined([f"### From {' '.join(comment.author.split())}", quoted(comment.body)]) for comment in comments]
    return _joined([f"## {heading}", *said]) if said else None


def _attempts(details: CardDetails) -> Iterator[str | None]:
    attempts = [run for run in details.runs if run.ended_at is not None]
    if attempts:
        yield (
            "## Earlier attempts\n\nThe workspace is as the last attempt left it. "
            "In a repository, changes inside the large dependency folders that setup installed have been reset."
        )
    if len(attempts) > _ATTEMPTS_SHOWN:
        yield f"These are the last {_ATTEMPTS_SHOWN} of {len(attempts)}; `kanban show` has them all."
    for run in attempts[-_ATTEMPTS_SHOWN:]:
        yield f"### Run {run.id} by {run.profile}{f' ({run.step_key})' if run.step_key else ''}: {run.outcome}"
        yield quoted(run.summary)
        yield quoted(run.error)
        yield _refused_hosts(run)
        yield _metadata(run.metadata)


def quoted(text: str | None) -> str | None:
    """Put text in a fence, so that a worker's words cannot pass for a heading or for someone else's comment."""
    if not text:
        return None
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _metadata(metadata: Any) -> str | None:
    return f"Metadata: {json.dumps(metadata, ensure_ascii=False)}" if metadata else None


def _files(task_id: str, attachments: list[Attachment]) -> str | None:
    lines = [f"- {attachment_place(task_id, item)} ({item.size} bytes)" for item in attachments]
    return "\n".join(["Attachments, in the folder of $KANBAN_CONTEXT:", *lines]) if lines else None
