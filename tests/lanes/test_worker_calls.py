"""New comments and stacked cards, through the HTTP API and the `kanban` command."""

from kanban_docker.board import comments
from tests.support.lanes import call, listen
from tests.support.operator import HOLD, SCRIPT
from tests.support.waiting import wait_for


def test_a_pull_worker_gets_each_new_comment_once_and_again_on_a_retry(operator):
    operator.configure(remote={"runtime": "pull"})
    card = operator.add(lane="remote")
    operator.run("comment", card, "before the claim")
    url = listen(operator)[1]
    token = call(url, operator.json("token", "create", "remote")["token"], "claims").json()["token"]

    def given(path, **options):
        return [each["body"] for each in call(url, token, path, **options).json()["comments"]]

    call(url, token, "comments", {"body": "its own"})
    assert given("heartbeat") == []
    operator.run("comment", card, "first")
    assert given("heartbeat", key="k") == given("heartbeat", key="k") == ["first"]
    operator.run("comment", card, "second")
    assert given("comments", method="GET") == ["second"]
    assert given("comments", method="GET") == given("heartbeat") == []
    assert operator.kinds(card).count("comments_delivered") == 2


def test_a_script_reads_new_comments(kanban):
    kanban.configure(py=SCRIPT)
    card = kanban.add(f"kanban comments > none; {HOLD} kanban comments > new; kanban comments --json > again", "py")
    kanban.serve()
    kanban.wait_holding(card)
    kanban.run("comment", card, "Make it green.")
    kanban.release(card)
    kanban.wait_status(card, "done")

    printed = [(kanban.workspace(card) / name).read_text() for name in ("none", "new", "again")]
    assert printed == ["", "user: Make it green.\n", "[]\n"]


def test_a_verdict_is_refused_once_while_a_persons_comment_is_unread(operator):
    operator.configure(remote={"runtime": "pull"}, other={"runtime": "pull"})
    card = operator.add(lane="remote")
    url = listen(operator)[1]
    token = call(url, operator.json("token", "create", "remote")["token"], "claims").json()["token"]
    operator.run("comment", card, "Make it green.")

    for _ in range(2):  # The first reply may be lost.
        refusal = call(url, token, "verdict", {"outcome": "complete", "summary": "red"}, key="k")
        assert (refusal.status_code, "Make it green." in refusal.json()["error"]) == (409, True)
    operator.run("comment", card, "A lane's remark holds nothing up.", "--author", "other")
    assert call(url, token, "verdict", {"outcome": "complete", "summary": "green"}).is_success
    operator.wait_status(card, "done")
    assert operator.runs(card)[0].summary == "green"


def test_the_verdict_of_a_script_that_cannot_heed_a_comment_stands_and_the_card_says_so(kanban):
    kanban.configure(py=SCRIPT)
    verdicts = (
        "kanban complete --summary red",
        """echo '{"outcome": "complete", "summary": "red"}' > $KANBAN_RESULT""",
    )
    cards = [kanban.add(HOLD + verdict, "py") for verdict in verdicts]
    kanban.serve()
    for card in cards:
        kanban.wait_holding(card)
        comments.add(kanban.board, card, "user", "Make it green.")
        kanban.release(card)
        kanban.wait_status(card, "done")

        assert [run.summary for run in kanban.runs(card)] == ["red"]
        assert [comment.author for comment in kanban.whole(card).comments] == ["user", comments.BOARD]


def test_a_worker_stacks_one_card_on_another(kanban, repo):
    kanban.configure(planner={**SCRIPT, "may_assign": ["coder"]}, coder=repo.lane(reviewer="human"))
    plan = """
        if kanban create alone --assignee coder --stack; then exit 1; fi
        lower=$(kanban create lower --assignee coder --body 'touch lower')
        kanban create waiting --assignee coder --body true --parent $lower
        kanban create upper --assignee coder --body 'cp lower upper' --parent $lower --stack --max-runtime 600
    """
    planner = kanban.add(plan, "planner")
    kanban.serve()
    kanban.wait_status(planner, "done")
    made = {card["title"]: card["id"] for card in kanban.json("list")}
    wait_for(lambda: kanban.outcomes(made["upper"]) == ["completed"], lambda: kanban.describe(made["upper"]))

    assert [kanban.card(made[title]).status for title in ("lower", "waiting")] == ["blocked", "todo"]
    assert (kanban.card(made["upper"]).created_by, kanban.card(made["upper"]).max_runtime_seconds) == ("planner", 600)
