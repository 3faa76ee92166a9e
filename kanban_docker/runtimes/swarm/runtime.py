"""The runtime protocol on a Docker Swarm, through its manager's engine."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import tenacity

from kanban_docker.errors import KanbanError, TooLarge
from kanban_docker.guest import archive
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.runtime import DockerRuntime
from kanban_docker.runtimes.protocol import (
    HelperExit,
    Launch,
    NotTheCardsFault,
    Observer,
    Output,
    OutputPart,
    OutputReader,
    Progress,
    Runtime,
    Usage,
    Worker,
)
from kanban_docker.runtimes.swarm import parcels, placement, specs
from kanban_docker.runtimes.swarm.cluster import Cluster, View
from kanban_docker.runtimes.swarm.jobs import Exit, Job, Jobs
from kanban_docker.runtimes.swarm.links import Links
from kanban_docker.runtimes.swarm.publishing import Publisher
from kanban_docker.runtimes.swarm.specs import Names, Stored
from kanban_docker.workspaces import layers

_LATE = 2.0  # Past a job's pause: time to ask Swarm what has become of it.
_GAP = 15.0  # Between two looks at a silent job, which come every second unless something is down
_MOST_FAILED_STARTS = 3
_LIST_EVERY = 30.0


class SwarmRuntime(Runtime):
    """Runs workers as Swarm jobs. The manager's own engine builds images, runs setup and saves commits."""

    def __init__(self, paths: BoardPaths, instance: str, local: DockerRuntime) -> None:
        self._names, self._local = Names(paths, instance), local
        self.jobs = Jobs(paths)
        self.cluster = Cluster(local.engine, instance)
        self.links = Links(self.cluster, self._names)
        self._publisher = Publisher(local.engine)
        self._listed: set[int] = set()
        self._listed_at = self._listened_at = self._listening_since = -math.inf
        self._is_serving = False

    def is_ready(self, spec: RunSpec) -> bool:
        self.cluster.own_node()
        if not (self._local.is_ready(spec) and self.links.are_open()):
            return False
        return self._publisher.reference(self._local.image(images.source_of(spec))) is not None

    def prepare(self, spec: RunSpec, progress: Progress) -> None:
        self._is_serving = True
        self._local.prepare(spec, progress)
        self._publish(images.source_of(spec), progress)
        self.open_links(progress)
        if not self.links.are_open():
            problem = next(iter(self.links.problems(self.cluster.view()).values()), "none is up and active")
            raise NotTheCardsFault(f"no node of the Swarm can take a job: {problem}. Run `kanban-docker doctor`.")

    def open_links(self, progress: Progress) -> None:
        self._local.require_own_image(progress)
        self.links.open(self._publish(images.shipped("worker"), progress))

    def image_id(self, spec: RunSpec) -> str:
        return self._local.image_id(spec)

    def can_mount(self, kind: layers.Kind) -> bool:
        """A node copies a layer from a parcel. The save, which runs here, must see the dependencies' layer too."""
        return kind == "home" or (kind == "dependencies" and self._local.can_mount(kind))

    def run_helper(self, launch: Launch, observer: Observer, read: OutputReader | None = None) -> HelperExit:
        return self._local.run_helper(launch, observer, read)

    def start(self, launch: Launch, observer: Observer) -> Worker:
        """Submit the job. Returns once a node has taken the run, which may be long if none has room."""
        failures: list[str] = []
        while not (worker := self.inspect(launch.run_id)):
            if len(failures) >= _MOST_FAILED_STARTS or not observer.is_wanted():
                raise NotTheCardsFault(f"no node started it: {failures[-1] if failures else 'the card was moved'}")
            job, avoided = self._submit(launch)
            failure = placement.await_taker(
                observer, job, self._names.of(launch.run_id), avoided, self.cluster, self.links
            )
            if job.withdraw() and failure:
                failures.append(failure)
        return worker

    def list_workers(self) -> dict[int, bool]:
        if time.monotonic() > self._listed_at + _LIST_EVERY:  # Only to find what an earlier dispatcher left.
            parts = [
                name.rpartition("-")[2] for name in self.cluster.listed("services") | self.cluster.listed("secrets")
            ]
            self._listed, self._listed_at = {int(part) for part in parts if part.isdecimal()}, time.monotonic()
        heard = {
            run_id: job.phase == "working" and job.is_running and not self._is_late(job)
            for run_id, job in self.jobs.known().items()
        }
        return dict.fromkeys(self._listed.copy(), False) | heard

    def inspect(self, run_id: int) -> Worker | None:
        if not (job := self.jobs.find(run_id)):
            return None
        if job.phase == "leaving":
            job.wait_until_over(1)  # Its limits may be due, and would have it looked at without a pause.
        if job.is_running and (place := job.record.place):
            problem = placement.stalled_transfer(job, place)
            if not problem and self._is_late(job):
                view = self.cluster.view()
                silence = min(time.monotonic() - job.heard_at, self._time_listening(view))
                problem = placement.loss(view, self._names.of(run_id), place, silence)
            if problem:
                job.end(Exit(problem=problem))
        return job.worker()

    def output(self, run_id: int, part: OutputPart) -> Output:
        if job := self.jobs.find(run_id):
            yield from job.output(follow=part == "follow", only_tail=part == "tail")

    def usage(self, run_id: int) -> Usage | None:
        return None

    def stop(self, run_id: int, *, force: bool) -> None:
        if job := self.jobs.find(run_id):
            job.signal = "SIGKILL" if force else job.signal or "SIGTERM"

    def interrupt(self, run_id: int) -> None:
        if job := self.jobs.find(run_id):
            job.interrupted_at = time.time()

    def remove(self, run_id: int) -> None:
        self.jobs.discard(run_id)
        self._listed.add(run_id)  # Until it is known to be gone
        self.cluster.remove("services", self._names.of(run_id))
        self.cluster.remove("secrets", self._names.of(run_id))
        self._listed.discard(run_id)

    def watch(self, changed: Callable[[int], None]) -> None:
        self._is_serving, self.jobs.changed = True, changed

    def close(self) -> None:
        if self._is_serving:
            with suppress(KanbanError):  # The next dispatcher clears away what is left.
                self.links.close_if_unused()

    def _publish(self, source: images.Source, progress: Progress) -> str:
        return self._publisher.publish(source, self._local.image(source), progress)

    def _is_late(self, job: Job) -> bool:
        return time.monotonic() > job.heard_at + self.jobs.pause + _LATE

    def _submit(self, launch: Launch) -> tuple[Job, set[str]]:
        """Create the job's service. Return the job, and the nodes that it is kept off."""
        self.remove(launch.run_id)
        if not self.is_ready(launch.spec):  # This run was claimed by an earlier dispatcher.
            self.prepare(launch.spec, lambda _: None)
        name, image = self._names.of(launch.run_id), self._local.image(images.source_of(launch.spec))
        needed = parcels.of(launch)
        order = specs.order(launch, self._names, image, needed)
        job = self.jobs.offer(launch.run_id, order, launch.workspace, image.id, needed)
        _pack(launch, job.payload)
        token = Stored(name, self.cluster.store("secrets", name, job.record.token.encode(), self._names.labels))
        avoided, reference = set(self.links.problems(self.cluster.view())), self._publisher.reference(image) or image.id
        spec = specs.job_service(launch, self._names, reference, token, self.links.etc, sorted(avoided))
        self.cluster.create("services", spec, reference)
        return job, avoided

    def _time_listening(self, view: View) -> float:
        """For how long we, the manager and the hub have all been up. Only that counts as a job's silence."""
        now = time.monotonic()
        if now > self._listened_at + _GAP or self.links.hub_problem(view):
            self._listening_since = now
        self._listened_at = now
        return now - self._listening_since


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(FileNotFoundError), stop=tenacity.stop_after_attempt(5), reraise=True
)
def _pack(launch: Launch, target: Path) -> None:
    """Write a job's files to one archive. Retried, since git may be repacking the objects that a clone borrows."""
    try:
        with open(target, "wb") as payload:
            archive.pack(payload, *parcels.rest_of(launch))
    except archive.Unfit as error:
        raise TooLarge(f"its files cannot be sent to a node: {error}. Use a lane on this machine.") from error
