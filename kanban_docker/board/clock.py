"""Keeps leases, time limits and backoff true when the wall clock jumps or the machine sleeps."""

import os
import time
from functools import cache
from pathlib import Path

from kanban_docker.board.store import Board

_SMALLEST_JUMP = 2.0


@cache
def _boot() -> str:
    """An id of the span in which the monotonic clock keeps its meaning: this boot, or else this process."""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text().strip() if boot_id.exists() else os.urandom(8).hex()


def absorb_jump(board: Board) -> None:
    """If the wall clock has jumped since the last call, shift the stored deadlines by as much."""
    offset, known = board.clock() - time.monotonic(), board.meta("clock") or {}
    jump = offset - known["offset"] if known.get("boot") == _boot() else None
    if jump is not None and abs(jump) < _SMALLEST_JUMP:
        return
    with board.write():
        if jump:
            moments = ("lease_expires", "started_at", "verdict_at", "stop_at")
            board.execute(
                f"UPDATE kd_runs SET {', '.join(f'{name} = {name} + ?1' for name in moments)} WHERE active", jump
            )
            board.execute("UPDATE kd_cards SET not_before = not_before + ? WHERE not_before > 0", jump)
        board.set_meta("clock", {"boot": _boot(), "offset": offset})
