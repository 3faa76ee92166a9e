"""The dashboard in real Chromium."""

import re
from contextlib import suppress

from playwright.sync_api import Error, expect

from kanban_docker.board import attachments, comments, lifecycle, receipts
from tests.support.dashboard import button, press, sign_in, stranger
from tests.support.lanes import listen
from tests.support.loopback import web_server
from tests.support.operator import HOLD
from tests.support.repos import thread
from tests.support.waiting import wait_for

MARKUP = "<img src=x onerror=alert(1)>"
IDLE = {"runtime": "pull"}
WORK = f"""
if grep -q 'Changes requested: use [t]wo' $KANBAN_CONTEXT; then
  sed -i s/1/2/ '{MARKUP}.py'
else
  printf '\\033[31m%s\\033[0m\\n' 'first {MARKUP}'
  {HOLD}
  rm holding go
  echo 'second line'
  printf '%s\\n' 'def answer():' '    return 1  # <script>alert(0)</script>' > '{MARKUP}.py'
  kanban attach '{MARKUP}.py'
fi
kanban complete --summary 'made {MARKUP}' --metadata '{{"note": "{MARKUP}"}}'
"""


def assert_markup_is_text(page):
    expect(page.locator("main")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0


def test_a_card_is_made_watched_sent_back_approved_and_landed(page, kanban, repo):
    kanban.configure(coder=repo.lane(check="echo 3 tests passed", reviewer="human"))
    listen(kanban)
    sign_in(page, kanban)
    page.get_by_role("link", name="Make the first card").click()
    page.get_by_label("Title").fill(f"Answer {MARKUP}")
    page.get_by_label("Task").fill(WORK)
    press(page, "Create card")

    expect(page.locator("#log")).to_have_text(f"first {MARKUP}")
    expect(page.locator("#state")).to_have_text("running")
    card = page.url.rpartition("/")[2]
    kanban.wait_holding(card)
    kanban.release(card)
    expect(page.locator("#log")).to_contain_text(f"first {MARKUP} second line")
    expect(page.locator("#state")).to_have_text("awaiting review")
    for shown in (f"made {MARKUP}", f'"note": "{MARKUP}"', "exit 0"):
        expect(page.locator("#run-1")).to_contain_text(shown)
    assert_markup_is_text(page)
    with page.expect_download() as download:
        page.locator("#attachments").get_by_role("link", name=f"{MARKUP}.py").click()
    assert "<script>" in download.value.path().read_text()

    page.get_by_role("link", name="Board").first.click()
    assert_markup_is_text(page)
    page.get_by_role("region", name="Awaiting review").get_by_role("link").click()
    expect(page.locator(".file summary code")).to_have_text(f"{MARKUP}.py")
    expect(page.locator(".added").last).to_contain_text("return 1  # <script>alert(0)</script>")
    expect(page.locator(".added .keyword")).to_have_text(["def", "return"])
    expect(page.locator("#check")).to_contain_text(re.compile(r"passed\s+3 tests passed"))
    assert_markup_is_text(page)

    # A second reviewer has the same diff open, and must not be able to approve what replaces it.
    other = page.context.new_page()
    other.goto(page.url)
    page.get_by_label("Note").fill("use two")
    press(page, "Request changes")
    expect(other.locator("#stale")).to_be_visible()
    expect(page.locator("#run-4")).to_contain_text("passed")
    expect(other.locator("#state")).to_have_text("awaiting review")
    expect(other.locator(".added").last).to_contain_text("return 1")
    assert other.get_by_role("button", name="Approve").count() == 0
    other.close()

    page.get_by_role("link", name="See the work").click()
    expect(page.locator(".added").last).to_contain_text("return 2")
    button(page, "Approve").dblclick(delay=150)
    expect(page.locator("#state")).to_have_text("ready to land")
    assert repo.files("main") == [".gitignore", "app.txt"]
    repo.commit({"moved.txt": "so that landing must check the merge\n"})
    page.get_by_label("Note").fill("a last thought")
    press(page, "Land on main")
    expect(page.locator("#state")).to_have_text("landed")
    expect(page.locator("#rescued textarea")).to_have_value("a last thought")

    assert "return 2" in repo.show("main", f"{MARKUP}.py")
    assert kanban.runs(card)[-1].step_key == "land"
    said = [(found.author, found.judgement) for found in kanban.whole(card).judgements if found.gate == "human"]
    assert said == [("maintainer", "changes_requested"), ("maintainer", "approved")]
    assert kanban.card(card).created_by == "maintainer"


def test_a_card_is_stopped_reassigned_blocked_unblocked_and_given_a_host(page, kanban):
    kanban.configure(local={"runtime": "process", "command": HOLD}, idle=IDLE)
    card, (_, url) = kanban.add(lane="local"), listen(kanban)
    sign_in(page, kanban)
    page.goto(f"{url}/cards/{card}")
    claim = kanban.wait_holding(card)
    receipts.note_host(kanban.board, card, claim.run_id, "packages.example.com:443", allowed=False)

    page.get_by_text("Reassign…").click()
    press(page, "Reassign")
    expect(page.locator("#toast")).to_contain_text("assigned to local")
    assert kanban.card(card).current_run_id == claim.run_id

    press(page, "Stop")
    expect(page.locator("#why")).to_contain_text("stopped by maintainer. It was refused packages.example.com")
    page.get_by_text("Reassign…").click()
    page.get_by_label("Lane").select_option("idle")
    press(page, "Reassign")
    expect(page.locator("#facts")).to_contain_text("idle")
    page.get_by_text("Allow a host…").click()
    press(page, "Allow")
    expect(page.locator("#toast")).to_contain_text("may reach packages.example.com")
    assert receipts.grants(kanban.board, card)[0].startswith("packages.example.com")
    assert kanban.card(card).status == "blocked"
    press(page, "Unblock")
    expect(page.locator("#state")).to_have_text("ready")

    page.get_by_text("Block…").click()
    page.get_by_label("Reason").fill("which colour?")
    press(page, "Block")
    page.get_by_label("Answer").fill("green")
    press(page, "Unblock")
    expect(page.locator("#state")).to_have_text("ready")
    assert "maintainer: BLOCKED: which colour?\nmaintainer: UNBLOCK: green" in thread(kanban, card)

    page.get_by_label("Comment").fill("half a thou")
    comments.add(kanban.board, card, "colleague", "news from elsewhere")
    expect(page.locator("#thread")).to_contain_text("news from elsewhere")
    page.keyboard.type("ght")
    page.keyboard.press("Control+Enter")
    wait_for(lambda: thread(kanban, card).endswith("maintainer: half a thought"), lambda: thread(kanban, card))

    expect(page.get_by_label("Comment")).to_have_value("")
    page.get_by_label("Comment").fill(" ")
    press(page, "Comment")
    expect(page.locator("#toast")).to_have_text("The comment is empty. Give it some text.")


def test_the_board_follows_changes_filters_and_outlives_a_restart(page, operator, port):
    operator.configure({"stranded_threshold": "1ms"}, idle=IDLE, other=IDLE)
    first = operator.add(lane="idle", title="Pay by card")
    second = operator.add(lane="other", title="Send 100% of receipts", parents=[first])
    dispatcher, url = listen(operator, port=port)
    sign_in(page, operator)
    expect(page.locator("#attention")).to_contain_text("No service has claimed it")

    page.context.new_page().goto(url, timeout=8000)  # It must not queue behind the first tab's wait for news.

    lifecycle.block(operator.board, first, "review-required: have a look")
    expect(page.locator("#column-review .tile")).to_contain_text("Pay by card")
    expect(page.locator("#column-blocked .tile")).to_have_count(0)

    page.keyboard.press("/")
    page.keyboard.type("%")
    expect(page.locator(".tile .title")).to_have_text(["Send 100% of receipts"])
    page.get_by_label("Search").fill("")
    page.get_by_label("Lane").select_option("idle")
    expect(page.locator(".tile .title")).to_have_text(["Pay by card"])

    operator.kill(dispatcher)
    expect(page.locator("#offline")).to_be_visible()
    operator.add(lane="idle", title="Made meanwhile")
    listen(operator, port=port)
    expect(page.locator("#column-ready")).to_contain_text("Made meanwhile")
    expect(page.locator("#offline")).to_be_hidden()

    for key in ("Escape", "g"):
        page.keyboard.press(key)
    page.wait_for_url("**/graph")
    parent, child = (page.locator(f"#node-{card}").bounding_box() for card in (first, second))
    assert (parent["x"] + parent["width"] < child["x"], page.locator("#graph path").count()) == (True, 1)
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#why")).to_contain_text(f"It waits for {first}")

    operator.run("dashboard", "revoke", "maintainer")
    expect(page.locator("h1")).to_have_text("Sign in to kanban-docker")


def test_no_page_is_wider_than_a_phone_and_an_attached_page_is_only_downloaded(page, operator):
    operator.configure({"stranded_threshold": "1ms"}, idle=IDLE)
    card = operator.add("x" * 500, "y" * 150, title="z" * 500, tenant="t" * 150)
    operator.add(parents=[card])
    file = attachments.add(operator.board, card, "page.html", b"<script>alert(1)</script>", "worker", "text/html")
    _, url = listen(operator)
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, operator)

    for path in ("/", "/new", "/report", "/graph", "/diagnostics", f"/cards/{card}/review", f"/cards/{card}"):
        page.goto(url + path)
        assert page.locator("main[data-version]").count() == 1, path
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    with page.expect_download() as download:
        page.get_by_role("link", name=file.filename).click()
    assert download.value.suggested_filename == "page.html"

    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in to kanban-docker")
    assert operator.json("dashboard", "list") == []


