"""Writes the manual's two generated pages. Run it with `make docs`."""

import ast
import inspect
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from kanban_docker.cli.main import app
from kanban_docker.lanes import model
from kanban_docker.lanes.prices import Price
from kanban_docker.lanes.runtime_kinds import BUILT_IN, kind_of
from kanban_docker.lanes.settings import Settings
from kanban_docker.lanes.values import Table
from kanban_docker.units import format_duration, format_size

NOTICE = "<!-- Written by `make docs` from {}. Make changes there. -->"
TABLES = {"[dispatcher]": Settings, "[lanes.NAME]": model.Lane, "[lanes.NAME.services.LABEL]": model.Service}
TABLES['[lanes.NAME.prices."MODEL"]'] = Price


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in (heads, *rows))
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(heads) + "|", *rest])


def cli_page() -> Iterator[str]:
    root = typer.main.get_group(app)
    yield "# Command reference"
    yield NOTICE.format("kanban_docker/cli/")
    yield "[Operations](operations.md) has the exit statuses. These options go before the verb:"
    yield table(("Option", "Meaning"), map(parameter_row, root.params))
    for panel, verbs in itertools.groupby(children(root), lambda verb: verb.rich_help_panel):
        yield f"## {panel}"
        for verb in verbs:
            yield from command_section(verb, verb.name)


def children(group: Any) -> list[Any]:
    ctx = group.context_class(group)
    names = group.list_commands(ctx) if hasattr(group, "list_commands") else ()
    return [command for name in names if not (command := group.get_command(ctx, name)).hidden]


def command_section(command: Any, words: str) -> Iterator[str]:
    shown = [parameter for parameter in command.params if not parameter.hidden]
    arguments = [argument_name(parameter) for parameter in shown if parameter.param_type_name == "argument"]
    yield f"### `{' '.join([words, *arguments])}`"
    yield inspect.cleandoc(command.help or "")
    if shown:
        yield table(("Argument or option", "Meaning"), map(parameter_row, shown))
    for child in children(command):
        yield from command_section(child, f"{words} {child.name}")


def argument_name(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()) + "..." * (argument.nargs == -1)
    return name if argument.required else f"[{name}]"


def parameter_row(parameter: Any) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        return f"`{argument_name(parameter)}`", parameter.help or ""
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    described = parameter.type_descriptor
    choices = "|".join(described.choices or ())
    kind = "PATH" if described.is_path else "N" if described.item_type in (int, float) else "TEXT"
    value = "" if parameter.is_flag else f" {parameter.metavar or choices or kind}"
    has_default = not parameter.is_flag and parameter.default not in (None, "", [], ())
    notes = ["Required."] * parameter.required
    notes += [f"Default: `{parameter.default}`."] * has_default
    return f"`{names}{value}`", " ".join([parameter.help or "", *notes])


def lanes_page() -> Iterator[str]:
    yield "# Keys of lanes.toml"
    yield NOTICE.format("model.py and settings.py in kanban_docker/lanes")
    yield "[Lanes](lanes.md) has the forms of values, and examples. A key that its lane cannot use is refused."
    for heading, keys in TABLES.items():
        yield f"## `{heading}`"
        rows = list(key_rows(keys))
        if keys is not model.Lane:
            yield table(("Key", "Default", "Meaning"), rows)
            continue
        for runtimes in dict.fromkeys(sorted((runtimes_taking(row[0]) for row in rows), key=len, reverse=True)):
            yield f"### For {', '.join(runtimes)}"
            yield table(("Key", "Default", "Meaning"), (row for row in rows if runtimes_taking(row[0]) == runtimes))


def runtimes_taking(key: str) -> tuple[str, ...]:
    return tuple(name for name in (*BUILT_IN, "plugins") if key.strip("`") not in kind_of(name).unused_keys)


def key_rows(keys: type[Table]) -> Iterator[tuple[str, str, str]]:
    """Read from the source, since pydantic would do so on every start if it were asked for the descriptions."""
    body: list[Any] = ast.parse(inspect.getsource(keys)).body[0].body
    for line, following in itertools.pairwise([*body, None]):
        if isinstance(line, ast.AnnAssign):
            key = ast.unparse(line.target)
            if not isinstance(following, ast.Expr):
                raise SystemExit(f"{keys.__name__}.{key} has no description. Put one in a string on the next line.")
            default = default_of(keys.model_fields[key], ast.unparse(line.annotation))
            yield f"`{key}`", default, ast.literal_eval(following.value)


def default_of(field: Any, kind: str) -> str:
    if field.is_required():
        return "required"
    if field.default_factory:
        return "computed"
    if (value := field.default) is None:
        return "none"
    if kind == "Duration":
        value = format_duration(value)
    elif kind in ("Size", "Memory"):
        value = format_size(value).replace(" ", "").removesuffix("iB").lower()
    return f"`{json.dumps(value)}`"


def pages() -> dict[str, str]:
    parts = {"cli.md": cli_page(), "lanes-reference.md": lanes_page()}
    return {name: "\n\n".join(filter(None, blocks)) + "\n" for name, blocks in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parents[1] / "docs" / name).write_text(text, "utf-8")
