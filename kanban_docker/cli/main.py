"""The entry point. Only the module of the verb that was typed is loaded, since start-up is most of a call."""

import gc
import importlib
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import kanban_docker
from kanban_docker.cli import output
from kanban_docker.cli.conversion import convert_only_if_needed
from kanban_docker.errors import KanbanError, did_you_mean
from kanban_docker.home import find_home

# Help panel -> module -> verbs. A verb is the function or Typer named like it, with `_` if Python has the name.
_PANELS = {
    "Getting started": {"init": "init", "demo": "demo", "doctor": "doctor"},
    "Cards": {
        "create": "create edit link unlink comment attach",
        "steer": "steer",
        "imports": "import",
        "move": "assign reassign complete block unblock promote reclaim archive claim heartbeat",
    },
    "Looking": {
        "report": "report",
        "list": "list stats assignees",
        "show": "show why runs context attachments",
        "logs": "log tail watch",
        "health": "diagnostics ps",
    },
    "Code and review": {"review": "review recheck rerun", "land": "diff land pr"},
    "Running": {
        "serve": "serve dispatch",
        "mcp": "mcp",
        "dashboard": "dashboard",
        "lanes": "lanes",
        "images": "images",
        "tokens": "token",
        "allow": "allow",
        "budget": "budget",
    },
    "Upkeep": {"boards": "boards", "upkeep": "shell backup gc"},
}
VERBS = {
    verb: (panel, module)
    for panel, modules in _PANELS.items()
    for module, verbs in modules.items()
    for verb in verbs.split()
}
_ALIASES = {"ls": "list", "diag": "diagnostics"}


class LazyVerbs(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        convert_only_if_needed(self, ctx)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        verb = _ALIASES.get(cmd_name, cmd_name)
        if verb not in VERBS:
            return None
        panel, module_name = VERBS[verb]
        module = importlib.import_module(f"kanban_docker.cli.{module_name}")
        target = getattr(module, f"{verb}_", None) or getattr(module, verb)
        holder = typer.Typer(add_completion=False)
        if isinstance(target, typer.Typer):
            holder.add_typer(target, name=verb, rich_help_panel=panel)
        else:
            holder.command(verb, rich_help_panel=panel)(target)
        command = typer.main.get_group(holder).commands[verb]
        convert_only_if_needed(command, ctx)
        return command

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in (*VERBS, *_ALIASES) and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{output.line(args[0])}'.{did_you_mean(args[0], VERBS)}")
        return super().resolve_command(ctx, _repeat_ids_flag(args) if args[0] in ("block", "promote") else args)


def _repeat_ids_flag(args: list[str]) -> list[str]:
    """Hermes's `--ids A B` takes any number of values, which typer has no way to declare."""
    spread: list[str] = []
    for word in args:
        follows_an_id = spread[-2:-1] == ["--ids"] and not word.startswith("-") and "--" not in spread
        spread += ["--ids", word] if follows_an_id else [word]
    return spread


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kanban-docker {kanban_docker.__version__}")
        raise typer.Exit


app = typer.Typer(cls=LazyVerbs, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback()
def options(
    home: Annotated[
        str | None, typer.Option(metavar="PATH", help="Else $KANBAN_HOME, $HERMES_KANBAN_HOME or ~/.kanban-docker.")
    ] = None,
    board: Annotated[str | None, typer.Option(help="Else $HERMES_KANBAN_BOARD, or the one switched to.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A durable kanban board whose cards each run in a locked-down container."""
    is_elsewhere = home and find_home(home) != find_home()
    output.aim_at([*(["--home", str(find_home(home))] if is_elsewhere else []), *(["--board", board] if board else [])])


def main() -> None:
    gc.freeze()  # Spares the collector from walking every imported module, now and at exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The locale may lack a card's characters.
    try:
        try:
            app(prog_name="kanban-docker")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KanbanError as error:
        output.error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"cannot use {error.filename}: " if error.filename else ""
        output.error(f"{place}{error.strerror or error}. Check the path, its permissions and the disk.")
        sys.exit(1)
