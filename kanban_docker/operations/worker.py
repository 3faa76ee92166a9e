"""What workers may ask of the board, by role. A run's token fixes its card, so no call names one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kanban_docker.agents import guidance
from kanban_docker.board import attachments, calls, cards, claims, comments, context, details, limits, run_state, tokens
from kanban_docker.board.claims import Claim
from kanban_docker.board.store import Board
from kanban_docker.dispatch import verdicts
from kanban_docker.dispatch.credentials import Credentials
from kanban_docker.dispatch.inputs import role_of
from kanban_docker.dispatch.verdicts import LineComment, Verdict
from kanban_docker.errors import Conflict, Forbidden, Invalid, TooLarge
from kanban_docker.lanes import hermes
from kanban_docker.lanes.loader import LiveConfig
from kanban_docker.lanes.model import Config
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.masking import Masker
from kanban_docker.operations import claiming, delegation, inbox
from kanban_docker.operations.delegation import CardRequest

Reply = dict[str, Any]
_ATTACHMENTS_PER_CARD = 200
_EVERY_ROLE = ("show", "comment", "comments", "heartbeat", "attach", "list")
_DELEGATION = ("create", "link")
_OUTCOMES = ("complete", "request_review", "approve", "request_changes", "block")
# Allowed, but left out of an agent's tools because its role has no use for them.
_NOT_OFFERED = {"worker": {"list"}, "reviewer": {"list"}, "orchestrator": {"attach", "request_review"}}


def rights(claim: Claim) -> set[str]:
    """The actions that a run may take."""
    allowed = set(_EVERY_ROLE)
    if role_of(claim) != "reviewer":
        allowed.update(_DELEGATION)
    else:
        allowed.add("line_comment")
    for outcome in _OUTCOMES:
        with suppress(Forbidden):  # The verdict has this rule, since a result file is held to it too.
            verdicts.parse({"outcome": outcome, "reason": "any"}).require_fit(claim)
            allowed.add(outcome)
    return allowed


class Workers:
    """Knows callers by their tokens, gives cards to pull lanes' services, and gives each run its operations."""

    def __init__(self, board: Board, lanes: LiveConfig, credentials: Credentials) -> None:
        self._board, self._lanes, self._credentials = board, lanes, credentials

    def identify(self, token: str) -> tuple[bool, Claim | None]:
        """Whether the token is known, and its claim if it is a run's rather than a lane's."""
        claim = self._credentials.claim_for(token)
        return bool(claim or tokens.find(self._board, token)), claim

    def operations(self, claim: Claim | None, retry_key: str | None = None) -> WorkerOperations:
        if claim is None:
            raise Forbidden("this call needs a run's token. A lane's token is only for POST /v1/claims.")
        return WorkerOperations(self._board, self._lanes.current, claim, self._credentials.masker(claim), retry_key)

    def claim_next(self, lane_token: str, retry_key: str | None) -> Reply | None:
        """Claim the next card of the token's lane. A repeated key gets the same card again."""
        if self._credentials.claim_for(lane_token):
            raise Forbidden("a run's token cannot claim cards. Use one from `kanban-docker token create`.")
        board, config = self._board, self._lanes.current
        key = f"claim:{retry_key}" if retry_key else None
        with board.write():
            # Inside the transaction, so that no claim can follow a revocation.
            token = tokens.find(board, lane_token)
            if not token or token.lane not in config.lanes or not config.lanes[token.lane].kind.is_pull:
                raise Forbidden("this token has been revoked, or its lane is no longer a pull lane.")
            if token.lane in hermes.profiles(board.paths.home):
                raise Forbidden(hermes.name_clash(token.lane))
            claim = self._claimed_before(token.id, key) or claiming.pull_next(board, config, token.lane)
            if not claim:
                return None
            claims.amend(board, claim.run_id, token_id=token.id)
            calls.once(board, claim.run_id, key, dict)
            return {
                "run_id": claim.run_id,
                "token": self._credentials.token(claim),
                "claim_ttl": claim.lease,
                "max_runtime": claim.time_limit,
                **self.operations(claim).show(),
            }

    def _claimed_before(self, token_id: str, key: str | None) -> Claim | None:
        if not key:
            return None
        own = (claim for claim in claims.active(self._board) if claim.token_id == token_id and claim.current)
        return next((claim for claim in own if calls.earlier_reply(self._board, claim.run_id, key) is not None), None)


