"""Makes anyone's text safe to show: no escape sequences, and nothing that reorders what is around it."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNUSUAL = re.compile("[^ -~]")
# Python counts these as printable: fillers, variation selectors, and the blank of Braille.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def clean(text: str) -> str:
    """Drop escape sequences, and replace other unsafe characters."""
    if text.isprintable():
        return text
    plain = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub("\ufffd", plain)


def is_hidden(character: str) -> bool:
    """Whether a character is unsafe, draws nothing, or passes for a plain space."""
    return character not in "\t\n" and (not character.isprintable() or bool(_BLANK.match(character)))


def hidden_places(text: str) -> list[int]:
    return [match.start() for match in _UNUSUAL.finditer(text) if is_hidden(match[0])]


def spelt_out(text: str) -> str:
    """Write hidden characters as escapes, for a reviewer who must see all that is there."""
    return _UNUSUAL.sub(lambda match: _escape(match[0]) if is_hidden(match[0]) else match[0], text)


def _escape(character: str) -> str:
    is_raw_byte = "\udc80" <= character <= "\udcff"  # One that was not UTF-8
    return f"\\x{ord(character) - 0xDC00:02x}" if is_raw_byte else ascii(character)[1:-1]


def shown_path(path: str) -> str:
    """A file's name on one line, with accents as they are and hidden characters spelt out."""
    return spelt_out(path).replace("\n", "\\n").replace("\t", "\\t")
