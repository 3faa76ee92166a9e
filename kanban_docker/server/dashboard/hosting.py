"""Where the dashboard is served. Cheap to import: the dashboard itself loads when its endpoint starts."""

import re
import threading
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from kanban_docker.board.store import Board
from kanban_docker.errors import Invalid
from kanban_docker.server.addresses import is_loopback
from kanban_docker.server.servers import Front

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from kanban_docker.dispatch.reconcile import Dispatcher

_ORIGIN = re.compile(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_USUAL_PORTS = {"http": 80, "https": 443}


def parse_public_url(text: str) -> str:
    """As a browser spells it in `Origin`."""
    if not (match := _ORIGIN.fullmatch(text.strip().lower())) or int(match[3] or 0) >= 2**16:
        raise Invalid(f"'{text}' is not a public URL. Write it like https://board.example.com:8443, with no path.")
    scheme, host, port = match[1], match[2], int(match[3] or _USUAL_PORTS[match[1]])
    if scheme == "http" and not is_loopback(host.strip("[]")):
        raise Invalid(f"cannot serve at {text}: sign-ins would cross the network in the clear. Use https.")
    return f"{scheme}://{host}" + ("" if port == _USUAL_PORTS[scheme] else f":{port}")


def front(dispatcher: "Dispatcher", listen_host: str | None, public_url: str | None) -> Front:
    def make(api: "ASGIApp", closing: threading.Event) -> "ASGIApp":
        from kanban_docker.server.dashboard.app import make_app
        from kanban_docker.server.dashboard.site import Site

        names = {"localhost", (listen_host or "").lower(), urlsplit(public_url or "").hostname or ""} - {""}
        return make_app(Site(dispatcher, closing, names, public_url), api)

    return make


def announce(board: Board, url: str | None) -> None:
    """Tell other commands where the dashboard is, or that this dispatcher has none."""
    url = url and re.sub(r"//(0\.0\.0\.0|\[::\]):", "//localhost:", url)
    if url != announced(board):
        board.set_meta("dashboard", url)


def announced(board: Board) -> str | None:
    url: str | None = board.meta("dashboard")
    return url
