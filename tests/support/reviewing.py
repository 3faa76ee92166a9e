"""Code cards that await a person, made quickly: their lane runs on the host."""

from tests.support.lanes import LANES, verdict
from tests.support.waiting import wait_for


def coder(repo, **keys):
    return {**LANES["process"], "repo": str(repo.path), "reviewer": "human", **keys}


def add_card(operator, script, **fields):
    return operator.add(f"{script}\n{verdict(summary='It is done.')}", fields.pop("lane", "coder"), **fields)


def wait_stage(operator, card, stage="awaiting_review"):
    wait_for(lambda: operator.whole(card).stage == stage, lambda: operator.describe(card))
    return card


def handed_in(operator, script, **fields):
    """Needs a dispatcher that is serving."""
    return wait_stage(operator, add_card(operator, script, **fields))


def commit_on_branch(repo, card, files):
    """Add to a card's work as a person does, without moving the checkout."""
    other = type(repo)(repo.path.with_name(f"{card}-by-hand"))
    repo.git("worktree", "add", "-q", other.path, f"kanban/{card}")
    other.commit(files)
    repo.git("worktree", "remove", other.path)
