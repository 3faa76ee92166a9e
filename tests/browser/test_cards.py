"""One card's pages in Chromium: what is typed is kept, and what cures a card is a button."""

from playwright.sync_api import expect

from kanban_docker.board import cards, claims, comments, lifecycle, pauses, spending
from kanban_docker.lanes.spec import RunSpec
from tests.support.dashboard import press, visit
from tests.support.loopback import web_server
from tests.support.repos import thread

DISTANCE_FROM_END = "log => log.scrollHeight - log.scrollTop - log.clientHeight"


def titled(served, words):
    return [card for card in cards.search(served.board) if words in card.title]


def test_an_edit_changes_only_what_was_touched(page, served):
    card = served.add("\nfirst\r\nsecond", "idle", title="Before")
    visit(page, served, f"/cards/{card}")
    expect(page.locator("#facts")).to_contain_text("45m, from its lane")
    page.keyboard.press("e")
    page.get_by_label("Time limit").fill("soon")
    press(page, "Save")
    expect(page.locator("#toast.error")).to_contain_text("'soon'")

    served.run("edit", card, "--title", "By a colleague")
    expect(page.locator("[name=priority]")).to_have_value("0")
    expect(page).to_have_title("Edit By a colleague · kanban-docker")
    page.get_by_label("Time limit").fill("1h30m")
    press(page, "Save")
    expect(page.locator("#facts")).to_contain_text("1h30m")
    after = served.card(card)
    assert (after.title, after.body, after.max_runtime_seconds) == ("By a colleague", "\nfirst\r\nsecond", 5400)


def test_a_cure_is_a_button(page, served):
    card = served.add(lane="othr")
    visit(page, served, "/diagnostics")
    finding = page.locator(f"#no_lane-{card}")
    expect(finding.get_by_label("Lane to assign")).to_have_value("other")
    assert finding.locator(".command").count() == 0
    finding.get_by_role("button", name="Assign").press("Enter")
    expect(finding).to_have_count(0)
    assert served.card(card).assignee == "other"
    expect(page.locator("#findings")).to_be_focused()


def test_buttons_raise_a_budget_resume_a_lane_and_start_afresh(page, served):
    board, card = served.board, served.add(lane="other")
    with board.write():
        claim = claims.take(board, card, claims.NewRun("other", "pull", RunSpec().to_json(), "", 0, None, 60, False))
        claims.amend(board, claim.run_id, stop_reason="over_budget")
        lifecycle.block(board, card, "over its budget", expected_run_id=claim.run_id)
    visit(page, served, f"/cards/{card}")
    page.get_by_label("tokens in all").fill("5000")
    press(page, "Raise the budget")
    expect(page.locator("#state")).to_have_text("ready")
    assert spending.own_budget(board, card).tokens == 5000

    pauses.begin(board, "other", pauses.Pause("its key was refused"))
    press(page, "Resume the lane")
    expect(page.locator("#why")).not_to_contain_text("its key was refused")
    assert pauses.in_force(board) == {}

    lifecycle.complete(board, card, summary="Not what was meant.")
    served.workspace(card).mkdir(parents=True, exist_ok=True)
    (draft := served.workspace(card) / "draft").touch()
    page.get_by_text("Start afresh…").click()
    press(page, "Drop the work and run")
    expect(page.locator("#state")).to_have_text("ready")
    assert not draft.exists()


def test_typed_text_outlives_a_reload_and_its_form(page, served):
    card = served.add(lane="idle")
    lifecycle.block(served.board, card, "Which colour for `<b>`?")
    visit(page, served, f"/cards/{card}")
    expect(page.locator("#why code")).to_have_text("<b>")
    page.get_by_label("Comment").fill("a thought")
    page.get_by_label("Answer").fill("green, but")
    page.reload()
    expect(page.get_by_label("Answer")).to_have_value("green, but")

    page.get_by_label("Answer").press("End")
    lifecycle.unblock(served.board, card)
    expect(page.locator("#state")).to_have_text("ready")
    page.keyboard.type(" not bright")
    expect(page.get_by_label("Comment", exact=True)).to_have_value("a thought")
    press(page, "Add as a comment")
    expect(page.locator("#rescued form")).to_have_count(0)
    assert thread(served, card) == "maintainer: green, but not bright"


