"""A night's backlog: the landing queue, stacked cards, a broken base, and a person's ways to step in."""

import pytest

from kanban_docker.board import lifecycle, submissions
from tests.support.operator import SCRIPT, SH
from tests.support.repos import steps, thread

# On the host, where a card takes a third of the time. The queue does not care where a check runs.
HOST = {"runtime": "process"}


def count(kanban, made, step):
    return sum(run.step_key == step for card in made for run in kanban.runs(card))


def stage(kanban, card):
    return kanban.json("show", card)["stage"]


@pytest.mark.parametrize("has_bad_card", [False, True])
def test_twenty_cards_land_on_one_check_and_a_bad_one_is_found_by_halving(operator, repo, has_bad_card):
    operator.configure(coder=repo.lane(check="test ! -e meanwhile -o ! -e bad", **HOST))
    names = [f"file{number}" for number in range(20)]
    names[13] = "bad" if has_bad_card else names[13]
    made = [operator.add(f"touch {name}", "coder") for name in names]
    operator.drain()
    before = repo.commit({"meanwhile": "x\n"})
    operator.run("land", "--all", status=int(has_bad_card))

    assert set(repo.files("main")) == {".gitignore", "app.txt", "meanwhile", *names} - {"bad"}
    assert repo.git("rev-list", "--count", f"{before}..main") == str(20 - has_bad_card)
    assert count(operator, made, "land") <= (12 if has_bad_card else 1)
    assert operator.card(made[13]).status == ("ready" if has_bad_card else "done")


def test_cards_whose_lanes_have_different_checks_get_each_of_them(kanban, repo):
    kanban.configure(first=repo.lane(check="test ! -e a -o ! -e b"), second=repo.lane(check="true"))
    made = [kanban.add("touch a", "first"), kanban.add("touch b", "second")]
    kanban.drain()
    kanban.run("land", *made, status=None)

    assert {(run.profile, run.outcome) for run in kanban.runs(made[1]) if run.step_key == "land"} >= {
        ("first", "failed")
    }
    assert (stage(kanban, made[0]), "b" in repo.files("main")) == ("landed", False)


PREPEND = """
    if git merge -q main; then sed -i '1i {line}' CHANGELOG
    else sed -i '/^[<=>]\\{{7\\}}/d' CHANGELOG; {extra} git commit -qam resolved; fi
"""


def test_four_changelog_cards_land_on_four_approvals_and_three_extra_runs(kanban, repo):
    repo.commit({"CHANGELOG": "old\n"})
    kanban.configure(coder=repo.lane(check="true", reviewer="human"))
    made = [kanban.add(PREPEND.format(line=line, extra=""), "coder") for line in "abcd"]
    kanban.drain()
    kanban.run("review", "approve", *made)
    kanban.refused("land", "--all")
    assert sorted(stage(kanban, card) for card in made) == ["landed", "queued", "queued", "rejected"]
    kanban.drain()

    assert sorted(repo.show("main", "CHANGELOG").split()) == ["a", "b", "c", "d", "old"]
    assert (count(kanban, made, None), sum(kanban.kinds(card).count("approved") for card in made)) == (7, 4)


def test_a_resolution_that_changes_anything_else_is_reviewed_again(operator, repo):
    repo.commit({"CHANGELOG": "old\n"})
    operator.configure(coder=repo.lane(reviewer="human", **HOST))
    card = operator.add(PREPEND.format(line="mine", extra="echo sneaky >> app.txt;"), "coder")
    operator.drain()
    main = repo.commit({"CHANGELOG": "theirs\nold\n"})
    operator.run("review", "approve", card)
    operator.refused("land", card)
    operator.drain()

    assert (stage(operator, card), repo.tip("main")) == ("awaiting_review", main)


def test_auto_land_and_no_wait_leave_the_queue_to_serve(operator, repo):
    operator.configure(auto=repo.lane(auto_land=True, reviewer="human", **HOST), plain=repo.lane(**HOST))
    automatic, asked, left = (
        operator.add(f"touch {name}", lane) for name, lane in zip("abc", ("auto", "plain", "plain"), strict=True)
    )
    operator.drain()
    operator.run("review", "approve", automatic)
    operator.run("land", asked, "--no-wait")
    assert [card["id"] for card in operator.json("list", "--stage", "queued")] == [automatic, asked]
    assert repo.files("main") == [".gitignore", "app.txt"]
    operator.drain()

    assert (repo.files("main"), stage(operator, left)) == ([".gitignore", "a", "app.txt", "b"], "accepted")


