"""A worker's own word on how its run ends. The API and $KANBAN_RESULT take the same JSON."""

import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from kanban_docker.board import claims, limits
from kanban_docker.board.claims import Claim
from kanban_docker.board.endings import Blocked, Completed, Judged
from kanban_docker.board.lifecycle import REVIEW_PREFIX, BlockKind
from kanban_docker.board.line_comments import Place
from kanban_docker.board.store import Board
from kanban_docker.errors import Forbidden, Invalid, NotFound, TooLarge
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.lanes.values import Lower
from kanban_docker.masking import Masker
from kanban_docker.pipeline import feedback
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.units import format_size
from kanban_docker.workspaces import layers, untrusted

_LARGEST_FILE = 8 * 2**20
_ALL_ARTIFACTS = 200 * 2**20
_Text = Annotated[str, Field(max_length=limits.TEXT - 1024)]


class LineComment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    place: str = Field(description="PATH:LINE or PATH:FIRST-LAST, with the path from the repository's root.")
    body: str = Field(description="What to say about those lines.")
    removed: bool = Field(False, description="The work removed these lines, so they have their old numbers.")


class Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    outcome: Annotated[Literal["complete", "block", "request_review", "approve", "request_changes"], Lower]
    summary: _Text | None = None
    reason: _Text | None = None
    kind: Annotated[BlockKind | None, Lower] = None
    metadata: dict[str, Any] | None = None
    artifacts: list[str] = Field(default=[], max_length=100)
    comments: list[LineComment] = Field(default=[], max_length=200)

    @model_validator(mode="after")
    def _is_storable(self) -> Self:
        if self.outcome in ("block", "request_changes") and not self.text:
            raise ValueError(f"'{self.outcome}' needs a reason")
        limits.metadata(self.metadata)
        return self

    @property
    def text(self) -> str:
        """Summary and reason mean the same; a worker that gives both loses neither."""
        parts = (self.reason, self.summary) if self.outcome == "block" else (self.summary, self.reason)
        return "\n\n".join(part.strip() for part in parts if part and part.strip())

    def require_fit(self, claim: Claim) -> None:
        if claim.step == "review" and self.outcome not in ("approve", "request_changes", "block"):
            raise Forbidden("a reviewer must approve, request changes, or block to hand over to a person.")
        if claim.step != "review" and self.outcome in ("approve", "request_changes"):
            raise Forbidden("only a reviewer may judge a card, and never its own. Complete it, or request review.")

    def masked(self, masker: Masker) -> Verdict:
        return self.model_copy(
            update={name: masker.value(getattr(self, name)) for name in ("summary", "reason", "metadata")}
            | {"comments": []}  # They are stored apart, by `add_comment`.
        )


def parse(fields: dict[str, Any]) -> Verdict:
    try:
        return Verdict.model_validate(fields)
    except ValidationError as error:
        raise Invalid(f"the verdict cannot be used: {describe(error.errors())}.") from None


def store(board: Board, claim: Claim, verdict: Verdict, masker: Masker) -> None:
    claims.store_verdict(board, claim.run_id, verdict.masked(masker).model_dump_json())


def add_comment(board: Board, claim: Claim, comment: LineComment, masker: Masker) -> int:
    """Keep a reviewer's line comment for its verdict, and return its id."""
    if claim.step != "review":
        raise Forbidden("only a reviewer may comment on lines. Add a plain comment instead.")
    place = Place.parse(comment.place, removed=comment.removed)
    return feedback.add(board, claim.task_id, claim.lane, place, masker.text(comment.body)).id


def read_result_file(folder: RunFolder) -> Verdict | None:
    """None if the worker wrote none. Raises Invalid if it cannot be used."""
    try:
        content = untrusted.read_file(folder.outputs, PurePosixPath(folder.result.name), _LARGEST_FILE)
        text = content.decode("utf-8-sig", errors="replace")
        return Verdict.model_validate_json(text) if text.strip() else None
    except NotFound:
        return None
    except ValidationError as error:
        problem = describe(error.errors())
    except Invalid as error:
        problem = str(error).rstrip(".")
    raise Invalid(
        f'$KANBAN_RESULT cannot be used: {problem}. It takes JSON such as {{"outcome": "complete", "summary": "…"}}.'
    )


def describe(errors: Any) -> str:
    """Pydantic's findings, without the input that they would quote."""
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg'].removeprefix('Value error, ')}".removeprefix(": ")
        for error in errors[:5]
    )


def read_artifacts(board: Board, verdict: Verdict, claim: Claim, masker: Masker) -> list[tuple[str, bytes]]:
    """The files that a verdict names, by their path in the workdir or the workspace, or as the worker sees them."""
    workdir = RunSpec.from_json(claim.spec).workdir
    files: list[tuple[str, bytes]] = []
    stack = layers.stack_of(Path(claim.workspace), RunFolder.of(board.paths, claim.run_id).root)
    for name in dict.fromkeys(verdict.artifacts):
        path = PurePosixPath(name)
        if workdir and not path.is_absolute() and layers.showing(stack, workdir / path):
            path = workdir / path
        for root in (f"/workspaces/{claim.task_id}", claim.workspace):
            path = path.relative_to(root) if path.is_relative_to(root) else path
        content = untrusted.read_file(layers.showing(stack, path) or stack[0], path, limits.ATTACHMENT)
        files.append((masker.text(path.name), masker.data(content)))
        if sum(len(content) for _, content in files) > _ALL_ARTIFACTS:
            raise TooLarge(f"the artifacts come to over {format_size(_ALL_ARTIFACTS)}. Name fewer.")
    return files


def ending(verdict: Verdict, files: list[tuple[str, bytes]]) -> Completed | Blocked | Judged:
    if verdict.outcome in ("approve", "request_changes"):
        return Judged(verdict.outcome == "approve", verdict.text, verdict.metadata, files)
    if verdict.outcome == "complete":
        return Completed(verdict.text or None, verdict.metadata, files)
    if verdict.outcome == "block":
        return Blocked(verdict.text, verdict.kind, verdict.metadata, files=files)
    summary = verdict.text or "the work is ready"
    facts = json.dumps({"summary": summary, **(verdict.metadata or {})}, indent=2, ensure_ascii=False)
    return Blocked(f"{REVIEW_PREFIX} {summary}", None, verdict.metadata, f"Review handoff:\n{facts}", files)
