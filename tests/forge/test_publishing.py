"""What `pr` pushes, and where."""

import subprocess

import pytest

from kanban_docker.board import events
from kanban_docker.operations import review_queue
from tests.support.manual import examples, follow
from tests.support.repos import steps, thread
from tests.support.waiting import wait_for


def test_pr_pushes_one_signed_commit_with_nothing_that_only_the_operator_has(operator, configure, repo, shop, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    repo.commit({"unpushed.key": "made up\n"})
    configure(check="echo 3 passed", reviewer="human")
    body = "touch secret; git add .; git commit -qm oops; rm secret; echo more >> app.txt; echo cc @everyone"
    card = operator.add(body, "coder", title="--web")
    operator.drain()
    for key, value in {"gpg.format": "ssh", "user.signingkey": tmp_path / "key", "commit.gpgsign": "true"}.items():
        repo.git("config", key, value)
    assert "--draft" in operator.refused("pr", card)
    operator.run("review", "approve", card, "--author", "maintainer")
    url = operator.run("pr", card).stdout.strip()

    [pull] = shop.pulls
    first = pull.head
    assert (pull.url, pull.title, pull.is_draft) == (url, "--web", False)
    assert shop.git("log", "--name-only", "--format=%s", f"main..{first}").split() == ["--web", "app.txt"]
    for part in ("BEGIN SSH SIGNATURE", f"Kanban-Card: {card}", "Reviewed-by: maintainer"):
        assert part in shop.git("cat-file", "commit", first)
    for part in ("```\ncc @everyone\n```", "3 passed", "Approved by `maintainer`"):
        assert part in pull.body
    assert (operator.run("pr", card).stdout.strip(), pull.head) == (url, first)

    operator.run("review", "request-changes", card, "more")
    operator.drain()
    assert shop.git("rev-list", f"main..{pull.head}") == pull.head != first
    assert pull.is_draft, "Work that nobody has approved must not be merged."
    assert (len(shop.pulls), thread(operator, card).count(url)) == (1, 1)


def test_a_merge_is_noticed_by_commands_that_act_and_never_by_those_that_read(operator, configure, forge, shop):
    configure()
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.run("pr", card)
    operator.run("land", "--all")
    merged = shop.pulls[0].squash()

    def traces():
        return operator.board.outside_version(), events.last_id(operator.board), len(forge.calls)

    before = traces()
    for words in (["review", "list"], ["list"], ["show", card], ["diff", card], ["stats"]):
        operator.run(*words)
    assert operator.json("why", card)["code"] == "awaiting_merge"
    assert [each["task_id"] for each in operator.json("report")["in_progress"]] == [card]
    assert traces() == before

    operator.run("dispatch")
    assert (operator.json("review", "list"), operator.json("show", card)["work"]["landed"]) == ([], merged)

    child = operator.add("cp new copy", "coder", parents=[card])  # The merge has not been pulled.
    operator.drain()
    operator.run("pr", child)
    assert shop.git("log", "--name-only", "--format=", f"{merged}..{shop.pulls[1].head}") == "copy"


@pytest.mark.parametrize("layout", ["origin is the fork", "--remote names the fork", "only pushes go to the fork"])
def test_a_fork_gets_the_branch_and_its_parent_gets_the_pull_request(operator, configure, forge, repo, shop, layout):
    fork, options = forge.add("operator/shop", shop, is_fork=True), []
    if layout == "origin is the fork":
        repo.git("remote", "rename", "origin", "upstream")
        repo.git("remote", "add", "origin", fork.url)
    elif layout == "--remote names the fork":
        repo.git("remote", "add", "mine", fork.url)
        options = ["--remote", "mine"]
    else:
        repo.git("config", "remote.origin.pushurl", fork.url)
    configure()
    card = operator.add("touch new", "coder")
    operator.drain()
    operator.run("pr", card, *options)
    newest = shop.push_from_elsewhere({"theirs": "x\n"})
    operator.run("pr", card)

    [pull] = shop.pulls
    assert (pull.source, fork.pulls, shop.has_branch(pull.branch)) == (fork, [], False)
    assert fork.tip(f"{pull.head}^") == newest


def test_stacked_cards_give_stacked_pull_requests_which_follow_a_merge(operator, configure, shop):
    configure(base="origin/main", reviewer="human")
    parent = operator.add("echo a > lower", "coder")
    child = operator.json(
        "create", "x", "--body", "cp lower upper", "--assignee", "coder", "--parent", parent, "--stack"
    )["id"]
    operator.drain()
    operator.run("pr", child, "--draft")

    lower, upper = shop.pulls
    assert (lower.base, upper.base, shop.tip(f"{upper.head}^")) == ("main", lower.branch, lower.head)
    assert lower.url in upper.body
    operator.serve()
    operator.run("review", "approve", parent)
    wait_for(lambda: not lower.is_draft, operator.said)
    merged = lower.squash()
    wait_for(lambda: upper.base == "main", lambda: operator.describe(child))

    assert (shop.tip(f"{upper.head}^"), upper.is_draft) == (merged, True)
    assert shop.git("diff", "--name-only", "main", upper.head) == "upper"


def test_a_remote_base_is_fetched_for_each_card_and_cannot_be_landed_on(operator, configure, repo, shop):
    before = repo.tip("main")
    configure(base="origin/main")
    shop.push_from_elsewhere({"theirs": "x\n"})
    first = operator.add("cp theirs first", "coder")
    operator.drain()
    assert operator.json("why", first)["code"] == "awaiting_pull_request"
    assert f" pr {first}" in operator.refused("land", first)
    operator.run("land", "--all")
    assert [each.is_ready for each in review_queue.landings(operator.board)] == [False]
    report = operator.json("report")
    assert (report["ready_to_land"], [each["task_id"] for each in report["stuck_landing"]]) == ([], [first])

    shop.path.rename(shop.path.with_name("away"))
    second = operator.add("cp theirs second", "coder")
    operator.drain()
    assert (operator.card(second).status, "as it was last fetched" in thread(operator, second)) == ("done", True)
    assert (repo.tip("main"), repo.git("branch", "--list", "origin/*")) == (before, "")


def test_a_colleagues_commit_is_checked_and_kept_and_one_that_conflicts_is_left(operator, configure, shop):
    configure(check="true")
    card = operator.add("echo $HERMES_KANBAN_RUN_ID > new", "coder")
    operator.drain()
    operator.run("pr", card)
    [pull] = shop.pulls

    shop.push_from_elsewhere({"on-main": "x\n"})
    colleague = shop.clone(pull.branch)
    colleague.git("rebase", "-q", "origin/main")
    theirs = colleague.commit({"suggested": "x\n"})
    colleague.git("push", "-q", "--force")
    operator.refused("pr", card)
    assert pull.head == theirs
    operator.drain()
    assert steps(operator, card) == ["work completed", "check passed", "check passed"]
    assert shop.git("log", "--name-only", "--format=", f"main..{pull.head}").split() == ["new", "suggested"]
    assert shop.git("rev-list", f"main..{pull.head}") == pull.head

    theirs = shop.push_from_elsewhere({"new": "by hand\n"}, pull.branch)
    operator.run("rerun", card)
    operator.drain()
    assert "commits that are not the card's" in operator.refused("pr", card)
    assert (pull.head, "not up to date" in thread(operator, card)) == (theirs, True)


def test_a_branch_that_the_operator_did_not_name_is_never_pushed_unasked_or_over_another(operator, configure, shop):
    shop.git("branch", "production", "main")
    configure(auto_pr=True)
    cards = {name: operator.add("touch new", "coder") for name in ("production", "release")}
    with operator.board.write():  # As Hermes stores a name that a model chose
        for name, card in cards.items():
            operator.board.update("tasks", {"id": card}, branch_name=name)
    operator.drain()
    assert (shop.pulls, shop.has_branch("release")) == ([], False)

    assert "already in use" in operator.refused("pr", cards["production"])
    operator.run("pr", cards["release"])
    assert (shop.tip("production"), [pull.branch for pull in shop.pulls]) == (shop.tip("main"), ["release"])


def test_a_changed_workflow_is_pushed_only_once_a_person_has_seen_it(operator, configure, shop):
    configure(auto_pr=True, reviewer="human")
    body = "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml; echo $HERMES_KANBAN_RUN_ID > new"
    card = operator.add(body, "coder")
    operator.drain()
    assert (shop.has_branch(f"kanban/{card}"), ".github/workflows" in thread(operator, card)) == (False, True)

    operator.run("review", "approve", card)
    operator.drain()
    [pull] = shop.pulls
    first = pull.head
    operator.run("rerun", card)  # The workflow stays as it was approved.
    operator.drain()
    assert pull.head != first


@pytest.mark.parametrize("gh", ["debian", "current"])
def test_each_trouble_is_named_and_nothing_is_pushed(operator, configure, forge, repo, shop, tmp_path):
    configure()
    card = operator.add("touch new", "coder")
    operator.drain()
    repo.git("remote", "add", "elsewhere", "https://elsewhere.localhost/acme/shop.git")
    repo.git("remote", "add", "gone", f"{shop.url}-gone")

    assert "no remote 'nope'" in operator.refused("pr", card, "--remote", "nope")
    assert ("is not on GitHub" in operator.refused("pr", card, "--remote", "elsewhere"), forge.calls) == (True, [])
    assert "acme/shop-gone" in operator.refused("pr", card, "--remote", "gone")
    expired = operator.env | {"GH_TOKEN": "expired", "GH_ENTERPRISE_TOKEN": "expired"}
    assert "gh auth login" in operator.refused("pr", card, env=expired)
    forge.interruptions.append((502, {"Content-Type": "text/html"}, "<h1>Bad gateway</h1>"))
    assert "502" in operator.refused("pr", card)
    forge.remaining = 0
    assert "rate limit" in operator.refused("pr", card)
    assert (shop.pulls, shop.has_branch(f"kanban/{card}")) == ([], False)


def test_a_landed_commit_closes_the_issue_of_its_card_and_no_other(operator, configure, repo):
    configure(auto_land=True)
    operator.add("touch new; echo Fixes '#9'", "coder", idempotency_key="issue:https://example.com/acme/shop/issues/7")
    operator.drain()

    assert repo.git("log", "-1", "--format=%b").startswith("Fixes issue #9\n\nCloses acme/shop#7\n\nKanban-Card: ")


def test_the_manuals_example(operator, repo, shop):
    [lanes], [commands] = examples("pull-requests.md", "toml")[:1], examples("pull-requests.md", "sh")
    stand_in = 'runtime = "process"\ncommand = "touch new"\non_success = "complete"'
    operator.write_lanes(lanes.replace('agent = "claude-code"', stand_in).replace("~/src/shop", str(repo.path)))
    shop.push_from_elsewhere({"Makefile": "test:\n\ttrue\n"})
    shop.add_issue("Show the total", "At the foot of the cart.", ["ready"])
    shop.add_issue("Nobody has read this one", "")
    follow(operator, "sh", "-ec", commands, cwd=repo.path)

    assert [(pull.title, pull.is_draft) for pull in shop.pulls] == [("Show the total", True)]
