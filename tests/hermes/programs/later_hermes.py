"""A stand-in for the Hermes releases after 0.19.0, which cannot be installed. It changes a board file as they do.

Every second it takes back abandoned cards and promotes free ones. Each line of its input is [action, arguments, options].
"""

import json
import os
import sqlite3
import sys
import threading
import time
from contextlib import contextmanager

NEW_COLUMNS = {
    "tasks": ["provider_override", "reasoning_effort", "completion_contract", "worker_started_at"],
    "task_runs": ["worker_started_at"],
}
NO_CLAIM = dict.fromkeys(["claim_lock", "claim_expires", "worker_pid", "worker_started_at", "current_run_id"])
FAILURE_LIMIT = 2
LEASE = 900


def is_alive(pid):
    return bool(pid) and os.path.exists(f"/proc/{pid}")


class LaterHermes:
    def __init__(self, path):
        self._file = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._file.row_factory = sqlite3.Row
        self._lock = threading.Lock()
        self._sweeps = 0
        with self.transaction():
            for table, columns in NEW_COLUMNS.items():
                for column in columns:
                    self.sql(f"ALTER TABLE {table} ADD COLUMN {column}")

    @contextmanager
    def transaction(self):
        with self._lock, self._file:
            self._file.execute("BEGIN IMMEDIATE")
            yield

    def sql(self, statement, *bindings):
        return [dict(row) for row in self._file.execute(statement, bindings)]

    def card(self, task_id):
        return self.sql("SELECT * FROM tasks WHERE id = ?", task_id)[0]

    def set(self, task_id, **columns):
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self.sql(f"UPDATE tasks SET {assignments} WHERE id = ?", *columns.values(), task_id)

    def sweeps(self):
        return self._sweeps

    def sweep(self):
        for card in self.sql("SELECT * FROM tasks WHERE status = 'running'"):
            if is_alive(card["worker_pid"]):
                continue
            if card["claim_lock"] is None or card["claim_expires"] is None:
                self._move(card, "ready", "reconciled", "reclaimed")
            elif card["claim_expires"] < time.time():
                failures = card["consecutive_failures"] + 1
                self._move(card, "ready", "reclaimed", "reclaimed", consecutive_failures=failures)
                if failures >= FAILURE_LIMIT:
                    self._move(self.card(card["id"]), "blocked", "gave_up")
        for card in self.sql("SELECT * FROM tasks WHERE status = 'todo'"):
            if self._ready_or_todo(card["id"]) == "ready":
                self._move(card, "ready", "promoted")
        self._sweeps += 1

    def request_review(self, task_id, summary, reviewer=None, force=False):
        card = self.card(task_id)
        assert card["status"] == "ready" or (card["status"] == "running" and force), card
        facts = {"summary": summary, "implementer": card["assignee"], "reviewer": reviewer}
        self._move(card, "review", "review_requested", "review_requested", facts, assignee=reviewer or card["assignee"])

    def claim_review(self, task_id):
        """Start the reviewer's profile on a card, as the dispatcher would."""
        card, now = self.card(task_id), int(time.time())
        assert card["status"] == "review", card
        [run] = self.sql(
            "INSERT INTO task_runs (task_id, profile, status, started_at) VALUES (?, ?, 'running', ?) RETURNING id",
            *(task_id, card["assignee"], now),
        )
        claim = {"claim_lock": "elsewhere:1", "claim_expires": now + LEASE, "current_run_id": run["id"]}
        self._move(card, "running", "claimed", facts={"source_status": "review"}, **claim)

    def request_changes(self, task_id, reason):
        card = self.card(task_id)
        assert card["status"] == "running", card
        assert self._last(task_id, "claimed")["source_status"] == "review"
        self._hand_back(card, "changes_requested", {"summary": reason, "reviewer": card["assignee"]})

    def reopen_review(self, task_id):
        card = self.card(task_id)
        assert card["status"] == "review", card
        self._hand_back(card, "review_reopened", {})

    def _hand_back(self, card, event, facts):
        author = self._last(card["id"], "review_requested")["implementer"]
        self._move(card, self._ready_or_todo(card["id"]), event, event, facts, assignee=author)

    def _ready_or_todo(self, task_id):
        parents = self.sql("SELECT status FROM task_links JOIN tasks ON id = parent_id WHERE child_id = ?", task_id)
        return "ready" if all(parent["status"] in ("done", "archived") for parent in parents) else "todo"

    def _last(self, task_id, kind):
        rows = self.sql("SELECT payload FROM task_events WHERE task_id = ? AND kind = ? ORDER BY id", task_id, kind)
        return json.loads(rows[-1]["payload"])

    def _move(self, card, status, event, outcome=None, facts=None, **columns):
        """Change a card's status, end its open run with `outcome`, and record the event."""
        now, run_id, facts = int(time.time()), card["current_run_id"], facts or {}
        self.sql(
            "UPDATE task_runs SET status = ?1, outcome = ?1, summary = ?2, ended_at = ?3, claim_lock = NULL WHERE id = ?4",
            *(outcome, facts.get("summary"), now, run_id),
        )
        self.set(card["id"], **{**NO_CLAIM, "status": status, **columns})
        self.sql(
            "INSERT INTO task_events (task_id, run_id, kind, payload, created_at) VALUES (?, ?, ?, ?, ?)",
            *(card["id"], run_id, event, json.dumps(facts), now),
        )


def sweep_every_second(hermes):
    while True:
        with hermes.transaction():
            hermes.sweep()
        time.sleep(1)


def main():
    hermes = LaterHermes(sys.argv[1])
    threading.Thread(target=sweep_every_second, args=(hermes,), daemon=True).start()
    for line in sys.stdin:
        action, arguments, options = json.loads(line)
        with hermes.transaction():
            reply = getattr(hermes, action)(*arguments, **options)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
