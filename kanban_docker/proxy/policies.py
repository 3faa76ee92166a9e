"""The board's side of the two proxies: who may go where, and what is recorded."""

import logging
import random
from collections.abc import Sequence

from kanban_docker.board import claims, pauses, receipts, run_state, spending
from kanban_docker.board.claims import Claim, FaultKind, StopReason
from kanban_docker.board.spending import Tokens
from kanban_docker.board.store import Board
from kanban_docker.dispatch import agents, budgets
from kanban_docker.dispatch.credentials import Credentials, is_for
from kanban_docker.dispatch.setups import Setups
from kanban_docker.errors import Forbidden
from kanban_docker.lanes.hosts import HostRule, Target, loopback_targets, parse_rule
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import API_PORT, EGRESS_PORT, MODEL_PORT
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.proxy import prices
from kanban_docker.proxy.model_apis import ModelRoute
from kanban_docker.proxy.model_faults import Fault
from kanban_docker.proxy.usage import Usage
from kanban_docker.runtimes.protocol import CannotStart
from kanban_docker.units import format_duration

log = logging.getLogger(__name__)
_NEARLY_SPENT = 0.9
_LONGEST_BACKOFF = 15.0
_LONGEST_PAUSE = 24 * 3600.0
_CAUSES: dict[FaultKind, str] = {
    "unavailable": "its model's provider is not answering",
    "rate_limit": "its model's provider is limiting its calls",
    "too_long": "its conversation is too long for its model's context, so the next run starts afresh",
    "rejected": "its model's provider refused its request",
    "no_credit": "its account with its model's provider is out of credit or at a spend limit",
    "no_access": "its model's provider does not have that model, or gives it no access",
}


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
    def route(self, token: str) -> ModelRoute:
        claim = self._credentials.claim_for(token)
        if not claim or not (lane := RunSpec.from_json(claim.spec)).agent:
            raise Forbidden("this token is not an agent's.")
        if not (claim.active and claim.current) or claim.stop_reason:
            raise Forbidden("this run is over.")
        now = self._lane_now(claim)
        uses = budgets.of_card(self._board, claim.task_id, claim.lane, now, is_step=bool(claim.step))
        uses += budgets.of_lane(self._board, claim.lane, now)
        if gone := budgets.first_exhausted(uses):
            raise self._stop(claim, "no_model" if gone.is_daily else "over_budget", gone.fault, gone.problem)
        try:
            access = agents.model_access(lane)
        except CannotStart as error:
            raise self._stop(claim, "no_model", None, str(error)) from error
        return ModelRoute(
            access.provider.api,
            access.provider.url,
            access.key,
            access.is_subscription,
            lane.web_tools,
            one_at_a_time=any(use.share >= _NEARLY_SPENT for use in uses),
            has_failed=claim.fault is not None,
        )

    def answered(self, token: str) -> None:
        if not (claim := self._credentials.claim_for(token)):
            return
        pauses.end_outage(self._board, {claim.lane})
        if claim.trouble:
            with self._board.write():
                if self._is_going(claim):
                    claims.amend(self._board, claim.run_id, trouble=None, fault=None)

    def spent(self, token: str, route: ModelRoute, usage: Usage, recorded: Tokens) -> None:
        if not (claim := self._credentials.claim_for(token)):
            return
        lane = self._lane_now(claim)
        # The whole call is priced each time, since a long prompt raises the rates of all its tokens.
        cost = prices.cost_of(usage.tokens, usage.models, route.base_url, lane.prices)
        if cost and any(recorded):
            cost = max(0, cost - (prices.cost_of(recorded, usage.models, route.base_url, lane.prices) or 0))
        spending.add(self._board, claim.run_id, claim.lane, usage.tokens.beyond(recorded), cost)
        if cost is None and budgets.needs_prices(self._board, claim, lane):
            model = usage.models[-1] if usage.models else "its model"
            cause = f"it has a budget in dollars, but no price is known for {model!r}. Add one to the lane's `prices`."
            self._stop(claim, "no_model", "no_price", cause)

    def failed(self, token: str, fault: Fault) -> float | None:
        if not (claim := self._credentials.claim_for(token)):
            return None
        fault = fault._replace(words=self._credentials.masker(claim).text(fault.words))
        cause, settings = _describe(claim, fault), self._lanes.current.dispatcher
        with self._board.write():
            tries, lasted = self._count(claim, fault)
            time_left = settings.model_retry_time - lasted
            backoff = min(settings.retry_policy.delay(tries), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
            asked = min(fault.retry_after or 0, _LONGEST_PAUSE) if fault.may_pass else 0
            if asked or fault.kind == "rate_limit":
                pauses.begin(self._board, claim.lane, pauses.Pause(cause, self._board.clock() + (asked or backoff)))
            # An agent may get past the other faults: by compacting, or because only a call on the side had them.
            if fault.kind in ("bad_key", "no_credit") or asked >= time_left:
                self._stop(claim, "no_model", fault.kind, cause)
            if not self._is_going(claim):
                return None
            claims.amend(self._board, claim.run_id, trouble=cause, fault=fault.kind)
        if tries == 1:
            log.warning("%s run %d: %s", claim.task_id, claim.run_id, cause)
        return max(asked, min(backoff, time_left)) if fault.may_pass else None

    def _count(self, claim: Claim, fault: Fault) -> tuple[int, float]:
        """Count a failed call. Return how many like it there have been since the last answer, and over what time."""
        now, tries = self._board.clock(), 0
        since, series = now, run_state.get(self._board, claim.run_id, "failed_calls")
        if series and claims.get(self._board, claim.run_id).fault and series["may_pass"] == fault.may_pass:
            since, tries = series["since"], series["tries"]
        series = {"since": since, "tries": tries + 1, "may_pass": fault.may_pass}
        run_state.put(self._board, claim.run_id, "failed_calls", series)
        return tries + 1, now - since

    def _is_going(self, claim: Claim) -> bool:
        """Whether the run is yet to be stopped. The first cause stands, so ask in the write that would replace it."""
        claim = claims.get(self._board, claim.run_id)
        return claim.active and not claim.stop_reason

    def _stop(self, claim: Claim, reason: StopReason, fault: FaultKind | None, cause: str) -> Forbidden:
        with self._board.write():
            if self._is_going(claim):
                claims.amend(self._board, claim.run_id, stop_reason=reason, trouble=cause, fault=fault)
        return Forbidden(f"this run is being stopped: {cause}")


def _describe(claim: Claim, fault: Fault) -> str:
    if fault.kind == "bad_key":
        variable = agents.model_access(RunSpec.from_json(claim.spec)).variable
        return f"its model's provider refused the key in {variable}{fault.quote} Replace it and restart `serve`."
    if fault.may_pass and fault.retry_after:
        return f"its model's provider said to try again in {format_duration(fault.retry_after)}{fault.quote}"
    return _CAUSES[fault.kind] + fault.quote
