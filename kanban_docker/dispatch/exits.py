"""What it means when a worker is gone and has given no verdict. Pure."""

from typing import get_args

from kanban_docker.board.claims import Claim, LaneFault, Outage
from kanban_docker.board.endings import Blocked, Ending, Failed, Judged
from kanban_docker.dispatch import verdicts
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes import causes
from kanban_docker.runtimes.protocol import Worker
from kanban_docker.units import format_duration, format_size

TRY_LATER = 75
_ENGINE_STOPS = (137, 143, 255)  # What a container exits with when its engine goes down


def meaning(
    claim: Claim, spec: RunSpec, worker: Worker | None, *, now: float, watched: bool, tail: str
) -> Ending | Judged:
    """How the run ends. `watched` is False if the worker ended while the dispatcher or the engine was down."""
    output = f"\n\nLast output:\n{tail}" if tail else ""
    status = worker.exit_code if worker else None
    is_check = claim.is_check
    if ending := _interruption(claim, worker, output):
        return ending
    if status is None and now >= claim.lease_expires:
        cause = f"no heartbeat for {format_duration(claim.lease)}, and no live worker"
        return Failed("reclaimed", cause + output, counts_as_failure=False)
    if status == TRY_LATER:
        return Failed(
            "rate_limited", f"asked to be tried later (exit status {TRY_LATER}){output}", counts_as_failure=False
        )
    if is_check and status is not None and (watched or status not in _ENGINE_STOPS):
        return Judged(status == 0, _cause(claim, spec, worker, tail) + output if status else tail)
    if status == 0 and spec.on_success != "crash" and claim.step is None:
        verdict = verdicts.Verdict(
            outcome="complete" if spec.on_success == "complete" else "request_review",
            summary=tail.rpartition("\n")[2].strip(),
        )
        return verdicts.ending(verdict, [])
    excuse = "" if watched else ", while the dispatcher or the engine was down"
    advice = ' (to accept that, set on_success = "complete")' if status == 0 and not (claim.step or spec.agent) else ""
    return Failed("crashed", _cause(claim, spec, worker, tail) + advice + excuse + output, counts_as_failure=watched)


def _interruption(claim: Claim, worker: Worker | None, output: str) -> Ending | Judged | None:
    """The ending of a run that was lost, stopped or failed by its model, whose exit status therefore says nothing."""
    if worker and worker.is_lost:
        if worker.exit_code is None:
            return Failed("reclaimed", f"{worker.problem}{output}", counts_as_failure=False)
        return Blocked(f"its workspace could not be brought back from its node: {worker.problem}", "capability")
    if claim.stop_reason == "timed_out":
        cause = f"stopped at its time limit of {format_duration(claim.time_limit or 0)}{output}"
        return Judged(False, cause) if claim.is_check else Failed("timed_out", cause)
    if claim.stop_reason == "over_budget":
        return Blocked(claim.trouble or "it is over its budget", "capability")
    if claim.stop_reason == "disk_full":
        return Blocked(claim.trouble or "it was filling the disk", "capability")
    # Agents exit with any status, 0 included, when their model fails them.
    if claim.trouble and claim.fault in ("too_long", "rejected"):
        return Failed("crashed", claim.trouble + output)
    if claim.trouble:
        waits = claim.fault in (*get_args(LaneFault), *get_args(Outage))
        return Failed("rate_limited", claim.trouble, counts_as_failure=False, waits_for_lane=waits)
    return None


def _cause(claim: Claim, spec: RunSpec, worker: Worker | None, tail: str) -> str:
    if worker is None:
        return "the container was removed" if spec.in_container else "the process is gone"
    if worker.exit_code is None:
        return worker.problem or "the worker is gone"
    if worker.exit_code and worker.out_of_memory:
        return f"exited with status {worker.exit_code} after reaching its memory limit of {format_size(spec.memory)}"
    if spec.agent and not claim.is_check:
        return causes.of_agent_exit(worker.exit_code, tail, spec)
    if worker.exit_code == 0:
        return "exited with status 0 but gave no verdict"
    return causes.of_exit(worker.exit_code, tail, spec)
