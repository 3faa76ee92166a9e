"""A card as Markdown: what its worker reads first."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from kanban_docker.board.attachments import Attachment
from kanban_docker.board.details import CardDetails, Handoff

_ATTEMPTS_SHOWN = 10


def attachment_place(task_id: str, attachment: Attachment) -> PurePosixPath:
    """Where a worker finds its copy, from the folder that holds the context file."""
    return PurePosixPath("attachments", task_id, PurePosixPath(attachment.stored_path).name)


def render(details: CardDetails, handoffs: list[Handoff]) -> str:
    return "\n\n".join(filter(None, _sections(details, handoffs))) + "\n"


def _sections(details: CardDetails, handoffs: list[Handoff]) -> Iterator[str | None]:
    card = details.card
    yield f"# {card.id}: {card.title_line}"
    facts = {"Lane": card.assignee, "Tenant": card.tenant, "Priority": card.priority}
    if branch := details.branch:
        facts["Repository"] = f"a private clone, on branch {branch.name}; the base branch is {branch.base}"
    yield "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)
    yield f"## Task\n\n{card.body}" if card.body else None
    yield _files(card.id, details.attachments)

    yield "## Handoffs from parent cards" if handoffs else None
    for handoff in handoffs:
        yield f"### {handoff.card.id}: {handoff.card.title_line} ({handoff.card.status})"
        yield quoted(handoff.summary)
        yield _metadata(handoff.metadata)
        yield _files(handoff.card.id, handoff.attachments)

    yield "## Cards that this card has made" if details.made else None
    for made in details.made:
        yield f"### {made.id} for {made.assignee}: {made.title_line} ({made.status})"
        yield quoted(made.body)

    attempts = [run for run in details.runs if run.ended_at is not None]
    if attempts:
        yield "## Earlier attempts\n\nThe workspace is as the last attempt left it."
    if len(attempts) > _ATTEMPTS_SHOWN:
        yield f"These are the last {_ATTEMPTS_SHOWN} of {len(attempts)}; `kanban show` has them all."
    for run in attempts[-_ATTEMPTS_SHOWN:]:
        yield f"### Run {run.id} by {run.profile}{f' ({run.step_key})' if run.step_key else ''}: {run.outcome}"
        yield quoted(run.summary)
        yield quoted(run.error)
        yield f"Hosts that it was refused: {', '.join(run.hosts_refused)}" if run.hosts_refused else None
        yield _metadata(run.metadata)

    yield "## Comments" if details.comments else None
    for comment in details.comments:
        yield f"### From {' '.join(comment.author.split())}"
        yield quoted(comment.body)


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
