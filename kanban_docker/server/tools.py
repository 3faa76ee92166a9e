"""What both MCP servers share: a tool is a pydantic model, and an error for people is a failed call."""

import json
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from mcp import types
from mcp.server.lowlevel import Server
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.concurrency import run_in_threadpool

import kanban_docker
from kanban_docker.dispatch.verdicts import describe
from kanban_docker.errors import Invalid, KanbanError


class Tool(BaseModel):
    """A tool's fields are its arguments, and its docstring is what the model reads."""

    model_config = ConfigDict(extra="forbid")
    name: ClassVar[str]
    is_read_only: ClassVar[bool] = False


def _definition(tool: type[Tool]) -> types.Tool:
    schema, arguments = tool.model_json_schema(), {}
    for name, field in schema["properties"].items():
        # An optional argument is shown as its plain type: some providers refuse a union with null.
        plain = {**field, **field.get("anyOf", [{}])[0]}
        arguments[name] = {key: value for key, value in plain.items() if key not in ("anyOf", "default", "title")}
    return types.Tool(
        name=tool.name,
        description=schema["description"],
        input_schema={"type": "object", "properties": arguments, "required": schema.get("required", [])},
        annotations=types.ToolAnnotations(read_only_hint=True) if tool.is_read_only else None,
    )


def server(
    offered: Callable[[], Iterable[type[Tool]]],
    call: Callable[[str, dict[str, Any]], object],
    instructions: str | None = None,
) -> Server[Any]:
    """An MCP server. `call` takes a tool's name and arguments, and its answer is sent as JSON. Both run in a thread."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_definition(tool) for tool in await run_in_threadpool(offered)])

    def answer(name: str, arguments: dict[str, Any]) -> str:
        try:
            return json.dumps(call(name, arguments), ensure_ascii=False)
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from error

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, failed = await run_in_threadpool(answer, request.name, request.arguments or {}), False
        except (KanbanError, OSError) as error:
            text, failed = str(error), True
        content = types.TextContent(text=text.encode(errors="replace").decode())
        return types.CallToolResult(content=[content], is_error=failed)

    return Server(
        "kanban",
        version=kanban_docker.__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
