"""Money in lanes.toml. The string under each key is its entry in docs/lanes-reference.md."""

from typing import Annotated

from pydantic import Field, field_serializer

from kanban_docker.lanes.values import Table

Dollars = Annotated[float, Field(strict=True, gt=0, lt=2**62)]
_Rate = Annotated[float, Field(strict=True, ge=0, le=1_000_000)]


class Price(Table):
    """[lanes.NAME.prices."MODEL"]"""

    input: _Rate
    """US dollars for a million tokens of input."""
    output: _Rate
    """For a million tokens of output, reasoning included."""
    cache_read: _Rate | None = None
    """For a million tokens read from the provider's cache. By default, as `input`."""
    cache_write: _Rate | None = None
    """For a million tokens written to the provider's cache. By default, as `input`."""

    @field_serializer("cache_read", "cache_write")
    def _as_input_by_default(self, rate: float | None) -> float:
        return self.input if rate is None else rate
