"""The folder of its clone in which a run starts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from kanban_docker.board import branches, submissions
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.pipeline import clones, code
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.workspaces import layers
from kanban_docker.workspaces.git.store import Work


def for_card(board: Board, task_id: str, spec: RunSpec) -> RunSpec:
    """Return the spec with the workdir that holds for a card. Like `base`, it is for the lane's own repository."""
    branch = branches.find(board, task_id)
    return spec if branch and spec.repo in (None, Path(branch.repo)) else replace(spec, workdir=None)


def for_claim(board: Board, claim: Claim, spec: RunSpec) -> RunSpec:
    """Like `for_card`. A reviewer with no workdir gets that of the lane whose work it judges."""
    spec = for_card(board, claim.task_id, spec)
    if not spec.workdir and claim.step == "review" and (submission := submissions.latest(board, claim.task_id)):
        return replace(spec, workdir=for_card(board, claim.task_id, RunSpec.from_json(submission.spec)).workdir)
    return spec


def for_run(board: Board, claim: Claim, spec: RunSpec, work: Work | None) -> RunSpec:
    """Like `for_claim`, once the clone is made. Raises if the run cannot start there."""
    spec = for_claim(board, claim, spec)
    stack = layers.stack_of(Path(claim.workspace), RunFolder.of(board.paths, claim.run_id).root)
    if not (problem := missing(spec, stack)):
        return spec
    branch = branches.find(board, claim.task_id)
    if not (work and branch and code.store_for(board, branch.repo).has_folder(work.start, spec.workdir or "")):
        raise Invalid(f"{problem} Commit it, or fix the lane's workdir.")
    if claim.is_check:
        raise clones.BrokenByTheWork(f"{problem} Put it back.")
    return replace(spec, workdir=None)  # The work removed it, and its worker must be able to put it back.


def missing(spec: RunSpec, stack: Sequence[Path]) -> str | None:
    """Say so if a workspace, with its layers, lacks the workdir. The engine would make it, as root."""
    if spec.workdir and not layers.shows_folder(stack, PurePosixPath(spec.workdir)):
        return f"the repository has no folder {spec.workdir}, which is the lane's workdir."
    return None
