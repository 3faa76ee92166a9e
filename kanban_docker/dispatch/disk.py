"""`min_free_disk`: noticing that a disk is nearly full, and stopping the run that is filling it."""

import logging
import math
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kanban_docker.board import claims
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch.background import Background
from kanban_docker.errors import Unavailable
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.lanes.settings import Settings
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.runtimes.registry import Runtimes
from kanban_docker.units import format_size
from kanban_docker.workspaces.untrusted import disk_usage

log = logging.getLogger(__name__)
_LOOK_EVERY = 0.25
_RESERVE = 2 * 2**20


class Space(NamedTuple):
    free: int
    minimum: int

    @classmethod
    def at(cls, folder: Path, settings: Settings) -> Space:
        usage = shutil.disk_usage(folder)
        return cls(usage.free, settings.min_free_of(usage.total))

    @property
    def is_low(self) -> bool:
        return self.free < self.minimum

    @property
    def reserve(self) -> int:
        """The size of the file that is deleted when a run has filled the disk, so that the board can record that."""
        return min(_RESERVE, self.minimum // 2)


def shortage(paths: BoardPaths, settings: Settings) -> str | None:
    """Why the board's disk has no room for another run, if that is so."""
    for folder in (paths.database.parent, paths.workspaces):
        if not folder.exists():
            continue
        space = Space.at(folder, settings)
        # Giving up the reserve makes no room for a run.
        if space.free < space.minimum + (0 if paths.disk_reserve.exists() else space.reserve):
            return (
                f"the disk of {folder} has less than {format_size(space.minimum)} free, so no run starts. "
                "Free some space, as with `kanban-docker gc`, or lower [dispatcher] min_free_disk."
            )
    return None


class Sample(NamedTuple):
    space: Space
    written: dict[int, int]  # By run: the bytes on disk in files that have changed since it began


def judge(baseline: Sample, now: Sample) -> tuple[int | None, Sample]:
    """Return the run to stop, if any, and the baseline for the next sample.

    Runs are to blame once they have together written a quarter of the minimum since the baseline, and most of
    the space that was lost. The one that wrote most is stopped, and the others start afresh.
    """
    growth = {run_id: max(size - baseline.written.get(run_id, 0), 0) for run_id, size in now.written.items()}
    total, lost = sum(growth.values()), baseline.space.free - now.space.free
    if not now.space.is_low or total < lost / 2:
        return None, now
    if total < now.space.minimum / 4:
        return None, baseline
    return max(growth, key=growth.__getitem__), now


class DiskGuard:
    """Watches the board's disk, and any other that holds an active run's workspace."""

    def __init__(self, board: Board, lanes: LiveConfig, runtimes: Runtimes) -> None:
        self.shortage: str | None = None
        self.jobs = Background(lambda: None)
        self._board, self._lanes, self._runtimes = board, lanes, runtimes
        self._adopted = {claim.run_id for claim in claims.active(board)}
        self._began: dict[int, float] = {}
        self._looked_at = -math.inf
        # Both by device
        self._baselines = {board.paths.root.stat().st_dev: Sample(self._space(board.paths.root), {})}
        self._sampled_at: dict[int, Space] = {}

    def check(self) -> None:
        """Bring `shortage` up to date."""
        before, self.shortage = self.shortage, shortage(self._board.paths, self._lanes.current.dispatcher)
        if self.shortage and not before:
            log.warning("%s", self.shortage)
        elif before and not self.shortage:
            log.info("the disk has room again")

    def watch(self, active: list[Claim]) -> None:
        """Look in the background for a run that is filling a disk."""
        local = [claim for claim in active if not kind_of(claim.runtime).is_outside]
        self._began = {claim.run_id: self._began.get(claim.run_id, claim.started_at or time.time()) for claim in local}
        if local and time.monotonic() - self._looked_at >= _LOOK_EVERY:
            self._looked_at, began = time.monotonic(), self._began
            self.jobs.start("disk", lambda: self._look(local, began))

    def watch_briefly(self, active: list[Claim]) -> None:
        """Watch for a second if the disk is low. This is for a single pass, which has no earlier sample."""
        self.check()
        if self.shortage and active:
            for pause in (1, 0):
                self.watch(active)
                self.jobs.wait()
                time.sleep(pause)

    def _space(self, folder: Path) -> Space:
        return Space.at(folder, self._lanes.current.dispatcher)

    def _look(self, active: list[Claim], began: dict[int, float]) -> None:
        by_device: dict[int, list[tuple[Claim, Path]]] = defaultdict(list)
        for claim in active:
            for folder in (RunFolder.of(self._board.paths, claim.run_id).root, Path(claim.workspace)):
                with suppress(OSError):  # It is not made yet, or is gone.
                    by_device[folder.stat().st_dev].append((claim, folder))
        for device, folders in by_device.items():
            with suppress(FileNotFoundError):  # The run has just ended.
                self._look_at_disk(device, folders, began)
        paths = self._board.paths
        if not paths.disk_reserve.exists() and not shortage(paths, self._lanes.current.dispatcher):
            with suppress(OSError):
                paths.disk_reserve.write_bytes(bytes(self._space(paths.root).reserve))

    def _look_at_disk(self, device: int, folders: list[tuple[Claim, Path]], began: dict[int, float]) -> None:
        space = self._space(folders[0][1])
        # Walking workspaces is slow, so it waits until the free space has moved, and further while there is plenty.
        step = max(space.minimum / 8, (space.free - space.minimum) / 4)
        baseline = self._baselines.setdefault(device, Sample(space, {}))
        last = self._sampled_at.get(device, baseline.space)
        is_unmeasured = any(claim.run_id in self._adopted for claim, _ in folders)
        if abs(space.free - last.free) < step and space.is_low == last.is_low and not (is_unmeasured and space.is_low):
            return
        written: dict[int, int] = defaultdict(int)
        seen: set[tuple[int, int]] = set()
        for claim, folder in folders:
            if not (claim.step and folder == Path(claim.workspace)):  # A step's is inside its run's folder.
                written[claim.run_id] += disk_usage(folder, seen, changed_since=began[claim.run_id] - 1)
        now = Sample(self._space(folders[0][1]), dict(written))
        if is_unmeasured:
            # Nobody saw when an adopted run wrote its files, so they count only if the loss of space shows them.
            lost = max(baseline.space.free - now.space.free, 0)
            baseline.written.update({run: max(written[run] - lost, 0) for run in self._adopted & set(written)})
            self._adopted -= set(written)
        culprit, baseline = judge(baseline, now)
        if culprit is not None:
            self._stop(claims.get(self._board, culprit), now)
        self._baselines[device], self._sampled_at[device] = baseline, now.space

    def _stop(self, claim: Claim, sample: Sample) -> None:
        """Kill a run at once, since a grace period is time enough to fill what is left."""
        if not claim.active or claim.stop_reason == "disk_full":
            return
        cause = (
            f"it was filling the disk: it wrote {format_size(sample.written[claim.run_id])}, and left less than "
            f"min_free_disk, {format_size(sample.space.minimum)}. Delete what it does not need from {claim.workspace}, "
            "or free other space."
        )
        log.warning("%s run %d is being stopped: %s", claim.task_id, claim.run_id, cause)
        record = partial(claims.amend, self._board, claim.run_id, stop_reason="disk_full", trouble=cause)
        try:
            record()
        except Unavailable:  # The disk is too full even for that.
            with self._board.write():  # Or the run could be collected as a crash before its cause is stored.
                self._kill_and_free_reserve(claim)
                record()
        else:
            self._kill_and_free_reserve(claim)

    def _kill_and_free_reserve(self, claim: Claim) -> None:
        self._runtimes[claim.runtime].stop(claim.run_id, force=True)
        self._board.paths.disk_reserve.unlink(missing_ok=True)
