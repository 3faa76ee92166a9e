"""The forms that have several fields, and what a person is told when a request's fields are wrong."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

_LABELS = {"q": "search", "body": "task", "max_runtime": "time limit", "max_retries": "number of attempts"}
_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "cannot be set here",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number",
    "int_parsing_size": "is too large",
    "string_too_long": "may have at most {max_length} characters",
    "string_too_short": "must have at least {min_length} characters",
    "greater_than_equal": "must be {ge} or more",
    "less_than_equal": "must be {le} or less",
    "literal_error": "must be {expected}",
}


class NewCardForm(BaseModel):
    """It names no host path: signing in does not give a shell's reach."""

    model_config = ConfigDict(extra="forbid")

    title: str
    body: str = ""
    lane: str = ""
    parents: str = ""
    priority: int = 0
    tenant: str = ""
    max_runtime: str = ""
    key: str | None = None  # Made with the form, so that sending it twice makes one card.


class EditForm(BaseModel):
    """Only the fields that the person changed are sent."""

    model_config = ConfigDict(extra="forbid")

    title: str | None = None
    body: str | None = None
    priority: int | None = None
    max_runtime: str | None = None
    max_retries: int | None = None


class BudgetForm(BaseModel):
    tokens: int | None = None
    cost: float | None = None


def new_key() -> str:
    return f"dashboard-{os.urandom(8).hex()}"


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """Put pydantic's findings in plain sentences."""
    return " ".join(map(_sentence, errors[:5]))


def _sentence(error: Mapping[str, Any]) -> str:
    names = [part for part in error["loc"][1:] if isinstance(part, str)]  # The first part is "body" or "query".
    if not names:
        return "The request is not the JSON that the page's form sends. Reload the page."
    label = _LABELS.get(names[-1], names[-1].replace("_", " "))
    return f"The {label} {_PROBLEMS.get(error['type'], 'is not valid').format(**error.get('ctx', {}))}."
