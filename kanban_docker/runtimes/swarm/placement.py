"""Reads from Swarm's view whether a job will start, and whether one that has started is lost."""

import time

from kanban_docker.runtimes.protocol import Observer
from kanban_docker.runtimes.swarm.cluster import Cluster, Task, View
from kanban_docker.runtimes.swarm.jobs import Job, Place
from kanban_docker.runtimes.swarm.links import Links
from kanban_docker.runtimes.swarm.publishing import REGISTRY_VARIABLE

_LONGEST_SILENCE = 120.0  # From a task that Swarm says is running
_LONGEST_PULL, _LONGEST_TRANSFER = 1800.0, 3600.0
_USUAL_START = 10.0


def await_taker(
    observer: Observer, job: Job, service: str, avoided: set[str], cluster: Cluster, links: Links
) -> str | None:
    """Wait for a task to take the job. Return why its task failed; with no taker and None, submit it afresh."""
    submitted_at = changed_at = time.monotonic()
    before, told = None, None
    while not (place := job.wait_until_taken(1)):
        view, now = cluster.view(since=submitted_at), time.monotonic()
        task, unlinked = next(iter(view.tasks.get(service, ())), None), links.problems(view)
        if task != before:
            before, changed_at = task, now
        has_more_choice = task and not task.node and avoided - set(unlinked) and now > submitted_at + _USUAL_START
        if has_more_choice or not observer.is_wanted():
            return None
        if failure := _failed_start(view, task, now - changed_at):
            return failure
        if task and (task.error or now > changed_at + _USUAL_START):
            left_out = [f"{view.nodes[node].hostname} is left out, as {why}" for node, why in unlinked.items()]
            if (reason := "; ".join([task.error or f"its task is {task.state}", *left_out[:3]])) != told:
                observer.add_event("unplaced", {"reason": (told := reason)})
    observer.add_event("placed", {"node": place.hostname, "node_id": place.node})
    return None


def loss(view: View, service: str, place: Place, silence: float) -> str | None:
    """Why a job that has fallen silent will not be heard from again."""
    node = view.nodes.get(place.node)
    if not (node and node.is_up):
        return f"its node, {place.hostname}, went down"
    task = next((task for task in view.tasks.get(service, ()) if task.id == place.task), None)
    if not task or task.is_over:
        cause = task.error if task and task.error else "it was removed"
        return f"its job on {place.hostname} ended without reporting: {cause}"
    return f"its node, {place.hostname}, has stopped reporting" if silence > _LONGEST_SILENCE else None


def stalled_transfer(job: Job, place: Place) -> str | None:
    if job.phase != "working" and time.monotonic() > job.phase_began + _LONGEST_TRANSFER:
        return f"its files could not be moved between here and {place.hostname} in an hour"
    return None


def _failed_start(view: View, task: Task | None, unchanged_for: float) -> str | None:
    if not task:
        return "its service is gone" if unchanged_for > _USUAL_START else None
    if not task.node:
        return None
    if not ((node := view.nodes.get(task.node)) and node.is_up):
        return "its node went down"
    if task.is_over:
        cure = f". Set {REGISTRY_VARIABLE}, or load the image there." if task.state == "rejected" else ""
        return f"on {node.hostname}: {task.error or 'its task ended'}{cure}"
    if task.state == "running":
        return f"{node.hostname} cannot reach the board" if unchanged_for > _LONGEST_SILENCE else None
    return f"its task stayed {task.state} on {node.hostname}" if unchanged_for > _LONGEST_PULL else None
