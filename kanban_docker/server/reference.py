"""The OpenAPI description as a page. It loads nothing, so it works where there is no internet."""

import json
from html import escape
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse

_HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>kanban-docker API</title>
<style>:root{color-scheme:light dark}body{font:16px/1.5 system-ui;max-width:48rem;margin:2rem auto;padding:0 1rem}
h2{font:600 1.1rem monospace;margin-top:2rem}td{padding-right:1rem;vertical-align:top}</style>
<h1>kanban-docker API</h1>
<p>Send <code>Authorization: Bearer TOKEN</code>. Bodies and replies are JSON, and an error is
<code>{"error": "…"}</code>. For tools: <a href="/openapi.json">openapi.json</a>.</p>"""


def page(request: Request) -> HTMLResponse:
    description = request.app.openapi()
    parts = [_HEAD]
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            parts.append(f"<h2>{method.upper()} {escape(path)}</h2><p>{escape(operation['description'])}</p><table>")
            for field in _fields(operation, description["components"]["schemas"]):
                parts.append("<tr>" + "".join(f"<td>{escape(cell)}" for cell in field))
            parts.append("</table>")
    return HTMLResponse("\n".join(parts))


def _fields(operation: dict[str, Any], schemas: dict[str, Any]) -> list[tuple[str, str, str]]:
    fields = [(item["name"], item["in"], item.get("description", "")) for item in operation.get("parameters", ())]
    body = json.dumps(operation.get("requestBody"))
    for schema in (schema for name, schema in schemas.items() if f'/schemas/{name}"' in body):
        for name, field in schema["properties"].items():
            kind = field.get("anyOf", [field])[0]
            place = "body, required" if name in schema.get("required", ()) else "body"
            fields.append((name, place, " | ".join(kind.get("enum", [kind.get("type", "")]))))
    return fields
