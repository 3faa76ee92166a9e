import pytest

from kanban_docker.workspaces.git import landed
from tests.support.changes import Project, count_git_calls, lines

both_modes = pytest.mark.parametrize("mode", ["squash", "merge"])


@pytest.fixture
def project(repo, tmp_path):
    repo.commit({"long.txt": lines()})
    return Project(repo, tmp_path)


def find(project, old_tip, work):
    return landed.find_landed(project.store, old_tip, project.tip(), {"t_1": work}).get("t_1")


def follow(project, work, commit):
    assert commit in landed.lost_commits(project.store, commit, project.tip())
    return landed.still_landed(project.store, project.tip(), "t_1", work.change, commit)


@pytest.mark.parametrize("edited_later", [False, True])
@pytest.mark.parametrize("command", ["merge --no-edit card", "merge --squash card", "cherry-pick card^ card"])
def test_a_change_merged_by_hand_has_landed(project, command, edited_later):
    work = project.card({"long.txt": lines((1, "first try"))}, {"long.txt": lines((1, "card")), "b.txt": "b\n"})
    project.show_branch(work)
    project.repo.commit({"long.txt": lines((15, "base"))})
    assert find(project, work.base_commit, work) is None
    old_tip = project.tip()
    project.repo.git(*command.split())
    brought = project.repo.commit({}) if "squash" in command else project.repo.tip("main")
    if edited_later:
        project.repo.git("mv", "b.txt", "c.txt")
        project.repo.commit({"long.txt": lines((1, "later"))})
    assert find(project, old_tip, work) == find(project, None, work) == brought


@pytest.mark.parametrize(
    "commands",
    [
        "cherry-pick card^",
        "merge -s ours --no-edit card",
        "cherry-pick card^ card;revert --no-edit HEAD",
        "merge --no-edit card;revert --no-edit -m1 HEAD",
    ],
)
def test_a_change_that_is_not_all_there_has_not_landed(project, commands):
    work = project.card({"a.txt": "a\n"}, {"b.txt": "b\n"})
    project.show_branch(work)
    project.repo.commit({"c.txt": "c\n"})
    for command in commands.split(";"):
        project.repo.git(*command.split())
    assert find(project, work.base_commit, work) is None


def test_a_card_that_restores_an_old_state_has_not_landed_when_that_state_is_rebased(project):
    root = project.tip()
    first, second = project.repo.commit({"app.txt": "first\n"}), project.repo.commit({"app.txt": "second\n"})
    work = project.card({"app.txt": "first\n"})
    assert find(project, root, work) is None
    project.repo.git("reset", "-q", "--hard", root)
    project.repo.commit({"pulled": "pulled\n"})
    project.repo.git("cherry-pick", first, second)
    project.repo.commit({"app.txt": "third\n"})
    assert find(project, second, work) is None


@both_modes
def test_our_own_landing_is_found_after_a_crash_and_a_trailer_alone_is_not(project, mode):
    project.repo.commit({".gitattributes": "log merge=union\n", "log": "old\n"})
    work = project.card({"log": "card\nold\n"})
    project.repo.commit({"log": "base\nold\n"})
    project.land(project.card({"other": "other\n"}), "t_1")
    assert find(project, work.base_commit, work) is None
    commit = project.land(work, mode=mode)
    assert find(project, work.base_commit, work) == commit


def test_a_thousand_cards_cost_no_more_calls_than_two(project, monkeypatch):
    works = [project.card({"a.txt": "a\n"}), project.card({"long.txt": lines((1, "card"))})]
    old_tip = project.tip()
    project.repo.commit({"app.txt": "two\n"})
    tip, calls, counts = project.tip(), count_git_calls(monkeypatch), []
    for cards in (2, 1000):
        calls.clear()
        assert landed.find_landed(project.store, old_tip, tip, {f"t_{n}": works[n % 2] for n in range(cards)}) == {}
        counts.append(len(calls))
    assert counts[0] == counts[1] <= 4
    calls.clear()
    assert landed.lost_commits(project.store, old_tip, tip) == []
    assert len(calls) == 2


@both_modes
@pytest.mark.parametrize("how", ["reset", "revert", "drop", "revert and rebase"])
def test_an_undone_landing_is_no_longer_landed(project, mode, how):
    work = project.card({"long.txt": lines((1, "what the card wrote\nreturn")), "b.txt": "b\n"})
    commit = project.land(work, mode=mode)
    if how.startswith("revert"):
        project.repo.git("revert", "--no-edit", "-m1", commit)
    else:
        project.repo.git("reset", "-q", "--hard", "HEAD^")
    if how == "drop":
        project.repo.commit({"long.txt": lines((1, "something else again\nreturn"))})
    if how == "revert and rebase":
        project.repo.git("rebase", "-q", "--force-rebase", "--committer-date-is-author-date", "--signoff", work.start)
    assert follow(project, work, commit) is None


@pytest.mark.parametrize("how", ["rebase", "amend", "reword", "amend and reword", "squash", "new root"])
@pytest.mark.parametrize("edited_later", [False, True])
def test_a_rewritten_landing_has_still_landed(project, how, edited_later):
    repo, work = project.repo, project.card({"app.txt": "feature\n", "key": "KEY\n" * 50})
    commit = project.land(work)
    if how.startswith("amend"):
        repo.git("rm", "-q", "key")
    if how == "rebase":
        repo.git("reset", "-q", "--hard", "HEAD^")
        repo.commit({"pulled": "pulled\n"})
        repo.git("cherry-pick", commit)
    elif how == "squash":
        repo.git("reset", "-q", "--soft", "HEAD~2")
        repo.commit({"more": "more\n"})
    elif how == "new root":
        repo.git("reset", "-q", "--hard", repo.git("commit-tree", "-m", "all", "main^{tree}"))
    else:
        repo.git("commit", "-q", "--amend", *(["-m", "Reworded"] if "reword" in how else ["--no-edit"]))
    stand_in = repo.tip("main")
    if edited_later:
        (repo.path / "key").unlink(missing_ok=True)
        repo.commit({"app.txt": "later\n"})
    assert follow(project, work, commit) == stand_in


@both_modes
def test_a_worker_cannot_claim_a_revert(project, mode):
    commit = project.land(project.card({"a.txt": "a\n"}))
    claim = f"This reverts commit {commit}."
    (project.home / "message").write_text(f"Subject\n\n{claim}\n")
    work = project.card({"b.txt": "b\n"}, f"commit --amend -F {project.home / 'message'}")
    assert landed.lost_commits(project.store, commit, project.land(work, "t_2", mode, claim)) == []
