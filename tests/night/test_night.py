"""A team's night and morning on a real project. With CAMPAIGN=long it has thirty cards and all four agents."""

import subprocess
import sys
from collections import Counter

import pytest

from kanban_docker.board import claims
from tests.night import backlog
from tests.support import campaign
from tests.support.campaign import IS_LONG
from tests.support.model_errors import Outage
from tests.support.model_server import ModelServer, Shell, Tool
from tests.support.real_projects import INFLECTION, python_project
from tests.support.repos import Repo
from tests.support.waiting import wait_for

CARDS = 30 if IS_LONG else 14
AGENTS = campaign.AGENTS if IS_LONG else ("claude-code",)
SPARE_DECISIONS = 6
PATIENCE = 900
BROKEN_TEST = "test_broken_by_a_teammate"


class Trial:
    def __init__(self, kanban, model, folder):
        self.kanban, self.model = kanban, model
        self.project = python_project(folder, INFLECTION)
        self.project.commit({backlog.CHANGELOG: "- The last release.\n"})  # Its source archive has none.
        self.plan = backlog.parts(CARDS)
        self.cards = {}  # Each card's part of the plan
        self.decisions = Counter()
        self.running_at_kill = set()

        self.project.git("clone", "--quiet", "--bare", ".", folder / "origin.git")
        self.project.git("remote", "add", "origin", folder / "origin.git")
        self.project.git("push", "--quiet", "--set-upstream", "origin", "main")
        self.project.git("clone", "--quiet", folder / "origin.git", folder / "teammate")
        self.teammate = Repo(folder / "teammate")

    def of_kind(self, kind):
        return [card for card, part in self.cards.items() if part.kind == kind]

    def wait(self, condition):
        return wait_for(condition, lambda: self.kanban.run("report").stdout + self.kanban.said()[-3000:], PATIENCE)

    def wait_until_idle(self):
        busy = "SELECT 1 FROM tasks WHERE status IN ('ready', 'running')"
        self.wait(lambda: not self.kanban.board.rows(busy) and not self.kanban.json("report")["in_progress"])

    def evening(self):
        kanban = self.kanban
        shared = {
            "repo": str(self.project.path),
            "setup": 'python3 -m venv "$HOME/venv" && "$HOME/venv/bin/pip" install --quiet pytest',
            "check": '"$HOME/venv/bin/python" -B -m pytest --quiet -p no:cacheprovider',
            "reviewer": "human",
        }
        provider = {"model_url": self.model.url, "model_key": "MODEL_KEY"}
        kanban.env["MODEL_KEY"] = "made-up-model-key-0123456789abcdef"
        kanban.configure(
            {"max_running": 3, "model_retry_time": "5s"},
            script=self.project.lane(**shared),
            **{agent: {"agent": agent, **provider, **shared} for agent in AGENTS},
        )
        self.model.script("", Shell('sh -e "$KANBAN_BODY"'), Tool("kanban_complete", {"summary": "Done as asked."}))
        for lane in ("script", *AGENTS):
            kanban.run("lanes", "test", lane, "--allow", timeout=PATIENCE)

        made = kanban.json("import", "-", "--assignee", "script", "--stack", input=backlog.as_markdown(self.plan))
        parts = {part.title: part for part in self.plan}
        self.cards = {card["id"]: parts[card["title"]] for card in made}
        for_agents = [*self.of_kind("commented"), self.of_kind("conflict")[-1]]
        for_agents += [self.of_kind("chain")[2], *self.of_kind("independent")[:5]] if IS_LONG else []
        for number, card in enumerate(for_agents):
            kanban.run("assign", card, AGENTS[number % len(AGENTS)])

    def night(self):
        kanban = self.kanban
        self.model.outage = Outage("overload")
        server = kanban.serve()
        self.wait(lambda: any("rate_limited" in kanban.outcomes(card) for card in self.of_kind("commented")))
        self.model.outage = None

        self.project.commit({"test_broken.py": f"def {BROKEN_TEST}():\n    assert False\n"})
        self.wait(lambda: kanban.json("report")["failing_bases"])
        self.project.commit({"test_broken.py": "def test_mended():\n    assert True\n"})

        self.wait(lambda: claims.active(kanban.board))
        kanban.kill(server)
        self.running_at_kill = {claim.run_id for claim in claims.active(kanban.board)}
        kanban.serve()
        self.teammate.commit({"AUTHORS.txt": "The team\n"})
        self.teammate.git("push", "--quiet")
        self.wait_until_idle()

    def decide(self, name, *words, **options):
        self.decisions[name] += 1
        self.kanban.run(*words, **options)

    def morning(self):
        """Act only on what the report asks for, until it asks for nothing. Return main as it was before landing."""
        kanban, [commented] = self.kanban, self.of_kind("commented")
        self.project.git("pull", "--quiet", "--rebase")
        start = self.project.tip("main")
        while (report := kanban.json("report"))["needs_person"]:
            assert self.decisions.total() <= CARDS + SPARE_DECISIONS, (self.decisions, report)
            assert report["problems"] + report["failing_bases"] + report["stuck_landing"] == []
            for entry in report["questions"]:
                self.decide("answer", "unblock", entry["task_id"], "--reason", "Keep kine.")
            for entry in report["failures"]:
                self.decide("archive", "archive", entry["task_id"])
            for entry in report["awaiting_review"]:
                card = entry["task_id"]
                if card == commented and "test_it" in kanban.run("diff", card).stdout:
                    kanban.run("review", "comment", card, f"{self.cards[card].path}:4", "Name it for its word.")
                    self.decide("request changes", "review", "request-changes", card)
                else:
                    self.decide("approve", "review", "approve", card, "--commit", entry["commit"])
            if len(report["ready_to_land"]) == report["needs_person"]:
                # The status is 1, since cards that conflict go back to their workers first.
                self.decide("land", "land", "--all", status=None, timeout=PATIENCE)
            self.wait_until_idle()
        return start

    def causes(self, card):
        """For each run of the card's worker, what the plan put there to make it run, or "none"."""
        kind, runs = self.cards[card].kind, self.kanban.runs(card)
        allowed = {"question": "answer", "commented": "line comment", "conflict": "conflict"}.get(kind)
        last_work = last_check = None
        for run in runs:
            if run.step_key:
                last_check = run if run.step_key == "check" else last_check
                continue
            if not last_work:
                yield "first run"
            elif last_work.outcome == "rate_limited":
                yield "serve killed" if last_work.id in self.running_at_kill else "provider overloaded"
            elif last_check and last_check.outcome == "failed":
                said = self.kanban.run("log", card, "--run", last_check.id).stdout
                yield "main broken" if BROKEN_TEST in said else "never passes" if kind == "hopeless" else "none"
            else:
                yield allowed or "none"
                allowed = None
            last_work, last_check = run, None


