"""The first process of a Swarm job. It fetches a run, confines and watches its worker, and sends back what that made.

It is root so that the worker can neither stop it nor read its token.
"""

from __future__ import annotations

import hashlib
import http.client
import json
import os
import shutil
import signal
import stat
import subprocess
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import IO, Any
from urllib.parse import urlencode

from . import archive, confinement, relay, spool
from .node_cache import NodeCache
from .toolbox import SHARED

TOKEN_FILE = "/run/secrets/job"
PLACE_VARIABLE = "KANBAN_PLACE"
LARGEST_REPORT = 2**20
LARGEST_RESULT = 8 * 2**20 + 1  # Just enough for the board to see that one is too large
_SPOOL = "/kanban/spool"
_FROM_PARCELS = f"{_SPOOL}/from-parcels"  # On disk, since the job's memory is the worker's


class Board(http.client.HTTPConnection):
    """One for each thread."""

    def __init__(self, timeout: float) -> None:
        super().__init__("board", timeout=timeout, blocksize=relay.CHUNK)
        with open(TOKEN_FILE) as token:
            self._headers = {"Authorization": f"Bearer {token.read()}"}

    def connect(self) -> None:
        self.sock = relay.connect(f"{SHARED}/job.sock")
        self.sock.settimeout(self.timeout)

    def call(self, path: str, body: bytes | IO[bytes] = b"", save_to: IO[bytes] | None = None, **query: Any) -> Any:
        """Tries for as long as it takes. If the board has given the run up, the whole container ends here."""
        while True:
            size = len(body) if isinstance(body, bytes) else body.seek(0, os.SEEK_END) + body.seek(0)
            headers = {**self._headers, "Content-Length": str(size)}
            # Not every OSError: our own disk may be what is full.
            with suppress(ConnectionError, TimeoutError, FileNotFoundError, http.client.HTTPException):
                self.request("POST", f"/{path}?{urlencode(query)}", body, headers)
                reply = self.getresponse()
                if 400 <= reply.status < 500:
                    os._exit(0)
                if reply.status != 200:
                    time.sleep(2)
                elif not save_to:
                    return json.loads(reply.read())
                else:
                    save_to.truncate(save_to.seek(0))
                    shutil.copyfileobj(reply, save_to)
                    if not reply.length:  # Or it was cut short.
                        return None
            self.close()
            time.sleep(0.25)


class Reporter:
    """Sends the output and the result file as they grow, and hears whether the worker must stop."""

    def __init__(self, order: dict[str, Any]) -> None:
        self.worker: int | None = None
        self.phase = "arriving"
        self._order, self._board, self._turn = order, Board(10), threading.Lock()
        self._log = os.open(f"{_SPOOL}/log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._sent, self._sent_result, self._sent_signal = 0, hashlib.sha256().digest(), None
        self._interrupted_at = None

    def record(self, output: int) -> None:
        """Spool the worker's output. Past the log's cap, only its ending is kept."""
        for chunk in spool.keep_ends(iter(lambda: os.read(output, relay.CHUNK), b""), self._order["log_size"]):
            self.write(chunk)

    def write(self, content: bytes) -> None:
        with suppress(OSError):  # A full disk must not hold the worker up.
            os.write(self._log, content)

    def keep_reporting(self) -> None:
        while True:
            time.sleep(self.report())

    def report(self) -> float:
        """Return the seconds until the next report is due."""
        with self._turn:
            if (digest := hashlib.sha256(result := self._result()).digest()) != self._sent_result:
                self._board.call("result", result)
                self._sent_result = digest
            while True:
                chunk = os.pread(self._log, LARGEST_REPORT, self._sent)
                reply = self._board.call("report", chunk, offset=self._sent, phase=self.phase)
                self._sent = reply["offset"]
                if worker := self.worker:
                    self._pass_on_signals(worker, reply)
                if len(chunk) < LARGEST_REPORT:
                    return float(reply["pause"])

    def _pass_on_signals(self, worker: int, reply: dict[str, Any]) -> None:
        """Each reply repeats what the board has asked for, so only a change counts."""
        with suppress(ProcessLookupError):
            if reply["signal"] not in (None, self._sent_signal):
                self._sent_signal = reply["signal"]
                os.kill(worker, signal.Signals[reply["signal"]])
            if reply["interrupted_at"] not in (None, self._interrupted_at):
                self._interrupted_at = reply["interrupted_at"]
                os.kill(worker, signal.SIGUSR1)

    def _result(self) -> bytes:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError), open(self._order["result"], "rb", opener=lambda path, _: os.open(path, flags)) as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return file.read(LARGEST_RESULT)
        return b""


