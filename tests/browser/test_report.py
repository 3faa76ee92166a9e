"""A night's work, reported by the verb and acted on in the dashboard."""

from playwright.sync_api import expect

from tests.support.dashboard import sign_in
from tests.support.lanes import listen

MARKUP = "<img src=x onerror=alert(1)>"


def ids(entries):
    return [entry["task_id"] for entry in entries]


def press(page, place, name):
    page.wait_for_load_state()
    page.locator(place).get_by_role("button", name=name).click()


def test_the_morning_is_dealt_with_on_one_page(page, kanban, repo, tmp_path):
    lane = repo.lane(runtime="process", check=f"test ! -e bad || test -e {tmp_path}/mended", reviewer="human")
    kanban.configure({"max_failed_checks": 1, "failure_limit": 1}, coder=lane)
    first = kanban.add(f"printf 'a\\nb\\n' > app.txt; echo c > new; kanban complete --summary '{MARKUP}'", "coder")
    second = kanban.add("echo two > two", "coder", title=MARKUP)
    bad = kanban.add("touch bad", "coder")
    asks = kanban.add("grep -q 'UNBLOCK: [g]reen' $KANBAN_CONTEXT || kanban block 'Which colour?'", "coder")
    crash = kanban.add(f"test -e {tmp_path}/mended || {{ echo no such module; exit 3; }}; kanban complete", "coder")
    kanban.drain()

    report = kanban.json("report")
    sized = {entry["task_id"]: (entry["size"], entry["check"]) for entry in report["awaiting_review"]}
    assert sized[first] == ({"files": 2, "added": 3, "removed": 1}, "passed")
    assert (set(sized), set(ids(report["failures"]))) == ({first, second}, {bad, crash})
    assert [(entry["task_id"], entry["text"]) for entry in report["questions"]] == [(asks, "Which colour?")]
    assert report["cost"]["runs"] == sum(len(kanban.runs(card)) for card in (first, second, bad, asks, crash))

    listen(kanban)
    sign_in(page, kanban)
    page.get_by_role("link", name="Report").click()
    expect(page.locator(f"#review-{first} .size")).to_have_text("2 files +3 \u22121")
    expect(page.locator(f"#review-{first}")).to_contain_text(MARKUP)
    expect(page.locator(f"#failures-{crash}")).to_contain_text("no such module")
    assert page.locator("main img").count() == 0

    # The work changes under the open page, whose button still names what it first showed.
    repo.git("checkout", "-q", f"kanban/{second}")
    edited = repo.commit({"extra": "unseen\n"})
    repo.git("checkout", "-q", "main")
    expect(page.locator(f"#review-{second} .meta")).to_contain_text(edited[:12])
    press(page, f"#review-{second}", "Approve")
    expect(page.locator("#toast")).to_contain_text("Look again")
    page.get_by_label("Since").fill("2h")
    press(page, "#window", "Show")
    page.wait_for_url("**/report?since=2h")
    for card in (first, second):
        press(page, f"#review-{card}", "Approve")
        expect(page.locator(f"#ready-{card}")).to_be_visible()
    press(page, "#ready", "Land everything approved")
    expect(page.locator("#landed article")).to_have_count(2)
    assert {"new", "two", "extra"} < set(repo.files("main"))

    (tmp_path / "mended").touch()
    press(page, f"#failures-{bad}", "Check again")
    press(page, f"#failures-{crash}", "Run again")
    page.get_by_label("Answer").fill("green")
    press(page, f"#questions-{asks}", "Unblock")
    expect(page.locator("#review article")).to_have_count(3)
    assert [run.step_key for run in kanban.runs(bad)].count(None) == 1

    kanban.kill(kanban.processes[-1])
    repo.git("reset", "-q", "--hard", "HEAD~")
    report = kanban.json("report")
    assert (len(report["landed"]), set(ids(report["landed"] + report["stuck_landing"]))) == (1, {first, second})


def test_cards_on_a_failing_base_are_one_item(page, kanban, repo):
    broken = repo.commit({"broken": ""})
    lane = repo.lane(runtime="process", check="echo 1 test failed; test ! -e broken")
    kanban.configure({"max_failed_checks": 2}, coder=lane)
    made = {kanban.add(f"date +%N >> {name}", "coder") for name in "abc"}
    kanban.drain()

    report = kanban.json("report")
    [base] = report["failing_bases"]
    assert (base["base"], base["commit"], set(ids(base["cards"])), report["needs_person"]) == ("main", broken, made, 1)

    _, url = listen(kanban)
    sign_in(page, kanban)
    page.goto(f"{url}/report")
    expect(page.locator("#base-1")).to_contain_text("1 test failed")
    repo.git("rm", "-q", "broken")
    repo.commit({})
    expect(page.locator("#ready article")).to_have_count(3)
    expect(page.locator("#base-1")).to_have_count(0)
