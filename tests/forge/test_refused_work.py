"""Work that a reviewer has refused, or that nobody has seen, is neither pushed nor left ready to merge."""

from kanban_docker.board import submissions
from kanban_docker.pipeline import flow, stages
from tests.support.repos import thread


def test_work_that_a_reviewer_lane_refused_is_pushed_only_by_name(operator, configure, shop):
    configure(reviewer="human")
    card = operator.add("touch key", "coder")
    operator.drain()
    with operator.board.write():  # A reviewer lane's last round, without the container that it would need
        submissions.store(operator.board, flow.current(operator.board, card)._replace(reviewers=("scan", "human")))
        flow.apply(operator.board, card, stages.ChangesRequested("scan", "scan"))
    configure(reviewer="human", auto_pr=True)
    operator.drain()
    assert "still wants changes" in operator.json("why", card)["cause"]
    assert (shop.pulls, shop.has_branch(f"kanban/{card}")) == ([], False)

    operator.run("pr", card, "--draft")
    assert shop.pulls[0].is_draft


def test_a_parent_does_not_count_as_seen_when_its_child_is_named(operator, configure, shop):
    configure(reviewer="human")
    parent = operator.add("mkdir -p .github/workflows; touch .github/workflows/ci.yml", "coder")
    child = operator.json("create", "x", "--body", "touch b", "--assignee", "coder", "--parent", parent, "--stack")
    operator.drain()

    assert f"pr {parent} --draft" in operator.refused("pr", child["id"], "--draft")
    assert (shop.pulls, shop.has_branch(f"kanban/{parent}")) == ([], False)


def test_rejected_and_archived_work_becomes_a_draft_and_a_merge_of_it_is_told(operator, configure, shop):
    configure(auto_pr=True)
    rejected = operator.add("test ! -e a && touch a", "coder", title="Fix #7 for good", max_retries=1)
    archived = operator.add("touch b", "coder")
    operator.drain()
    pulls = {pull.branch: pull for pull in shop.pulls}
    pull, other = pulls[f"kanban/{rejected}"], pulls[f"kanban/{archived}"]
    assert pull.title == shop.git("log", "-1", "--format=%s", pull.head) == "Fix issue #7 for good"
    assert (pull.is_draft, other.is_draft) == (False, False)
    assert {each["state"] for each in operator.json("review", "list")} == {"awaiting_merge"}

    operator.run("review", "request-changes", rejected, "no", "--author", "maintainer")
    operator.run("archive", archived)
    operator.drain()
    assert (pull.is_draft, other.is_draft) == (True, True)

    pull.is_draft = False
    pull.squash()
    operator.run("dispatch")
    assert "was merged, although maintainer requested changes" in thread(operator, rejected)
