"""Makes anyone's text safe to show: no escape sequences, and nothing that reorders what is around it."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Drop escape sequences, and replace other unsafe characters."""
    if text.isprintable():
        return text
    plain = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub("\ufffd", plain)


def spelt_out(text: str) -> str:
    """Write unsafe characters as escapes, for a reviewer who must see all that is there."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
