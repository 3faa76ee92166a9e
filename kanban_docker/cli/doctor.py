"""`doctor`."""

import typer

from kanban_docker.cli import common, output
from kanban_docker.cli.common import AsJson
from kanban_docker.operations.doctor import examine


def doctor(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Check the board, lanes.toml, the engine and images, and prove the sandbox with a real container."""
    common.interrupt_when_ended()
    checks = list(examine(common.home_of(ctx), common.board_name(ctx), common.listen))
    if as_json:
        output.as_json([check._asdict() for check in checks])
    else:
        rows = ((name, result, output.aimed(detail)) for name, result, detail in checks)
        output.table(("CHECK", "RESULT", "DETAIL"), rows, cut=False)
    raise typer.Exit(any(check.result == "failed" for check in checks))
