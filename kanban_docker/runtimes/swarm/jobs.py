"""What the board knows of each job. Swarm places it; all else comes from its own reports."""

import errno
import hmac
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kanban_docker import files
from kanban_docker.errors import KanbanError
from kanban_docker.guest import archive
from kanban_docker.guest.spool import TAIL_BYTES
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.protocol import LOCK_VARIABLE, Output, RunFolder, Worker
from kanban_docker.runtimes.swarm.parcels import Parcel
from kanban_docker.workspaces import owner
from kanban_docker.workspaces.untrusted import remove_tree

_REPORTS_A_SECOND = 100
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 4.0  # The server drops a connection that is idle for 5 s.


class Over(KanbanError):
    """The board wants nothing more from this job."""


class Place(BaseModel):
    task: str
    node: str
    hostname: str


class Exit(BaseModel):
    status: int | None = None
    out_of_memory: bool = False
    problem: str | None = None  # Why its workspace has not come back


class Record(BaseModel):
    token: str
    order: dict[str, Any]
    workspace: Path
    image_id: str
    parcels: dict[str, list[archive.Part]] = {}
    place: Place | None = None
    started_at: float | None = None
    exit: Exit | None = None


class Job:
    """One run on the Swarm. It is on disk once a task has taken it; until then it dies with its dispatcher."""

    def __init__(self, folder: RunFolder, record: Record, changed: Callable[[], None]) -> None:
        self.record, self.heard_at = record, time.monotonic()
        self.signal: str | None = None
        self.interrupted_at: float | None = None
        self.phase, self.phase_began = "arriving", time.monotonic()
        self.root = folder.root / "job"
        self._folder, self._changed = folder, changed
        self._is_withdrawn = False
        self._news, self._returning = threading.Condition(), threading.Lock()

    @property
    def payload(self) -> Path:
        return self.root / "payload.tar"

    @property
    def is_running(self) -> bool:
        return bool(self.record.place) and not (self.record.exit or self._is_withdrawn)

    def worker(self) -> Worker | None:
        record, left = self.record, self.record.exit or Exit()
        if not record.place:
            return None
        return Worker(
            "exited" if record.exit else "alive",
            handle=record.place.task,
            image_id=record.image_id,
            started_at=record.started_at,
            exit_code=left.status,
            out_of_memory=left.out_of_memory,
            problem=left.problem,
            is_leaving=self.phase == "leaving",
            is_lost=bool(left.problem),
            environment=record.order["environment"],
            lock=record.order["environment"].get(LOCK_VARIABLE),
        )

    def take(self, place: Place) -> dict[str, Any]:
        """Give the run to a task, and return its order. Only the first to ask gets it, whatever others Swarm starts."""
        with self._news:
            if self._is_withdrawn or self.record.place not in (None, place):
                raise Over("another task has this run")
            if not self.record.place:
                self._store(place=place, started_at=time.time())
        return self.record.order

    def pack_parcel(self, name: str) -> Path:
        """Write one of the run's parcels to a file, which the caller removes. If that cannot be done, the run ends."""
        self.require_running()
        parts = self.record.parcels[name]
        with tempfile.NamedTemporaryFile(dir=self.root, suffix=".tar", delete=False) as file:
            try:
                archive.pack(file, parts)
            except (archive.Unfit, OSError) as error:
                self.end(Exit(problem=f"its history or dependencies cannot be sent to a node: {error}"))
                raise Over("the run has ended") from error
        return Path(file.name)

    def wait_until_taken(self, timeout: float) -> Place | None:
        with self._news:
            return self._news.wait_for(lambda: self.record.place, timeout)

    def wait_until_over(self, timeout: float) -> None:
        with self._news:
            self._news.wait_for(lambda: not self.is_running, timeout)

    def enter(self, phase: str) -> None:
        if phase != self.phase:
            self.phase, self.phase_began = phase, time.monotonic()
            self.payload.unlink(missing_ok=True)

    def withdraw(self) -> bool:
        """Take back the offer. Return False if a task has taken it after all."""
        with self._news:
            self._is_withdrawn = not self.record.place
            return self._is_withdrawn

    def append(self, offset: int, output: bytes) -> int:
        """Add output that starts at `offset`. Return how much of the output is here."""
        with self._news:
            self.require_running()
            with open(self.root / "log", "ab") as log:
                if output and offset == log.tell() and offset <= self.record.order["log_size"] + 3 * TAIL_BYTES:
                    log.write(output)
                    self._news.notify_all()
                return log.tell()

    def store_result(self, content: bytes) -> None:
        with self._news:
            self.require_running()
            files.replace(self._folder.result, content)

    def store_session(self, returned: Path) -> None:
        """Put the archive's session in the place of the one that the job was sent. If it has none, there is none."""
        staging = self.root / "returning"
        with self._returning:
            self.require_running()
            for folder in (staging, self._folder.session):
                remove_tree(folder)
            if not _unpack(returned, staging, "session"):
                (staging / "session").rename(self._folder.session)

    def come_back(self, left: Exit, returned: Path) -> None:
        """Put the archive's contents in the place of the workspace, unless the job is given up first."""
        if left.problem or not self.record.order["returns_workspace"]:
            return self.end(left)
        workspace = self.record.workspace
        staging = workspace.with_name(f"{workspace.name}.{self.record.token.partition('.')[0]}.returning")
        with self._returning, ExitStack() as stack:
            self.require_running()
            remove_tree(staging)
            stack.callback(remove_tree, staging)
            left.problem = _unpack(returned, staging, "workspace")
            with self._news:
                self.require_running()
                if not left.problem:
                    _swap(workspace, staging / "workspace", staging / "old")
                return self.end(left)

    def end(self, left: Exit) -> None:
        with self._news:
            if self.is_running:
                self._store(exit=left)
                self._changed()

    def discard(self) -> None:
        with self._news:
            self._is_withdrawn = True
            self._news.notify_all()
            (self.root / "record.json").unlink(missing_ok=True)

    def output(self, *, follow: bool, only_tail: bool) -> Output:
        with open(self.root / "log", "a+b") as log:
            log.seek(max(0, log.tell() - TAIL_BYTES) if only_tail else 0)
            if log.tell():
                log.readline()  # Half a line could hold half a secret, which would not be masked.
            while True:
                yield from iter(lambda: log.read(TAIL_BYTES), b"")
                with self._news:
                    if os.fstat(log.fileno()).st_size == log.tell():
                        if not (follow and self.is_running):
                            return
                        self._news.wait()

    def require_running(self) -> None:
        if not self.is_running:
            raise Over("the run has ended")

    def _store(self, **changes: Any) -> None:
        record = self.record.model_copy(update=changes)
        files.replace(self.root / "record.json", record.model_dump_json().encode(), 0o600)
        self.record = record
        self._news.notify_all()


