"""The board's side of the two proxies: who may go where, and what is recorded."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence

from kanban_docker.board import claims, receipts
from kanban_docker.board.claims import Claim, StopReason
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agents
from kanban_docker.dispatch.credentials import Credentials, is_for
from kanban_docker.dispatch.readiness import daily_budget_problem
from kanban_docker.dispatch.setups import Setups
from kanban_docker.errors import Forbidden
from kanban_docker.lanes.hosts import HostRule, Target, loopback_targets, parse_rule
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import API_PORT, EGRESS_PORT, MODEL_PORT
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.proxy.model_apis import ModelRoute
from kanban_docker.proxy.usage import Tokens
from kanban_docker.runtimes.protocol import CannotStart
from kanban_docker.units import format_duration

# An agent keeps its conversation through a passing fault, so it is stopped only when one lasts.
_FAILED_CALLS = 3
_LONGEST_WAIT_IN_RUN = 20.0
_LONGEST_PAUSE = 24 * 3600.0


class _Policy:
    def __init__(self, board: Board, lanes: LiveConfig, credentials: Credentials) -> None:
        self._board, self._lanes, self._credentials = board, lanes, credentials

    def _lane_now(self, claim: Claim) -> RunSpec:
        """The run's lane as it is now, so that a change to hosts or budgets applies to runs that have begun."""
        return self._lanes.current.spec_of(claim.lane) or RunSpec.from_json(claim.spec)


class HostPolicy(_Policy):
    def __init__(self, board: Board, lanes: LiveConfig, credentials: Credentials, setups: Setups) -> None:
        super().__init__(board, lanes, credentials)
        self._setups = setups

    def rules(self, token: str) -> Sequence[HostRule] | None:
        if (claim := self._credentials.claim_for(token, "egress")) and claim.active and claim.current:
            listed = [*(self._lane_now(claim).allow_hosts or ()), *receipts.grants(self._board, claim.task_id)]
        elif (claim := self._credentials.claim_for(token, "setup")) and claim.active and claim.started_at is None:
            listed = self._setups.hosts_of(claim.run_id)
        else:
            return None
        return [parse_rule(rule) for rule in listed]

    def loopback_hosts(self, token: str) -> Sequence[Target]:
        taken = {API_PORT, MODEL_PORT, EGRESS_PORT}
        if claim := self._credentials.claim_for(token, "egress"):
            taken |= {service.port for service in RunSpec.from_json(claim.spec).services.values()}
        return [target for target in loopback_targets(self.rules(token) or ()) if target.port not in taken]

    def record(self, token: str, host_port: str, allowed: bool) -> None:
        if claim := self._credentials.claim_for(token, "egress"):
            host = self._credentials.masker(claim).text(host_port)
            receipts.note_host(self._board, claim.task_id, claim.run_id, host, allowed)
        elif not allowed and (claim := self._credentials.claim_for(token, "setup")):
            self._setups.note_refused(claim.run_id, host_port)

    def cure(self, token: str, needed: HostRule) -> str:
        if is_for(token, "setup"):
            return f"An operator can add {needed} to the lane's setup_hosts"
        return f"An operator can run: kanban-docker allow $HERMES_KANBAN_TASK {needed}"


class ProviderPolicy(_Policy):
    def __init__(
        self,
        board: Board,
        lanes: LiveConfig,
        credentials: Credentials,
        pause_lane: Callable[[str, str, float | None], None],
    ) -> None:
        super().__init__(board, lanes, credentials)
        self._pause_lane = pause_lane
        self._counting = threading.Lock()
        self._failed_calls: Counter[int] = Counter()

    def route(self, token: str) -> ModelRoute:
        claim = self._credentials.claim_for(token)
        if not claim or not (lane := RunSpec.from_json(claim.spec)).agent:
            raise Forbidden("this token is not an agent's.")
        if not (claim.active and claim.current) or claim.stop_reason:
            raise Forbidden("this run is over.")
        now = self._lane_now(claim)
        if (
            now.token_budget
            and (spent := receipts.card_tokens(self._board, claim.task_id, claim.lane)) >= now.token_budget
        ):
            cause = f"it has used {spent:,} tokens, and its token_budget is {now.token_budget:,}"
            raise self._stop(claim, "over_budget", f"{cause}. Raise that in lanes.toml, then unblock the card.")
        if problem := daily_budget_problem(self._board, claim.lane, now):
            raise self._stop(claim, "no_model", problem)
        try:
            access = agents.model_access(lane)
        except CannotStart as error:
            raise self._stop(claim, "no_model", str(error)) from error
        return ModelRoute(access.provider.api, access.provider.url, access.key, access.is_subscription, lane.web_tools)

    def answered(self, token: str) -> None:
        if (claim := self._credentials.claim_for(token)) and claim.trouble and not claim.stop_reason:
            self._failed_calls.pop(claim.run_id, None)
            claims.amend(self._board, claim.run_id, trouble=None)

    def spent(self, token: str, tokens: Tokens) -> None:
        if claim := self._credentials.claim_for(token):
            receipts.add_tokens(self._board, claim.run_id, claim.lane, tokens.input, tokens.output, tokens.cached)

    def rate_limited(self, token: str, retry_after: float | None) -> None:
        if claim := self._credentials.claim_for(token):
            policy = self._lanes.current.dispatcher.retry_policy
            wait = min(retry_after or policy.delay(self._failed_calls[claim.run_id] + 1), _LONGEST_PAUSE)
            cause = f"its model's provider said to try again in {format_duration(wait)} (429)"
            self._pause_lane(claim.lane, cause, wait)
            self._fail(claim, cause, lasts=wait > _LONGEST_WAIT_IN_RUN)

    def key_refused(self, token: str) -> None:
        if claim := self._credentials.claim_for(token):
            variable = agents.model_access(RunSpec.from_json(claim.spec)).variable
            cause = f"its model's provider refused the key in {variable} (401). Replace it and restart `serve`."
            self._pause_lane(claim.lane, cause, None)
            self._fail(claim, cause, lasts=True)

    def provider_down(self, token: str, cause: str) -> None:
        if claim := self._credentials.claim_for(token):
            self._fail(claim, f"its model's provider is not answering: {cause}", lasts=False)

    def _fail(self, claim: Claim, cause: str, *, lasts: bool) -> None:
        with self._counting:
            failed = self._failed_calls[claim.run_id] = self._failed_calls[claim.run_id] + 1
        if lasts or failed >= _FAILED_CALLS:
            self._stop(claim, "no_model", cause)
        else:
            claims.amend(self._board, claim.run_id, trouble=cause)

    def _stop(self, claim: Claim, reason: StopReason, cause: str) -> Forbidden:
        self._failed_calls.pop(claim.run_id, None)
        if claim.active and not claim.stop_reason:
            claims.amend(self._board, claim.run_id, stop_reason=reason, trouble=cause)
        return Forbidden(f"this run is being stopped: {cause}")
