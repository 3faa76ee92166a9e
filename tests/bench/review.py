"""How soon a review of 1,000 files can be read in Chromium, against one of ten."""

from tests.bench.measuring import folder, operator, scaled, side_by_side, timed
from tests.support.dashboard import chromium, sign_in
from tests.support.lanes import listen
from tests.support.repos import Repo
from tests.support.reviewing import coder, handed_in

ROUNDS = 9
# Resolves once the first file's lines have been drawn.
DRAWN = """() => new Promise((done) => {
  const look = () => requestAnimationFrame(document.querySelector(".code") ? () => setTimeout(done) : look);
  look();
})"""


def _module(number):
    return "".join(f"def price_{number}_{line}(item):\n    return item.cost * {line}\n\n" for line in range(30))


def run():
    many = scaled(1000, quick=20)
    with folder() as root, operator() as kanban, chromium() as browser:
        repo = Repo(root / "shop", {f"src/{number // 50}/m{number}.py": _module(number) for number in range(many)})
        kanban.configure(coder=coder(repo))
        url, page = listen(kanban)[1], browser.new_page(viewport={"width": 1400, "height": 900})
        sign_in(page, kanban)

        def open_review(card):
            page.goto(f"{url}/cards/{card}/review", wait_until="commit")
            page.evaluate(DRAWN)

        def first_look(count):
            """Each round has a card of its own, so that nothing about its change is cached."""
            edit = "git ls-files | head -{} | xargs sed -i 's/cost . 7$/cost * 7 + {}/'"
            cards = [handed_in(kanban, edit.format(count, number)) for number in range(scaled(ROUNDS) + 1)]

            def measure():
                page.goto("about:blank")
                taken = timed(lambda: open_review(cards.pop()))
                # Let the files that follow arrive, so that they do not slow the next round.
                page.locator(".file").nth(min(count, 100) - 1).locator(".code").first.wait_for(state="attached")
                assert page.locator(".file").count() == count
                return taken

            return measure

        large, small = side_by_side(first_look(many), first_look(10), rounds=ROUNDS)
        yield "A review of 1,000 files, from the click until its first lines are drawn", large, small, "10 files"
