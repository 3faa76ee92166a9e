import pytest

from kanban_docker.errors import Invalid
from kanban_docker.workspaces.git import changes, diffs
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Change
from tests.support.changes import Project, lines


@pytest.fixture
def project(repo, tmp_path):
    repo.commit({"long.txt": lines(), "log.md": "# Log\nold\n"})
    return Project(repo, tmp_path)


def lose_a_secret(project):
    """A card on a commit that the base then loses."""
    lost = project.repo.commit({"creds.env": "KEY\n"})
    work = project.card({"b.txt": "b\n"}, {"c.txt": "c\n"})
    project.repo.git("reset", "-q", "--hard", "HEAD^")
    project.repo.commit({"other.txt": "other\n"})
    return work, lost


def test_apply_follows_a_rename_and_names_conflicts(project):
    work = project.card({"long.txt": lines((1, "card"))})
    project.repo.git("mv", "long.txt", "moved.txt")
    project.repo.commit({"moved.txt": lines((15, "base"))})
    tree = changes.apply(project.store, work.change, project.tip())
    assert project.stored.show(tree, "moved.txt") == lines((1, "card"), (15, "base")).strip()
    project.repo.commit({"moved.txt": lines((1, "base"))})
    with pytest.raises(MergeConflict, match=r"moved\.txt"):
        changes.apply(project.store, work.change, project.tip())


