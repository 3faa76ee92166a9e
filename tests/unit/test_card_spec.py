"""Which of a card's Hermes options a run follows."""

from dataclasses import replace

import pytest

from kanban_docker.board.card_options import CardOptions
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline.card_spec import fit

CLAUDE, OPENCODE = RunSpec(agent="claude-code"), RunSpec(agent="opencode", model="anthropic/one")


@pytest.mark.parametrize(
    ("spec", "model", "provider"),
    [
        (CLAUDE, "claude-two[1m]", None),
        (CLAUDE, "claude-two", "Anthropic"),
        (OPENCODE, "anthropic/two", None),
        (RunSpec(agent="hermes", web_tools=True), "maker/two:online", "openrouter"),
    ],
)
def test_a_model_of_the_lanes_provider_is_used_and_nothing_else_changes(spec, model, provider):
    assert fit(spec, CardOptions(model, provider)) == (replace(spec, model=model), [])


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        (RunSpec(), CardOptions("two", "anthropic", "high")),
        (CLAUDE, CardOptions("two", "openai")),
        (CLAUDE, CardOptions(reasoning_effort="high")),
        (replace(CLAUDE, model_url="https://models.example.com/v1"), CardOptions("two", "anthropic")),
        (OPENCODE, CardOptions("openai/two")),
        (OPENCODE, CardOptions("two")),
        (OPENCODE, CardOptions("anthropic/{env:HOME}")),
        (CLAUDE, CardOptions("--help")),
        (RunSpec(agent="hermes"), CardOptions("maker/two:online")),
    ],
)
def test_each_option_that_is_not_followed_gets_a_note(spec, options):
    fitted, notes = fit(spec, options)
    given = [name for name, value in options._asdict().items() if value]
    assert fitted == spec
    assert all(name in note for name, note in zip(given, notes, strict=True))


@pytest.mark.parametrize(
    ("contract", "before", "after"),
    [
        ("acme/shop", [], ["human"]),
        ("acme/shop", ["critic"], ["critic", "human"]),
        ("acme/shop", ["human", "critic"], ["human", "critic"]),
        ("local-only", [], []),
        (None, [], []),
    ],
)
def test_a_real_contract_needs_a_person(contract, before, after):
    assert fit(RunSpec(reviewer=before), CardOptions(completion_contract=contract))[0].reviewer == after
