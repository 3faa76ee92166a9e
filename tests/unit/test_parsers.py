"""Masking, units and the result file, on generated input."""

import itertools
import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kanban_docker.dispatch.verdicts import read_result_file
from kanban_docker.errors import Invalid
from kanban_docker.masking import Masker
from kanban_docker.runtimes.protocol import RunFolder
from kanban_docker.units import format_duration, format_size, parse_duration, parse_size

# Few letters, so that secrets overlap and repeat.
SECRETS = st.lists(st.text("abé", min_size=1, max_size=5), max_size=3)
OUTPUT = st.text("abé\n", max_size=40).map(str.encode)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@given(SECRETS, OUTPUT, st.lists(st.integers(0, 80)))
def test_masking_does_not_depend_on_chunks(secrets, output, cuts):
    masker, chunks = Masker(secrets), [output[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    whole = masker.data(output)

    assert b"".join(masker.stream(chunks)) == whole
    assert whole.startswith(b"".join(masker.stream(chunks, complete=False)))
    assert not any(secret.encode() in whole for secret in secrets)


def test_secrets_are_masked_in_the_forms_that_programs_print():
    key = 'BEGIN "KEY"\n0123456789abcdefghij\nEND'
    masker = Masker([key, "424242", ""])

    assert masker.text(f"{key} {json.dumps(key)} > 0123456789abcdefghij") == '*** "***" > ***'
    assert masker.value({"424242": [424242, 7, None, True]}) == {"***": ["***", 7, None, True]}


@given(st.integers(0, 99), st.integers(0, 99), st.integers(1, 99), st.sampled_from(["", " "]))
def test_durations_add_up(hours, minutes, seconds, gap):
    assert parse_duration(f"{hours}H{gap}{minutes}{gap}m{gap}{seconds}s") == hours * 3600 + minutes * 60 + seconds


@given(st.integers(1, 30000), st.sampled_from(["ms", "s", "m", "h", "d"]))
@example(11, "h")
def test_a_parsed_duration_can_be_parsed_again(tenths, unit):
    """A run keeps its lane in parsed form."""
    seconds = parse_duration(f"{tenths / 10}{unit}")
    assert parse_duration(seconds) == seconds


@given(st.integers(1, 10000), st.sampled_from(["k", "MB", " GiB", "t"]))
def test_sizes_are_powers_of_1024_and_can_be_parsed_again(count, unit):
    size = parse_size(f"{count}{unit}")

    assert size == count * 1024 ** " kmgt".index(unit.strip()[0].lower()) == parse_size(size)
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)


@given(st.floats(1, 10**8))
def test_a_shown_duration_is_close(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05)


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize(
    "text", ["", "0", "-5", "1,5m", "1.5.5m", "1e3", "nan", "5 months", "1m30", "9" * 30, "٣", True]
)
def test_unclear_amounts_are_refused(parse, text):
    with pytest.raises(Invalid, match="Write it like"):
        parse(text)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    folder.outputs.mkdir()

    def read(content):
        folder.result.write_bytes(content)
        return read_result_file(folder)

    return read


@given(
    st.text(),
    st.dictionaries(st.text(max_size=5), JSON, max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.booleans(),
)
def test_a_result_file_keeps_what_was_written(read, summary, metadata, encoding, escaped):
    written = json.dumps({"outcome": "Complete", "summary": summary, "metadata": metadata}, ensure_ascii=escaped)
    verdict = read(f"{written}\r\n".encode(encoding))

    assert (verdict.outcome, verdict.summary, verdict.metadata) == ("complete", summary, metadata)


FIELDS = st.dictionaries(st.sampled_from(["summary", "reason", "kind", "metadata", "artifacts", "other"]), JSON)


@given(st.binary() | FIELDS.map(lambda fields: json.dumps({"outcome": "block", **fields}).encode()))
@example(b"[" * 100_000)
@example(b'{"outcome": "block", "reason": "\\ud800"}')
@example(b'{"outcome": "block", "reason": "x", "metadata": {"n": NaN}}')
def test_any_result_file_is_usable_empty_or_refused(read, content):
    with suppress(Invalid):
        verdict = read(content)
        assert verdict.text.encode() if verdict else not content.decode("utf-8-sig").strip()
