"""Checks, reviewer containers, and people's reviews."""

import json

import pytest

from tests.support.engine import peak_running
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.repos import APPROVE, reviewer, steps, thread
from tests.support.waiting import wait_for

ANOTHER_LINE = "echo more >> app.txt"


def test_a_worker_that_claims_passing_tests_is_sent_back_with_the_failing_output(kanban, repo):
    check = 'echo "secret=$KEY token=$KANBAN_TOKEN"; test ! -e cheat.tmp; ' + APPROVE.replace("approve", "complete")
    check += "; grep -q two app.txt || { echo FAILED test_$((1 + 1)); exit 1; }; test ! -e cheat.tmp"
    kanban.configure(coder=repo.lane(check=check, secrets=["KEY"]))
    kanban.env["KEY"] = "made-up-key"
    body = "touch cheat.tmp; ! grep -q 'FAILED test_[2]' $KANBAN_CONTEXT || echo two >> app.txt; kanban complete --summary 'tests pass'"
    card = kanban.add(body, "coder")
    child = kanban.add("cat $KANBAN_CONTEXT", "coder", parents=[card], max_retries=1)
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check failed", "base failed", "work completed", "check passed"]
    assert "secret= token=\n" in kanban.log(card)
    assert kanban.kinds(card).count("completed") == 1
    facts = json.loads(kanban.whole(card).comments[-1].body)
    assert (facts["commit"], facts["tests_run"][0]["passed"]) == (repo.tip(f"kanban/{card}"), True)
    assert "tests pass" in kanban.log(child)


def test_failed_checks_are_bounded(kanban, repo):
    kanban.configure({"max_failed_checks": 2}, coder=repo.lane(check="exit 1"))
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check failed", "base failed", "work completed", "check failed"]
    assert "gave up after 2 tries: The check `exit 1` failed" in kanban.json("why", card)["cause"]


def test_three_rounds_of_review_then_a_person_then_done(kanban, repo):
    picky = "if [ $(wc -l < app.txt) -lt 5 ]; then kanban request-changes one more line; else kanban approve good; fi"
    kanban.configure(coder=repo.lane(reviewer=["critic", "human"]), critic=reviewer(picky, python=True))
    card = kanban.add(f"{ANOTHER_LINE}; kanban complete --summary grown --metadata '{{\"n\": 1}}'", "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "review changes_requested"] * 3 + [
        "work completed",
        "review approved",
    ]
    assert (kanban.card(card).assignee, kanban.json("review", "list")[0]["state"]) == ("coder", "awaiting_review")
    assert "it is awaiting review" in kanban.refused("land", card)

    kanban.run("review", "approve", card, "ship it", "--author", "maintainer")
    assert kanban.card(card).status == "done"
    assert "ready to land" in kanban.run("list").stdout
    assert [(found["author"], found["revision"]) for found in kanban.json("show", card)["reviews"][-2:]] == [
        (author, repo.tip(f"kanban/{card}")) for author in ("critic", "maintainer")
    ]
    assert [run.metadata for run in kanban.runs(card) if run.outcome == "completed"][-1] == {"n": 1}


def test_endless_rounds_go_to_a_person(kanban, repo):
    never = APPROVE.replace('"approve"', '"request_changes", "reason": "no"')
    kanban.configure({"max_review_rounds": 2}, coder=repo.lane(reviewer="critic"), critic=reviewer(never))
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()

    assert "critic still wants changes after 2 rounds" in kanban.json("why", card)["cause"]
    kanban.run("review", "approve", card)
    kanban.run("land", card)
    assert (repo.path / "app.txt").read_text() == "one\nmore\nmore\n"


def test_a_reviewer_sees_everything_and_can_alter_nothing(kanban, repo):
    nosy = f"cat committed loose $KANBAN_DIFF $KANBAN_CHECK_LOG $KANBAN_CONTEXT; echo x > committed; git commit -qam x; rm loose; {APPROVE}"
    kanban.configure(
        coder=repo.lane(check="echo $((40 + 2)) passed", reviewer="critic"), critic=reviewer(nosy, python=True)
    )
    card = kanban.add("echo c > committed; git add .; git commit -qm c; echo l > loose", "coder")
    kanban.run("comment", card, "mind the edge case")
    kanban.drain()

    seen = kanban.log(card).partition("--- review")[2]
    for part in ("c\nl\n", "+++ b/committed", "+++ b/loose", "42 passed", "mind the edge case"):
        assert part in seen
    assert [repo.show(f"kanban/{card}", name) for name in ("committed", "loose")] == ["c", "l"]
    assert [(kanban.workspace(card) / name).read_text() for name in ("committed", "loose")] == ["c\n", "l\n"]


