"""Finding a worker's processes again, without mistaking a reused PID for one of them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

MARK = "HERMES_KANBAN_CLAIM_LOCK"


class Identity(NamedTuple):
    pid: int
    born: float  # Since boot, which a change of the clock does not move.

    @classmethod
    def of(cls, pid: int) -> Identity | None:
        try:
            return cls(pid, psutil.Process(pid).create_time() - psutil.boot_time())
        except psutil.NoSuchProcess:
            return None

    def find(self) -> psutil.Process | None:
        """The process, if it is still the same one and still running."""
        with suppress(psutil.NoSuchProcess):
            process, now = psutil.Process(self.pid), Identity.of(self.pid)
            if now and abs(now.born - self.born) < 0.1 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


def members(roots: Iterable[Identity], mark: str) -> set[psutil.Process]:
    """The roots, every process that inherited the run's mark (daemons too), and all their descendants."""
    found = {process for root in roots if (process := root.find())}
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                children.setdefault(process.ppid(), []).append(process)
                if process.environ().get(MARK) == mark:
                    found.add(process)
    pending = list(found)
    while pending:
        descendants = set(children.get(pending.pop().pid, ())) - found
        found |= descendants
        pending += descendants
    return found


def signal_all(processes: Iterable[psutil.Process], *, force: bool) -> None:
    for process in processes:
        with suppress(psutil.Error):
            if force:
                process.kill()
            else:
                process.terminate()
