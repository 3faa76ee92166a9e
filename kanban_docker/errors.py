"""Errors meant for people: each message names the cause and, where there is one, the cure."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class KanbanError(Exception):
    """An error that is shown to the user as it stands, without a traceback."""

    exit_status = 1


class Invalid(KanbanError):
    """The request itself is wrong."""

    exit_status = 2


class TooLarge(Invalid):
    """The request is past a stated limit."""


class NotFound(KanbanError):
    """The thing named does not exist."""


class Conflict(KanbanError):
    """The request does not fit the board's present state."""


class Forbidden(KanbanError):
    """The caller may not do this."""


class Unavailable(KanbanError):
    """The board or the engine did not answer. Nothing is known to have changed; try again."""


def closest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(word.lower(), list(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    return f" Did you mean '{match}'?" if (match := closest(word, known)) else ""