class WorkerOperations:
    """One run's calls. Those that add to the board act once for each retry key."""

    def __init__(self, board: Board, config: Config, claim: Claim, masker: Masker, retry_key: str | None) -> None:
        self._board, self._config, self._claim = board, config, claim
        self._masker, self._retry_key = masker, retry_key

    @property
    def role(self) -> str:
        return role_of(self._claim)

    def offered_actions(self) -> set[str]:
        """The actions that an agent is given as tools."""
        return rights(self._claim) - _NOT_OFFERED.get(self.role, set())

    def require_own_card(self, task_id: str | None) -> None:
        if task_id and task_id != self._claim.task_id:
            raise Forbidden(f"this run may act only on its own card, {self._claim.task_id}. Leave task_id out.")

    def show(self) -> Reply:
        with self._board.read():
            task_id = claims.require_current(self._board, self._claim.run_id).task_id
            own, handoffs = details.read(self._board, task_id), details.handoffs(self._board, task_id)
        parents = [
            {"id": parent.card.id, "title": parent.card.title, "summary": parent.summary, "metadata": parent.metadata}
            for parent in handoffs
        ]
        return {**own.to_json(), "handoffs": parents, "worker_context": context.render(own, handoffs)}

    def comment(self, body: str) -> Reply:
        claim, text = self._claim, self._masker.text(limits.text("comment", body))
        return self._once(
            lambda: {"id": comments.add(self._board, claim.task_id, claim.lane, text, claim.run_id)}, len(text)
        )

    def line_comment(self, comment: LineComment) -> Reply:
        return self._once(
            lambda: {"id": verdicts.add_comment(self._board, self._claim, comment, self._masker)}, len(comment.body)
        )

    def heartbeat(self, note: str | None) -> Reply:
        with self._board.write():
            claim = claims.require_current(self._board, self._claim.run_id)
            claims.heartbeat(self._board, claim.task_id, self._masker.text(note) if note else None, claim.run_id)
            return {"claim_expires": claims.get(self._board, claim.run_id).lease_expires, **self.new_comments()}

    def new_comments(self) -> Reply:
        """The comments by others that the worker has not been given yet. A retry gets the same ones again."""
        with self._board.write():
            claims.require_current(self._board, self._claim.run_id)
            ids = self._comments_given_before() or self._take_comments()
            return {"comments": [comment._asdict() for comment in comments.by_id(self._board, ids).values()]}

    def _comments_given_before(self) -> list[int]:
        """The comments in the reply to an earlier try of this call, which may have been lost."""
        return run_state.get(self._board, self._claim.run_id, f"comments:{self._retry_key}") or []

    def _take_comments(self) -> list[int]:
        if (ids := inbox.take(self._board, self._claim)) and self._retry_key:
            run_state.put(self._board, self._claim.run_id, f"comments:{self._retry_key}", ids)
        return ids

    def attach(self, name: str, content: bytes) -> Reply:
        claim, name, content = self._claim, self._masker.text(name), self._masker.data(content)

        def store() -> Reply:
            if len(attachments.of_card(self._board, claim.task_id)) >= _ATTACHMENTS_PER_CARD:
                raise TooLarge(f"a card may have {_ATTACHMENTS_PER_CARD} attachments. Put the files in one archive.")
            stored = attachments.add(self._board, claim.task_id, name, content, claim.lane)
            return {"id": stored.id, "filename": stored.filename, "size": stored.size}

        return self._once(store)

    def end(self, verdict: Verdict) -> Reply:
        """Store the run's verdict, unless a person's comment is unread. The card moves when the worker is gone."""
        verdict.require_fit(self._claim)
        if verdict.artifacts and kind_of(self._claim.runtime).is_outside:
            raise Invalid("the board cannot read a pull worker's files. Upload them as attachments.")
        # So that the worker hears of a wrong path while it can still fix it. A remote worker's files come later.
        if self._claim.verdict is None and not kind_of(self._claim.runtime).is_remote:
            verdicts.read_artifacts(self._board, verdict, self._claim, self._masker)
        for comment in verdict.comments if self._claim.verdict is None else ():
            claims.require_current(self._board, self._claim.run_id)
            verdicts.add_comment(self._board, self._claim, comment, self._masker)
        with self._board.write():
            if not (unread := self._comments_given_before() or self._hold_back(verdict)):
                verdicts.store(self._board, self._claim, verdict, self._masker)
        if unread:
            raise Conflict(inbox.as_text(self._board, guidance.UNREAD_COMMENTS, unread))
        return {"task_id": self._claim.task_id, "run_id": self._claim.run_id, "outcome": verdict.outcome}

    def _hold_back(self, verdict: Verdict) -> list[int]:
        """If a person's comment is unread, put the verdict aside, and return the comments to hand over."""
        board, claim = self._board, claims.get(self._board, self._claim.run_id)
        may_go_on = claim.current and claim.verdict is None and not claim.stop_reason
        if not (may_go_on and comments.unread_from_people(board, claim.run_id, self._config.lanes)):
            return []
        run_state.put(board, claim.run_id, run_state.REFUSED_VERDICT, verdict.masked(self._masker).model_dump())
        return self._take_comments()

    def lanes(self) -> Reply:
        claims.require_current(self._board, self._claim.run_id)
        lanes = {name: self._config.lanes[name] for name in delegation.assignable(self._config, self._claim)}
        return {
            "lanes": [
                {"name": name, "role": lane.role, "description": lane.description} for name, lane in lanes.items()
            ]
        }

    def cards(
        self, *, assignee: str | None, status: str | None, tenant: str | None, include_archived: bool, limit: int
    ) -> Reply:
        """The matching cards among those that this card's runs have made, and the lanes for more."""
        made = cards.made_by(self._board, self._claim.task_id)
        for field, wanted in {"assignee": cards.assignee_name(assignee), "status": status, "tenant": tenant}.items():
            if wanted:
                made = [card for card in made if getattr(card, field) == wanted]
        if not (include_archived or status):
            made = [card for card in made if card.status != "archived"]
        fields = ("id", "title", "assignee", "status", "priority", "tenant")
        tasks = [{name: getattr(card, name) for name in fields} for card in made[:limit]]
        return {**self.lanes(), "tasks": tasks, "truncated": len(made) > limit}

    def create(self, request: CardRequest) -> Reply:
        self._require_right("create")
        texts = {name: self._masker.value(getattr(request, name)) for name in ("title", "body", "idempotency_key")}

        def store() -> Reply:
            card = delegation.create(self._board, self._config, self._claim, request.model_copy(update=texts))
            return {"id": card.id, "status": card.status}

        return self._once(store, len(request.body or ""))

    def link(self, parent: str, child: str) -> Reply:
        self._require_right("link")

        def store() -> Reply:
            delegation.link(self._board, self._claim, parent, child)
            return {"parent": parent, "child": child}

        return self._once(store)

    def _require_right(self, action: str) -> None:
        if action not in rights(self._claim):
            raise Forbidden(f"a {self.role} cannot make or link cards. Ask for the work with request-changes.")

    def _once(self, action: Callable[[], Reply], size: int = 0) -> Reply:
        return calls.once(self._board, self._claim.run_id, self._retry_key, action, size)
