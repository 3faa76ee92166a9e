"""What providers' errors are taken to mean."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.board.spending import Tokens
from kanban_docker.proxy.model_faults import of_reply
from kanban_docker.proxy.usage import Meter
from tests.support.model_errors import ERRORS, wire

CAUSES = {
    "no_credit": ["no_credit", "no_credit_in_200", "spend_limit"],
    "no_access": ["no_access", "unknown_model"],
    "unavailable": ["overload", "overload_in_200", "timeout_in_200", "overload_after_text"],
    "too_long": ["too_long", "too_long_for_llama_cpp"],
}
KINDS = {cause: kind for kind, causes in CAUSES.items() for cause in causes}


@pytest.mark.parametrize(("cause", "api"), [(cause, api) for cause in ERRORS for api in ERRORS[cause]])
def test_each_error_is_known_by_its_status_or_inside_a_200_where_it_is_free(cause, api):
    error = ERRORS[cause][api]
    for streamed in (True, False):
        status, _, chunks = wire(api, error, streamed=streamed)
        if status == 200:
            meter = Meter(api, b"{}".ljust(4000))
            meter.feed("".join(chunks).encode())
            meter.finish()
            assert (meter.tokens == Tokens()) == (not (error.after_text and streamed))
        fault = meter.fault if status == 200 else of_reply(status, chunks[0], None)
        assert (fault.kind, fault.words) == (KINDS[cause], error.message)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (429, "Rate limit reached. Add a payment method in your billing settings to raise it.", "rate_limit"),
        (403, "Your input was flagged for violence", "rejected"),
        (400, "messages.1: tool_use ids must be unique", "rejected"),
        (500, "the prompt is too long", "too_long"),
    ],
)
def test_errors_that_look_like_others(status, message, kind):
    assert of_reply(status, json.dumps({"error": {"message": message}}), None).kind == kind


def test_a_gateways_page_is_not_quoted():
    assert of_reply(502, "<html>Bad gateway</html>", None).quote == " (502)."


@given(st.integers(400, 599), st.text() | st.text().map(lambda text: json.dumps({"error": {"message": text * 50}})))
def test_any_words_are_quoted_as_one_short_line(status, body):
    quote = of_reply(status, body, None).quote
    assert (len(quote) < 320, len(quote.splitlines()), "\x1b" in quote) == (True, 1, False)
