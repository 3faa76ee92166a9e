"""From an issue to its landing, with the real `gh` and a real engine."""

import json
import subprocess

import pytest

from tests.support.repos import steps, thread
from tests.support.waiting import wait_for

# Each round commits a file that the next removes, and does what the card's thread asks.
WORKER = """
git rm -q --ignore-unmatch 'scratch-*'; touch scratch-$HERMES_KANBAN_RUN_ID; git add .; git commit -qm round
rm scratch-*; echo 'total = 1' > total.txt
if grep -q 'expected 2' "$KANBAN_CONTEXT"; then echo 'total = 2' > total.txt; fi
if grep -q 'Name the unit' "$KANBAN_CONTEXT"; then echo 'total = 2 euros' > total.txt; fi
cat "$KANBAN_CONTEXT" >&2; echo 'Adds the total. It also fixes #2.'
"""
LOG = (
    "2030-01-01T00:00:00.0000000Z \x1b[31mAssertionError\x1b[0m: expected 2\n"
    "2030-01-01T00:00:01.0000000Z ##[error]Process completed with exit code 1.\n"
    "2030-01-01T00:00:02.0000000Z Cleaning up\n"
)


# A fork needs every call that `origin` does, so one `gh` is enough for that.
@pytest.mark.parametrize(("gh", "is_fork"), [("debian", False), ("debian", True), ("current", True)])
def test_an_issue_becomes_a_draft_that_is_fixed_twice_and_merged(kanban, forge, repo, is_fork):
    shop = source = forge.add("acme/shop", repo)
    if is_fork:
        source = forge.add("operator/shop", shop, is_fork=True)
        repo.git("remote", "add", "upstream", shop.url)
    repo.git("remote", "add", "origin", f"{source.url}.git")
    base = "upstream/main" if is_fork else "origin/main"
    newest, mine = shop.push_from_elsewhere({"theirs": "x\n"}), repo.commit({"private": "x\n"})
    lane = repo.lane(command=WORKER, base=base, check="test -s total.txt", reviewer="human", auto_pr=True)
    kanban.configure({"pull_request_interval": "300ms"}, coder=lane)
    issue, other = shop.add_issue("Show the total", "At the foot of the cart."), shop.add_issue("Another", "")
    other["state"], forge.page_size = "CLOSED", 2

    listing = ["gh", "issue", "list", "--repo", "acme/shop", "--json", "number,title,body,url"]
    listed = subprocess.run(listing, env=kanban.env, stdout=subprocess.PIPE, text=True, check=True).stdout
    other["state"] = "OPEN"
    assert [each["url"] for each in json.loads(listed)] == [issue["url"]]
    kanban.run("import", "-", "--assignee", "coder", input=listed)
    [card] = (each["id"] for each in kanban.json("list"))
    kanban.serve()

    [pull] = wait_for(lambda: shop.pulls, lambda: kanban.describe(card))
    assert (pull.is_draft, pull.source, pull.base, pull.title) == (True, source, "main", "Show the total")
    first = pull.head
    with forge.lock:
        for name in ("lint", "types", "docs", "links"):
            pull.check(name, "SUCCESS")
        pull.check("tests", "FAILURE", log=LOG)  # On the third page
    second = pull.wait_for_push(first)
    assert source.show(second, "total.txt") == "total = 2"

    pull.review("passer-by", "CHANGES_REQUESTED", "OUTSIDER", [("total.txt", 1, "OUTSIDER")], can_push=False)
    with forge.lock:
        pull.review("maintainer", "COMMENTED", "", [("app.txt", 1, "Leave this.")])
        pull.review("maintainer", "CHANGES_REQUESTED", "Nearly.", [("total.txt", 1, "Name the unit.")])
        pull.review("passer-by", "COMMENTED", "", [(pull.threads[-1], "OUTSIDER")], can_push=False)
    third = pull.wait_for_push(second)
    assert (source.git("rev-list", f"{newest}..{third}"), source.tip(f"{third}^")) == (third, newest)
    assert source.files(third) == [".gitignore", "app.txt", "theirs", "total.txt"]
    assert "total.txt:1\n```\ntotal = 2\n```\nName the unit." in kanban.log(card)
    assert "AssertionError: expected 2\n" in kanban.log(card)
    for unwanted in ("OUTSIDER", "Cleaning up"):
        assert unwanted not in kanban.log(card) + thread(kanban, card)

    kanban.run("review", "approve", card)
    wait_for(lambda: not pull.is_draft, kanban.said)
    assert pull.head == third
    merged = pull.squash()
    wait_for(lambda: "landed" in kanban.kinds(card), lambda: kanban.describe(card))

    assert (kanban.card(card).status, kanban.json("show", card)["work"]["landed"]) == ("done", merged)
    assert (issue["state"], other["state"], shop.show("main", "total.txt")) == ("CLOSED", "OPEN", "total = 2 euros")
    assert ("Closes acme/shop#1" in pull.body, "Closes acme/shop#1" in shop.git("log", "-1", "main")) == (True, True)
    assert steps(kanban, card) == ["work completed", "check passed"] * 3
    assert (repo.tip("main"), repo.tip(base), len(shop.pulls)) == (mine, merged, 1)
