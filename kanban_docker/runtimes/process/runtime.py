"""The runtime protocol on host processes."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Literal

import psutil

from kanban_docker.home import BoardPaths
from kanban_docker.lanes.loader import PLUGIN_GROUP
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes import output_file
from kanban_docker.runtimes.process import tree
from kanban_docker.runtimes.process.records import Records
from kanban_docker.runtimes.protocol import (
    CannotStart,
    Launch,
    Observer,
    Output,
    OutputPart,
    Progress,
    RunFolder,
    Runtime,
    Usage,
    Worker,
    path_variables,
)
from kanban_docker.workspaces.untrusted import remove_tree

SpawnFn = Callable[..., int | None]
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "HERMES_HOME")
_INHERITED_TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_HERMES_PROMPT = (
    "You are the worker on kanban card {id}. Call kanban_show to read it, and do the work in the current "
    "folder. End with exactly one of kanban_complete or kanban_block: an answer without either counts as a crash."
)


class ProcessRuntime(Runtime):
    """Runs workers on the host. A lane that is a key of `spawn_fns` is started by that function, in this process."""

    def __init__(self, paths: BoardPaths, instance: str, spawn_fns: Mapping[str, SpawnFn]) -> None:
        self._paths = paths
        self._instance = instance
        self._spawn_fns = spawn_fns
        self._closed = False

    def is_ready(self, spec: RunSpec) -> bool:
        return not spec.runs_hermes or shutil.which("hermes", path=spec.env.get("PATH")) is not None

    def prepare(self, spec: RunSpec, progress: Progress) -> None:
        raise CannotStart("the lane has no command, so it runs `hermes`, which is not on PATH. Set one of them.")

    def start(self, launch: Launch, observer: Observer) -> Worker:
        if worker := self.inspect(launch.run_id):
            return worker
        records, environment = self._records(launch.run_id), self._environment(launch)
        records.folder.mkdir(exist_ok=True)
        orders = {
            "folder": str(records.folder),
            "instance": self._instance,
            "board": self._paths.slug,
            "workspace": str(launch.workspace),
            "workdir": str(launch.workspace / (launch.spec.workdir or "")),
            "environment": environment,
            "mark": environment[tree.MARK],
            "secrets": [*launch.spec.secrets, "KANBAN_TOKEN"],
            "max_log": launch.spec.max_log,
            **self._way_to_start(launch, environment),
        }
        keeper = [sys.executable, "-P", "-m", "kanban_docker.runtimes.process.keeper"]
        # The lane's PYTHONPATH and the like are for its worker; the keeper runs on our Python, with our settings.
        own = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
        own |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        own |= {name: environment[name] for name in launch.spec.secrets} | {"PYTHONUNBUFFERED": "1"}
        with open(records.output, "ab") as output:
            subprocess.run(keeper, input=json.dumps(orders).encode(), env=own, stdout=output, stderr=output)
        if worker := self.inspect(launch.run_id):
            return worker
        raise CannotStart(f"the process did not start: {records.output.read_text(errors='replace')[-500:]}")

    def list_workers(self) -> dict[int, bool]:
        run_ids = (int(path.parents[1].name) for path in self._paths.runs.glob("*/process/keeper.json"))
        return {run_id: self._state(self._records(run_id)) == "alive" for run_id in run_ids}

    def inspect(self, run_id: int) -> Worker | None:
        records = self._records(run_id)
        if (keeper := records.read("keeper")) is None or self._is_copied(records):
            return None
        state, environment = self._state(records), {}
        identity = records.identity("keeper")
        with suppress(psutil.Error):
            environment = process.environ() if identity and (process := identity.find()) else {}
        code = (records.read("exit") or {}).get("code")
        return Worker(
            state,
            handle=str(identity.pid) if identity else None,
            started_at=keeper.get("started_at"),
            exit_code=code,
            problem="the process ended" if state == "exited" and code is None else None,
            environment=environment,
            lock=keeper.get("mark"),
        )

    def output(self, run_id: int, part: OutputPart) -> Output:
        path = self._records(run_id).output
        return output_file.read(path, part, lambda: path.exists() and not self._closed)

    def usage(self, run_id: int) -> Usage | None:
        processes, cpu, memory = self._worker_processes(self._records(run_id)), 0.0, 0
        for process in processes:
            with suppress(psutil.Error):
                process.cpu_percent()
        time.sleep(0.5)
        for process in processes:
            with suppress(psutil.Error):
                cpu, memory = cpu + process.cpu_percent(), memory + process.memory_info().rss
        return Usage(cpu, memory) if processes else None

    def stop(self, run_id: int, *, force: bool) -> None:
        records = self._records(run_id)
        # The keeper stays to record the status, unless it is itself stuck in a plugin's spawn_fn.
        is_stuck = force and not records.read("worker")
        tree.signal_all(self._members(records) if is_stuck else self._worker_processes(records), force=force)

    def remove(self, run_id: int) -> None:
        records = self._records(run_id)
        if records.read("exit") is None:
            tree.signal_all(self._members(records), force=True)
        elif not self._is_copied(records) and (keeper := records.identity("keeper")) and (process := keeper.find()):
            tree.signal_all([process], force=True)  # A plugin's threads may hold it.
        remove_tree(records.folder)

    def watch(self, changed: Callable[[int], None]) -> None:
        reported: set[int] = set()
        while not self._closed:
            ended = {int(path.parents[1].name) for path in self._paths.runs.glob("*/process/exit.json")}
            for run_id in ended - reported:
                changed(run_id)
            reported = ended
            time.sleep(0.05)

    def close(self) -> None:
        self._closed = True

    def _records(self, run_id: int) -> Records:
        return Records(RunFolder.of(self._paths, run_id).root / "process")

    def _is_copied(self, records: Records) -> bool:
        """Whether the records came with a copy of another home, whose processes are not ours to watch or stop."""
        return bool((records.read("keeper") or {}).get("instance", self._instance) != self._instance)

    def _state(self, records: Records) -> Literal["alive", "exited", "unseen"]:
        keeper = records.identity("keeper")
        is_kept = bool(keeper and keeper.find())
        if records.read("exit") is not None or self._is_copied(records):
            return "exited"
        if (records.read("worker") or {}).get("unseen"):
            # With no PID, what is found here can still be held to its limits. Finding nothing proves nothing.
            is_spooling = is_kept and records.read("spooled") is None
            return "alive" if is_spooling or self._worker_processes(records) else "unseen"
        return "alive" if is_kept or self._members(records) else "exited"

    def _members(self, records: Records) -> set[psutil.Process]:
        mark = (records.read("keeper") or {}).get("mark")
        if not mark or self._is_copied(records):
            return set()
        return tree.members(filter(None, map(records.identity, ("keeper", "worker"))), mark)

    def _worker_processes(self, records: Records) -> set[psutil.Process]:
        """The run's processes, without its keeper."""
        keeper = records.identity("keeper")
        return {process for process in self._members(records) if not keeper or process.pid != keeper.pid}

    def _environment(self, launch: Launch) -> dict[str, str]:
        folder = RunFolder.of(self._paths, launch.run_id)
        variables = {
            **{name: os.environ[name] for name in (*_INHERITED, *_INHERITED_TRUST) if name in os.environ},
            "PYTHONUNBUFFERED": "1",
            "KANBAN_HOME": str(self._paths.home),
            "HERMES_KANBAN_HOME": str(self._paths.home),
            **launch.variables,
            **path_variables(
                workspace=launch.workspace,
                root=self._paths.workspaces,
                database=self._paths.database,
                inputs=folder.inputs,
                result=folder.result,
                socket=self._paths.socket,
            ),
        }
        return {**variables, "PATH": f"{self._paths.shared / 'bin'}:{variables.get('PATH', os.defpath)}"}

    def _way_to_start(self, launch: Launch, environment: dict[str, str]) -> dict[str, Any]:
        spec, card, name = launch.spec, launch.card, environment["HERMES_PROFILE"]
        if environment["KANBAN_ROLE"] != "check" and (spawn_fn := self._spawn_fns.get(name)):
            try:
                task = SimpleNamespace(**card.to_json(), env=environment)
                return {"pid": int(spawn_fn(task, str(launch.workspace), board=self._paths.slug) or 0)}
            except Exception as error:
                raise CannotStart(f"spawn_fn raised {error!r}") from error
        if spec.kind.is_plugin:
            return {"group": PLUGIN_GROUP, "plugin": spec.runtime, "task": card.to_json()}
        if spec.command is None:
            skills = [word for skill in card.to_json()["skills"] for word in ("--skills", skill)]
            options = ["-p", spec.profile or name, "--cli", "--accept-hooks", *skills]
            # Without -Q, Hermes exits 0 when its model refuses it.
            return {"command": ["hermes", *options, "chat", "-Q", "-q", _HERMES_PROMPT.format(id=card.id)]}
        program, *arguments = spec.command
        beside_lanes_file = self._paths.home / os.path.expanduser(program)
        is_there = "/" in program and beside_lanes_file.is_file()
        return {"command": [str(beside_lanes_file) if is_there else program, *arguments]}
