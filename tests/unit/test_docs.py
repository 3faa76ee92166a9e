"""The manual keeps up with the code."""

import re
from pathlib import Path

import pytest

from kanban_docker.board.transitions import TRANSITIONS
from kanban_docker.cli.main import VERBS
from kanban_docker.lanes import loader
from kanban_docker.lanes.model import Lane, Service, Settings

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    f"{name}-{number}": text
    for name, page in PAGES.items()
    for number, text in enumerate(re.findall(r"^ *```toml\n(.*?)^ *```", page, re.DOTALL | re.MULTILINE), 1)
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_toml_example_loads_as_a_lanes_file(tmp_path, example):
    loader.from_text(tmp_path, EXAMPLES[example])


@pytest.mark.parametrize("table", [Lane, Service, Settings])
def test_every_key_is_described(table):
    text = PAGES["lanes.md"] + PAGES.get("dashboard.md", "")
    assert [key for key in table.model_fields if not re.search(rf"`{key}`|^{key} =", text, re.MULTILINE)] == []


def test_every_verb_is_mentioned():
    text = "\n".join(PAGES.values())
    assert [verb for verb in VERBS if not re.search(rf"(`|kanban-docker ){verb}[`\s]", text)] == []


def test_the_state_diagram_has_exactly_the_boards_transitions():
    arrows = re.findall(r"(\w+) --> (\w+): (.+)", PAGES["architecture.md"])
    drawn = {(source, event, target) for source, target, events in arrows for event in events.split(", ")}
    # A move that may start anywhere is drawn once, from done.
    real = {(source, event, move.target) for event, move in TRANSITIONS.items() for source in move.sources or ["done"]}
    assert drawn == real
