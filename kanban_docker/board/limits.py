"""How much the board accepts, and the checks that hold every caller to it."""

import json
from typing import Any

from kanban_docker.errors import Invalid, TooLarge
from kanban_docker.units import format_size

NAME = 200
TITLE = 2_000
TEXT = 2**20
BODY = 8 * 2**20
NESTING = 32
ATTACHMENT = 25 * 2**20
PARENTS = 10_000


def text(what: str, value: str, limit: int = TEXT) -> str:
    if len(value) > limit:
        raise TooLarge(
            f"the {what} has {len(value):,} characters and the limit is {limit:,}. "
            "Shorten it, and put the rest in an attachment."
        )
    return value


def required(what: str, value: str, limit: int = TEXT) -> str:
    if not value.strip():
        raise Invalid(f"the {what} is empty. Give it some text.")
    return text(what, value.strip(), limit)


def name(what: str, value: str | None) -> str | None:
    """Check and trim a short label that may travel in an environment variable. Return None if it is blank."""
    label = (value or "").strip()
    if len(label) > NAME or not label.isprintable():
        raise Invalid(f"the {what} must be one line of at most {NAME} printable characters.")
    return label or None


def metadata(value: dict[str, Any] | None) -> str | None:
    """Check metadata, and return the JSON to store."""
    level: list[Any] = [value]
    for _ in range(NESTING):
        containers = (item for item in level if isinstance(item, dict | list))
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    if any(isinstance(item, dict | list) for item in level):
        raise TooLarge(f"the metadata is nested more than {NESTING} deep. Flatten it.")
    try:
        return text("metadata", json.dumps(value, ensure_ascii=False, allow_nan=False)) if value else None
    except (TypeError, ValueError) as error:
        raise Invalid(f"the metadata is not plain JSON: {error}.") from error


def attachment(filename: str, size: int) -> None:
    if size > ATTACHMENT:
        raise TooLarge(f"'{filename}' is over the limit of {format_size(ATTACHMENT)}. Compress or split it.")
