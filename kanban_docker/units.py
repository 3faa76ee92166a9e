"""Durations, sizes and money as people write them."""

import math
import re

from kanban_docker.errors import Invalid

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_BYTES = {"t": 2**40, "g": 2**30, "m": 2**20, "k": 2**10, "": 1}
_COUNTS = {"b": 10**9, "m": 10**6, "k": 10**3, "": 1}
_NUMBER = r"([0-9]{1,19}(?:\.[0-9]{1,19})?)"
_AMOUNT = r"((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)"
_DURATION_PART = re.compile(_NUMBER + r"\s*(ms|[dhms])\s*")
_LONGEST = 3650 * _SECONDS["d"]


def parse_duration(value: str | float) -> float:
    """Seconds in `90`, `30s`, `1.5h` or `1h30m`. Always more than zero."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += "s"
    # Rounded, so that the result, written out, parses again.
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text)), 4)
    if _DURATION_PART.sub("", text) or not 0 < seconds <= _LONGEST:
        raise Invalid(f"'{value}' is not a duration above zero and up to ten years. Write it like 90s, 30m or 1h30m.")
    return seconds


def parse_size(value: str | int) -> int:
    """Bytes in `1024`, `512m`, `2g` or `2GiB`. Units are powers of 1,024, as in Docker."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])i?)?b?", str(value).strip().lower())
    size = int(float(match[1]) * _BYTES[match[2] or ""]) if match else 0
    if not 0 < size < 2**62:
        raise Invalid(f"'{value}' is not a size above zero. Write it like 512m or 2g.")
    return size


def parse_dollars(value: str) -> float:
    """Dollars in `5`, `$2.50` or `1,000`."""
    if not (match := re.fullmatch(r"\$?\s*" + _AMOUNT, value.strip())):
        raise Invalid(f"'{value}' is not an amount of dollars above zero. Write it like 20 or 2.50.")
    return float(match[1].replace(",", ""))


def parse_tokens(value: str) -> int:
    """Tokens in `2000000`, `2,000,000`, `500k` or `1.5m`."""
    if not (match := re.fullmatch(_AMOUNT + r"\s*([kmb]?)", value.strip().lower())):
        raise Invalid(f"'{value}' is not a number of tokens above zero. Write it like 500000, 500k or 2m.")
    return round(min(float(match[1].replace(",", "")) * _COUNTS[match[2]], 2.0**63))


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h30m`."""
    if seconds < 60:
        return f"{round(max(seconds, 0), 1 if seconds < 10 else 0):g}s"
    large, small = next(pair for pair in (("d", "h"), ("h", "m"), ("m", "s")) if seconds >= _SECONDS[pair[0]])
    count, rest = divmod(seconds, _SECONDS[large])
    remainder = int(rest // _SECONDS[small])
    return f"{int(count)}{large}" + (f"{remainder}{small}" if remainder else "")


def format_size(size: float) -> str:
    unit = next(unit for unit, factor in _BYTES.items() if size >= factor or not unit)
    return f"{round(size / _BYTES[unit], 1):g} " + (f"{unit.upper()}iB" if unit else "B")


def format_dollars(amount: float) -> str:
    """With cents, or with two figures for less than ten cents, so that a cost never looks like none."""
    decimals = min(1 - math.floor(math.log10(amount)), 9) if 0 < amount < 0.1 else 2
    return f"${amount:,.{decimals}f}"


def format_cost(known: float | None, unpriced_tokens: int) -> str:
    """An estimated cost, which says so if some or all of it is not known."""
    if known is None:
        return "unknown" if unpriced_tokens else "-"
    return format_dollars(known) + (" + unknown" if unpriced_tokens else "")