def test_apply_honours_built_in_merge_attributes_and_runs_no_driver(project, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f'[merge "own"]\ndriver = touch {tmp_path}/ran\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    attributes = {"docs/.gitattributes": "log merge=union\n", ".gitattributes": "long.txt merge=own\n"}
    project.repo.commit({**attributes, "docs/log": "old\n"})
    work = project.card({"docs/log": "card\nold\n", "long.txt": lines((1, "card"))})
    project.repo.commit({"docs/log": "base\nold\n", "long.txt": lines((15, "base"))})
    tree = changes.apply(project.store, work.change, project.tip())
    assert project.stored.show(tree, "docs/log") == "base\ncard\nold"
    assert not (tmp_path / "ran").exists()
    project.repo.commit({".gitattributes": "long.txt -merge\n"})
    with pytest.raises(MergeConflict):
        changes.apply(project.store, work.change, project.tip())


def test_begin_is_the_base_plus_unlanded_parents(project):
    first, second = project.card({"a.txt": "a\n"}), project.card({"b.txt": "b\n"})
    tip = project.land(first)
    child = project.begin(first=first, second=second)
    assert child == project.begin(first=first, second=second)
    assert (child.base_commit, child.head) == (tip, child.start)
    assert changes.is_empty(project.store, child.change)
    assert changes.files(project.store, Change(tip, child.start)) == ["b.txt"]
    with pytest.raises(MergeConflict):
        project.begin(second=second, third=project.card({"b.txt": "else\n"}))


@pytest.mark.parametrize("has_parent", [False, True])
@pytest.mark.parametrize("command", ["status", "merge --no-edit {tip}", "rebase {tip}", "rebase --onto {tip} {start}"])
def test_settle_finds_the_cards_own_change(project, command, has_parent):
    parents = {"parent": project.card({"parent.txt": "p\n"})} if has_parent else {}
    work = project.card({"own.txt": "own\n"}, **parents)
    project.repo.commit({"base.txt": "base\n"})
    tip = project.tip()
    moved = project.work(work, command.format(tip=tip, start=work.start), {"more.txt": "more\n"})
    settled = changes.settle(project.store, moved, [tip])
    assert project.files(settled) == ["more.txt", "own.txt"]
    assert settled.base_commit == (work.base_commit if command == "status" else tip)
    assert changes.settle(project.store, settled, [tip]) == settled


def test_settle_after_a_squash_a_reset_and_an_orphan(project):
    work = project.card({"own.txt": "own\n"}, parent=project.card({"parent.txt": "p\n"}))
    squashed = project.work(work, f"reset --soft {work.base_commit}", "commit -m all")
    assert project.files(changes.settle(project.store, squashed, [project.tip()])) == ["own.txt"]
    older = project.repo.tip("main^")
    reset = changes.settle(project.store, project.work(work, f"reset --hard {older}", {"x": "x"}), [project.tip()])
    assert (reset.base_commit, reset.start, project.files(reset)) == (older, older, ["x"])
    with pytest.raises(Invalid):
        changes.settle(project.store, project.work(work, "checkout --orphan new", {"x": "x"}), [project.tip()])


@pytest.mark.parametrize("merges_the_base", [False, True])
def test_update_leaves_behind_what_the_base_lost(project, merges_the_base):
    work, lost = lose_a_secret(project)
    if merges_the_base:
        work = changes.settle(project.store, project.work(work, f"merge --no-edit {project.tip()}"), [project.tip()])
        assert project.files(work) == ["b.txt", "c.txt"]
    assert not changes.can_merge(project.store, work, project.begin())
    updated = changes.update(project.store, work, project.begin())
    assert lost not in project.history(updated.head)
    assert "creds.env" not in project.stored.files(updated.head)
    log = project.stored.git("log", "--format=%an %s", f"{updated.start}..{updated.head}")
    assert log == "Worker edit c.txt\nWorker edit b.txt"
    assert changes.update(project.store, updated, project.begin()) is updated


def test_update_merges_a_base_that_only_grew(project):
    parent = project.card({"parent.txt": "p\n"})
    work = project.card({"own.txt": "own\n"}, parent=parent)
    project.repo.commit({"base.txt": "base\n"})
    assert changes.can_merge(project.store, work, project.begin(parent=parent))
    assert not changes.can_merge(project.store, work, project.begin())
    project.land(parent)
    updated = changes.update(project.store, work, project.begin())
    assert work.head in project.history(updated.head)
    assert project.files(updated) == ["own.txt"]
    assert changes.settle(project.store, updated, [project.tip()]) == updated


def test_a_reverted_card_keeps_its_change_when_updated(project):
    work = project.card({"own.txt": "own\n"})
    project.repo.git("revert", "--no-edit", "-m1", project.land(work, mode="merge"))
    assert not changes.can_merge(project.store, work, project.begin())
    updated = changes.update(project.store, work, project.begin())
    assert project.files(updated) == ["own.txt"]
    assert project.stored.git("log", "-1", "--format=%an", updated.head) == "Worker"


def test_update_drops_a_parents_old_version(project):
    parent = project.card({"parent.txt": "p\n", "key": "KEY\n"})
    work = project.card({"own.txt": "own\n"}, parent=parent)
    updated = changes.update(project.store, work, project.begin(parent=project.work(parent, {"key": None})))
    assert work.start not in project.history(updated.head)
    assert "key" not in project.stored.files(updated.head)
    assert project.files(updated) == ["own.txt"]


def test_update_makes_one_commit_when_only_the_whole_applies(project):
    project.repo.commit({"lost": "lost\n"})
    work = project.card({"app.txt": "try\n"}, {"app.txt": "one\n", "b.txt": "b\n"})
    project.repo.git("reset", "-q", "--hard", "HEAD^")
    project.repo.commit({"app.txt": "base\n"})
    updated = changes.update(project.store, work, project.begin())
    assert project.stored.git("log", "--format=%an", f"{updated.start}..{updated.head}") == "Worker"
    assert project.files(updated) == ["b.txt"]


def test_join_keeps_a_persons_commits_but_no_lost_history(project):
    work, lost = lose_a_secret(project)
    edits = Change(work.head, project.work(work, {"fix.txt": "fix\n"}).head)
    assert changes.join(project.store, work.head, edits) == edits.end
    joined = changes.join(project.store, project.work(work, {"later.txt": "later\n"}).head, edits)
    assert edits.end in project.history(joined)
    assert {"fix.txt", "later.txt"} <= set(project.stored.files(joined))
    assert changes.join(project.store, joined, edits) == joined
    joined = changes.join(project.store, changes.update(project.store, work, project.begin()).head, edits)
    assert lost not in project.history(joined)
    assert "fix.txt" in project.stored.files(joined)
    with pytest.raises(MergeConflict):
        changes.join(project.store, project.work(work, {"fix.txt": "else\n"}).head, edits)


def test_an_approval_carries_over_only_when_both_sides_are_whole(project):
    approved = project.card({"log.md": "# Log\na1\na2\nold\n", "a.txt": "a\n"})
    project.repo.commit({"log.md": "# Log\nb1\nb2\nold\n"})
    onto = project.begin()

    def is_same(log, *steps, **more):
        new = project.work(onto, {"log.md": "# Log\n" + log.replace(" ", "\n") + "\n", "a.txt": "a\n", **more}, *steps)
        return changes.is_same(project.store, approved.change, new.change)

    assert is_same("a1 a2 b1 b2 old")
    assert is_same("b1 b2 a1 a2 old")
    for wrong in ("a1 b1 a2 b2 old", "a2 a1 b1 b2 old", "a1 a2 old", "b1 b2 old", "a1 a2 b1 b2", "a1 a2 x b1 b2 old"):
        assert not is_same(wrong), wrong
    assert not is_same("a1 a2 b1 b2 old x")
    assert not is_same("a1 a2 b1 b2 old", extra="x")
    assert not is_same("a1 a2 b1 b2 old", {"a.txt": None})
    assert not is_same("a1 a2 b1 b2 old", "update-index --chmod=+x log.md", "commit -m mode")


def test_two_edits_of_one_line_are_never_the_same(project):
    approved = project.card({"app.txt": "card\n"})
    project.repo.commit({"b.txt": "b\n"})
    clean = changes.update(project.store, approved, project.begin())
    assert changes.is_same(project.store, approved.change, clean.change)
    assert not changes.is_same(project.store, approved.change, project.work(clean, {"x": "x"}).change)
    project.repo.commit({"app.txt": "base\n"})
    for text in ("card\n", "base\ncard\n"):
        assert not changes.is_same(project.store, approved.change, project.card({"app.txt": text}).change)


def test_the_patch_shows_the_change_alone(project):
    work, _ = lose_a_secret(project)
    with open(project.home / "patch", "w+b") as target:
        diffs.write_patch(project.store, work.change, target)
        target.seek(0)
        assert [line for line in target if line.startswith(b"+++")] == [b"+++ b/b.txt\n", b"+++ b/c.txt\n"]
