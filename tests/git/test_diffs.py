"""A change as a reviewer reads it."""

import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.plain_text import shown_path
from kanban_docker.workspaces.git import changes, diffs
from tests.support.changes import Project, lines

NOISE = random.Random(0).randbytes(3000) + b"\0"


@pytest.fixture
def project(repo, tmp_path):
    repo.commit({"a.txt": lines(), "b.txt": lines(count=30), "auth.py": "allowed = False\n"})
    return Project(repo, tmp_path)


def with_bytes(project, files):
    """A card whose files are not all text."""
    work = project.card()
    for name, content in files.items():
        (project.clone.path / name).write_bytes(content)
    return project.work(work._replace(head=project.clone.commit({})))


def listed(project, change):
    return {file.name: file for file in diffs.files(project.store, change)}


def patch_of(project, change, form="patch"):
    with open(project.home / "patch", "w+b") as target:
        diffs.write_patch(project.store, change, target, form=form)
        target.seek(0)
        return target.read()


def test_every_file_is_listed_with_its_true_counts_and_a_readable_name(project):
    names = ["été/naïve.py", 'a "b"\tc\n.txt', "is\u200badmin.py", os.fsdecode(b"latin\xe9.txt")]
    edits = {"yarn.lock": lines(count=12_000), "a.txt": lines((3, "three")), "b.txt": None, "c.txt": lines(count=31)}
    work = project.card(edits | {name: f"{number}\n" for number, name in enumerate(names)})
    files = listed(project, work.change)

    assert {name: (file.added, file.removed) for name, file in files.items()} == {
        **dict.fromkeys(["été/naïve.py", 'a "b"\\tc\\n.txt', "is\\u200badmin.py", "latin\\xe9.txt", "c.txt"], (1, 0)),
        "a.txt": (1, 1),
        "yarn.lock": (12_000, 0),
    }
    assert files["c.txt"].old_name == "b.txt"
    for name in names:
        by_either = {diffs.find_blob(project.store, work.head, each) for each in (name, shown_path(name))}
        assert by_either == {files[shown_path(name)].new.id}
    assert [diffs.find_blob(project.store, work.head, each) for each in ("été", "../a.txt", "*.txt", "")] == [None] * 4


@pytest.mark.parametrize("git", ["oldest", "new_git"])
def test_text_cannot_hide_as_binary(project, request, git):
    if git == "new_git":
        request.getfixturevalue(git)
    hidden = {"auth.py": b"# \0\nallowed = True\n", "a b*.js": b"steal()\n", ".gitattributes": b"*.js -diff\n"}
    work = with_bytes(project, hidden | {"data.bin": NOISE})

    found = {name: (file.is_binary, file.hidden_by, file.added) for name, file in listed(project, work.change).items()}
    assert found == {
        ".gitattributes": (False, None, 1),
        "a b*.js": (False, "attributes", 1),
        "auth.py": (False, "nul", 2),
        "data.bin": (True, None, 0),
    }
    patch = patch_of(project, work.change)
    assert (b"+allowed = True" in patch, b"+steal()" in patch, patch.count(b"Binary files")) == (True, True, 1)


def test_work_cannot_mark_itself_as_generated(project):
    project.repo.commit({"gen/.gitattributes": "*.py linguist-generated\n"})
    names = ["gen/deep/api.py", "auth.py", "web/package-lock.json", "block.json"]
    work = project.card({".gitattributes": "* linguist-generated\n", **{name: f"{name}\n" for name in names}})

    generated = [name for name, file in listed(project, work.change).items() if file.is_generated]
    assert generated == ["gen/deep/api.py", "web/package-lock.json"]


def test_the_patch_applies_with_binaries_odd_names_and_crlf(project):
    work = with_bytes(project, {"data.bin": NOISE, "auth.py": b"# \0\r\nno end", "é \t.txt": b"\xff\r\n"})
    (project.home / "whole.patch").write_bytes(patch_of(project, work.change, "binary"))
    project.repo.git("apply", "--whitespace=nowarn", "--index", str(project.home / "whole.patch"))

    assert project.repo.git("write-tree") == changes.tree_of(project.store, work.head)


def test_a_later_round_leaves_out_what_the_base_brought_in(project):
    first = project.card({"a.txt": lines((3, "three"))})
    project.repo.commit({"a.txt": lines((15, "from the base")), "other.txt": "from the base\n"})
    same = project.card({"a.txt": lines((3, "three"), (15, "from the base"))})
    more = project.work(same, {"a.txt": lines((3, "three"), (9, "nine"), (15, "from the base"))})

    def since_first(work):
        change, conflicts = diffs.between_rounds(project.store, first.change, work.change)
        return [row for row in patch_of(project, change).decode().split("\n")[4:] if row[:1] in ("+", "-")], conflicts

    assert since_first(same) == ([], [])
    assert since_first(more) == (["-line 9", "+nine"], [])

    project.repo.commit({"a.txt": lines((3, "drei"))})
    rows, conflicts = since_first(project.card({"a.txt": lines((3, "both"))}))
    assert ({"-three", "-drei", "+both"} <= set(rows), conflicts) == (True, ["a.txt"])


def test_a_range_of_lines_is_followed_through_any_edits(project):
    def blob(rows):
        return project.store.git("hash-object", "-w", "--stdin", stdin="".join(f"{row}\n" for row in rows).encode())

    old = [f"line {number}" for number in range(8)]
    old_blob = blob(old)

    @given(st.lists(st.sampled_from(["keep", "keep", "drop", "edit", "insert"]), min_size=8, max_size=8))
    def check(steps):
        made = {"keep": "{}", "drop": "", "edit": "new {}", "insert": "before {}|{}"}
        new = [row for step, line in zip(steps, old, strict=True) for row in made[step].format(line, line).split("|")]
        new = list(filter(None, new))
        hunks = diffs.hunks(project.store, old_blob, blob(new))
        for first in range(1, 9):
            for last in range(first, 9):
                start, end, was_touched = diffs.follow_lines(hunks, first, last)
                wanted = old[first - 1 : last]
                is_whole = any(new[at : at + len(wanted)] == wanted for at in range(len(new)))
                assert was_touched != is_whole
                assert was_touched or new[start - 1 : end] == wanted
                assert 1 <= start <= max(1, len(new))

    check()
