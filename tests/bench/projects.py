"""Checked code cards on a large project, against a script around `git worktree` and `docker run`.

BENCH_ROWS names the rows to run, with commas between: any of plain, dependencies, disk, twenty and start.
"""

import itertools
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kanban_docker import locks
from kanban_docker.board import claims
from tests.bench.clones import megabytes
from tests.bench.containers import IMAGE
from tests.bench.measuring import operator, scaled, side_by_side, timed
from tests.support.operator import HOLD
from tests.support.own_engine import bridged_engine
from tests.support.projects import install, project
from tests.support.repos import steps
from tests.support.waiting import wait_for

FILES, DEPENDENCIES, AT_ONCE = scaled(7000, quick=600), scaled(30_000, quick=300), scaled(20, quick=2)
LINES = 250  # About 6 kB in each file
SLOTS = 8
PEER = "the script"
SCRIPT = """
# Two of these at once can trip over each other's half-made records, so the files are checked out afterwards.
flock "$REPO" git -C "$REPO" worktree add -q --no-checkout -b "$NAME" "$TREE" main
git -C "$TREE" reset -q --hard
if [ -n "$DEPENDENCIES" ]; then cp -a "$DEPENDENCIES" "$TREE/"; fi
docker run --rm -v "$TREE:/work" -w /work "$IMAGE" sh -c "echo x >> app.txt; echo x > $NAME"
git -C "$TREE" add -A
git -C "$TREE" -c user.name=Script -c user.email=script@example.com commit -qm "$NAME"
docker run --rm -v "$TREE:/work" -w /work "$IMAGE" test -e "$NAME"
"""
_names = (f"file{number}" for number in itertools.count())


def is_wanted(*rows):
    return not (named := os.environ.get("BENCH_ROWS")) or bool(set(rows) & set(named.split(",")))


class Project:
    """One repository, worked on both by a board and by the script."""

    def __init__(self, kanban, files, dependencies, lines):
        self.kanban, self.root, self.dependencies = kanban, kanban.home.parent, ""
        self.repo = project(self.root / "shop", files, lines=lines)
        lane = self.repo.lane(check="date +%s%N")
        if dependencies:
            lane["setup"], self.dependencies = install(dependencies, lines=lines), self.root / "node_modules"
            subprocess.run(lane["setup"], shell=True, cwd=self.root, check=True)
        kanban.configure({"max_running": SLOTS}, coder=lane)
        kanban.serve()

    def cards(self, count=1):
        self.settle()
        started = time.perf_counter()
        made = [self.kanban.add(f"echo x >> app.txt; echo x > {next(_names)}", "coder") for _ in range(count)]
        for card in made:
            self.await_done(card)
        taken = (time.perf_counter() - started) * 1000
        assert all(steps(self.kanban, card) == ["work completed", "check passed"] for card in made)
        return taken

    def scripts(self, count=1):
        def one(name):
            places = {"REPO": self.repo.path, "TREE": self.root / "trees" / name, "DEPENDENCIES": self.dependencies}
            subprocess.run(
                ["sh", "-ec", SCRIPT], env={**os.environ, **places, "NAME": name, "IMAGE": IMAGE}, check=True
            )

        self.settle()
        with ThreadPoolExecutor(SLOTS) as pool:
            return timed(lambda: list(pool.map(one, list(itertools.islice(_names, count)))))

    def check_start(self):
        """From the claim of a new card's check to that check's first instruction."""
        self.settle()
        card, seen = self.kanban.add(f"{HOLD} rm holding go; echo x > {next(_names)}", "coder"), None
        wait_for((self.kanban.workspace(card) / "holding").exists, self.kanban.said, timeout=600)
        self.kanban.wait_holding(card)
        self.await_spare()  # A real worker runs for longer than that takes.
        self.kanban.release(card)
        while not (seen and seen.step):
            seen = claims.active_on(self.kanban.board, card)
            assert self.kanban.card(card).status != "blocked", self.kanban.describe(card)
            time.sleep(0.002)
        claimed = time.time() * 1000
        self.await_done(card)
        return int(self.kanban.runs(card)[1].summary) / 1e6 - claimed

    def await_done(self, card):
        wait_for(lambda: self.kanban.card(card).status == "done", self.kanban.said, timeout=600)

    def settle(self):
        """Wait for what the board does after a card, and for the disk, so that neither falls in another's turn."""
        wait_for(lambda: not any(self.kanban.paths.runs.glob("*")), timeout=600)
        self.await_spare()

    def await_spare(self):
        checkouts = self.kanban.paths.checkouts
        wait_for(lambda: not any(checkouts.glob("*.order")), timeout=600)
        for shelf in checkouts.glob("*.spare"):
            wait_for(lambda shelf=shelf: any(shelf.glob("*/record.json")), timeout=600)
            with locks.folder(shelf):  # It is held while an outdated spare is replaced.
                pass
        os.sync()


@contextmanager
def served(files, dependencies=0, lines=LINES):
    with operator() as kanban:
        yield Project(kanban, files, dependencies, lines)


def cards():
    what = f"A checked card on {FILES:,} files"
    if is_wanted("plain"):
        with served(FILES) as shop:
            yield what, *side_by_side(shop.cards, shop.scripts, rounds=5), PEER
    if is_wanted("dependencies", "disk", "twenty"):
        with served(FILES, DEPENDENCIES) as shop:
            if is_wanted("dependencies", "disk"):
                taken = side_by_side(shop.cards, shop.scripts, rounds=5)  # Six of each, with the first round
                yield f"{what} and {DEPENDENCIES:,} of dependencies", *taken, PEER
                shop.settle()
                sizes = megabytes(shop.kanban.home), megabytes(shop.root / "trees", shop.dependencies)
                yield "On disk after those cards, MB", *sizes, PEER
            else:
                shop.cards()
            if is_wanted("twenty"):
                yield (
                    f"{AT_ONCE} such cards at once, {SLOTS} at a time",
                    shop.cards(AT_ONCE),
                    shop.scripts(AT_ONCE),
                    PEER,
                )


def starts():
    with served(FILES, DEPENDENCIES // 10, 1) as small, served(10 * FILES, DEPENDENCIES, 1) as large:

        def in_turn(shop, other):
            other.settle()
            return shop.check_start()

        taken = side_by_side(lambda: in_turn(large, small), lambda: in_turn(small, large), rounds=3)
    yield f"A check's start on {10 * FILES:,} files and {DEPENDENCIES:,}", *taken, "a tenth of each"


def run():
    with bridged_engine():
        yield from cards()
        if is_wanted("start"):
            yield from starts()