@pytest.mark.parametrize("with_changes", [False, True])
def test_a_stacked_chain_of_five_is_written_in_one_night(kanban, repo, with_changes):
    kanban.configure(coder=repo.lane(check="test -e step1", reviewer="human"))
    made = []
    for number in range(1, 6):
        body = f"ls step* > seen || true; mv seen step{number}; ! grep -q 'Say mor[e]' $KANBAN_CONTEXT || echo more >> step2"
        options = ["--parent", made[-1], "--stack"] if made else []
        made.append(kanban.json("create", f"step {number}", "--assignee", "coder", "--body", body, *options)["id"])
    unstacked = kanban.add("true", "coder", parents=[made[0]])
    kanban.drain()
    assert [stage(kanban, card) for card in made] == ["awaiting_review"] * 5
    assert (kanban.card(unstacked).status, kanban.json("show", made[1])["parents"]) == ("todo", [made[0]])
    kanban.run("archive", unstacked)

    kanban.run("review", "approve", *made[2:])
    assert f"builds on commits of {made[0]}" in kanban.refused("land", made[-1])
    if with_changes:
        kanban.run("review", "request-changes", made[1], "Say more")
        kanban.drain()
        assert [steps(kanban, card) for card in made[2:]] == [["work completed", "check passed", "check passed"]] * 3
    kanban.run("review", "approve", *made[:2])
    before = repo.tip("main")
    kanban.run("land", made[-1])

    assert repo.git("log", "--reverse", "--format=%s", f"{before}..main").split("\n") == [
        f"step {n}" for n in range(1, 6)
    ]
    assert repo.show("main", "step5").split() == ["step1", "step2", "step3", "step4"]
    assert ("more" in repo.show("main", "step2"), count(kanban, made, None)) == (with_changes, 5 + with_changes)


def test_a_stacked_child_gets_a_worker_only_if_its_new_parent_breaks_it(operator, repo):
    operator.configure(coder=repo.lane(check="test ! -e child || cmp parent child", reviewer="human", **HOST))
    parent = operator.add("echo x >> parent", "coder")
    child = operator.json(
        "create", "x", "--assignee", "coder", "--body", "cp parent child", "--parent", parent, "--stack"
    )["id"]
    operator.drain()
    operator.run("review", "request-changes", parent, "again")
    operator.drain()

    assert [step for step in steps(operator, child) if not step.startswith("base")] == [
        *("work completed", "check passed", "check failed", "work completed", "check passed")
    ]
    assert stage(operator, child) == "awaiting_review"


def test_six_cards_on_a_broken_base_use_few_runs_and_none_once_it_is_fixed(kanban, repo):
    repo.commit({"broken": "x\n"})
    kanban.configure(coder=repo.lane(check="test ! -e broken"))
    made = [kanban.add(f"echo x >> file{number}", "coder") for number in range(6)]
    kanban.drain()
    worker_runs = count(kanban, made, None)
    assert (worker_runs, count(kanban, made, "base")) == (8, 1)
    assert sorted(kanban.json("why", card)["code"] for card in made) == ["failing_base"] * 5 + ["gave_up"]
    assert all("fails on main itself" in thread(kanban, card) + kanban.json("why", card)["cause"] for card in made)

    repo.git("rm", "-q", "broken")
    repo.commit({})
    kanban.drain()
    assert ({stage(kanban, card) for card in made}, count(kanban, made, None)) == ({"accepted"}, worker_runs)


def test_cards_that_are_to_make_a_failing_check_pass_each_get_their_turn(operator, repo):
    operator.configure(coder=repo.lane(check="grep -qs done file*", **HOST))
    body = "if [ -e file{0} ]; then echo done > file{0}; else touch file{0}; fi"
    made = [operator.add(body.format(number), "coder") for number in range(3)]
    operator.drain()

    assert ([stage(operator, card) for card in made], count(operator, made, None)) == (["accepted"] * 3, 6)


def test_a_landing_on_a_broken_base_blames_no_card(operator, repo):
    operator.configure(coder=repo.lane(check="test ! -e broken", **HOST))
    card = operator.add("touch new", "coder")
    operator.drain()
    repo.commit({"broken": "x\n"})

    assert "fails on main itself" in operator.refused("land", card)
    assert (stage(operator, card), count(operator, [card], None)) == ("accepted", 1)


