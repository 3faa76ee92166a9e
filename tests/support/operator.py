import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import docker
import tomlkit

from kanban_docker.board import cards, claims, creation, details, identity, wakeup
from kanban_docker.board.store import Board
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.registry import Runtimes
from tests.support.waiting import wait_for

SH_IMAGE = "kanban-docker-test-sh"
# Lanes that run a card's body: on an image with only sh, and on the built-in one, which has python3.
SCRIPT = {"command": 'exec sh -e "$KANBAN_BODY"', "on_success": "complete"}
SH = {**SCRIPT, "image": SH_IMAGE}
# Holds a worker until the test calls `Operator.release`.
HOLD = "touch holding; until [ -e go ]; do sleep 0.05; done\n"


class Operator:
    def __init__(self, home):
        self.home = home
        self.paths = BoardPaths(home)
        self.board = Board(self.paths)
        self.env = dict(os.environ)
        self.prefix = []
        self.engine = None
        self.live_workspace = self.workspace  # Where a running worker has it
        self.processes = []
        self.dispatcher_log = home.parent / f"{home.name}-dispatcher.log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.communicate()
        for container in self.containers() if self.engine else ():
            with suppress(docker.errors.APIError):
                self.engine.api.remove_container(container["Id"], force=True, v=True)
        for folder in self.paths.overlays.glob("kanban-*") if self.engine else ():
            with suppress(docker.errors.APIError):
                self.engine.api.remove_volume(folder.name)
        on_host = Runtimes(self.board)["process"]
        for run_id in on_host.list_workers():
            on_host.stop(run_id, force=True)
        self.board.close()
        assert not re.search(r"Traceback|\wWarning: ", self.said()), self.said()

    def configure(self, dispatcher=None, **lanes):
        # The grace also starts at a verdict, and on a busy machine a worker may need seconds to exit after that.
        settings = {"retry_delay": "50ms", "stop_grace": "15s", "max_running": 8, **(dispatcher or {})}
        self.write_lanes(tomlkit.dumps({"dispatcher": settings, "lanes": lanes or {"sh": SH, "py": SCRIPT}}))

    def write_lanes(self, text):
        (self.home / "lanes.next").write_text(text)
        (self.home / "lanes.next").replace(self.home / "lanes.toml")

    def stop_being_root(self):
        """Run later commands as an ordinary user, who is given the folder around the home. Return that user's id."""
        if uid := os.geteuid():
            return uid
        uid, around = 4321, self.home.parent
        # The interpreter may live in root's home, so reading anywhere is allowed; writing is as for any user.
        socket_group = os.stat(self.engine.api._custom_adapter.socket_path).st_gid
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        self.prefix = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={socket_group}", *reading]
        self.env["HOME"] = str(around)
        for folder in around.parents[:3]:
            folder.chmod(folder.stat().st_mode | 0o011)
        assert self.label
        subprocess.run(["chown", "-R", f"{uid}:{uid}", around], check=True)
        return uid

    def command(self, *words):
        return [*self.prefix, sys.executable, "-m", "kanban_docker", "--home", str(self.home), *map(str, words)]

    def run(self, *words, status=0, **options):
        """Run the CLI. `status=None` accepts any."""
        options = {
            "env": self.env,
            "timeout": 150,
            **({} if "input" in options else {"stdin": subprocess.DEVNULL}),
            **options,
        }
        done = subprocess.run(self.command(*words), capture_output=True, text=True, **options)
        assert status in (None, done.returncode), f"{words}: {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def refused(self, *words, **options):
        """Run a command that must fail, and return its message."""
        done = self.run(*words, status=None, **options)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def start(self, *words, **options):
        process = subprocess.Popen(self.command(*words), env=self.env, stdin=subprocess.DEVNULL, **options)
        self.processes.append(process)
        return process

    def serve(self, *words):
        with open(self.dispatcher_log, "a") as log:
            before = self.said().count("serving board")
            process = self.start("serve", *words, stdout=log, stderr=log)
        wait_for(lambda: self.said().count("serving board") > before or process.poll() is not None, self.said)
        assert process.poll() in (None, 0), self.said()
        return process

    def kill(self, process, number=signal.SIGKILL):
        process.send_signal(number)
        process.wait(30)
        wait_for(lambda: not wakeup.is_served(self.paths))

    def drain(self):
        assert self.serve("--until-idle").wait(150) == 0, self.said()

    def said(self):
        return self.dispatcher_log.read_text() if self.dispatcher_log.exists() else ""

    def add(self, body="true", lane="sh", **fields):
        """Make a card directly, which is quicker than through the CLI."""
        return creation.create(self.board, creation.NewCard(fields.pop("title", "a card"), body, lane, **fields)).id

    def card(self, task_id):
        return cards.get(self.board, task_id)

    def whole(self, task_id):
        return details.read(self.board, task_id)

    def runs(self, task_id):
        return self.whole(task_id).runs

    def outcomes(self, task_id):
        return [run.outcome for run in self.runs(task_id)]

    def kinds(self, task_id):
        return [event.kind for event in self.whole(task_id).events]

    def log(self, task_id):
        path = self.paths.log(task_id)
        return path.read_text(errors="replace") if path.exists() else ""

    def workspace(self, task_id):
        return self.paths.workspaces / task_id

    def describe(self, task_id):
        return f"{self.whole(task_id)}\n{self.log(task_id)[-2000:]}\n{self.said()[-2000:]}"

    def wait_status(self, task_id, status):
        wait_for(lambda: self.card(task_id).status == status, lambda: self.describe(task_id))
        return self.card(task_id)

    def wait_why(self, task_id, code):
        wait_for(lambda: self.json("why", task_id)["code"] == code, lambda: self.json("why", task_id))
        return self.json("why", task_id)

    def wait_holding(self, task_id):
        """Wait for a worker to reach HOLD, and return its claim."""

        def started():
            claim = claims.active_on(self.board, task_id)
            return claim and claim.handle and (self.live_workspace(task_id) / "holding").exists() and claim

        return wait_for(started, lambda: self.describe(task_id))

    def release(self, task_id):
        claim = claims.active_on(self.board, task_id)
        if claim and any(self.paths.overlays.glob(f"*-{claim.run_id}-*")):  # An overlay misses what the host writes.
            self.engine.api.exec_start(self.engine.api.exec_create(claim.handle, ["touch", "go"]))
        else:
            (self.live_workspace(task_id) / "go").touch()

    def backdate(self, task_id, moment, seconds):
        """Wait for a moment of the card's run, and move it back. A short limit would race the worker instead."""

        def reached():
            claim = claims.active_on(self.board, task_id)
            return claim and getattr(claim, moment) and claim

        claim = wait_for(reached, lambda: self.describe(task_id))
        claims.amend(self.board, claim.run_id, **{moment: getattr(claim, moment) - seconds})

    @property
    def label(self):
        return f"kanban-docker.instance={identity.instance(self.board)}"

    def containers(self, *, running=False):
        return self.engine.api.containers(all=not running, filters={"label": self.label})
