"""Work that has not heeded a person is pointed out, and does not land by itself."""

import pytest

from kanban_docker.board import claims, comments, submissions
from kanban_docker.errors import Conflict
from kanban_docker.lanes import loader
from kanban_docker.operations import report, review, steering
from kanban_docker.operations.actors import Actor
from tests.support.waiting import wait_for


def test_auto_land_leaves_unheeding_work_to_a_person(operator, repo, tmp_path):
    board, gate = operator.board, tmp_path / "gate"
    wait = f"until [ -e {gate} ]; do sleep 0.05; done"
    operator.configure(coder=repo.lane(runtime="process", auto_land=True, check=wait))
    cut_short = operator.add(f"echo x > x; {wait}; kanban complete --summary first; echo y > y", "coder")
    checked, plain = operator.add("touch checked", "coder"), operator.add("touch plain", "coder")
    operator.serve()

    def stage(card):
        return (submission := submissions.latest(board, card)) and submission.stage

    wait_for(lambda: stage(checked) == "checking" and claims.active_on(board, cut_short), operator.said)
    steering.steer(board, Actor("user"), cut_short, "Make it green.")
    comments.add(board, checked, "user", "Make it green.")
    gate.touch()
    expected = {cut_short: "awaiting_review", checked: "awaiting_review", plain: "landed"}
    wait_for(lambda: {card: stage(card) for card in expected} == expected, lambda: operator.describe(cut_short))

    causes = {entry.task_id: entry.cause for entry in report.build(board).awaiting_review}
    assert "without giving another" in causes[cut_short]
    assert "without reading what user wrote" in causes[checked]
    with pytest.raises(Conflict, match="new card"):
        steering.steer(board, Actor(), plain, "Make it green.")

    review.approve(board, loader.load(operator.home), Actor(), checked)
    wait_for(lambda: stage(checked) == "landed", lambda: operator.describe(checked))
    assert "without reading what user wrote" in operator.run("report").stdout.partition("Landed (2)")[2]
