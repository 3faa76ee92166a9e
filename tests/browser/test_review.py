"""Reviewing in real Chromium: the diff, line comments and rounds."""

import base64
import re

import pytest
from playwright.sync_api import expect

from kanban_docker.board import submissions
from kanban_docker.operations import moves
from kanban_docker.operations.actors import Actor
from kanban_docker.server.dashboard.patches import key_of
from tests.support.changes import lines
from tests.support.dashboard import press, signed_in, stranger, visit
from tests.support.lanes import listen
from tests.support.operator import Operator
from tests.support.repos import Repo, thread
from tests.support.reviewing import coder, handed_in
from tests.support.waiting import wait_for

MINUS = "\N{MINUS SIGN}"
DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
FILES = {"long.txt": lines(count=100), "auth.py": "allowed = False\n", "old.txt": lines(), "price.py": "a = b * 2\n"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with Operator(folder / "home") as operator:
        operator.repo = Repo(folder / "shop", FILES)
        operator.configure(coder=coder(operator.repo, check="echo 3 tests passed"))
        operator.url = listen(operator)[1]
        yield operator


def review(page, shop, script):
    """Open a new card's review. No other awaits one, so a verdict leads to the card's own page."""
    for other in submissions.ids_at(shop.board, "awaiting_review"):
        moves.archive(shop.board, Actor(), other)
    card = handed_in(shop, script)
    visit(page, shop, f"/cards/{card}/review")
    return card


def file(page, name):
    return page.locator(".file").filter(has=page.locator("summary code", has_text=name))


def number(place, side, line):
    return place.locator(f'[data-place="{side}:{line}"]').last


def test_every_file_is_named_counted_and_shown_for_what_it_is(page, shop, tmp_path):
    card = review(
        page,
        shop,
        f"""
        seq 12000 > package-lock.json; seq 1500 > large.txt; mkdir src; echo 'admin = True' > src/zz_auth.py
        printf 'allowed = True  # \\000\\n' > auth.py
        echo '*.js -diff' > .gitattributes; echo 'steal()' > app.js
        echo 'is\u200bok = 1' > 'se\u200bcret.py'; echo bonjour > 'été "1".txt'
        echo {DOT} | base64 -d > dot.png; printf '\\000\\377\\376\\001' > data.bin
        mv old.txt new.txt; chmod +x price.py
        """,
    )
    listed = {
        ".gitattributes": "+1 -0",
        "app.js": "hidden by git+1 -0",
        "auth.py": "hidden by git+1 -1",
        "data.bin": "binary",
        "dot.png": "binary",
        "large.txt": "+1,500 -0",
        "new.txt": "+0 -0",
        "package-lock.json": "+12,000 -0",
        "price.py": "+0 -0",
        "se\\u200bcret.py": "+1 -0",
        "src/zz_auth.py": "+1 -0",
        'été "1".txt': "+1 -0",
    }
    expect(page.locator("#file-list li")).to_have_text(
        [name + counts.replace("-", MINUS) for name, counts in listed.items()]
    )
    expect(page.locator("#totals")).to_have_text(f"12 files +13,506 {MINUS}1")
    expect(file(page, "zz_auth.py").locator(".code")).to_have_text("admin = True")
    for name, text in {"app.js": "steal()", re.compile("^auth"): "# \\x00", "cret.py": "is\\u200bok"}.items():
        expect(file(page, name).locator(".code.added")).to_contain_text(text)
        expect(file(page, name).locator(".notice").first).to_be_visible()
    expect(file(page, "new.txt").locator("summary code")).to_have_text("old.txt → new.txt")
    expect(file(page, "price.py")).to_contain_text("executable")
    expect(file(page, "data.bin").locator("figcaption")).to_contain_text("4")
    expect(file(page, "dot.png").locator("img")).to_have_js_property("naturalWidth", 1)

    expect(page.get_by_role("button", name="Show the lines")).to_have_count(2)
    assert file(page, "package-lock.json").locator(".code").count() == 0
    file(page, "large.txt").get_by_role("button", name="Show the lines").click()
    expect(file(page, "large.txt").locator(".code")).to_have_count(1500)

    with page.expect_download() as download:
        page.get_by_role("link", name="Download patch").click()
    shop.repo.git("clone", "-q", ".", (copy := Repo(tmp_path / "copy")).path)
    copy.git("apply", "--index", download.value.path())
    assert copy.git("write-tree") == shop.repo.tip(f"kanban/{card}^{{tree}}")
    assert (copy.path / "dot.png").read_bytes() == base64.b64decode(DOT)


def test_context_words_sides_and_seen_marks(page, shop):
    review(page, shop, "sed -i 's/^line 50$/line fifty/' long.txt; sed -i s/2/3/ price.py")
    long, price = file(page, "long.txt"), file(page, "price.py")
    expect(price.locator(".word")).to_have_text(["2", "3"])
    expect(long.locator(".code")).to_have_count(8)
    long.get_by_role("button", name="↑ 20 more").click()
    expect(long.locator(".code").first).to_have_text("line 27")
    long.get_by_role("button", name="Show 46 lines").click()
    expect(long.locator(".code").last).to_have_text("line 99")

    press(page, "Side by side")
    expect(price.locator("tr").locator("td")).to_have_text(["1", "a = b * 2", "1", "a = b * 3"])
    page.keyboard.press("s")
    expect(long.locator("table")).to_be_hidden()
    page.reload()
    expect(price.locator("table.split")).to_be_visible()
    expect(long.get_by_label("Seen")).to_be_checked()
    expect(page.locator("#seen-count")).to_have_text("1 seen")
    long.get_by_label("Seen").uncheck()
    expect(long.locator("table.split")).to_be_visible()


def test_lines_of_a_long_change_come_as_they_are_needed_and_a_failure_can_be_retried(page, shop):
    page.route("**/files?*", lambda route: route.abort(), times=1)
    review(page, shop, "for n in $(seq 100 249); do echo text $n > $n.txt; done")
    file(page, "100.txt").get_by_role("button", name="Try again").click()
    expect(file(page, "100.txt").locator(".code")).to_have_text("text 100")

    assert file(page, "249.txt").locator(".code").count() == 0
    page.get_by_role("link", name="249.txt").click()
    expect(file(page, "249.txt").locator(".code")).to_have_text("text 249")
    expect(file(page, "249.txt")).to_be_in_viewport()


def test_line_comments_go_with_the_verdict_and_the_next_round_shows_what_is_new(page, shop):
    script = """
    if [ -e more.txt ]; then sed -i -e 's/^line fifty$/line L/' -e '1{/^top/!i top\n}' long.txt
    else sed -i -e 's/^line 50$/line fifty/' -e '/^line 52$/d' long.txt; echo more > more.txt; fi
    """
    card = review(page, shop, script)
    long, box = file(page, "long.txt"), page.get_by_label("Line comment")

    def add(text, count):
        box.fill(text)
        press(page, "Add comment")
        expect(page.locator("#diff article.remark")).to_have_count(count)

    number(long, "new", 51).click()
    add("Use a numeral", 1)
    number(long, "old", 53).click()
    add("Keep this", 2)
    number(long, "new", 48).drag_to(number(long, "new", 49))
    expect(page.get_by_label("Lines", exact=True)).to_have_value("48-49")
    box.fill("These are fine")
    number(long, "new", 50).click(modifiers=["Shift"])
    press(page, "Request changes")  # It would leave the open comment behind.
    expect(page.locator("#toast.error")).to_be_visible()
    page.reload()
    expect(long.locator("tr").get_by_label("Line comment")).to_have_value("These are fine")
    add("These are fine", 3)
    file(page, "more.txt").get_by_role("button", name="Comment on lines").press("Enter")
    page.get_by_label("Lines", exact=True).fill("1")
    add("Never mind", 4)
    file(page, "more.txt").get_by_role("button", name="Delete").click()
    expect(page.locator("#diff article.remark")).to_have_count(3)
    for each in (long, file(page, "more.txt")):
        each.get_by_label("Seen").check()

    assert "numeral" not in thread(shop, card)
    shop.repo.commit({"from the base.txt": "news\n"})
    press(page, "Request changes")
    page.get_by_role("link", name="See the work").click()
    assert "long.txt:51\n```\nline fifty\n```\nUse a numeral" in thread(shop, card)
    assert "long.txt:48-50\n```\nline 47\nline 48\nline 49\n```\nThese are fine" in thread(shop, card)
    assert ("```\nline 52\n```\nKeep this" in thread(shop, card), "Never mind" in thread(shop, card)) == (True, False)

    expect(page.locator(".file summary code")).to_have_text(["long.txt"])
    expect(page.locator(".code.added, .code.removed")).to_have_text(["top", "line fifty", "line L"])
    expect(long.locator(".remark", has_text="numeral")).to_contain_text("long.txt:52changed since")
    expect(long.locator(".remark", has_text="are fine").locator(".meta")).to_have_text("maintainer long.txt:49-51")
    page.get_by_role("link", name="Show the whole change").click()
    expect(page.locator(".file summary code")).to_have_text(["long.txt", "more.txt"])
    expect(page.locator(".file:has(:checked) summary code")).to_have_text(["more.txt"])

    page.get_by_label("Round", exact=True).select_option("1")
    press(page, "Show")
    expect(page.locator("#decision")).to_contain_text("earlier round")
    assert page.get_by_role("button", name="Approve").count() == 0
    page.get_by_role("link", name="the latest").click()
    page.get_by_label("Note").fill("Once more")
    press(page, "Request changes")
    page.get_by_role("link", name="See the work").click()
    expect(page.get_by_role("heading", name="Nothing has changed since round 2")).to_be_visible()


def test_a_round_that_resolves_a_conflict_shows_both_sides_and_the_result(page, shop):
    script = (
        "if git merge main | grep CONFLICT; then echo both > c.txt; git commit -qam both; else echo mine > c.txt; fi"
    )
    card = review(page, shop, script)
    shop.repo.commit({"c.txt": "theirs\n"})
    press(page, "Approve")
    press(page, "Land on main")
    wait_for(lambda: len(submissions.of_card(shop.board, card)) == 2, lambda: shop.describe(card))
    page.get_by_role("link", name="Show the new work").click()

    expect(page.locator("#conflicts")).to_contain_text("c.txt")
    expect(page.locator(".code.removed")).to_contain_text(["theirs", "mine"])
    expect(page.locator(".code.added")).to_have_text("both")


def test_a_rounds_parts_are_served_only_when_signed_in_and_only_for_its_commit(shop):
    card = handed_in(shop, f"echo {DOT} | base64 -d > dot.png; echo '<svg/>' > a.svg")
    own = f"/cards/{card}/rounds/1/{shop.whole(card).branch.head}"
    picture = f"{own}/pictures/{key_of('dot.png')}"
    comment = {"file": key_of("a.svg"), "side": "new", "lines": "1", "text": "Why?"}
    with stranger(shop.url) as nobody, signed_in(shop, shop.url) as client:
        assert [nobody.get(path).status_code for path in (f"{own}/patch", f"{picture}/new")] == [401, 401]
        assert client.get(f"{picture}/new").headers["content-security-policy"].startswith("sandbox")
        for path, status in {
            f"{picture}/old": 404,
            f"{own}/pictures/{key_of('a.svg')}/new": 404,
            f"{own}/patch?since=-1": 404,
            f"/cards/{card}/rounds/1/{'0' * 40}/patch": 409,
            f"/cards/{card}/review?round=2": 404,
        }.items():
            assert client.get(path).status_code == status, path
        for wrong in ({"lines": "2"}, {"lines": "one"}, {"side": "old"}, {"text": " "}):
            assert client.post(f"{own}/comments", json=comment | wrong).status_code == 400, wrong
        assert client.post(f"{own}/comments", json=comment).status_code == 200
