"""Turns values into pages. Every string is cleaned and escaped on its way in; only filters make markup."""

import hashlib
import json
import re
import time
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from kanban_docker.plain_text import clean
from kanban_docker.server.dashboard import cures, markdown
from kanban_docker.server.dashboard.site import SignedIn, Site
from kanban_docker.units import format_cost, format_dollars, format_duration, format_size

_HERE = Path(__file__).parent
STATIC = {path.name: path.read_bytes() for path in sorted((_HERE / "static").iterdir())}
_STATIC_VERSION = hashlib.sha256(b"".join(STATIC.values())).hexdigest()[:10]


def card_url(task_id: str) -> str:
    return f"/cards/{quote(task_id, safe='')}"


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 60 else re.sub(r"(?<=[dhm]).*", "", format_duration(seconds)) + " ago"


def _sentence(message: str) -> str:
    """Give a message a capital letter, unless it starts with a name."""
    return message[0].upper() + message[1:] if re.match("[a-z]+ ", message) else message


def _with_code(message: str) -> Markup:
    """Set what a message has in backquotes as code."""
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", escape(clean(message))))


def _finalize(value: Any) -> Any:
    if value is None:
        return ""
    return clean(value) if type(value) is str else value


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
    cures=cures.parse,
    markdown=markdown.render,
    with_code=_with_code,
    utc=lambda moment: time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment)),
    duration=format_duration,
    size=format_size,
    dollars=format_dollars,
    cost=lambda spent: format_cost(spent.cost_usd, spent.unpriced_tokens),
    number="{:,}".format,
    pretty=lambda value: json.dumps(value, indent=2, ensure_ascii=False),
)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """Render a template. Until a request is signed in, its page says nothing of the board."""
    site: Site = request.app.state.site
    signed_in: SignedIn | None = getattr(request.state, "signed_in", None)
    shared = {"path": request.scope["path"], "storage_key": site.storage_key, "operator": None, "version": None}
    if signed_in:
        shared |= {
            "operator": signed_in.session.name,
            "slug": site.board.paths.slug,
            "lane_names": list(site.config.lanes),
            "version": signed_in.version if status == 200 else None,
            "with_ticket": partial(site.tickets.add_to, signed_in.session),
        }
    text = _templates.get_template(template).render(shared | values)
    cost = {"X-Milliseconds": f"{1000 * (time.monotonic() - signed_in.began):.0f}"} if signed_in else None
    return HTMLResponse(text, status, cost)


def problem(request: Request, status: int, message: str) -> Response:
    message = _sentence(clean(message))
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": message}, status)
    return page(request, "sign_in.html" if status == 401 else "problem.html", status, message=message)
