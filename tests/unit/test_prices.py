"""Costs against figures worked by hand, from prices in dollars for a million tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.agents import hermes, opencode
from kanban_docker.board.spending import Spent, Tokens
from kanban_docker.lanes import loader
from kanban_docker.lanes.file import LanesError
from kanban_docker.proxy.prices import cost_of
from kanban_docker.units import format_cost
from tests.support.manual import examples

ANTHROPIC, OPENAI = "https://api.anthropic.com", "https://api.openai.com/v1"
OPENROUTER, OWN = "https://openrouter.ai/api/v1", "https://models.example.com/v1"
CALL = Tokens(input=1000, output=500, cached=40_000, cache_writes=2000)


@pytest.mark.parametrize(
    ("model", "url", "tokens", "millionths"),
    [
        ("claude-sonnet-4-5-20250929", ANTHROPIC, CALL, 1000 * 3 + 500 * 15 + 40_000 * 0.3 + 2000 * 3.75),
        ("claude-sonnet-4-5", ANTHROPIC, Tokens(cache_writes=1000, long_cache_writes=2000), 1000 * 3.75 + 2000 * 6),
        ("claude-sonnet-4-5", ANTHROPIC, Tokens(1000, 500, 300_000), 1000 * 6 + 500 * 22.5 + 300_000 * 0.6),
        ("anthropic/claude-sonnet-4.5", OPENROUTER, CALL, 1000 * 3 + 500 * 15 + 40_000 * 0.3 + 2000 * 3.75),
        ("gpt-5", OPENAI, Tokens(3000, 500, 40_000), 3000 * 1.25 + 500 * 10 + 40_000 * 0.125),
        ("openai/gpt-5", OWN, Tokens(3000, 500, 40_000), 3000 * 1.25 + 500 * 10 + 40_000 * 0.125),
    ],
)
def test_list_prices(model, url, tokens, millionths):
    assert cost_of(tokens, [model], url, {}) == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize(
    ("model", "url"),
    [("claude-made-up", ANTHROPIC), ("openrouter/auto", OPENROUTER), ("gpt-oss-120b", OWN), ("llama-3.3-70b", OWN)],
)
def test_a_price_that_is_not_known_is_not_zero(model, url):
    assert cost_of(CALL, [model], url, {}) is None


def test_the_presets_default_models_have_prices():
    assert cost_of(CALL, [hermes._DEFAULT_MODEL], OPENROUTER, {}) > 0
    assert cost_of(CALL, [opencode._DEFAULT_MODEL.removeprefix("anthropic/")], ANTHROPIC, {}) > 0


def prices(home, table):
    return loader.from_text(home, f'[lanes.a]\nagent = "codex"\n[lanes.a.prices]\n{table}').spec_of("a").prices


def test_a_lanes_prices_come_first_in_any_case_and_with_or_without_a_prefix(tmp_path):
    own = prices(tmp_path, '"OpenAI/GPT-5" = {input = 2, output = 10}\nfree = {input = 0, output = 0}')
    for names in (["openai/gpt-5"], ["gpt-5-2025-08-07", "GPT-5"]):
        assert cost_of(CALL, names, OPENAI, own) == pytest.approx((43_000 * 2 + 500 * 10) / 1e6)
    assert cost_of(CALL, ["free"], OWN, own) == 0


def test_the_manuals_prices(tmp_path):
    [text] = (text for text in examples("costs.md", "toml") if "prices" in text)
    own = loader.from_text(tmp_path, text).spec_of("inhouse").prices
    assert cost_of(CALL, ["my-model"], OWN, own) == pytest.approx((3000 * 0.5 + 500 * 2 + 40_000 * 0.05) / 1e6)


@pytest.mark.parametrize(
    "price", ["{input = 1}", "{input = -1, output = 1}", "{input = nan, output = 1}", '{input = "1", output = 1}', "3"]
)
def test_a_bad_price_is_refused(tmp_path, price):
    with pytest.raises(LanesError, match=r"prices\.m"):
        prices(tmp_path, f"m = {price}")


@given(st.builds(Tokens, *[st.integers(0, 10**9)] * 5), st.sampled_from(["claude-sonnet-4-5", "gpt-5"]))
def test_any_counts_have_a_price_and_more_output_costs_more(tokens, model):
    more = tokens._replace(output=tokens.output + 1000)
    assert 0 <= cost_of(tokens, [model], OWN, {}) < cost_of(more, [model], OWN, {})


@pytest.mark.parametrize(
    ("parts", "shown"),
    [
        ([], "-"),
        ([Spent(5, None, 5)], "unknown"),
        ([Spent(5, 0.0, 0)], "$0.00"),
        ([Spent(5, 0.00042, 0)], "$0.00042"),
        ([Spent(5, 1234.5, 0), Spent(5, None, 5), Spent()], "$1,234.50 + unknown"),
    ],
)
def test_a_sum_says_what_it_does_not_know(parts, shown):
    assert format_cost(*Spent.total(parts)[1:]) == shown
