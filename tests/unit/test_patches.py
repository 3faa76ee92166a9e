"""A file's rows as the review page shows them."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kanban_docker.plain_text import spelt_out
from kanban_docker.server.dashboard import colouring, patches
from kanban_docker.server.dashboard.patches import Body, Gap, Line
from kanban_docker.workspaces.git import diffs
from kanban_docker.workspaces.git.diffs import FileChange
from tests.support.changes import Project
from tests.support.repos import Repo

# Some of these look like the lines of a patch, or end a line for Python though not for git.
LINES = st.lists(st.sampled_from([*"abcdefgh", "", "-- a", "++ b/x", "@@ -1 +1 @@", "\\ No", "x\r", "\f"]), max_size=30)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patches")
    return Project(Repo(folder / "shop", {"a": ""}), folder).store


@settings(max_examples=40)
@given(LINES, LINES, LINES, LINES, st.lists(st.tuples(st.integers(-3, 99), st.integers(-3, 99)), max_size=2))
def test_rows_account_for_every_line_of_both_versions(store, before, removed, added, after, reveal):
    old, new = [*before, *removed, *after], [*before, *added, *after]
    texts = ("".join(f"{line}\n" for line in lines).encode() for lines in (old, new))
    blobs = [store.git("hash-object", "-w", "--stdin", stdin=text) for text in texts]
    rows = list(patches.rows(diffs.hunks(store, *blobs), new, reveal))

    found_old, found_new = [], []
    for row in rows:
        if isinstance(row, Gap):
            assert row.first == len(found_new) + 1
            assert not any(first <= number <= last for first, last in reveal for number in row[:2])
            found_old += new[row.first - 1 : row.last]
            found_new += new[row.first - 1 : row.last]
            continue
        for number, found in ((row.old, found_old), (row.new, found_new)):
            if number:
                found.append(row.text)
                assert number == len(found)
    assert (found_old, found_new) == (old, new)
    pairs = [pair for pair in patches.side_by_side(rows) if not isinstance(pair, Gap)]
    lines = [row for row in rows if isinstance(row, Line)]
    assert [left for left, _ in pairs if left] == [line for line in lines if line.old]
    assert [right for _, right in pairs if right] == [line for line in lines if line.new]


def coloured(old, new):
    rows = [Line("removed", old, 1, None), Line("added", new, None, 1)]
    colouring.colour([Body(FileChange("a.py", "a.py", None, None, 1, 1, False), {}, [], rows)])
    return [colouring.markup(row) for row in rows]


def test_colour_marks_syntax_and_changed_words_and_leaves_the_text_alone(monkeypatch):
    monkeypatch.setattr(colouring, "_SYNTAX_SECONDS", 60)
    monkeypatch.setattr(colouring, "_WORD_SECONDS", 60)
    texts = ("return price * 2  # <b>\r&", "\ufeffreturn cost * 2  # <b>\r&\u202e")
    old, new = coloured(*texts)

    assert [html.unescape(re.sub("</?span.*?>", "", each)) for each in (old, new)] == list(map(spelt_out, texts))
    assert '<span class="keyword">return</span> <span class="word">price</span>' in old
    assert ("<b>" in new, 'spelt">\\u202e' in new) == (False, True)


def test_a_diff_that_is_too_slow_to_colour_is_shown_plain(monkeypatch):
    monkeypatch.setattr(colouring, "_SYNTAX_SECONDS", 0.001)
    assert coloured("import os", "x = 1") == ["import os", "x = 1"]
