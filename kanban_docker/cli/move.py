"""Verbs that move a card."""

from collections.abc import Callable
from typing import Annotated

import typer

from kanban_docker.board import cards, wakeup
from kanban_docker.board.cards import Card
from kanban_docker.board.lifecycle import BlockKind
from kanban_docker.board.store import Board
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, CardId, CardIds, DryRun
from kanban_docker.cli.create import warn_of_unknown_lane
from kanban_docker.errors import Invalid, KanbanError
from kanban_docker.operations import moves, queries
from kanban_docker.operations.actors import Actor
lazy from kanban_docker.operations import claiming

LaneName = Annotated[str, typer.Argument(help="A lane's name, or none.", autocompletion=common.complete_lane)]
ReasonWords = Annotated[list[str] | None, typer.Argument(help="Why.")]
Reason = Annotated[str | None, typer.Option(help="Why.")]
MoreIds = Annotated[list[str] | None, typer.Option(metavar="ID...", help="More cards to do the same to.")]


def _move_each(board: Board, typed_ids: list[str], move: Callable[[Actor, str], Card]) -> None:
    actor = Actor.from_environment()
    common.for_each(board, typed_ids, lambda task_id: _report(board, actor, move(actor, task_id)))


def _report(board: Board, actor: Actor, card: Card) -> None:
    output.say(f"{card.id} moves when its worker exits" if card.status == "running" else f"{card.id} is {card.status}")
    if queries.has_worker(board, card.id) and not actor.run_on(card.id) and not wakeup.is_served(board.paths):
        output.warn("its worker runs on until a dispatcher stops it: kanban-docker dispatch")


def assign(ctx: typer.Context, task_id: CardId, profile: LaneName) -> None:
    """Give a card to a lane."""
    reassign(ctx, task_id, profile)


def reassign(
    ctx: typer.Context,
    task_id: CardId,
    profile: LaneName,
    reclaim: Annotated[bool, typer.Option("--reclaim", help="Stop its run first.")] = False,
    reason: Reason = None,
) -> None:
    """Give a card to another lane, even while it runs."""
    board, task_id = common.open_card(ctx, task_id)
    lane = None if profile.lower() in ("none", "null", "-") else profile
    card = moves.reassign(board, Actor.from_environment(), task_id, lane, stop_run=reclaim, reason=reason)
    output.say(f"{task_id} is assigned to {card.assignee or 'no lane'}")
    warn_of_unknown_lane(board, card)


def complete(
    ctx: typer.Context,
    task_ids: CardIds,
    result: Annotated[str | None, typer.Option(help="A short result, kept on the card.")] = None,
    summary: Annotated[str | None, typer.Option(help="The handoff that its children read.")] = None,
    metadata: Annotated[str | None, typer.Option(help="Facts for its children, as a JSON object.")] = None,
) -> None:
    """Mark cards done. A running worker is stopped."""
    if len(task_ids) > 1 and (summary or metadata):
        raise Invalid("--summary and --metadata describe one card. Complete the cards one at a time.")
    board, facts = common.open_board(ctx), common.json_object(metadata)
    _move_each(
        board,
        task_ids,
        lambda actor, found: moves.complete(board, actor, found, summary=summary, metadata=facts, result=result),
    )


def block(
    ctx: typer.Context,
    task_id: CardId,
    reason: ReasonWords = None,
    ids: MoreIds = None,
    kind: Annotated[
        BlockKind | None, typer.Option(help="With dependency it waits for its parents, not for a person.")
    ] = None,
) -> None:
    """Hold a card until `unblock`. A running worker is stopped."""
    board, text = common.open_board(ctx), " ".join(reason or ()).strip() or None

    _move_each(board, [task_id, *(ids or ())], lambda actor, found: moves.block(board, actor, found, text, kind=kind))