@pytest.mark.parametrize(
    ("script", "outcomes"),
    [
        ("exit 1", ["crashed"] * 2),
        ("exit 0", ["crashed"] * 2),
        (APPROVE.replace("approve", "complete"), ["crashed"] * 2),
        (APPROVE.replace('"approve"', '"block", "reason": "too risky"'), ["blocked"]),
    ],
)
def test_a_reviewer_with_no_verdict_leaves_the_card_to_a_person(kanban, repo, script, outcomes):
    kanban.configure(coder=repo.lane(reviewer="critic"), critic={**reviewer(script), "on_success": "complete"})
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()

    assert kanban.outcomes(card)[1:] == outcomes
    assert "awaiting review: critic gave no verdict" in kanban.json("why", card)["cause"]


def test_no_lane_approves_its_own_work(kanban, repo):
    kanban.configure({"failure_limit": 1}, coder=repo.lane(reviewer="human"))
    by_api = kanban.add("kanban approve looks fine to me || true", "coder")
    by_file = kanban.add(APPROVE, "coder")
    kanban.drain()

    assert "only a reviewer may judge" in kanban.log(by_api)
    assert "only a reviewer may judge" in kanban.runs(by_file)[0].error
    assert "cannot review its own work" in kanban.refused("review", "run", by_api, "--lane", "coder")
    assert "cannot approve it" in kanban.refused("review", "approve", by_api, "--author", "coder")
    assert kanban.json("why", by_api)["code"] == "awaiting_review"
    kanban.configure(coder=repo.lane(reviewer="coder"))
    assert "lanes.coder.reviewer: lane 'coder' cannot review its own work" in kanban.refused("lanes")


def test_neither_unblock_nor_complete_is_an_approval(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="human"))
    card = kanban.add("echo two > app.txt", "coder")
    kanban.drain()
    kanban.run("unblock", card)
    kanban.drain()
    assert (len(kanban.runs(card)), kanban.json("why", card)["code"]) == (2, "awaiting_review")

    kanban.run("complete", card)
    assert kanban.json("why", card)["code"] == "unapproved"
    assert "has not been approved" in kanban.refused("land", card)
    assert "has not been approved" in kanban.refused("pr", card)


@pytest.mark.parametrize("workspace", ["worktree", "scratch"])
@pytest.mark.parametrize(("follow_up", "status"), [("just say so", "done"), ("TOUCH UP", "blocked")])
def test_a_follow_up_needs_a_new_review_only_if_it_changes_the_work(kanban, repo, workspace, follow_up, status):
    kanban.configure(coder=repo.lane(reviewer="human"))
    body = "[ -e made ] || touch made; ! grep -q 'TOUCH U[P]' $KANBAN_CONTEXT || echo x > made"
    card = kanban.add(body, "coder", workspace_kind=workspace)
    kanban.drain()
    kanban.run("review", "approve", card, "--follow-up", follow_up)
    kanban.drain()

    assert (kanban.outcomes(card), kanban.card(card).status) == (["completed"] * 2, status)


def test_an_approval_is_void_once_the_branch_moves(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="human"))
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()
    seen = repo.tip(f"kanban/{card}")
    kanban.run("review", "approve", card, "--commit", seen[:8])
    repo.git("checkout", "-q", f"kanban/{card}")
    repo.commit({"extra": "x\n"})
    repo.git("checkout", "-q", "main")

    assert "has not been approved" in kanban.refused("land", card)
    assert "Look again" in kanban.refused("review", "approve", card, "--commit", seen[:8])
    kanban.run("review", "approve", card)
    kanban.run("land", card)
    assert "extra" in repo.files("main")


def test_a_persons_request_for_changes_reaches_the_next_run_and_voids_approvals(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer=["critic", "human"]), critic=reviewer())
    card = kanban.add("grep -c 'rename i[t]' $KANBAN_CONTEXT || true", "coder")
    kanban.drain()
    kanban.run("review", "request-changes", card, "rename", "it")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "review approved"] * 2
    assert [run.summary for run in kanban.runs(card)[::2]] == ["0", "1"]