@pytest.mark.timeout(3 * PATIENCE)
def test_a_plan_gets_through_a_bad_night_and_lands_in_the_morning(kanban, tmp_path):
    with ModelServer() as model:
        trial = Trial(kanban, model, tmp_path)
        trial.evening()
        before = trial.project.tip("main")
        trial.night()
        assert trial.project.git("log", "--format=%s", f"{before}..main").split("\n") == ["by the operator"] * 2
        start = trial.morning()

    project = trial.project
    causes = Counter(cause for card in trial.cards for cause in trial.causes(card))
    steps = Counter(run.step_key for card in trial.cards for run in kanban.runs(card) if run.step_key)
    landed = [
        (project.git("log", "-1", "--format=%s", commit), project.git("show", "--format=", "--name-only", commit))
        for commit in project.git("rev-list", f"{start}..main").split()
    ]
    suite = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-q"], cwd=project.path, capture_output=True, text=True
    )
    print(f"{CARDS} cards, {len(landed)} commits; the suite: {suite.stdout.splitlines()[-1]}")
    print(f"Decisions: {dict(trial.decisions)}\nWorkers' runs: {dict(causes)}\nOther runs: {dict(steps)}")

    assert sorted(landed) == sorted((part.title, part.path) for part in trial.plan if part.kind != "hopeless")
    assert suite.returncode == 0, suite.stdout
    assert project.show("main", backlog.CHANGELOG).count("- Say more about") == 4
    assert trial.decisions.total() <= CARDS + SPARE_DECISIONS
    assert "none" not in causes
    assert causes.keys() >= {"provider overloaded", "never passes", "answer", "line comment", "conflict"}
    assert (causes["first run"], steps["base"] > 0) == (CARDS, True)
