"""Reads the commands that explanations give as cures, so that templates/cures.html can offer buttons instead."""

import shlex
from itertools import groupby
from typing import NamedTuple

_GROUPS = ("review", "lanes")  # Their verbs have two words.


class Cure(NamedTuple):
    command: str
    verb: str = ""  # Empty for another program's command
    subject: str = ""  # The word after the verb, which for most verbs is a card's id
    argument: str = ""
    value: str = ""  # That of `argument`, if it is an option


def parse(commands: str | None) -> list[Cure]:
    """Split commands that are joined by semicolons."""
    lexer = shlex.shlex(commands or "", posix=True, punctuation_chars=";")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        found = [list(words) for is_separator, words in groupby(lexer, ";".__eq__) if not is_separator]
    except ValueError:  # A name that another program wrote has a stray quote.
        return [Cure(commands or "")]
    return [_cure(words) for words in found]


def _cure(words: list[str]) -> Cure:
    if words[0] != "kanban-docker" or len(words) == 1:
        return Cure(shlex.join(words))
    subject_at = 3 if words[1] in _GROUPS else 2
    return Cure(shlex.join(words), " ".join(words[1:subject_at]), *words[subject_at : subject_at + 3])
