"""Each run's token, and the secrets to mask in what it produces."""

import hashlib
import hmac
import os
import re
from typing import Literal

from kanban_docker.board import claims, submissions
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.errors import NotFound
from kanban_docker.lanes.hosts import LOOPBACK_NAMES
from kanban_docker.lanes.model import EGRESS_PORT
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.masking import Masker
from kanban_docker.runtimes import shared_folder
from kanban_docker.runtimes.registry import Runtimes

_KEY_BYTES = 32
# The board and the model; the lane's hosts; setup's hosts. A check or a setup gets only the one that it needs.
Purpose = Literal["run", "egress", "setup"]


def _prefix(purpose: Purpose) -> str:
    return f"kd{purpose[0]}_"


def is_for(token: str, purpose: Purpose) -> bool:
    """Whether the token has that purpose's prefix. It may still be wrong."""
    return token.startswith(_prefix(purpose))


def proxy_variables(token: str) -> dict[str, str]:
    """The environment that sends clients to the egress proxy. The relay forwards allowed loopback hosts by port."""
    url, direct = f"http://run:{token}@127.0.0.1:{EGRESS_PORT}", ",".join(LOOPBACK_NAMES)
    named = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": direct}
    return {**named, **{name.lower(): value for name, value in named.items()}, "NODE_USE_ENV_PROXY": "1"}


class Credentials:
    """Makes and checks tokens. They are derived from a key outside the board file, so the board holds none."""

    def __init__(self, board: Board, runtimes: Runtimes) -> None:
        self._board = board
        self._runtimes = runtimes
        self._maskers: dict[int, Masker] = {}
        key_file = board.paths.state / "key"
        if not key_file.exists() or key_file.stat().st_size != _KEY_BYTES:
            shared_folder.publish(key_file, os.urandom(_KEY_BYTES), 0o600)
        self._key = key_file.read_bytes()

    def token(self, claim: Claim, purpose: Purpose = "run") -> str:
        proof = hmac.new(self._key, f"{purpose} {claim.lock}".encode(), hashlib.sha256).hexdigest()[:40]
        return f"{_prefix(purpose)}{claim.run_id}_{proof}"

    def claim_for(self, token: str, purpose: Purpose = "run") -> Claim | None:
        if not (match := re.fullmatch(r"kd[a-z]_([0-9]{1,18})_[0-9a-f]+", token)):
            return None
        try:
            claim = claims.get(self._board, int(match[1]))
        except NotFound:
            return None
        return claim if hmac.compare_digest(token, self.token(claim, purpose)) else None

    def masker(self, claim: Claim) -> Masker:
        if masker := self._maskers.get(claim.run_id):
            return masker
        spec = RunSpec.from_json(claim.spec)
        # An adopted worker has the values of the dispatcher that started it, which may not be ours.
        worker = self._runtimes[claim.runtime].inspect(claim.run_id) if spec.secrets else None
        sources = (os.environ, worker.environment if worker else {})
        # A check or a reviewer may print what the worker left in its files.
        submission = submissions.latest(self._board, claim.task_id) if claim.step else None
        names = [*spec.secrets, *(RunSpec.from_json(submission.spec).secrets if submission else ())]
        values = [source.get(name, "") for name in names for source in sources]
        masker = Masker([self.token(claim), self.token(claim, "egress"), *values])
        if claim.active:
            self._maskers[claim.run_id] = masker
        return masker

    def forget(self, run_id: int) -> None:
        self._maskers.pop(run_id, None)
