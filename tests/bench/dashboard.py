"""The board page on a large board against a small one, and how soon an open page shows a change."""

import random
import statistics
import time
from contextlib import ExitStack

from tests.bench.filling import fill
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.dashboard import chromium, sign_in, signed_in
from tests.support.lanes import listen
from tests.support.operator import SH

PAGES = {
    "Board page": "/",
    "Search for common words": "/?q=tidy+checkout",
    "Search for one card": "/?q={card}",
    "Search with no match": "/?q=absent",
    "Search for two letters, with no match": "/?q=zq",
    "Graph": "/graph",
    "Diagnostics": "/diagnostics",
    "Metrics": "/metrics",
}
# Notes the wall-clock time of the first frame after each new title has reached the page.
WATCH = """
window.seen = {};
new MutationObserver(() => {
  const title = document.querySelector("#column-ready .title").textContent;
  requestAnimationFrame(() => (window.seen[title] ??= Date.now()));
}).observe(document.querySelector("main"), { subtree: true, childList: true });
"""
SEEN = (
    "title => new Promise(done => { const look = () => seen[title] ? done(seen[title]) : setTimeout(look, 5); look() })"
)


def delays(kanban, page):
    """From before the write until the browser draws it."""
    sign_in(page, kanban)
    page.evaluate(f"() => {{ {WATCH} }}")
    pauses = random.Random(0)
    for number in range(scaled(40, quick=3)):
        time.sleep(pauses.uniform(0, 0.2))  # So that changes fall on every phase of the page's cycle.
        title, started = f"Change {number}", time.time()
        kanban.add(lane="elsewhere", title=title, priority=10 + number)
        yield page.evaluate(SEEN, title) - 1000 * started


def run():
    with ExitStack() as stack:
        boards, clients = [stack.enter_context(operator()) for _ in range(2)], []
        for kanban, count in zip(boards, (scaled(100_000, quick=200), 100), strict=True):
            # With every ready card stranded, the page's diagnostics have the most to do.
            kanban.configure({"stranded_threshold": "1ms"}, elsewhere={**SH, "max_running": 0})
            card = fill(kanban.board, count)
            clients.append((stack.enter_context(signed_in(kanban, listen(kanban)[1])), card))

        def fetch(client, card, path):
            return lambda: timed(lambda: client.get(path.format(card=card)).raise_for_status())

        large, small = (fetch(*client, "/?q=first")() for client in clients)
        yield "The first search, which builds the index, 100,000 cards", large, small, "100 cards"
        for what, path in PAGES.items():
            large, small = side_by_side(*(fetch(*client, path) for client in clients), rounds=30)
            yield f"{what}, 100,000 cards", large, small, "100 cards"
        with chromium() as browser:
            taken = list(delays(boards[0], browser.new_page()))
        yield "A change shows in Chromium, 100,000 cards, median", statistics.median(taken), None, ""
        yield f"The same, slowest of {len(taken)}", max(taken), None, ""
