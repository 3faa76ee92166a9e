"""Approved work that must not land as it is, and what its operator is told."""

from tests.support.repos import steps


def test_a_conflict_that_its_worker_leaves_goes_back_until_the_limit(operator, repo):
    operator.configure({"max_failed_checks": 2}, coder=repo.lane(runtime="process", reviewer="human"))
    card = operator.add("echo more >> app.txt", "coder")
    operator.drain()
    operator.run("review", "approve", card)
    repo.commit({"app.txt": "theirs\n"})
    operator.refused("land", card)
    operator.drain()

    why = operator.json("why", card)
    assert (why["code"], "still conflicts with main in app.txt" in why["cause"]) == ("gave_up", True)
    assert steps(operator, card).count("work completed") == 3


def test_a_comment_after_approval_holds_the_landing_until_the_next_verdict(operator, repo):
    operator.configure(coder=repo.lane(runtime="process"))
    card = operator.add("rm app.txt", "coder")
    operator.drain()
    main = repo.tip("main")
    assert "review request-changes" in operator.refused("block", card)
    assert "--removed" in operator.refused("review", "comment", card, "app.txt:1", "keep it")
    assert "not both" not in operator.refused("land")

    assert "approved already" in operator.run("review", "comment", card, "app.txt:1", "keep it", "--removed").stderr
    assert ("line comments" in operator.refused("land", "--all"), repo.tip("main")) == (True, main)
    operator.run("review", "approve", card)
    operator.run("land", card)
