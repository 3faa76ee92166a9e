"""The real Hermes, always in a process of its own: two SQLite libraries in one process lose writes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_for

_ROOT = Path(__file__).parents[2]
_BIN = _ROOT / ".tools" / "hermes" / "bin"
_PROGRAMS = _ROOT / "tests" / "hermes" / "programs"
PROFILE = "thinker"


class Reply(NamedTuple):
    status: int
    stdout: str
    stderr: str


class _Remote:
    """A long-lived program that answers each line of JSON with one."""

    def __init__(self, python, program, env, *arguments):
        command = [python, "-P", _PROGRAMS / program, *arguments]
        self._process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()

    def ask(self, action, *arguments, **options):
        print(json.dumps([action, arguments, options]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"the program died during {action}{arguments}; see the captured stderr"
        return json.loads(line)

    def run(self, *words, status=0):
        """Give the CLI a command. `status=None` accepts any."""
        reply = Reply(*self.ask("cli", *map(str, words)))
        assert status in (None, reply.status), f"{words}: {reply}"
        assert "Traceback" not in reply.stderr, reply.stderr
        return reply

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)

    def create(self, *words, title="a card"):
        return self.json("create", title, *words)["id"]

    def status(self, task_id):
        return self.json("show", task_id)["task"]["status"]


class QuickCli(_Remote):
    """Our CLI. Each command is a new process, forked from one that has already paid for the imports."""

    def __init__(self, home):
        super().__init__(sys.executable, "forking_cli.py", os.environ, home)


class LaterHermes(_Remote):
    """A stand-in for releases after 0.19.0. `ask` takes the actions of programs/later_hermes.py."""

    def __init__(self, database):
        super().__init__(sys.executable, "later_hermes.py", os.environ, database)
        self.ask("sweeps")  # It answers once it has added its columns.

    def wait_for_sweeps(self, count=2):
        enough = self.ask("sweeps") + count
        wait_for(lambda: self.ask("sweeps") >= enough, timeout=2 * count + 60)


class Hermes(_Remote):
    """`run` and `json` take what follows `hermes kanban`; `ask` takes the actions of programs/inside_hermes.py."""

    def __init__(self, home, **env):
        assert (_BIN / "hermes").exists(), "Hermes is not installed. Run `make test TIER=hermes`."
        self.home, self.user_folder = home, home.parent / "user"
        self.user_folder.mkdir(exist_ok=True)
        self.env = {"PATH": f"{_BIN}:{os.defpath}", "HOME": str(self.user_folder), "HERMES_HOME": str(home), **env}
        super().__init__(_BIN / "python", "inside_hermes.py", self.env)

    def typed(self, *words):
        """Run the `hermes kanban` executable itself, and return what it prints."""
        command = [_BIN / "hermes", "kanban", *words]
        done = subprocess.run(command, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add_profile(self, name=PROFILE):
        (self.home / "profiles" / name).mkdir(parents=True)