def unblock(
    ctx: typer.Context,
    task_ids: CardIds,
    reason: Annotated[str | None, typer.Option(help="Added as a comment, which the next run reads.")] = None,
) -> None:
    """Let blocked cards run again, with a clean count of failures."""
    board = common.open_board(ctx)
    _move_each(board, task_ids, lambda actor, found: moves.unblock(board, actor, found, reason))


def promote(
    ctx: typer.Context,
    task_id: CardId,
    reason: ReasonWords = None,
    ids: MoreIds = None,
    force: Annotated[
        bool, typer.Option("--force", help="Despite open parents. It still cannot start before them.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Make a todo or blocked card ready."""
    board, text = common.open_board(ctx), " ".join(reason or ()).strip() or None
    results = []
    for typed in dict.fromkeys([task_id, *(ids or ())]):
        result = {
            "task_id": typed,
            "promoted": True,
            "dry_run": dry_run,
            "forced": force,
            "reason": text,
            "error": None,
        }
        try:
            result["task_id"] = found = cards.resolve(board, typed)
            moves.promote(board, Actor.from_environment(), found, text, force=force, dry_run=dry_run)
            if not as_json:
                output.say(f"{found} {'would be' if dry_run else 'is'} ready")
            if parents := queries.open_parents(board, found):
                output.warn(
                    f"it still cannot start before {', '.join(parents[:5])}. To let it: kanban-docker unlink "
                    f"{parents[0]} {found}. To have a card start on work that awaits review, make it with --stack."
                )
        except KanbanError as error:
            result.update(promoted=False, error=str(error))
            output.error(str(error))
        results.append(result)
    if as_json:
        output.as_json(results if len(results) > 1 else results[0])
    raise typer.Exit(any(result["error"] for result in results))


def reclaim(ctx: typer.Context, task_id: CardId, reason: Reason = None) -> None:
    """Stop a card's run and make the card ready again. No failure is counted."""
    board = common.open_board(ctx)
    _move_each(board, [task_id], lambda actor, found: moves.reclaim(board, actor, found, reason))


def archive(
    ctx: typer.Context,
    task_ids: CardIds,
    rm: Annotated[
        bool, typer.Option("--rm", help="Delete cards that are archived already, with their history.")
    ] = False,
    cascade: Annotated[bool, typer.Option("--cascade", help="Archive every unfinished card beneath them too.")] = False,
) -> None:
    """Take cards off the board. A running worker is stopped, and their children stop waiting."""
    board, actor = common.open_board(ctx), Actor.from_environment()

    def delete(task_id: str) -> None:
        moves.delete(board, actor, task_id)
        output.say(f"{task_id} is deleted")

    def archive_one(task_id: str) -> None:
        if task_id in gone:
            return
        archived, released, blocked = moves.archive(board, actor, task_id, cascade=cascade)
        gone.update(archived)
        for each in archived:
            _report(board, actor, cards.get(board, each))
        for child in released:
            output.say(f"{child} no longer waits for it, and is ready")
        for child in blocked:
            output.say(f"{child} was to build on its work, and is blocked")
        if blocked:
            output.hint(f"To run it without that work: kanban-docker unblock {blocked[0]}")

    gone: set[str] = set()
    common.for_each(board, task_ids, delete if rm else archive_one)


def claim(
    ctx: typer.Context,
    task_id: CardId,
    ttl: Annotated[
        int, typer.Option(min=1, max=10**9, help="Seconds without a heartbeat before it is reclaimed.")
    ] = 900,
) -> None:
    """Claim a ready card, to work on it yourself."""
    board, task_id = common.open_card(ctx, task_id)
    taken = claiming.claim(board, Actor.from_environment(), task_id, ttl)
    output.say(f"Claimed {task_id}\nWorkspace: {taken.workspace}")


def heartbeat(
    ctx: typer.Context, task_id: CardId, note: Annotated[str | None, typer.Option(help="A word on progress.")] = None
) -> None:
    """Renew the claim on a running card."""
    board, task_id = common.open_card(ctx, task_id)
    moves.heartbeat(board, Actor.from_environment(), task_id, note)
    output.say(f"Heartbeat recorded for {task_id}")
