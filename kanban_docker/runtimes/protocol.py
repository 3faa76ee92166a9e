"""What the dispatcher needs from a way of running workers."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple, Protocol

from kanban_docker.board.cards import Card
from kanban_docker.errors import KanbanError, Unavailable
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.workspaces.git.clone import Borrowed
from kanban_docker.workspaces.layers import Kind, Layers

Progress = Callable[[str], None]
Output = Generator[bytes]
OutputReader = Callable[[Iterable[bytes]], None]
OutputPart = Literal["all", "follow", "tail"]
LOCK_VARIABLE = "HERMES_KANBAN_CLAIM_LOCK"
_NO_CONTAINERS = "this needs a lane that runs in containers."


class Unreachable(Unavailable):
    """The runtime did not answer, so nothing is known: the call may or may not have had its effect."""


class CannotStart(KanbanError):
    """The runtime answered, and this worker will not start as it is."""


class NotTheCardsFault(CannotStart):
    """The lane's setup, services or images are what failed."""


class RunFolder(NamedTuple):
    """The files of one run, kept until its worker is gone."""

    root: Path

    @classmethod
    def of(cls, paths: BoardPaths, run_id: int) -> RunFolder:
        return cls(paths.runs / str(run_id))

    @property
    def owner(self) -> Path:
        """Holds the lock of the claim that the folder was made for."""
        return self.root / "owner"

    @property
    def inputs(self) -> Path:
        return self.root / "in"

    @property
    def outputs(self) -> Path:
        return self.root / "out"

    @property
    def copy(self) -> Path:
        """Holds the throwaway workspace of a check or a review."""
        return self.root / "copy"

    @property
    def workspaces(self) -> Path:
        """Is mounted as /workspaces if the run has a setup."""
        return self.root / "workspaces"

    @property
    def result(self) -> Path:
        return self.outputs / "result.json"

    @property
    def session(self) -> Path:
        """Where an agent writes its conversation. If a run starts with this folder, its runtime brings it back."""
        return self.outputs / "session"


@dataclass(frozen=True)
class Launch:
    """All that a runtime needs to start a worker or a helper."""

    run_id: int
    card: Card
    spec: RunSpec
    workspace: Path
    variables: Mapping[str, str]  # All but `path_variables`, which depend on where the worker stands.
    folder: RunFolder
    read_only: bool = False
    borrowed: Sequence[Borrowed] = ()
    home: Path | None = None  # What setup left, in the place of an empty home
    layers: Layers = field(default_factory=Layers)
    is_setup: bool = False
    needs_relay: bool = False
    lock: str = ""  # Of the run's claim
    is_followed: bool = True  # False if the dispatcher will be gone while the worker runs


class Observer:
    """The dispatcher's side of a slow call to a runtime. This one waits to the end, and keeps nothing."""

    def is_wanted(self) -> bool:
        """Whether to go on waiting."""
        return True

    def add_event(self, kind: str, facts: dict[str, Any]) -> None:
        """Record something that happened to the run."""


class HelperExit(NamedTuple):
    status: int | None  # None if it was cut short
    last_output: str  # Only if it failed


def path_variables(
    *, workspace: PurePath, root: PurePath, database: PurePath, inputs: PurePath, result: PurePath, socket: PurePath
) -> dict[str, str]:
    return {
        "HERMES_KANBAN_WORKSPACE": str(workspace),
        "HERMES_KANBAN_WORKSPACES_ROOT": str(root),
        "HERMES_KANBAN_DB": str(database),
        "KANBAN_CONTEXT": str(inputs / "context.md"),
        "KANBAN_BODY": str(inputs / "body"),
        "KANBAN_DIFF": str(inputs / "diff"),
        "KANBAN_CHECK_LOG": str(inputs / "check.log"),
        "KANBAN_RESULT": str(result),
        "KANBAN_API": f"unix://{socket}",
    }


@dataclass(frozen=True)
class Worker:
    """One look at a worker. `unseen` ones cannot be watched: their lease says whether they live."""

    state: Literal["alive", "exited", "unseen"]
    handle: str | None = None
    image_id: str | None = None
    started_at: float | None = None
    exit_code: int | None = None  # None after an exit: the status was lost
    out_of_memory: bool = False
    problem: str | None = None  # Why there is no exit status, or why it is lost
    is_leaving: bool = False  # It has exited, and what it wrote is on its way. No limit applies to that.
    is_lost: bool = False  # What it wrote has not come back, so its verdict is void.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    lock: str | None = None  # Of the claim that it was started for, where that can be seen
    may_lack_start: bool = False  # If it has written a great deal, its runtime may have dropped the first of it.


class Usage(NamedTuple):
    cpu_percent: float
    memory: int


class Runtime(Protocol):
    """A way of running workers. Every call may be repeated, may come from any thread, and may raise Unreachable.

    Workers outlive the dispatcher: all that is known about one must be found again from its run's id. Ids repeat
    after a restore, so `Worker.lock` says whose it is. The calls with a body here suit a runtime without containers.
    """

    def is_ready(self, spec: RunSpec) -> bool:
        """Whether the lane's workers can start without `prepare`. Quick."""

    def prepare(self, spec: RunSpec, progress: Progress) -> None:
        """Do the slow work that the lane needs first. Raises CannotStart."""

    def image_id(self, spec: RunSpec) -> str:
        """The id of the image that the lane's containers run in. Raises CannotStart."""
        raise CannotStart(_NO_CONTAINERS)

    def can_mount(self, kind: Kind) -> bool:
        """Whether its workers can be given such a layer. If not, they get copies."""
        return False

    def start_sidecars(self, launch: Launch, observer: Observer) -> None:
        """Start the relay and the services that a worker needs, ahead of `start`. Raises CannotStart."""
        return

    def start(self, launch: Launch, observer: Observer) -> Worker:
        """Start the run's worker unless it has been started. Raises CannotStart."""

    def run_helper(self, launch: Launch, observer: Observer, read: OutputReader | None = None) -> HelperExit:
        """Run a container, such as a run's setup, to its end. `read` gets its output live, on another thread."""
        raise CannotStart(_NO_CONTAINERS)

    def open_shell(self, launch: Launch, command: list[str]) -> int:
        """Run a command, or a shell, in a container on this terminal. Return its exit status."""
        raise CannotStart(_NO_CONTAINERS)

    def failed_service(self, run_id: int, spec: RunSpec) -> str | None:
        """The first of the run's services that has ended, with its last output."""
        return None

    def list_workers(self) -> dict[int, bool]:
        """Every worker of this board that has not been removed: whether each may be alive, by run."""

    def inspect(self, run_id: int) -> Worker | None:
        """The state of a run's worker. None if it has not started, or has been removed."""

    def output(self, run_id: int, part: OutputPart) -> Output:
        """Stdout and stderr from the start, or their last lines. `follow` may end early."""

    def usage(self, run_id: int) -> Usage | None:
        """The worker's CPU and memory, measured over a moment. None if that cannot be done."""

    def stop(self, run_id: int, *, force: bool) -> None:
        """Send SIGTERM or SIGKILL, without waiting."""

    def interrupt(self, run_id: int) -> None:
        """Send SIGUSR1, without waiting. Only an agent's run is sent it."""
        raise CannotStart(_NO_CONTAINERS)

    def remove(self, run_id: int) -> None:
        """Discard the worker and its output."""

    def watch(self, changed: Callable[[int], None]) -> None:
        """Report runs worth a look, until cut off. Only a hint: a runtime may report nothing."""

    def close(self) -> None: ...
