"""What the API, the model proxy and the dashboard share of HTTP: tokens, size limits and error statuses."""

from collections.abc import Mapping

from kanban_docker import errors
from kanban_docker.units import format_size

Refusal = tuple[int, str]  # An HTTP status, and the reason
_STATUSES = {
    errors.TooLarge: 413,
    errors.Invalid: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
}


def bearer_token(headers: Mapping[str, str]) -> str:
    return headers.get("authorization", "").partition(" ")[2].strip()


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def size_refusal(headers: Mapping[str, str], most: int) -> Refusal | None:
    """Refuse a body that is too large or of unknown length, going by the headers alone."""
    if "transfer-encoding" in headers:
        return 411, "a request needs a Content-Length. Send the body whole."
    if int(headers.get("content-length", 0)) > most:
        return 413, f"the request is over the limit of {format_size(most)}. Make it smaller."
    return None
