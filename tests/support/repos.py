import os
import subprocess

from tests.support.operator import SCRIPT, SH

_IDENTITY = ["-c", "user.name=Operator", "-c", "user.email=operator@example.com", "-c", "protocol.file.allow=always"]
APPROVE = """echo '{"outcome": "approve"}' > $KANBAN_RESULT"""


class Repo:
    def __init__(self, path, files=None):
        self.path = path
        if files is not None:
            path.mkdir(parents=True, exist_ok=True)
            self.git("init", "-q", "-b", "main")
            self.commit(files)

    def git(self, *words, check=True):
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", "-C", self.path, "-c", "safe.directory=*", *_IDENTITY, *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "-q", "--allow-empty", "-m", "by the operator")
        return self.tip("HEAD")

    def tip(self, name):
        return self.git("rev-parse", name)

    def files(self, name):
        return self.git("ls-tree", "-r", "--name-only", name).split("\n")

    def show(self, name, path):
        return self.git("show", f"{name}:{path}")

    def lane(self, **keys):
        return {**SCRIPT, "repo": str(self.path), **keys}


def reviewer(script=APPROVE, *, python=False):
    return {**({} if python else {"image": SH["image"]}), "command": script}


def steps(kanban, card):
    return [f"{run.step_key or 'work'} {run.outcome}" for run in kanban.runs(card)]


def thread(kanban, card):
    return "\n".join(f"{comment.author}: {comment.body}" for comment in kanban.whole(card).comments)
