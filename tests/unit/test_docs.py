"""The manual keeps up with the code."""

import re
import runpy
from pathlib import Path

import pytest

from kanban_docker.board.transitions import TRANSITIONS
from kanban_docker.lanes import loader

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


def test_the_generated_references_are_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "make_references.py"))["pages"]()
    assert [name for name, text in pages.items() if PAGES.get(name) != text] == [], "stale: run `make docs`"


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    folder, broken = ROOT if page == "README.md" else ROOT / "docs", []
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)(\S+?)\)", PAGES[page])):
        path = folder / (target or page)
        headings = re.findall(r"^#+ (.+)", PAGES.get(path.name, ""), re.MULTILINE)
        anchors = ["", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)]
        broken += [] if path.exists() and anchor in anchors else [f"{target}#{anchor}"]
    assert broken == []


def test_the_state_diagram_has_exactly_the_boards_transitions():
    arrows = re.findall(r"(\w+) --> (\w+): (.+)", PAGES["architecture.md"])
    drawn = {(source, event, target) for source, target, events in arrows for event in events.split(", ")}
    # A move that may start anywhere is drawn once, from done.
    real = {(source, event, move.target) for event, move in TRANSITIONS.items() for source in move.sources or ["done"]}
    assert drawn == real