def test_another_port_of_the_host_gets_nothing_that_opens_the_dashboard(page, operator):
    operator.configure(idle=IDLE)
    card, (_, url) = operator.add(lane="idle", title="A private title"), listen(operator)
    sign_in(page, operator)
    page.goto(f"{url}/cards/{card}")
    [secret] = page.evaluate("Object.values(localStorage)")
    with web_server() as preview, stranger(url) as outsider:
        html = f'<a href="{url}/cards/{card}">back</a>'.encode()
        preview.script = lambda handler: handler.reply(html, 200, {"Content-Type": "text/html"})
        page.evaluate("address => location.assign(address)", f"{preview.url}/cards/{card}")
        page.get_by_role("link", name="back").wait_for()

        assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
        assert page.context.cookies() == []
        assert preview.requests
        for seen in preview.requests:
            assert secret not in f"{seen.path}{seen.headers}"
            replayed = {name: value for name, value in seen.headers.items() if name.lower() != "host"}
            reply = outsider.get(seen.path, headers=replayed)
            assert (reply.status_code, "private" in reply.text) == (401, False)
            assert outsider.post(f"/cards/{card}/archive", json={}, headers=replayed).status_code == 401
        assert operator.card(card).status == "ready"

        page.get_by_role("link", name="back").click()
        expect(page.locator("h1")).to_have_text("A private title")


