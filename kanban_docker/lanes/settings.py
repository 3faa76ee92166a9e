"""The keys of lanes.toml's [dispatcher] table. The string under each is its entry in docs/lanes-reference.md."""

import os
from typing import NamedTuple

from pydantic import Field

from kanban_docker.board.endings import RetryPolicy
from kanban_docker.lanes.values import Count, Duration, HostPath, Size, Slots, Table
from kanban_docker.units import parse_size

DEFAULT_MEMORY = parse_size("2g")  # Of one worker
_DEFAULT_MIN_FREE = parse_size("2g")


class Machine(NamedTuple):
    """Where workers run."""

    cpus: int
    memory: int

    @property
    def slots(self) -> int:
        return max(1, min(2 * self.cpus, self.memory // DEFAULT_MEMORY))


def _default_max_running() -> int:
    return Machine(os.cpu_count() or 1, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")).slots


class Settings(Table):
    """[dispatcher]"""

    max_running: Slots = Field(default_factory=_default_max_running)
    """Runs at once on one board, checks and reviews included; 0 starts nothing. Relays, services and pull workers
    take no slot. By default, the lesser of 2 for each CPU and 1 for each 2 GiB, of this machine or of the
    engine's virtual machine."""
    failure_limit: Count = 2
    """Failures in a row that block a card. A card's `--max-retries` wins."""
    deferral_limit: Count = 10
    """Deferrals in a row that block a card. They are the endings that count as no failure."""
    retry_delay: Duration = 2
    """The first wait before a retry. It doubles, up to 5 minutes."""
    model_retry_time: Duration = 120
    """How long an agent's calls are tried again while its provider is overloaded or out of reach. Then its run
    ends, and its lane waits a while."""
    claim_ttl: Duration = 15 * 60
    """How long a claim lasts with no heartbeat. A worker seen alive keeps its claim."""
    stop_grace: Duration = 5
    """From a verdict to SIGTERM, and from SIGTERM to SIGKILL."""
    stranded_threshold: Duration = 30 * 60
    """`diagnostics` warns of a card ready for this long; error at twice that, critical at six times."""
    workspace_roots: list[HostPath] = []
    """Host folders that cards made by other programs, such as Hermes, may name."""
    max_cards_per_run: Slots = 50
    """Cards that one run may make."""
    max_depth: Slots = 3
    """Generations of cards made by workers."""
    max_failed_checks: Count = 3
    """Failed checks that block a card."""
    max_review_rounds: Count = 5
    """Requests for changes by reviewer lanes before a person is asked."""
    max_pull_request_rounds: Slots = 5
    """Times that a pull request's failed checks and reviews go back to the worker before the card is blocked."""
    pull_request_interval: Duration = 60
    """How often `serve` asks about open pull requests."""
    max_setup_cache: Size = parse_size("10g")
    """The size to which `gc` trims the setup cache."""
    min_free_disk: Size | None = None
    """With less free space than this, no run starts, and one that is filling the disk is stopped. By default, the
    lesser of 2 GiB and a tenth of the disk."""

    def slots_on(self, engine: Machine | None) -> int:
        """`max_running`. Its default also fits the engine, which may have only a part of this machine."""
        if engine is None or "max_running" in self.model_fields_set:
            return self.max_running
        return min(self.max_running, engine.slots)

    def min_free_of(self, disk_size: int) -> int:
        return self.min_free_disk or min(_DEFAULT_MIN_FREE, disk_size // 10)

    @property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self.failure_limit, self.deferral_limit, self.retry_delay)
