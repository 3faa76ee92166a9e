"""Deciding in real Chromium: what stands beside the diff, work that changes, the queue, and landing."""

import re
import signal
import subprocess

from playwright.sync_api import expect

from tests.support.dashboard import press, visit
from tests.support.lanes import LANES, listen, verdict
from tests.support.repos import reviewer
from tests.support.reviewing import add_card, coder, commit_on_branch, handed_in, wait_stage


def serve(operator, **lanes):
    operator.configure(**lanes)
    operator.url = listen(operator)[1]


def test_what_reviewers_said_or_failed_to_say_stands_beside_the_diff(page, kanban, repo):
    repo.commit({"tests/test_app.py": "def test_it():\n    assert True\n"})
    serve(
        kanban,
        coder=repo.lane(check="echo 0 tests passed", reviewer=["scan", "human"], may_assign=["idle"]),
        other=coder(repo, reviewer=["broken", "human"]),
        scan={"image": "kanban-docker-reviewer"},
        broken=reviewer("echo out of cheese; exit 3"),
        idle={"runtime": "pull"},
    )
    script = "rm tests/test_app.py; kanban attach app.txt; kanban create 'Write it again' --assignee idle"
    card, crashed = kanban.add(script, "coder"), handed_in(kanban, "touch new", lane="other")
    visit(page, kanban, f"/cards/{crashed}/review")
    expect(page.locator("#reviewers")).to_contain_text(re.compile(r"broken\s+crashed.*out of cheese", re.DOTALL))
    expect(page.locator("#hindrance")).to_contain_text("broken")

    page.goto(f"{kanban.url}/cards/{wait_stage(kanban, card)}/review")
    for part, text in {
        "hindrance": "test_it was deleted",
        "reviewers": "test_it was deleted",
        "check": "0 tests passed",
        "request": script,
        "attachments": "app.txt",
        "made": "Write it again",
    }.items():
        expect(page.locator(f"#{part}")).to_contain_text(text)
    page.get_by_label("Note").fill("It was obsolete")
    press(page, "Approve")
    expect(page.locator("#state")).to_have_text("ready to land")
    expect(page.locator("#reviewers .entry", has_text="It was obsolete")).to_contain_text("in place of scan")
    expect(page.locator("#reviewers .badge", has_text="approved")).to_have_count(1)
    expect(page.locator("#decision :focus")).to_have_count(1)


def test_no_verdict_acts_on_work_that_the_page_did_not_show(page, operator, repo):
    serve(operator, coder=coder(repo), scratch={**LANES["process"], "reviewer": "human"})
    card, scratch = handed_in(operator, "touch new"), handed_in(operator, "touch notes", lane="scratch")
    page.route("**/changes?*", lambda route: route.abort())  # So that the click comes before the news
    page.route("**/review?*", lambda route: route.abort())
    visit(page, operator, f"/cards/{card}/review")
    commit_on_branch(repo, card, {"unseen": "1"})
    page.get_by_label("Note").fill("Not this")
    for name in ("Request changes", "Approve"):
        press(page, name)
        page.locator("#toast.error", has_text="has changed").click()
    operator.run("review", "approve", card)
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("Not this")
    commit_on_branch(repo, card, {"unseen": "2"})
    operator.run("review", "approve", card)
    press(page, "Land on main")
    expect(page.locator("#toast.error")).to_contain_text("has changed")
    page.unroute_all()
    expect(page.locator("#stale")).to_be_visible()
    assert (operator.whole(card).stage, len(operator.runs(card))) == ("accepted", 1)
    expect(page.get_by_label("Note")).to_have_value("Not this")
    expect(page.locator("#judge button")).to_have_count(0)

    page.goto(f"{operator.url}/cards/{scratch}/review")
    (operator.workspace(scratch) / "notes").write_text("unseen")
    press(page, "Approve")
    expect(page.locator("#toast.error")).not_to_contain_text("diff")
    page.locator("#stale").get_by_role("link").click()
    press(page, "Approve")
    expect(page.locator("#state")).to_have_text("done")


