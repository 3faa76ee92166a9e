"""Keeps secret values out of everything that is stored."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import Any

MASK = b"***"
_SHORTEST_LINE = 16
_PEM_LABEL = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]+-----")  # The same in every key


def _forms(secret: str) -> set[str]:
    """How a secret turns up in output: whole, JSON-escaped, or one line at a time."""
    lines = {line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    return {secret.strip(), json.dumps(secret.strip())[1:-1], *filterfalse(_PEM_LABEL.fullmatch, lines)} - {""}


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form.encode(errors="surrogateescape") for secret in secrets for form in _forms(secret)}
        self.forms = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self.forms)) or b"(?!)")

    def data(self, data: bytes) -> bytes:
        return self._pattern.sub(MASK, data)

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="replace")).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """Mask every string, key and number in a JSON value."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if type(value) in (int, float) and self.text(str(value)) != str(value):
            return self.text(str(value))
        return value

    def stream(self, chunks: Iterable[bytes], *, complete: bool = True) -> Iterator[bytes]:
        """Mask a stream. The output does not depend on where the chunks were cut.

        An ending that could be the start of a secret is held back unless the stream is `complete`.
        """
        pending = b""
        for chunk in chunks:
            pending += chunk
            cut = self._safe_length(pending)
            yield self.data(pending[:cut])
            pending = pending[cut:]
        if complete:
            yield self.data(pending)

    def _safe_length(self, data: bytes) -> int:
        cut = min((_partial_match(data, form) for form in self.forms), default=len(data))
        if cut < len(data):
            for match in self._pattern.finditer(data):
                if match.start() < cut < match.end():
                    return match.start()
        return cut


def _partial_match(data: bytes, form: bytes) -> int:
    """Where `data` ends in an unfinished `form`, or its length if it does not."""
    start = data.find(form[:1], max(0, len(data) - len(form) + 1))
    while start != -1 and not form.startswith(data[start:]):
        start = data.find(form[:1], start + 1)
    return len(data) if start == -1 else start