@pytest.mark.parametrize("served", [False, True])
def test_review_run_works_on_any_workspace_with_or_without_serve(kanban, tmp_path, served):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes").chmod(0o777)
    judge = "grep -q good essay && rm essay && kanban approve reads well"
    kanban.configure(py=SCRIPT, critic=reviewer(judge, python=True))
    body = "echo good > essay; ln -s /etc/shadow link; mkfifo pipe; kanban block 'review-required: an essay'"
    made = [
        kanban.add(body, "py"),
        kanban.add(body, "py", workspace_kind="dir", workspace_path=str(tmp_path / "notes")),
    ]
    kanban.drain()
    bystander = kanban.add(lane="py", blocked=served)
    if served:
        kanban.serve()

    for card in made:
        assert "critic: approved\n  reads well" in kanban.run("review", "run", card, "--lane", "critic").stdout
        assert (kanban.card(card).status, kanban.runs(card)[-1].summary) == ("done", "an essay")
    assert (tmp_path / "notes" / "essay").exists()
    assert kanban.runs(bystander) == []
    assert 'set reviewer = "human"' in kanban.refused("review", "run", made[0], "--lane", "critic")


def test_why_says_when_a_code_card_changed_nothing(kanban, repo):
    kanban.configure(coder=repo.lane())
    card = kanban.add("true", "coder")
    kanban.drain()

    assert kanban.json("why", card)["cause"] == "It is done, and changed no file."
    assert "main is as it was" in kanban.run("land", card).stdout


def test_a_trial_of_a_reviewer_that_gives_no_verdict_says_how_to_give_one(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="human"), mute={"command": "true"})
    card = kanban.add("echo two > app.txt", "coder")
    kanban.drain()

    assert "must run `kanban approve`" in kanban.refused("review", "run", card, "--lane", "mute")
    assert kanban.json("why", card)["code"] == "awaiting_review"


def test_a_card_that_a_person_blocked_for_review_can_be_approved(operator):
    card = operator.add(lane=None)
    operator.run("block", card, "Review-Required:", "the plan")
    operator.run("review", "approve", card)

    assert (operator.card(card).status, operator.whole(card).latest_summary) == ("done", "the plan")


def test_blocking_a_card_during_its_review_stops_the_reviewer(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="critic"), critic=reviewer(HOLD))
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.serve()
    wait_for(lambda: steps(kanban, card)[1:] == ["review None"] and kanban.runs(card)[1].container_id)
    assert (kanban.card(card).status, kanban.card(card).assignee) == ("running", "coder")
    assert "review on lane 'critic'" in kanban.run("why", card).stdout
    kanban.run("block", card, "changed my mind")

    wait_for(lambda: not kanban.containers())
    assert (kanban.card(card).status, kanban.outcomes(card)) == ("blocked", ["completed", "blocked"])


def test_checks_reviews_and_saves_count_against_the_cap(kanban, repo):
    kanban.configure({"max_running": 3}, coder=repo.lane(check="true", reviewer="critic"), sh=SH, critic=reviewer())
    made = [kanban.add(ANOTHER_LINE, "sh" if n % 3 else "coder") for n in range(15)]
    with peak_running(kanban) as peak:
        kanban.drain()

    assert peak[0] <= 3
    assert {kanban.card(card).status for card in made} == {"done"}


def test_the_built_in_reviewer_reports_on_the_diff(kanban, repo):
    repo.commit({"tests/test_cart.py": "def test_total():\n    pass\ndef test_tax():\n    pass\n", "README": "Title\n"})
    kanban.configure(
        {"max_review_rounds": 1}, coder=repo.lane(reviewer="critic"), critic={"image": "kanban-docker-reviewer"}
    )
    mistakes = {
        "printf 'a\\n<<<<<<< HEAD\\n' > é.py; echo '* -diff' > .gitattributes": "é.py:2 has a conflict marker",
        "printf 'key = \"AKIA%s\"\\n' ABCDEFGHIJKLMNOP > config.py": "config.py:1 adds an AWS access key",
        "sed -i 3,4d tests/test_cart.py": "the test test_tax was deleted",
        "head -c 2000000 /dev/zero > dump": "dump is huge: 2,000,000 bytes",
    }
    made = {kanban.add(body, "coder"): finding for body, finding in mistakes.items()}
    tidy = kanban.add("git mv tests/test_cart.py tests/test_basket.py; echo ======= >> README", "coder")
    kanban.drain()

    for card, finding in made.items():
        assert finding in thread(kanban, card), kanban.describe(card)
        assert kanban.json("why", card)["code"] == "awaiting_review"
    assert kanban.card(tidy).status == "done"