def _unpack(source: Path, staging: Path, name: str) -> str | None:
    """Unpack an archive, and return what is wrong with it. Our own disk's errors are raised, so the job retries."""
    (staging / name).mkdir(parents=True)
    try:
        with open(source, "rb") as file:
            archive.unpack(file, str(staging), owner.worker_ids(), [name])
    except (archive.Unfit, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
        return str(error)
    return None


def _swap(place: Path, new: Path, old: Path) -> None:
    with suppress(FileNotFoundError):
        place.rename(old)
    try:
        new.rename(place)
    except OSError:
        old.rename(place)
        raise


class Jobs:
    def __init__(self, paths: BoardPaths) -> None:
        self.changed: Callable[[int], None] = lambda _: None
        self._paths, self._lock = paths, threading.Lock()
        self._known: dict[int, Job] = {}

    @property
    def pause(self) -> float:
        """Seconds between one job's reports. The more jobs there are, the less often each is heard."""
        return min(max(len(self._known) / _REPORTS_A_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def offer(
        self, run_id: int, order: dict[str, Any], workspace: Path, image_id: str, parcels: Iterable[Parcel] = ()
    ) -> Job:
        token, parts = f"{run_id}.{secrets.token_hex(20)}", {parcel.name: parcel.parts for parcel in parcels}
        record = Record(token=token, order=order, workspace=workspace, image_id=image_id, parcels=parts)
        with self._lock:
            job = self._add(run_id, record)
        job.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return job

    def find(self, run_id: int) -> Job | None:
        with self._lock:
            if run_id in self._known:
                return self._known[run_id]
            stored = RunFolder.of(self._paths, run_id).root / "job" / "record.json"
            try:
                return self._add(run_id, Record.model_validate_json(stored.read_bytes()))
            except FileNotFoundError, ValueError:  # The latter after a power cut: the job is then simply gone.
                return None

    def for_token(self, token: str) -> Job:
        run = token.partition(".")[0]
        job = self.find(int(run)) if token.isascii() and run.isdecimal() and len(run) < 19 else None
        if not (job and hmac.compare_digest(token, job.record.token)):
            raise Over("the board knows no such job")
        job.heard_at = time.monotonic()
        return job

    def known(self) -> dict[int, Job]:
        return self._known.copy()

    def discard(self, run_id: int) -> None:
        if job := self.find(run_id):
            job.discard()
            self._known.pop(run_id, None)

    def _add(self, run_id: int, record: Record) -> Job:
        job = self._known[run_id] = Job(RunFolder.of(self._paths, run_id), record, lambda: self.changed(run_id))
        return job