def test_plain_addresses_work_in_new_tabs_and_a_reload_keeps_its_place(page, operator):
    operator.configure(idle=IDLE)
    card, (_, url) = operator.add("a line\n" * 300, "idle", title="A long card"), listen(operator)
    file = attachments.add(operator.board, card, "notes.txt", b"kept", "worker")
    page.goto(f"{url}/cards/{card}")
    expect(page.get_by_role("heading", name="Sign in to kanban-docker")).to_be_visible()
    sign_in(page, operator)

    tab = page.context.new_page()
    tab.goto(f"{url}/cards/{card}")
    assert tab.title().startswith("A long card")
    tab.mouse.wheel(0, 900)
    tab.wait_for_function("() => scrollY === 900")
    tab.reload()
    tab.wait_for_function("() => scrollY === 900")
    comments.add(operator.board, card, "colleague", "after the reload")
    expect(tab.locator("#thread")).to_contain_text("after the reload")

    for stale in ("", "?ticket=00.1.00"):
        with tab.expect_download() as download, suppress(Error):  # The navigation may end as the download.
            tab.goto(f"{url}/cards/{card}/attachments/{file.id}{stale}", wait_until="commit")
        assert download.value.path().read_bytes() == b"kept"
    tab.goto(f"{url}/metrics", wait_until="commit")
    expect(tab.locator("body")).to_contain_text("kanban_cards")
    tab.goto(f"{url}/cards/t_nothing")
    expect(tab.locator("main")).to_contain_text("Cannot show this page")
