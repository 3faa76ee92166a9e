"""Workers that claim cards themselves, from somewhere that we cannot see."""

from collections.abc import Callable

from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.protocol import Launch, Observer, Output, OutputPart, Progress, Runtime, Usage, Worker


class PullRuntime(Runtime):
    def is_ready(self, spec: RunSpec) -> bool:
        return True

    def prepare(self, spec: RunSpec, progress: Progress) -> None:
        pass

    def start(self, launch: Launch, observer: Observer) -> Worker:
        return Worker("unseen")

    def list_workers(self) -> dict[int, bool]:
        return {}

    def inspect(self, run_id: int) -> Worker | None:
        return Worker("unseen")

    def output(self, run_id: int, part: OutputPart) -> Output:
        yield from ()

    def usage(self, run_id: int) -> Usage | None:
        return None

    def stop(self, run_id: int, *, force: bool) -> None:
        pass

    def remove(self, run_id: int) -> None:
        pass

    def watch(self, changed: Callable[[int], None]) -> None:
        pass

    def close(self) -> None:
        pass
