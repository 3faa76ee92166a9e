"""Spares plain text from typer's conversion of values, which loads pydantic and so doubles the time of a command."""

from collections.abc import Callable
from typing import Any


class _OnlyIfNeeded:
    """Stands in for a parameter's converter, and builds the real one only for a value that needs it."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        wanted = param.type_descriptor
        if value is None or value is param.default or wanted.annotation is str or value in (wanted.choices or ()):
            return value
        if wanted.annotation == list[str]:
            return list(value)
        return self._build().coerce(value, param=param, ctx=ctx)


def convert_only_if_needed(command: Any, ctx: Any) -> None:
    """Apply this to a command's parameters, and to those of its subcommands."""
    for parameter in command.get_params(ctx):
        converter = _OnlyIfNeeded(parameter.get_runtime_param)
        parameter.get_runtime_param = lambda converter=converter: converter
    for child in getattr(command, "commands", {}).values():
        convert_only_if_needed(child, ctx)
