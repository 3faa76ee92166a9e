"""Comments on lines, and what is new in each round, from the command line and from reviewer containers."""

import json

from tests.support.changes import lines
from tests.support.lanes import LANES, verdict
from tests.support.manual import examples, follow
from tests.support.repos import reviewer, steps, thread

TWO_ROUNDS = f"""
if [ -e new.py ]; then
  cat "$KANBAN_CONTEXT"
  sed -i -e 's/^six$/seven/' -e '1i at the top' a.txt
else
  sed -i -e 's/^line 5$/six/' -e '/^line 9$/d' a.txt
  printf 'x = 1\\r\\n# \\000\\r\\n' > new.py
fi
{verdict()}
"""


def test_a_persons_comments_reach_the_worker_and_follow_their_lines(kanban, repo):
    repo.commit({"a.txt": lines()})
    kanban.configure(coder={**LANES["process"], "repo": str(repo.path), "reviewer": "human"})
    card = kanban.add(TWO_ROUNDS, "coder")
    kanban.drain()
    whole = kanban.run("diff", card, "--since-review")
    assert ("+# \\x00" in whole.stdout, "new.py holds a NUL" in whole.stderr) == (True, True)

    assert "comment on a line first" in kanban.refused("review", "request-changes", card)
    for place, cause in {
        "a.txt": "not a place",
        "a.txt:0": "19 lines",
        "a.txt:19-20": "19 lines",
        "b:1": "no file",
    }.items():
        assert cause in kanban.refused("review", "comment", card, place, "text")
    for words in (
        ["a.txt:6", "not six"],
        ["./a.txt:16-15", "fine", "--author", "colleague"],
        ["a.txt:10", "keep it", "--removed"],
        ["new.py:1", "never mind"],
    ):
        kanban.run("review", "comment", card, *words)
    kanban.run("review", "comments", card, "--delete", 4)
    assert "not six" not in thread(kanban, card)
    kanban.run("review", "request-changes", card)
    assert "no unsent" in kanban.refused("review", "comments", card, "--delete", 1)
    repo.commit({"a.txt": lines() + "from the base\n", "other.txt": "from the base\n"})
    kanban.drain()

    given = kanban.log(card)
    assert "a.txt:6\n```\nsix\n```\nnot six" in given
    assert "a.txt:15-16 (from colleague)\n```\nline 15\nline 16\n```\nfine" in given
    assert ("```\nline 9\n```\nkeep it" in given, "never mind" in given) == (True, False)
    placed = [(each["line"], each["end_line"], each["has_changed"]) for each in kanban.json("review", "comments", card)]
    assert placed == [(7, 7, True), (16, 17, False), (10, 10, False)]

    def changed(*words):
        return [row for row in kanban.run("diff", card, *words).stdout.split("\n") if row[:1] in ("+", "-")]

    assert changed("--since-review") == ["--- a/a.txt", "+++ b/a.txt", "+at the top", "-six", "+seven"]
    assert changed("--since", 1) == changed("--since-review")
    assert ("+six" in changed("--round", 1), "-line 5" in changed()) == (True, True)
    assert "no round 3" in kanban.refused("diff", card, "--round", 3)

    kanban.run("edit", card, "--body", verdict())
    kanban.run("review", "request-changes", card, "again")
    kanban.drain()
    unchanged = kanban.run("diff", card, "--since-review")
    assert (unchanged.stdout, "Nothing has changed since round 2" in unchanged.stderr) == ("", True)
    assert thread(kanban, card).count("not six") == 1


def test_reviewers_comment_by_command_and_by_result_file_and_a_worker_may_not(kanban, repo):
    by_command = """
    grep -q two app.txt && exec kanban approve
    ! kanban line-comment app.txt:9 nowhere && kanban line-comment app.txt:2 "say two, not $KEY" && kanban request-changes no
    """
    result = {"outcome": "approve", "comments": [{"place": "app.txt:1-2", "body": "neat"}]}
    kanban.env["KEY"] = "made-up-key-0123"
    kanban.configure(
        coder=repo.lane(reviewer=["critic", "plain"]),
        critic={**reviewer(by_command, python=True), "secrets": ["KEY"]},
        plain=reviewer(f"echo '{json.dumps(result)}' > $KANBAN_RESULT"),
    )
    work = "if kanban line-comment app.txt:1 mine; then exit 1; fi; grep -q 'say t[w]o' $KANBAN_CONTEXT && sed -i s/2/two/ app.txt || echo 2 >> app.txt"
    card = kanban.add(work, "coder")
    kanban.drain()

    assert steps(kanban, card) == [
        "work completed",
        "review changes_requested",
        "work completed",
        *["review approved"] * 2,
    ]
    found = [(each["author"], each["quote"], each["is_sent"]) for each in kanban.json("review", "comments", card)]
    assert found == [("critic", "2", True), ("plain", "one\ntwo", True)]
    assert "made-up-key" not in thread(kanban, card)


def test_the_manuals_round_of_review_ends_on_main(kanban, repo):
    printed = follow(kanban, "sh", "-ec", examples("review.md", "sh")[0], cwd=repo.path)

    assert examples("review.md", "text")[0] in printed
    assert repo.show("main", "NOTES.md") == "Hello"
