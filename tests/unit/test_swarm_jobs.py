"""Faults of a Swarm job that take minutes or hours on a real cluster, or need its manager's disk to fill."""

import errno
import os

import pytest

from kanban_docker.guest import archive
from kanban_docker.runtimes.swarm import placement
from kanban_docker.runtimes.swarm.cluster import Node, Task, View
from kanban_docker.runtimes.swarm.jobs import Exit, Jobs, Over, Place

PLACE = Place(task="task", node="node", hostname="far")


@pytest.fixture
def job(operator, tmp_path):
    (workspace := tmp_path / "workspaces" / "card").mkdir(parents=True)
    (workspace / "file").write_text("before")
    job = Jobs(operator.paths).offer(1, {"returns_workspace": True, "environment": {}}, workspace, "image")
    job.take(PLACE)
    return job


@pytest.fixture
def returned(tmp_path):
    (tmp_path / "node").mkdir()
    (tmp_path / "node" / "file").write_text("after")
    with open(tmp_path / "returned.tar", "wb") as file:
        archive.pack(file, [archive.Part(str(tmp_path / "node"), "workspace")])
    return tmp_path / "returned.tar"


def test_a_full_disk_keeps_the_old_workspace_and_lets_the_job_try_again(job, returned, monkeypatch):
    def fill_up(*arguments):
        unpack(*arguments)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    workspace, unpack = job.record.workspace, archive.unpack
    with monkeypatch.context() as patch:
        patch.setattr(archive, "unpack", fill_up)
        with pytest.raises(OSError, match="No space"):
            job.come_back(Exit(status=0), returned)
    assert (job.worker().state, (workspace / "file").read_text()) == ("alive", "before")
    assert list(workspace.parent.iterdir()) == [workspace]

    job.come_back(Exit(status=0), returned)
    assert (job.worker().exit_code, job.worker().is_lost, (workspace / "file").read_text()) == (0, False, "after")


@pytest.mark.parametrize("phase", ["arriving", "leaving"])
def test_a_transfer_is_given_up_after_an_hour_and_a_late_workspace_is_refused(job, returned, phase):
    job.enter(phase)
    job.phase_began -= 3000
    assert placement.stalled_transfer(job, PLACE) is None
    job.phase_began -= 601
    job.end(Exit(problem=placement.stalled_transfer(job, PLACE)))

    assert "could not be moved between here and far" in job.worker().problem
    with pytest.raises(Over):
        job.come_back(Exit(status=0), returned)
    assert (job.record.workspace / "file").read_text() == "before"


def test_long_work_is_not_a_stalled_transfer(job):
    job.enter("working")
    job.phase_began -= 10**5
    assert placement.stalled_transfer(job, PLACE) is None


def test_a_task_that_swarm_calls_running_is_lost_only_after_two_minutes_of_silence():
    view = View(0, {"node": Node("node", "far", "28", True, True)}, {"run": [Task("task", "node", "running", None)]})

    assert placement.loss(view, "run", PLACE, 119) is None
    assert placement.loss(view, "run", PLACE, 121) == "its node, far, has stopped reporting"
