"""Turns the output of a pull, a push or a build into a few lines that say how far it has come."""

import re
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from kanban_docker.plain_text import clean
from kanban_docker.runtimes.docker.engine import Refused
from kanban_docker.runtimes.protocol import Progress
from kanban_docker.units import format_size

_LINES_KEPT = 15
_LONGEST_LINE = 500
_LONGEST_STEP = 60
_BYTES_EVERY = 2.0
_STEPS = (
    re.compile(r"#\d+ \[(?:(?P<stage>\S+) +)? *(?P<number>\d+)/(?P<total>\d+)\] (?P<text>.*)"),  # BuildKit
    re.compile(r"(?i)(?P<stage>)(?:\[\d+/\d+\] )?step (?P<number>\d+)/(?P<total>\d+) ?: (?P<text>.*)"),
)
_BUILDKIT_DOWNLOAD = re.compile(r"#\d+ (sha256:\w+) ([\d.]+)([kMG]?)B / ([\d.]+)([kMG]?)B")
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}
_BOOKKEEPING = re.compile(r"-+>|-+$|Removing intermediate container|#\d+ (DONE|CACHED)|View build details")


class Tracker:
    """Follows one pull, push or build. It keeps the last of the output, to show if that fails."""

    def __init__(self, doing: str, progress: Progress) -> None:
        self._doing, self._progress = doing, progress
        self._recent: deque[str] = deque(maxlen=_LINES_KEPT)
        self._steps: set[str] = set()
        self._layers: dict[str, tuple[int, int]] = {}  # Bytes done, and in all
        self._reported_at = time.monotonic()
        progress(doing)

    def follow(self, stream: Iterable[Mapping[str, Any]]) -> None:
        """Read the engine's updates to their end. Raises Refused for a failure, which comes with status 200."""
        for update in stream:
            if failure := update.get("error") or (update.get("errorDetail") or {}).get("message"):
                raise Refused(500, failure.strip())
            for line in update.get("stream", "").splitlines():
                self.add_line(line)
            layer, status, detail = update.get("id", ""), update.get("status"), update.get("progressDetail") or {}
            if status in ("Downloading", "Pushing") and detail.get("total"):
                self._add_bytes(layer, detail.get("current", 0), detail["total"])
            elif status in ("Download complete", "Pushed") and layer in self._layers:
                self._add_bytes(layer, self._layers[layer][1], self._layers[layer][1])

    def add_line(self, line: str) -> None:
        line = " ".join(clean(line).split())[:_LONGEST_LINE]
        if download := _BUILDKIT_DOWNLOAD.match(line):
            layer, done, done_unit, total, total_unit = download.groups()
            self._add_bytes(layer, int(float(done) * _UNITS[done_unit]), int(float(total) * _UNITS[total_unit]))
        elif line and not _BOOKKEEPING.match(line):
            self._recent.append(line)
            if step := _STEPS[0].match(line) or _STEPS[1].match(line):
                self._add_step(step)

    def last_output(self) -> str:
        return "".join(f"\n  {line}" for line in self._recent)

    def _add_step(self, step: re.Match[str]) -> None:
        if step[0] in self._steps or step["text"].startswith("LABEL"):  # BuildKit names a step whenever it resumes.
            return
        self._steps.add(step[0])
        text = step["text"] if len(step["text"]) <= _LONGEST_STEP else f"{step['text'][: _LONGEST_STEP - 1]}…"
        stage = f" in {step['stage']}" if step["stage"] else ""
        self._progress(f"{self._doing}: step {step['number']} of {step['total']}{stage}, {text}")

    def _add_bytes(self, layer: str, done: int, total: int) -> None:
        self._layers[layer] = min(done, total), total
        if time.monotonic() >= self._reported_at + _BYTES_EVERY:
            self._reported_at = time.monotonic()
            all_done, in_all = map(sum, zip(*self._layers.values(), strict=True))
            self._progress(f"{self._doing}: {format_size(all_done)} of {format_size(in_all)}")