def test_a_new_card_whose_reply_was_lost_is_not_passed_off_as_its_edit(page, served):
    visit(page, served, "/new")
    page.get_by_label("Title").fill("Lost reply")
    page.get_by_label("Lane").select_option("other")
    page.route("**/cards", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Create card")
    expect(page.locator("#toast.error")).to_be_visible()
    [first] = titled(served, "Lost reply")

    page.reload()
    page.get_by_label("Task").fill("and more")
    press(page, "Create card")
    expect(page.locator("#toast.error")).to_contain_text(f"{first.id}, which differs in its body.")
    expect(page.locator("#toast a")).to_have_attribute("href", f"/cards/{first.id}")
    assert titled(served, "Lost reply") == [first]

    press(page, "Create card")
    expect(page.locator("#part-Task")).to_contain_text("and more")
    assert [card.assignee for card in titled(served, "Lost reply")] == ["other", "other"]
    page.goto(f"{served.url}/new")
    expect(page.get_by_label("Title")).to_have_value("")


def test_markdown_is_rendered_and_fetches_nothing(page, served):
    with web_server() as outside:
        card = served.add(f"# Plan\n\n- **one**\n\n![chart]({outside.url}/a.png) <img src={outside.url}/b.png>", "idle")
        comments.add(served.board, card, "worker", "See `app.py`, and [this](javascript:alert(1)).")
        visit(page, served, f"/cards/{card}")
        expect(page.locator("#part-Task li strong")).to_have_text("one")
        expect(page.locator("#part-Task a")).to_have_attribute("href", f"{outside.url}/a.png")
        expect(page.locator("#thread .prose code")).to_have_text("app.py")
        assert (page.locator("main img, #thread .prose a").count(), outside.requests) == (0, [])


def test_a_long_log_stays_where_the_reader_is_and_marks_its_cut(page, served):
    def write(text):
        with open(served.paths.log(card), "a") as file:
            file.write(f"{text}\n")
        page.wait_for_function("end => log.lastChild?.data?.endsWith(end)", arg=f"{text[-10:]}\n")

    card = served.add(lane="other")
    lifecycle.block(served.board, card, "so that it has a run")
    served.paths.logs.mkdir(exist_ok=True)
    visit(page, served, f"/cards/{card}")
    log = page.locator("#log")
    for piece in range(9):  # Each comes whole, so only their sum is too long.
        assert log.locator(".cut").count() == 0
        write(f"{'x' * 79}\n" * 1500 + f"piece {piece}")
    expect(log.locator(".cut")).to_have_count(1)
    assert log.evaluate("log => log.firstChild.className") == "cut"

    lifecycle.complete(served.board, card, result="All done.")
    expect(page.locator("#state")).to_have_text("done")
    assert log.evaluate(DISTANCE_FROM_END) < 2
    log.evaluate("log => log.scrollTop = 5000")
    write("one more line")
    comments.add(served.board, card, "colleague", "a change to the page")
    expect(page.locator("#thread")).to_contain_text("a change to the page")
    assert log.evaluate("log => log.scrollTop") == 5000


def test_a_used_link_leads_to_the_board_and_a_revoked_form_closes(page, served):
    link = served.run("dashboard", "--name", "leaver").stdout.strip()
    for _ in range(2):
        page.goto(link)
        expect(page.get_by_label("Search")).to_be_visible()
    page.goto(f"{served.url}/new")
    page.get_by_label("Title").fill("Never sent")
    served.run("dashboard", "revoke", "leaver")
    expect(page.locator("h1")).to_have_text("Sign in to kanban-docker")
