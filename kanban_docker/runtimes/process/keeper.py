"""The parent of one host worker. It outlives the dispatcher, and keeps the worker's output and exit status.

Run as a program, with its orders as JSON on stdin. Plugins are loaded here, away from the board.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kanban_docker.guest import spool
from kanban_docker.masking import Masker
from kanban_docker.runtimes.process import tree
from kanban_docker.runtimes.process.records import Records
from kanban_docker.runtimes.process.tree import Identity

_NOT_EXECUTABLE, _CANNOT_START = 126, 127
_PR_SET_CHILD_SUBREAPER = 36


def _spool(source: int, target: Path, masker: Masker, limit: int) -> None:
    """Keep the start and the end of the output."""
    masked = masker.stream(iter(lambda: os.read(source, 65536), b""))
    with open(target, "ab", buffering=0) as file:
        for chunk in spool.keep_ends(masked, limit + spool.TAIL_BYTES):
            with suppress(OSError):  # A full disk must not hold the worker up.
                file.write(chunk)


def _spawn(orders: dict[str, Any]) -> int | None:
    if "pid" in orders:
        return int(orders["pid"]) if orders["pid"] else None
    if "command" in orders:
        return subprocess.Popen(orders["command"], cwd=orders["workdir"]).pid
    from importlib.metadata import entry_points

    spawn_fn = entry_points(group=orders["group"])[orders["plugin"]].load()
    os.chdir(orders["workdir"])
    task = SimpleNamespace(**orders["task"], env=dict(os.environ))
    pid = spawn_fn(task, orders["workspace"], board=orders["board"])
    return int(pid) if pid else None


def _wait(pid: int, identity: Identity | None) -> int | None:
    try:
        ended, status = os.waitpid(pid, os.WNOHANG)
        while ended != pid:  # Orphans that we adopted are collected on the way.
            ended, status = os.wait()
    except ChildProcessError:  # Someone else's child, whose status only they can have.
        while identity and identity.find():
            time.sleep(0.1)
        return None
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _run(orders: dict[str, Any], records: Records, me: Identity) -> dict[str, Any] | None:
    """Start the worker and wait for it. Return how it ended, or None if there is no process to watch."""
    # A dropped Popen collects its child's exit status, which we need. So keep them all.
    subprocess.Popen.__del__ = lambda self: None  # type: ignore[method-assign]
    try:
        pid = _spawn(orders)
    except Exception as error:
        print(error if "command" in orders else traceback.format_exc(), file=sys.stderr)
        return {"code": _NOT_EXECUTABLE if isinstance(error, PermissionError) else _CANNOT_START}
    records.write("worker", process=Identity.of(pid) if pid else None, unseen=pid is None)
    if pid is None:
        return None
    code = _wait(pid, records.identity("worker"))
    for _ in range(50):
        if not (left := [process for process in tree.members([me], orders["mark"]) if process.pid != me.pid]):
            break
        tree.signal_all(left, force=True)
        time.sleep(0.01)
    return {"code": code}


def _detach(records: Records, mark: str, instance: str) -> Identity | None:
    """Leave the caller's process tree. It returns once a keeper is on record; a second one gives way."""
    recorded, recording = os.pipe()
    if os.fork():
        os.close(recording)
        os.read(recorded, 1)
        os._exit(0)
    os.setsid()
    if sys.platform == "linux":  # Adopt orphans: a daemon that clears its environment could not be found otherwise.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    me = Identity.of(os.getpid())
    is_first = records.write("keeper", process=me, mark=mark, instance=instance, started_at=time.time())
    os.close(recording)
    return me if is_first else None


def main() -> None:
    orders = json.load(sys.stdin)
    records = Records(Path(orders["folder"]))
    os.environ.clear()
    os.environ.update(orders["environment"])
    if not (me := _detach(records, orders["mark"], orders["instance"])):
        return
    masker = Masker(os.environ.get(name, "") for name in orders["secrets"])
    source, sink = os.pipe()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(sink, stream.fileno())
    os.close(sink)
    spooler = threading.Thread(target=_spool, args=(source, records.output, masker, orders["max_log"]), daemon=True)
    spooler.start()

    ending = _run(orders, records, me)

    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    spooler.join(timeout=2 if ending else None)
    if ending:
        # Once we are gone, a dispatcher that lacks the secrets would have no way to learn them.
        if (result := Path(os.environ["KANBAN_RESULT"])).is_file() and not result.is_symlink():
            result.write_bytes(masker.data(result.read_bytes()))
        records.write("exit", **ending)
    else:
        records.write("spooled")


if __name__ == "__main__":
    main()
