"""Code cards against the released version, which is run from git's history."""

import itertools
import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import tomlkit

from kanban_docker.home import BoardPaths
from tests.bench.measuring import folder, scaled, side_by_side, timed
from tests.support.released import unpack
from tests.support.repos import Repo
from tests.support.waiting import wait_for

TODAY = Path(__file__).parents[2]
CARDS, CHECK_SECONDS = scaled(20, quick=3), scaled(5, quick=1)


class Project:
    """A repository and a board, used only through the command line of one version."""

    def __init__(self, source, root):
        self.source, self.home, self.settings = source, root / "home", root / "settings"
        self.repo = Repo(root / "shop", {"app.txt": "one\n"})
        self.numbers = itertools.count()
        self.home.mkdir()
        self.settings.mkdir()
        self.set_check(0)
        lane = self.repo.lane(check="sleep $(cat /settings/seconds)", mounts=[f"{self.settings}:/settings"])
        (self.home / "lanes.toml").write_text(tomlkit.dumps({"lanes": {"coder": lane}}))

    def set_check(self, seconds):
        (self.settings / "seconds").write_text(str(seconds))

    def steps(self, card):
        return [run["step_key"] for run in json.loads(self.run("runs", card, "--json"))]

    def command(self, *words):
        """Run it in `source`, where Python looks first."""
        return [sys.executable, "-m", "kanban_docker", "--home", self.home, *words]

    def run(self, *words):
        done = subprocess.run(self.command(*words), cwd=self.source, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def create(self, name):
        return self.run("create", name, "--assignee", "coder", "--body", f"echo x > {name}").strip()

    @contextmanager
    def served(self):
        with subprocess.Popen(self.command("serve"), cwd=self.source, stderr=subprocess.DEVNULL) as server:
            try:
                yield
            finally:
                server.terminate()

    def card_to_done(self):
        """The clock starts once `create` has exited."""
        card = self.create(f"file{next(self.numbers)}")  # A tree that has passed is not checked again.
        taken = timed(lambda: wait_for(lambda: self.status(card) == "done"))
        assert self.steps(card) == [None, "check"]
        return taken

    def status(self, card):
        with closing(sqlite3.connect(BoardPaths(self.home).database)) as board:
            return board.execute("SELECT status FROM tasks WHERE id = ?", [card]).fetchone()[0]


def land(source):
    """Return how long the accepted cards took to land, and how many checks that ran."""
    with folder() as root:
        project, names = Project(source, root), [f"file{number}" for number in range(CARDS)]
        made = [project.create(name) for name in names]
        project.run("serve", "--until-idle")
        project.repo.commit({"app.txt": "two\n"})  # Or the first card could land on the check that it has passed.
        project.set_check(CHECK_SECONDS)
        taken = timed(lambda: project.run("land", *(["--all"] if source == TODAY else made)))
        assert project.repo.files("main") == sorted(["app.txt", *names])
        return taken, sum(project.steps(card).count("land") for card in made)


def run():
    with folder() as released:
        unpack(released)
        # One turn each is enough: most of either time is the check's sleep.
        (ours, our_checks), (theirs, their_checks) = land(TODAY), land(released)
        yield f"Landing {CARDS} accepted cards with a {CHECK_SECONDS} s check", ours, theirs, "released"
        yield "Checks that it ran", our_checks, their_checks, "released"

        with folder() as first, folder() as second:
            new, old = Project(TODAY, first), Project(released, second)
            with new.served(), old.served():
                taken = side_by_side(new.card_to_done, old.card_to_done, rounds=15)
        yield "A small checked code card, stored to done", *taken, "released"
