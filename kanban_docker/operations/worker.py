"""What one run may ask of the board. Its token fixes the card, so no call names one."""

from collections.abc import Callable
from typing import Any

from kanban_docker.board import attachments, calls, cards, claims, comments, context, details, limits
from kanban_docker.board.claims import Claim
from kanban_docker.dispatch import verdicts
from kanban_docker.dispatch.inputs import role_of
from kanban_docker.dispatch.reconcile import Dispatcher
from kanban_docker.dispatch.verdicts import Verdict
from kanban_docker.errors import Forbidden, Invalid, TooLarge
from kanban_docker.lanes.runtime_kinds import kind_of
from kanban_docker.operations import delegation
from kanban_docker.operations.delegation import CardRequest

Reply = dict[str, Any]
_ATTACHMENTS_PER_CARD = 200


class WorkerOperations:
    def __init__(self, dispatcher: Dispatcher, claim: Claim, retry_key: str | None = None) -> None:
        self._board, self._config = dispatcher.board, dispatcher.lanes.current
        self._claim, self._retry_key = claim, retry_key
        self._masker = dispatcher.supervisor.credentials.masker(claim)

    @property
    def task_id(self) -> str:
        return self._claim.task_id

    @property
    def role(self) -> str:
        return role_of(self._claim)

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

    def heartbeat(self, note: str | None) -> Reply:
        with self._board.write():
            claim = claims.require_current(self._board, self._claim.run_id)
            claims.heartbeat(self._board, claim.task_id, note and self._masker.text(note), claim.run_id)
            return {"claim_expires": claims.get(self._board, claim.run_id).lease_expires}

    def attach(self, name: str, content: bytes) -> Reply:
        claim, name, content = self._claim, self._masker.text(name), self._masker.data(content)

        def store() -> Reply:
            if len(attachments.of_card(self._board, claim.task_id)) >= _ATTACHMENTS_PER_CARD:
                raise TooLarge(f"a card may have {_ATTACHMENTS_PER_CARD} attachments. Put the files in one archive.")
            stored = attachments.add(self._board, claim.task_id, name, content, claim.lane)
            return {"id": stored.id, "filename": stored.filename, "size": stored.size}

        return self._once(store)

    def end(self, verdict: Verdict) -> Reply:
        """The verdict is stored now; the card moves when the worker is gone."""
        verdict.require_fit(self._claim)
        if verdict.artifacts and kind_of(self._claim.runtime).is_outside:
            raise Invalid("the board cannot read a pull worker's files. Upload them as attachments.")
        # So that the worker hears of a wrong path while it can still mend it. A remote worker's files come later.
        if self._claim.verdict is None and not kind_of(self._claim.runtime).is_remote:
            verdicts.read_artifacts(verdict, self._claim, self._masker)
        verdicts.store(self._board, self._claim, verdict, self._masker)
        return {"task_id": self._claim.task_id, "run_id": self._claim.run_id, "outcome": verdict.outcome}

    def lanes(self) -> Reply:
        claims.require_current(self._board, self._claim.run_id)
        lanes = {name: self._config.lanes[name] for name in delegation.assignable(self._config, self._claim)}
        return {
            "lanes": [
                {"name": name, "role": lane.role, "description": lane.description} for name, lane in lanes.items()
            ]
        }

    def cards(self) -> Reply:
        """The cards that this card's runs have made, and the lanes for more."""
        fields = ("id", "title", "assignee", "status", "priority", "tenant")
        made = cards.made_by(self._board, self._claim.task_id)
        return {**self.lanes(), "tasks": [{name: getattr(card, name) for name in fields} for card in made]}

    def create(self, request: CardRequest) -> Reply:
        self._require_not_reviewer()
        texts = {name: self._masker.value(getattr(request, name)) for name in ("title", "body", "idempotency_key")}

        def store() -> Reply:
            card = delegation.create(self._board, self._config, self._claim, request.model_copy(update=texts))
            return {"id": card.id, "status": card.status}

        return self._once(store, len(request.body or ""))

    def link(self, parent: str, child: str) -> Reply:
        self._require_not_reviewer()

        def store() -> Reply:
            delegation.link(self._board, self._claim, parent, child)
            return {"parent": parent, "child": child}

        return self._once(store)

    def _require_not_reviewer(self) -> None:
        if self.role == "reviewer":
            raise Forbidden("a reviewer cannot make or link cards. Ask for the work with request-changes.")

    def _once(self, action: Callable[[], Reply], size: int = 0) -> Reply:
        return calls.once(self._board, self._claim.run_id, self._retry_key, action, size)
