"""What a cure does to a card that was not stuck for that reason, and how pages read cures and bad forms."""

import pytest
from pydantic import ValidationError

from kanban_docker.board import lifecycle
from kanban_docker.operations import moves
from kanban_docker.operations.actors import Actor
from kanban_docker.operations.hosts import allow_host
from kanban_docker.server.dashboard import cures, forms

PERSON = Actor("maintainer")


def status_after_allow(board, card):
    return allow_host(board, PERSON, card, "packages.example.com", for_lane=False)[0].status


def test_allowing_a_host_releases_only_a_card_that_no_person_holds(operator, board):
    card = operator.add()
    moves.block(board, PERSON, card, "not today")
    assert status_after_allow(board, card) == "blocked"
    assert status_after_allow(board, operator.add(blocked=True, created_by="maintainer")) == "blocked"

    moves.unblock(board, PERSON, card, "")
    lifecycle.block(board, card, "the worker needs a host")
    assert status_after_allow(board, card) == "ready"


def test_a_key_that_finds_a_different_card_says_so(operator):
    def create(title):
        return operator.run("create", title, "--idempotency-key", "once", "--json")

    card = operator.add(None, None, title="First", idempotency_key="once")
    assert "differs" not in create(" First ").stderr
    assert f"{card} has this key already, and differs in its title." in create("Second").stderr
    assert operator.card(card).title == "First"


@pytest.mark.parametrize(
    ("commands", "found"),
    [
        (None, []),
        ("kanban-docker log t_1; kanban-docker unblock t_1", [("log", "t_1", "", ""), ("unblock", "t_1", "", "")]),
        ("kanban-docker allow t_1 'a;b #c'", [("allow", "t_1", "a;b #c", "")]),
        ("kanban-docker budget t_1 --cost 4", [("budget", "t_1", "--cost", "4")]),
        ("kanban-docker lanes resume coder", [("lanes resume", "coder", "", "")]),
        ("docker rm --force abc", [("", "", "", "")]),
        ("kanban-docker list --assignee o'clock", [("", "", "", "")]),
    ],
)
def test_a_cure_is_read_as_its_verb_and_words(commands, found):
    assert [cure[1:] for cure in cures.parse(commands)] == found


def test_a_form_is_told_what_is_wrong_in_its_own_words():
    with pytest.raises(ValidationError) as refusal:
        forms.NewCardForm(priority="high", workspace="dir:/")
    errors = [{**error, "loc": ("body", *error["loc"])} for error in refusal.value.errors()]
    assert forms.describe(errors) == (
        "The title is missing. The priority must be a whole number. The workspace cannot be set here."
    )
