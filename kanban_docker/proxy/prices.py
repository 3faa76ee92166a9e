"""What a call to a model costs, from the lane's `prices` or from the table that comes with genai-prices."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

lazy from genai_prices import Usage, calc_price  # It takes a tenth of a second, and many boards have no agent.

from kanban_docker.board.spending import Tokens

_PER = 1_000_000
# Only their makers sell these, so behind a gateway they cost the same. An open model may be running for nothing.
_CLOSED_MODELS = re.compile(r"claude|gpt-\d|o\d|codex|gemini|grok", re.IGNORECASE)


def cost_of(tokens: Tokens, names: Sequence[str], url: str, own: Mapping[str, Mapping[str, float]]) -> float | None:
    """US dollars, or None if the model has no known price. `names` are what the model goes by, the surest first."""
    # OpenCode takes the provider's prefix off the lane's `model` before it asks.
    by_name = {key.partition("/")[2]: rates for key, rates in own.items()} | dict(own)
    for name in names:
        if rates := by_name.get(name.lower()):
            return _at_rates(tokens, rates)
    return _at_list_price(tokens, names, url)


def _at_rates(tokens: Tokens, rates: Mapping[str, float]) -> float:
    return (
        tokens.input * rates["input"]
        + tokens.output * rates["output"]
        + tokens.cached * rates["cache_read"]
        + (tokens.cache_writes + tokens.long_cache_writes) * rates["cache_write"]
    ) / _PER


def _at_list_price(tokens: Tokens, names: Sequence[str], url: str) -> float | None:
    usage = Usage(  # Each of its counts takes in the narrower ones.
        input_tokens=sum(tokens) - tokens.output,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_writes + tokens.long_cache_writes,
        cache_write_1h_tokens=tokens.long_cache_writes,
    )
    for name, seller in _listings(names, url):
        with suppress(LookupError, ValueError):
            found = calc_price(usage, name, provider_api_url=seller) if seller else calc_price(usage, name)
            # The table gives no rates both for free models and for those that are not sold by the token.
            if found.model_price.input_mtok is not None or name.endswith(":free"):
                return float(found.total_price)
    return None


def _listings(names: Sequence[str], url: str) -> Iterator[tuple[str, str | None]]:
    """Where to look: under the provider, and then, as for a gateway, under the model's maker."""
    yield from ((name, url) for name in names)
    bare_names = (name.rpartition("/")[2] for name in names)
    yield from ((name, None) for name in bare_names if _CLOSED_MODELS.match(name))