def test_a_landing_names_the_parent_that_goes_with_it_and_why_it_failed(page, operator, repo):
    serve(operator, coder=coder(repo, check="! ls first broken || { echo they clash; exit 1; }"))
    parent = handed_in(operator, "echo two >> app.txt", title="The parent")
    stacked = ("--assignee", "coder", "--parent", parent, "--stack", "--body", f"touch child; {verdict()}")
    child = wait_stage(operator, operator.json("create", "The child", *stacked)["id"])
    operator.run("review", "approve", child)
    visit(page, operator, f"/cards/{child}/review")
    expect(page.locator("#hindrance")).to_contain_text(parent)
    expect(page.locator(".cures").get_by_role("link")).to_have_attribute("href", f"/cards/{parent}")
    operator.run("review", "approve", parent)
    expect(page.locator("#lands-with li")).to_have_text("The parentready to land")

    (repo.path / "app.txt").write_text("an edit of mine\n")
    page.get_by_label("Note").fill("A thought")
    press(page, "Land on main")
    expect(page.locator("#toast")).to_contain_text(parent)
    expect(page.locator("#lands-with")).to_contain_text("app.txt")
    expect(page.get_by_label("Note")).to_have_value("A thought")
    page.get_by_role("link", name="The parent").click()
    expect(page.locator("#hindrance.red")).to_contain_text("app.txt")
    repo.git("checkout", "app.txt")
    press(page, "Land on main")
    expect(page.locator("#decision")).to_contain_text("Landed on main")
    wait_stage(operator, child, "landed")

    clashing = handed_in(operator, "if [ -e broken ]; then mv first second; else touch first; fi")
    page.goto(f"{operator.url}/cards/{clashing}/review")
    press(page, "Approve")
    repo.commit({"broken": ""})
    press(page, "Land on main")
    expect(page.locator("#landing-check")).to_contain_text("they clash")
    wait_stage(operator, clashing)
    page.reload()
    expect(page.locator("#went-back")).to_contain_text("they clash")


def test_a_queue_is_cleared_from_the_keyboard_and_landed_together(page, operator, repo, tmp_path):
    gate = tmp_path / "gate"
    gate.touch()
    serve(operator, coder=coder(repo, check=f"until [ -e {gate} ]; do sleep 0.05; done"))
    for card in [add_card(operator, f"touch {name}", title=name) for name in ("first", "second", "third")]:
        wait_stage(operator, card)
    visit(page, operator, "/")

    def key(keys, heading):
        page.wait_for_load_state()
        for each in keys.split():
            page.keyboard.press(each)
        expect(page.locator("h1")).to_have_text(heading)

    key("v", "Review")
    key("s", "first")
    key("k", "third")
    expect(page.locator("#position")).to_contain_text("3 of 3")
    key("j", "first")
    key("a Enter", "second")
    expect(page.locator("#toast")).to_contain_text("Approved")
    key("a Enter", "third")
    key("a Enter", "third")
    expect(page.locator("#state")).to_have_text("ready to land")
    key("v", "Review")
    gate.unlink()
    press(page, "Land all 3")
    expect(page.locator("#progress")).to_contain_text("on the way")
    gate.touch()
    expect(page.locator("#progress")).to_have_text("3 of 3 landed")
    assert sorted(repo.git("log", "--format=%s", "-3").split()) == ["first", "second", "third"]


def test_a_newcomer_reviews_and_lands_a_card_of_the_demo(page, kanban):
    demo = kanban.start("demo", "--open", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    page.goto(next(line.strip() for line in demo.stdout if "/sign-in#" in line))
    page.get_by_role("link", name="Add a README").click()
    expect(page.locator(".code.added")).to_have_text("Run: sh greet.sh")
    press(page, "Approve")
    press(page, "Land on main")
    expect(page.locator("#decision")).to_contain_text("Landed on main")

    demo.send_signal(signal.SIGINT)
    assert "you: Add a README" in demo.stdout.read()
    assert demo.wait(60) == 0
