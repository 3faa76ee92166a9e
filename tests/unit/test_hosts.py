from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.errors import Invalid
from kanban_docker.lanes.hosts import Target, covers, missing_rule, parse_rule, parse_target


@pytest.mark.parametrize(
    ("text", "written"),
    [
        (" Packages.Example.COM. ", "packages.example.com"),
        ("*.example.org:8443", "*.example.org:8443"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("192.0.2.7:80", "192.0.2.7:80"),
        ("[2001:DB8:0::7]:8080", "[2001:db8::7]:8080"),
        ("[::ffff:192.0.2.7]", "192.0.2.7"),
    ],
)
def test_a_rule_has_one_spelling(text, written):
    assert str(parse_rule(text)) == written


@pytest.mark.parametrize(
    ("cause", "texts"),
    {
        "no scheme": ["https://example.com/simple", "me@example.com", "10.0.0.0/8"],
        "wildcard is": ["*", "a.*.example.com", "*example.com"],
        "port is": ["example.com:0", "example.com:65536", "example.com:", "example.com:http"],
        "brackets": ["2001:db8::7", "[example.com]", "[fe80::1%eth0]"],
        "four plain numbers": ["127.1", "0x7f000001", "2130706433", "010.0.0.1", "*.0.2.7"],
        "single dots": ["", "a..example.com", ".example.com", "a b.example.com", "a" * 64 + ".example.com"],
        "ASCII form": ["straße.example"],
    }.items(),
)
def test_a_wrong_rule_gets_its_cause_and_cure(cause, texts):
    for text in texts:
        with pytest.raises(Invalid, match=f"{cause}.*Write it like"):
            parse_rule(text)


@given(st.text() | st.text("ab1.*:[]-üß", max_size=12) | st.ip_addresses(v=6).map("[{}]".format))
def test_any_text_is_refused_or_round_trips(text):
    try:
        rule = parse_rule(text)
    except Invalid:
        return
    assert str(rule).isascii()
    assert parse_rule(str(rule)) == rule


@pytest.mark.parametrize(
    ("rule", "target", "matches"),
    [
        ("example.com", "EXAMPLE.com.:443", True),
        ("example.com", "example.com:80", True),
        ("example.com", "example.com:22", False),
        ("example.com", "a.example.com:443", False),
        ("example.com:8443", "example.com:443", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "badexample.com:443", False),
    ],
)
def test_matching(rule, target, matches):
    assert parse_rule(rule).matches(parse_target(target)) is matches


@pytest.mark.parametrize(
    ("rule", "other", "expected"),
    [
        ("example.com", "example.com:443", True),
        ("example.com:443", "example.com", False),
        ("*.example.com", "*.a.example.com", True),
        ("*.a.example.com", "*.example.com", False),
        ("*.example.com", "a.example.com", False),
        ("example.com", "*.example.com", False),
    ],
)
def test_covering(rule, other, expected):
    assert covers(parse_rule(rule), parse_rule(other)) is expected


def missing(address, *rules):
    rule = missing_rule(map(parse_rule, rules), Target("a.example.com", 443), ip_address(address))
    return rule and str(rule)


@pytest.mark.parametrize("address", ["11.1.2.3", "2a00::1", "64:ff9b::11.1.2.3", "::ffff:11.1.2.3"])
def test_a_public_address_needs_only_a_match(address):
    assert missing(address, "*.example.com") is None
    assert missing(address, "example.org") == "a.example.com:443"


@pytest.mark.parametrize(
    "address",
    ["10.1.2.3", "100.64.0.1", "fd00::1", "fec0::1", "64:ff9b::10.1.2.3", "64:ff9b:1::b01:203", "2002:a01:203::"],
)
def test_a_private_address_needs_an_exact_name(address):
    assert missing(address, "*.example.com") == "a.example.com:443"
    assert missing(address, "*.example.com", "a.example.com:22") == "a.example.com:443"
    assert missing(address, "*.example.com", "a.example.com") is None


@pytest.mark.parametrize(
    ("address", "needed"),
    [
        *((address, address) for address in ("127.0.0.2", "169.254.1.1", "0.0.0.0", "0.1.2.3", "224.0.0.1")),
        *((address, f"[{address}]") for address in ("::1", "::", "fe80::1", "ff02::1")),
        *((f"{prefix}127.0.0.1", "127.0.0.1") for prefix in ("::ffff:", "::ffff:0:", "::", "64:ff9b::")),
    ],
)
def test_a_local_address_must_be_listed_itself(address, needed):
    assert missing(address, "a.example.com") == f"{needed}:443"
    assert missing(address, "a.example.com", f"{needed}:22") == f"{needed}:443"
    assert missing(address, "a.example.com", needed) is None


@given(
    st.ip_addresses(v=4), st.sampled_from(["::ffff:", "64:ff9b::"]), st.sampled_from(["*.example.com", "a.example.com"])
)
def test_wrapping_an_address_changes_nothing(address, prefix, rule):
    assert missing(f"{prefix}{address}", rule) == missing(address, rule)