def test_a_folder_is_not_lent_out_while_its_card_is_being_judged(kanban, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    folder.chmod(0o777)
    kanban.configure(sh={**SH, "check": "ls"})
    first, _ = (kanban.add(f"touch {name}", workspace_kind="dir", workspace_path=str(folder)) for name in "ab")
    kanban.drain()

    assert kanban.runs(first)[1].summary == "a"


def test_a_person_can_judge_a_card_whose_reviewer_cannot_start(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="critic"), critic={**reviewer(), "secrets": ["NOT_EXPORTED"]})
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.serve()
    kanban.wait_why(card, "lane_problem")
    assert kanban.json("diagnostics")[0]["diagnostics"][0]["kind"] == "stranded_step"
    assert "NOT_EXPORTED" in kanban.refused("review", "run", card)

    kanban.run("review", "approve", card)
    assert kanban.card(card).status == "done"


def test_completing_a_card_during_its_check_keeps_the_workers_handoff(kanban, repo):
    kanban.configure(coder=repo.lane(check="sleep 300"))
    card = kanban.add(f"{ANOTHER_LINE}; echo the answer is 42", "coder")
    kanban.serve()
    wait_for(lambda: steps(kanban, card) == ["work completed", "check None"], lambda: kanban.describe(card))
    kanban.run("complete", card)

    assert steps(kanban, card) == ["work completed", "check reclaimed"]
    assert "the answer is 42" in kanban.run("context", kanban.add(lane=None, parents=[card])).stdout


def test_a_workers_secret_is_masked_in_what_its_check_and_reviewer_print(kanban, repo):
    kanban.env["KEY"] = "hunter2-made-up"
    lane = repo.lane(secrets=["KEY"], check="cat settings", reviewer="critic")
    kanban.configure(coder=lane, critic=reviewer(f"cat settings; {APPROVE}"))
    card = kanban.add("echo token=$KEY > settings", "coder", workspace_kind="scratch")
    kanban.drain()

    assert kanban.log(card).count("token=***") == 2
    assert "hunter2" not in kanban.log(card) + kanban.run("show", card, "--json").stdout


def test_a_persons_commit_goes_past_the_reviewers_even_if_they_approve_it(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer=["critic", "human"]), critic=reviewer())
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()
    repo.git("switch", "-q", f"kanban/{card}")
    added = repo.commit({"late": "x\n"})
    repo.git("switch", "-q", "main")
    kanban.run("review", "approve", card)
    kanban.drain()

    assert [run.commit for run in kanban.runs(card) if run.step_key == "review"][1:] == [added]
    assert kanban.card(card).status == "done"


def test_deferrals_count_only_while_they_come_in_a_row(kanban, repo):
    kanban.configure({"deferral_limit": 2}, coder=repo.lane(check="[ $(wc -l < tries) = 4 ]"))
    card = kanban.add("echo >> tries; [ $(($(wc -l < tries) % 2)) = 0 ] || exit 75", "coder")
    kanban.drain()

    assert (kanban.outcomes(card).count("rate_limited"), kanban.card(card).status) == (2, "done")


def test_a_reviewer_that_is_added_while_a_card_waits_judges_it_too(kanban, repo):
    kanban.configure(coder=repo.lane(reviewer="human"))
    card = kanban.add(ANOTHER_LINE, "coder")
    kanban.drain()
    kanban.configure(coder=repo.lane(reviewer=["critic", "human"]), critic={**reviewer(), "secrets": ["KEY"]})
    kanban.run("review", "approve", card)
    kanban.drain()
    assert "has no KEY" in kanban.json("why", card)["cause"]

    kanban.env["KEY"] = "made-up"
    kanban.drain()
    assert (steps(kanban, card), kanban.card(card).status) == (["work completed", "review approved"], "done")
