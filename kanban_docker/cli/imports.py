"""The `import` verb."""

from typing import Annotated

import typer

from kanban_docker.board import wakeup
from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson, DryRun
from kanban_docker.errors import Invalid
from kanban_docker.operations import imports, plan_text
from kanban_docker.operations.actors import Actor


def import_(
    ctx: typer.Context,
    path: Annotated[str, typer.Argument(metavar="FILE", help="A Markdown plan or a JSON list of issues; - for stdin.")],
    assignee: Annotated[str, typer.Option(help="The lane that gets the cards.", autocompletion=common.complete_lane)],
    stack: Annotated[
        bool, typer.Option("--stack", help="Start a card on the work that it is `after:` before that is approved.")
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Make a card for each part of a plan, or for each issue. Importing it again adds only what is new."""
    text, board = common.read_text(path, plan_text.LARGEST), common.open_board(ctx)
    try:
        entries = plan_text.read(text)
        found = imports.make_cards(board, Actor.from_environment(), entries, assignee, stack=stack, dry_run=dry_run)
    except Invalid as error:
        raise Invalid(f"cannot import {'the input' if path == '-' else path}: {error} No card was made.") from error
    if stack and not any(entry.after for entry in entries):
        output.warn("--stack changes nothing, since no card has an `after:` line.")
    if as_json:
        return output.as_json([each.to_json() | ({"id": None} if dry_run and each.is_new else {}) for each in found])
    return _print(found, dry_run=dry_run, is_served=wakeup.is_served(board.paths))


def _print(found: list[imports.Imported], *, dry_run: bool, is_served: bool) -> None:
    # The cards of a dry run are gone again, so they are numbered instead.
    names = {each.card.id: f"({n})" if dry_run and each.is_new else each.card.id for n, each in enumerate(found, 1)}
    rows = (
        (
            names[each.card.id],
            "new" if each.is_new else "exists",
            each.card.status,
            " ".join(names.get(parent, parent) for parent in each.parents) or "-",
            each.card.title,
        )
        for each in found
    )
    output.table(("ID", "CARD", "STATUS", "AFTER", "TITLE"), rows)
    for card in (each.card for each in found if each.differs):
        output.warn(f"{card.id} was made from other text, and is left as it is. See: kanban-docker show {card.id}")
    new = sum(each.is_new for each in found)
    output.note(f"{'Would make' if dry_run else 'Made'} {new} of {len(found)} cards.")
    if new and not dry_run and not is_served:
        output.hint("No dispatcher is running. To start one: kanban-docker serve")
