"""A card's clone and its saves, without a board. Scripts and the saver run on the host."""

import itertools
import os
import subprocess

from kanban_docker.home import BoardPaths
from kanban_docker.masking import Masker
from kanban_docker.workspaces.git import clone, intake
from kanban_docker.workspaces.git.store import Store, Work

IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "coder"), ("EMAIL", "coder@example.com"))
}
_ANY_OWNER = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}


def store_of(repo, tmp_path):
    return Store(BoardPaths(tmp_path / "home"), repo.path)


class Card:
    def __init__(self, store, name="t_1"):
        self.store, self.name, self.branch = store, name, f"kanban/{name}"
        self.folder = store.paths.workspaces / name
        self._saves = itertools.count()

    def make(self, work=None, **options):
        tip = self.store.fetch("main")
        self.work = work or Work(tip, tip, tip)
        clone.make(self.store, self.folder, self.work, self.branch, "main", **options)
        return self

    def run(self, script):
        return self._run(["sh", "-ec", script], {})

    def prepare(self):
        root = self.store.paths.runs / f"{self.name}-{next(self._saves)}"
        for folder in ("in", "out"):
            (root / folder).mkdir(parents=True)
        return root, intake.prepare(self.store, self.folder, root / "in", self.branch, "Left over\n")

    def save(self, script="", secrets=(), **options):
        self.run(script)
        root, variables = self.prepare()
        places = {"KANBAN_CONTEXT": f"{root}/in/context.md", "KANBAN_RESULT": f"{root}/out/result.json"}
        self._run(intake.COMMAND, {**variables, **places})
        return intake.take(self.store, self.name, self.folder, root / "out", Masker(secrets), **options)

    def changed(self, saved):
        return self.store.git("diff-tree", "-r", "--name-status", *saved.work.change).replace("\t", " ").splitlines()

    def show(self, saved, path):
        return self.store.run("cat-file", "blob", f"{saved.work.head}:{path}").stdout

    def readable(self):
        return self.run("git cat-file --batch-all-objects --batch")

    def has_only_what_its_refs_reach(self):
        everything = self.run("git cat-file --batch-all-objects --batch-check='%(objectname)'")
        return set(everything.split()) == set(self.run("git rev-list --all --objects --no-object-names").split())

    def _run(self, command, variables):
        environment = {"PATH": os.environ["PATH"], **IDENTITY, **_ANY_OWNER, **variables}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        assert done.returncode == 0, (done.stdout, done.stderr)
        return done.stdout.decode(errors="replace").strip()
