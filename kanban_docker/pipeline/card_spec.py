"""Fits a lane's spec to the options that a card was given through Hermes, and says which were not followed."""

from dataclasses import replace

from kanban_docker.agents import PRESETS, models
from kanban_docker.agents.preset import ANTHROPIC, OPENAI, OPENROUTER
from kanban_docker.board import card_options, comments
from kanban_docker.board.card_options import CardOptions
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import HUMAN
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import flow

_NO_CONTRACT = (None, "local-only")
_PROVIDER_NAMES = {ANTHROPIC.url: "anthropic", OPENAI.url: "openai", OPENROUTER.url: "openrouter"}
_LONGEST_QUOTE = 200


def for_card(board: Board, task_id: str, spec: RunSpec) -> RunSpec:
    """Return the spec that a card's work is run and judged by. What the card's author should know becomes a comment."""
    spec, notes = fit(spec, card_options.read(board, task_id))
    if notes:
        with board.write():
            comments.add_once(board, task_id, flow.BOARD, "\n\n".join(notes))
    return spec


def fit(spec: RunSpec, options: CardOptions) -> tuple[RunSpec, list[str]]:
    """Return the spec with the options that can be followed, and notes for the card."""
    notes = []
    if options.completion_contract not in _NO_CONTRACT:
        notes.append(
            f"This card's completion_contract is {_quoted(options.completion_contract)}. It is done only when the "
            "required checks of its pull request have passed, or a person has approved the work."
        )
        if HUMAN not in spec.reviewer:
            spec = replace(spec, reviewer=[*spec.reviewer, HUMAN])
    objections = {
        "model_override": _objection_to_model(spec, options),
        "provider_override": _objection_to_provider(spec, options.provider_override),
        "reasoning_effort": "a lane has no such setting",
    }
    for name, objection in objections.items():
        if objection and (value := getattr(options, name)):
            notes.append(f"This card's {name}, {_quoted(value)}, is not used: {objection}.")
    if options.model_override and not objections["model_override"]:
        spec = replace(spec, model=options.model_override)
    return spec, notes


def _objection_to_model(spec: RunSpec, options: CardOptions) -> str | None:
    model = options.model_override or ""
    if not spec.agent:
        return "its lane has no `agent`"
    if not models.is_name(model):
        return "it is not a model's name"
    provider_of = PRESETS[spec.agent].provider
    if provider_of(model) != provider_of(spec.model) or _objection_to_provider(spec, options.provider_override):
        return "it belongs to another provider than the lane's. Assign the card to a lane with that provider"
    if models.searches_web(model) and not spec.web_tools:
        return "that model searches the web, and web_tools is off for its lane"
    return None


def _objection_to_provider(spec: RunSpec, name: str | None) -> str | None:
    if not spec.agent:
        return "its lane has no `agent`"
    url = spec.model_url or PRESETS[spec.agent].provider(spec.model).url
    if name and name.lower() != _PROVIDER_NAMES.get(url):
        return "only lanes.toml chooses a lane's provider and key"
    return None


def _quoted(value: str | None) -> str:
    return repr((value or "")[:_LONGEST_QUOTE])
