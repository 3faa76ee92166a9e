"""An operator's repository, its store, and a clone in which to play the worker."""

import os
import subprocess

from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.git import changes, landing
from kanban_docker.workspaces.git.store import Store
from tests.support.repos import Repo


def lines(*edits, count=20):
    """A file of numbered lines, with some replaced: lines((3, "three"))."""
    return "".join(f"{dict(edits).get(number, f'line {number}')}\n" for number in range(count))


def count_git_calls(monkeypatch):
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **options: calls.append(command) or run(command, **options))
    return calls


class Project:
    def __init__(self, repo, folder):
        self.repo, self.home = repo, folder / "home"
        repo.git("config", "user.name", "Operator")
        repo.git("config", "user.email", "operator@example.com")
        self.store = Store(BoardPaths(self.home), repo.path)
        self.tip()
        self.stored = Repo(self.store.root)
        self.clone = Repo(folder / "clone")
        self.clone.path.mkdir()
        self.clone.git("init", "-q", f"--object-format={repo.git('rev-parse', '--show-object-format')}")
        (self.clone.path / ".git/objects/info/alternates").write_text(f"{self.store.root}/objects\n")
        if (shallow := self.store.root / "shallow").exists():
            (self.clone.path / ".git/shallow").write_bytes(shallow.read_bytes())

    def tip(self):
        return self.store.fetch("main")

    def begin(self, **parents):
        return changes.begin(self.store, self.tip(), [(name, work.change) for name, work in parents.items()])

    def work(self, work, *steps):
        """Each step is files to commit, or a git command. Returns the work with its new head, not yet settled."""
        self.clone.git("checkout", "-q", "-f", "--detach", work.head)
        for step in steps:
            if isinstance(step, str):
                self.clone.git(*step.split(), check=False)
                continue
            for name, text in step.items():
                path = self.clone.path / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                if text is not None:
                    path.write_text(text)
            self.clone.git("add", "--all", "--force")
            self.clone.git("commit", "-q", "--author=Worker <worker@example.com>", "-m", f"edit {next(iter(step))}")
        head = self.clone.tip("HEAD")
        self.clone.git("push", "-q", str(self.store.root), f"{head}:refs/saved/{head}")
        return work._replace(head=head)

    def card(self, *steps, **parents):
        return self.work(self.begin(**parents), *steps)

    def prepare(self, work, task_id="t_1", mode="squash", summary="Did it."):
        tip = self.tip()
        tree, text = changes.apply(self.store, work.change, tip), landing.message("Title", summary, task_id, "sh", [])
        if mode == "merge":
            return tip, landing.merge(self.store, tip, tree, work, text)
        return tip, landing.squash(self.store, tip, tree, text)

    def land(self, work, task_id="t_1", mode="squash", summary="Did it."):
        landing.move_base(self.store, "main", *self.prepare(work, task_id, mode, summary))
        return self.tip()

    def show_branch(self, work):
        self.repo.git("fetch", "-q", str(self.store.root), f"+refs/saved/{work.head}:refs/heads/card")

    def files(self, work):
        return changes.files(self.store, work.change)

    def history(self, commit):
        return self.stored.git("rev-list", commit).split()

    def checkout(self):
        """Every file and folder of the checkout."""
        found = {}
        for folder, folders, names in os.walk(self.repo.path):
            folders[:] = [name for name in folders if name != ".git"]
            found[os.path.relpath(folder, self.repo.path)] = None
            for name in names:
                with open(os.path.join(folder, name), "rb") as file:
                    found[os.path.relpath(file.name, self.repo.path)] = file.read()
        return found