def test_a_hand_fix_is_rechecked_and_a_card_is_edited_and_started_afresh(kanban, repo):
    kanban.configure({"max_failed_checks": 1}, coder=repo.lane(check="test ! -e bad"), sh=SH)
    fixed, redone = kanban.add("touch bad good", "coder"), kanban.add("touch bad cache.tmp", "coder")
    scratch = kanban.add("test ! -e left; touch left")
    kanban.drain()
    kanban.refused("recheck", fixed)
    repo.git("switch", "-q", f"kanban/{fixed}")
    repo.git("rm", "-q", "bad")
    repo.commit({})
    repo.git("switch", "-q", "main")
    kanban.run("recheck", fixed)
    assert (stage(kanban, fixed), count(kanban, [fixed], None)) == ("accepted", 1)
    assert "a person's commits" in kanban.refused("rerun", fixed, "--fresh")
    repo.git("branch", "-f", f"kanban/{redone}", repo.git("commit-tree", "-m", "mine", "-p", "main", "main^{tree}"))
    kanban.refused("rerun", redone, "--fresh")
    repo.git("branch", "-m", f"kanban/{redone}", "kept")

    kanban.run(
        "edit",
        redone,
        "--title",
        "Second try",
        "--body",
        "test ! -e cache.tmp; touch better",
        "--priority",
        3,
        "--max-runtime",
        "1h",
    )
    for card in (redone, scratch):
        kanban.run("rerun", card, "--fresh")
    kanban.drain()
    kanban.run("land", "--all")
    assert repo.files("main") == [".gitignore", "app.txt", "better", "good"]
    assert kanban.outcomes(scratch) == ["completed"] * 2
    assert (kanban.card(redone).priority, kanban.card(redone).max_runtime_seconds) == (3, 3600)
    assert "Second try" in repo.git("log", "--format=%s")
    assert [each.stage for each in submissions.of_card(kanban.board, redone)] == ["superseded", "landed"]
    assert "it has landed" in kanban.refused("rerun", redone)


def test_edit_takes_the_flags_of_hermes_and_refuses_bad_values(operator):
    parent = operator.add(lane=None)
    child = operator.add(lane=None, parents=[parent])
    for words in (["--result", "early"], ["--title", " "], ["--max-retries", 0], ["--max-runtime", "soon"], []):
        operator.refused("edit", parent, *words)
    operator.run("complete", parent, "--summary", "first")
    operator.run("edit", parent, "--result", "42", "--summary", "second", "--metadata", '{"n": 1}')

    assert (operator.card(parent).title, operator.card(parent).result) == ("a card", "42")
    assert [(run.summary, run.metadata) for run in operator.runs(parent)] == [("second", {"n": 1})]
    assert "second" in operator.run("context", child).stdout


@pytest.mark.parametrize("by", ["us", "Hermes"])
def test_archiving_a_rejected_parent_holds_the_children_that_needed_its_code(operator, repo, by):
    operator.configure(coder=repo.lane(reviewer="human", **HOST), notes={**SCRIPT, **HOST})
    parent = operator.add("touch library", "coder")
    coder, notes = (operator.add("test ! -e library", lane, parents=[parent]) for lane in ("coder", "notes"))
    operator.drain()
    if by == "us":
        said = operator.run("archive", parent).stdout.splitlines()
        assert [line.split()[0] for line in said] == [parent, notes, coder]
    else:
        lifecycle.archive(operator.board, parent)
    operator.drain()
    assert (operator.card(notes).status, operator.card(coder).status, operator.runs(coder)) == ("done", "blocked", [])

    operator.run("unblock", coder)
    operator.drain()
    assert operator.outcomes(coder) == ["completed"]


def test_cascade_archives_every_unfinished_card_beneath(operator):
    parent, other = operator.add(lane=None), operator.add(lane=None)
    child = operator.add(lane=None, parents=[parent, other])
    grandchild = operator.add(lane=None, parents=[child])
    operator.run("archive", parent, child, "--cascade")

    assert [operator.card(card).status for card in (parent, child, grandchild, other)] == [*["archived"] * 3, "ready"]
    assert "promoted" not in operator.kinds(grandchild)
