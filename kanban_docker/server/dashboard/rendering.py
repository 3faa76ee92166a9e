"""Turns values into pages. Every string is cleaned and escaped on its way in; no template marks one as safe."""

import hashlib
import json
import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from kanban_docker.plain_text import clean
from kanban_docker.server.dashboard.site import Visit
from kanban_docker.units import format_duration, format_size

_HERE = Path(__file__).parent
STATIC = {path.name: path.read_bytes() for path in sorted((_HERE / "static").iterdir())}
_STATIC_VERSION = hashlib.sha256(b"".join(STATIC.values())).hexdigest()[:10]


def card_url(task_id: str) -> str:
    return f"/cards/{quote(task_id, safe='')}"


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 60 else re.sub(r"(?<=[dhm]).*", "", format_duration(seconds)) + " ago"


def _sentence(message: str) -> str:
    """Our messages start in lower case, to follow `error:`. One that starts with a name stays as it is."""
    return message[0].upper() + message[1:] if re.match("[a-z]+ ", message) else message


def _finalize(value: Any) -> Any:
    return "" if value is None else clean(value) if type(value) is str else value


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    auto_reload=False,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["static"] = lambda name: f"/static/{name}?v={_STATIC_VERSION}"
_templates.filters.update(
    card_url=card_url,
    ago=_ago,
    utc=lambda moment: time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment)),
    duration=format_duration,
    size=format_size,
    number="{:,}".format,
    pretty=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Until a request is signed in, its page says nothing of the board."""
    visit: Visit | None = getattr(request.state, "visit", None)
    shared = {
        "operator": visit and visit.operator.name,
        "slug": visit and visit.slug,
        "version": visit and status == 200 and visit.version,
        "path": request.scope["path"],
    }
    text = _templates.get_template(template).render(**shared, **values)
    cost = {"X-Milliseconds": f"{1000 * (time.monotonic() - visit.began):.0f}"} if visit else None
    return HTMLResponse(text, status, cost)


def problem(request: Request, status: int, message: str) -> Response:
    message = _sentence(clean(message))
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status)
    return page(request, "sign_in.html" if status == 401 else "problem.html", status, message=message)