def _move_in(board: Board, order: dict[str, Any]) -> None:
    owner = order["uid"], order["uid"]
    with tempfile.TemporaryFile(dir=_SPOOL) as payload:
        board.call("payload", save_to=payload)
        payload.seek(0)
        archive.unpack(payload, "/", owner, order["volumes"])
    _add_parcels(board, order)
    for path in order["writable"]:
        os.makedirs(path, exist_ok=True)
        os.chown(path, *owner)
    for link, target in order["links"].items():
        os.symlink(target, link)
    relay.start(order["relay"], order["environment"].get("HTTP_PROXY", ""))


def _add_parcels(board: Board, order: dict[str, Any]) -> None:
    """Unpack the run's parcels, fetching those that the node lacks, and note each file that they add."""
    cache = NodeCache()
    cache.close_to_all_but(order["link_uid"])
    with open(_FROM_PARCELS, "w") as added:
        for name, folder in order["parcels"]:
            with cache.open(name, partial(board.call, "parcel", b"", name=name)) as parcel:
                for path in archive.unpack_beneath(parcel, folder, (order["uid"], order["uid"])):
                    print(json.dumps([path, _identity(path)]), file=added)


def _identity(path: str) -> list[int] | None:
    """What changes if a file is written to or replaced."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_ctime_ns, status.st_mtime_ns]


def _pack_workspace(target: IO[bytes], workspace: str) -> None:
    """Leave out what came in a parcel and has not changed, since the board has that."""
    with open(_FROM_PARCELS) as added:
        kept = (path for path, identity in map(json.loads, added) if _identity(path) == identity)
        known = {f"workspace/{os.path.relpath(path, workspace)}" for path in kept}
    archive.pack(target, [archive.Part(workspace, "workspace")], known)


def _work(order: dict[str, Any], reporter: Reporter) -> int:
    """Run the worker, and return its exit status as an engine would give it."""
    reading, writing = os.pipe()
    os.fchown(writing, order["uid"], order["uid"])  # So that it can open /dev/stdout.
    recorder = threading.Thread(target=reporter.record, args=(reading,))
    recorder.start()
    try:
        confinement.set_oom_preference(1000)  # The worker inherits it, and so is killed before we are.
        worker = subprocess.Popen(
            order["command"],
            cwd=order.get("workdir", order["workspace"]),
            env=order["environment"],
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            user=order["uid"],
            group=order["uid"],
            extra_groups=[],
            start_new_session=True,
        )
    except OSError as error:
        reporter.write(f"cannot run {order['command'][0]}: {error.strerror}\n".encode())
        return 127 if isinstance(error, FileNotFoundError) else 126
    finally:
        confinement.set_oom_preference(0)
        os.close(writing)
    reporter.worker, reporter.phase = worker.pid, "working"
    while (ended := os.wait())[0] != worker.pid:  # Orphans are ours to reap.
        pass
    reporter.worker = None
    confinement.kill_all_others()
    recorder.join()
    return os.WEXITSTATUS(ended[1]) if os.WIFEXITED(ended[1]) else 128 + os.WTERMSIG(ended[1])


def _return_session(board: Board, folder: str) -> None:
    """Send back an agent's conversation. An empty body says that it cannot be kept."""
    with tempfile.TemporaryFile(dir=_SPOOL) as session:
        try:
            archive.pack_session(session, folder)
        except (OSError, archive.Unfit):
            session.truncate(0)
        board.close()  # It has been idle for as long as the worker ran.
        board.call("session", session)


def _run() -> None:
    os.mkdir(_SPOOL, 0o700)
    board = Board(600)
    ending: dict[str, Any] = {}
    task, node, hostname = os.environ[PLACE_VARIABLE].split(" ", 2)
    order = Board(10).call("take", task=task, node=node, hostname=hostname)
    reporter = Reporter(order)
    threading.Thread(target=reporter.keep_reporting).start()
    with tempfile.TemporaryFile(dir=_SPOOL) as workspace:
        try:
            confinement.cut_network()
            _move_in(board, order)
            confinement.bar_privileges()
            ending = {"status": _work(order, reporter), "out_of_memory": int(confinement.ran_out_of_memory())}
            reporter.phase = "leaving"
            reporter.report()
            if order["session"]:
                _return_session(board, order["session"])
            if order["returns_workspace"]:
                _pack_workspace(workspace, order["workspace"])
        except (OSError, archive.Unfit) as error:
            ending["problem"] = str(error)[:1000]
        board.close()  # It has been idle for as long as the worker ran.
        board.call("end", b"" if "problem" in ending else workspace, **ending)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    try:
        _run()
    except BaseException:  # Or the other threads would go on reporting a run that nobody is seeing to.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
