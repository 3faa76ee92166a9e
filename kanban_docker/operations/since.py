"""The moment from which a report looks back, as people write it. Times and dates are local."""

import re
from datetime import date, datetime, time, timedelta

from kanban_docker.errors import Invalid
from kanban_docker.units import parse_duration

_EVENING = time(18)
_CURE = "Write a time like 18:00, a duration like 12h or 3d, or a date like 2026-01-31 or '2026-01-31 18:00'."


def parse_since(text: str | None, now: float) -> int:
    """The moment that `text` names. With no text it is 18:00 yesterday, which covers last night at any hour."""
    text = (text or "").strip()
    today = datetime.fromtimestamp(now).date()
    if not text:
        return int(datetime.combine(today - timedelta(days=1), _EVENING).timestamp())
    try:
        if clock := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", text):
            moment = _last_time_it_was(time(int(clock[1]), int(clock[2])), today, now)
        elif re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            moment = datetime.fromisoformat(text).timestamp()
        elif text[-1].isalpha():  # A bare 18 could be an hour or a duration.
            moment = now - parse_duration(text)
        else:
            raise ValueError(text)
    except ValueError, OverflowError, Invalid:
        raise Invalid(f"cannot report since '{text[:80]}': it is no time, duration or date. {_CURE}") from None
    if moment > now:
        raise Invalid(f"cannot report since '{text[:80]}': that is in the future. {_CURE}")
    return int(max(moment, 0))


def _last_time_it_was(clock: time, today: date, now: float) -> float:
    """On a day when the clocks change, a time may come twice, or not at all."""
    moments = [
        datetime.combine(today - timedelta(days=days), clock.replace(fold=fold)).timestamp()
        for days in range(3)
        for fold in (0, 1)
    ]
    return max(moment for moment in moments if moment <= now and datetime.fromtimestamp(moment).time() == clock)
