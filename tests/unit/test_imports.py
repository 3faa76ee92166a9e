"""Plans and issues become cards."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.board import cards, lifecycle, links
from kanban_docker.errors import Invalid
from kanban_docker.operations import plan_text
from tests.support.operator import SH

PLAN = """\
---
title: front matter
---
# Café

Words for the reader.

## Ship it
after: Add the menu, Price it
Tell everyone.

## Add the menu

```sh
## not a section
after: not a dependency
```

### Details
- [ ] not a card

## Price it
**After:** add the `menu`.
"""
CHECKLIST = """\
- [x] Old work
  - [ ] Left over
- [ ] First
  Its body.
  - [ ] a step of it
* [ ] Second
  after: First
  after: Old work
1. [ ] Third
"""


def issue(number, **fields):
    url = f"https://git.example.com/acme/shop/issues/{number}"
    return {"number": number, "title": f"Bug {number}", "body": "One\r\nTwo", "url": url, **fields}


def outline(text):
    entries = plan_text.read(text)
    titles = {entry.key: entry.title for entry in entries}
    return [(entry.title, entry.body, [titles[key] for key in entry.after]) for entry in entries]


def test_each_section_is_a_card():
    menu = "```sh\n## not a section\nafter: not a dependency\n```\n\n### Details\n- [ ] not a card"
    assert outline(PLAN) == [
        ("Add the menu", menu, []),
        ("Price it", None, ["Add the menu"]),
        ("Ship it", "Tell everyone.", ["Add the menu", "Price it"]),
    ]


def test_with_no_section_each_open_item_is_a_card():
    assert outline(CHECKLIST) == [
        ("Left over", None, []),
        ("First", "Its body.\n- [ ] a step of it", []),
        ("Third", None, []),
        ("Second", None, ["First"]),
    ]


def test_no_text_after_the_first_section_is_dropped():
    script = "make\n# then test\nmake test\n- [ ] a step"
    assert outline(f"## A\n{script}\n## B") == [("A", script, []), ("B", None, [])]
    assert plan_text.read(f"## A\n{script}")[0].key == plan_text.read("## A")[0].key


@pytest.mark.parametrize("done", ["## ~~B~~\n- [ ] x", "## [x] B\ntext", "## B\n- [x] one\n  more\n\n1. [X] two"])
def test_a_section_can_be_done(done):
    assert outline(f"{done}\n## [ ] A\nafter: B") == [("A", None, [])]


@pytest.mark.parametrize(
    "body", ["- [x] one\n  - [ ] two", "- [x] one\n\nNow the rest.", "<!--\n## C\n-->", "```\n```"]
)
def test_a_section_with_more_than_ticks_is_open(body):
    assert outline(f"## B\n{body}") == [("B", body, [])]


@pytest.mark.parametrize("start", ["1. ", "> ", "> - ", "- [ ] "])
def test_after_may_be_in_a_list_or_a_quote(start):
    assert outline(f"## A\n## B\n{start}after: A")[1] == ("B", None, ["A"])


def test_a_title_may_hold_a_comma_and_be_typed_with_other_accents_and_case():
    assert outline("## Écrire, relire\n## B\nAFTER: e\u0301crire,  relire")[1] == ("B", None, ["Écrire, relire"])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("## A\n\n## B\nafter: C\n", "line 4"),
        ("## A\nafter: A\n", "line 2"),
        ("## Z\n## A\nafter: B\n## B\nafter: A\n", "cycle"),
        ("## A\n## a\n", "lines 1 and 2"),
        ("Only prose.", "no card"),
        ("A\n---\ntext\n", "underlined"),
        ("# Plan\n- [ ] Lost\n## A\n", "line 2"),
        ("## [x] A\n# More\n- [ ] Lost\n", "line 3"),
        ("## A\n```sh\nmake\n## B", "line 2.*not closed"),
        ("## A\n```sh\nmake\n## B\n```sh\nmake\n```\n", "line 2.*not closed"),
        ("## A\n<!-- note\n\n## B\n", "line 2"),
        ("## A\ntext\n##B\n", "line 3"),
        ("## A\n##\u00a0B\n", "line 2"),
        ("- [ ] A\n-[ ] B\n", "line 2"),
        *((f"## A\n## B\n## C\nafter:{rest}", "line 4.*after: A, B") for rest in ("", " none", " A and B", " a nap")),
        ('[{"title": "x"}]', "item 1"),
        (json.dumps([issue(1), issue(2, url="javascript:1")]), "item 2"),
        ('[{"title": ', "JSON"),
        pytest.param("".join(f"## {n}\n" for n in range(plan_text.MOST_CARDS + 1)), "Split", id="too many"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, named):
    with pytest.raises(Invalid, match=named):
        plan_text.read(text)


@given(st.data(), st.permutations(range(8)))
def test_any_graph_without_a_cycle_comes_out_whole_and_parents_first(data, order):
    graph = {n: data.draw(st.lists(st.integers(0, n - 1), unique=True)) if n else [] for n in order}
    found = outline("".join(f"## {n}\n" + "".join(f"after: {parent}\n" for parent in graph[n]) for n in order))
    titles = [title for title, _, _ in found]

    assert {int(title): list(map(int, after)) for title, _, after in found} == graph
    assert all(titles.index(parent) < titles.index(title) for title, _, after in found for parent in after)


@given(
    st.lists(
        st.sampled_from(["## ", "# ", "- [ ] ", "- [x] ", "after: ", "a", "b", "\n", "\r", "```", "  ", ">", "[{"])
    )
)
def test_any_text_gives_cards_or_a_message(pieces):
    try:
        entries = plan_text.read("".join(pieces))
    except Invalid:
        return
    assert len({entry.key for entry in entries}) == len(entries)


@pytest.fixture
def bring(operator):
    operator.configure()
    return lambda text, *flags: operator.json("import", "-", "--assignee", "sh", *flags, input=text)


def test_a_second_import_adds_only_what_is_new(operator, bring):
    menu, price, ship = (card["id"] for card in bring(PLAN, "--stack"))
    assert links.stacked_parents(operator.board, price) == [menu]
    operator.run("complete", menu)
    operator.run("archive", menu, ship)

    again = bring("\ufeff" + PLAN.replace("\n", "\r\n") + "Cheaply.\n## More\nafter: price it")

    assert [(card["title"], card["is_new"], card["differs"]) for card in again] == [
        ("Add the menu", False, False),  # Done, so archiving it does not bring it back.
        ("Price it", False, True),
        ("Ship it", True, False),  # Thrown away, so it is made again.
        ("More", True, False),
    ]
    assert again[3]["parents"] == [price]
    assert [card["is_new"] for card in bring("# Another plan\n## More")] == [True]


def test_another_plans_card_is_not_taken_for_this_ones(operator, tmp_path):
    def configure(repo):
        operator.configure(sh={**SH, "repo": str(tmp_path / repo)}, other=SH)

    plan, words = "## Add tests\nOf the shop.\n", ("import", "-", "--assignee")
    configure("shop")
    card = operator.json(*words, "sh", input=plan)[0]["id"]
    assert "--assignee sh" in operator.refused(*words, "other", input=plan)
    configure("blog")
    assert "another repository" in operator.refused(*words, "sh", input=plan)

    configure("shop")
    lifecycle.assign(operator.board, card, "other")
    operator.run("edit", card, "--body", "Reworded")
    lifecycle.complete(operator.board, card)
    assert "other text" in operator.refused(*words, "sh", input="## Add tests\nOf the till.")
    assert [each["is_new"] for each in operator.json(*words, "sh", input=f"{plan}# Later\n## More")] == [False, True]


def test_each_issue_is_a_card_once_whatever_becomes_of_its_title(operator, bring):
    [first] = bring(json.dumps([issue(7)]))
    again = bring(json.dumps([issue(8, body=None), issue(7, title="Renamed")]))

    assert (first["title"], first["body"]) == ("Bug 7", "One\nTwo")
    assert [card["id"] == first["id"] for card in again] == [False, True]
    assert bring("[]\n") == []


def test_a_refused_import_or_a_dry_run_leaves_no_card(operator, bring):
    too_long = f"## Fine\n## {'x' * 2001}"
    assert "line 2" in operator.refused("import", "-", "--assignee", "sh", input=too_long)
    assert "Did you mean 'sh'" in operator.refused("import", "-", "--assignee", "shh", input=PLAN)
    assert "Ship it" in operator.run("import", "-", "--assignee", "sh", "--dry-run", input=PLAN).stdout

    assert cards.search(operator.board) == []
