"""The rules of pull requests that need no forge."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.pipeline import commits
from kanban_docker.pipeline.forge import github, news
from kanban_docker.pipeline.forge.github import Check, Repo, Review


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/acme/shop",
        "https://user:made-up@GitHub.com:443/acme/shop.git/",
        "git@github.com:acme/shop.git",
        "ssh://git@github.com:22/acme/shop.git",
    ],
)
def test_each_form_of_a_remotes_address_names_its_repository(url):
    assert github.repo_at(url) == Repo("github.com", "acme", "shop")


@pytest.mark.parametrize("url", ["", "/srv/shop.git", "../acme/shop", "file:///acme/shop", "https://example.com/a/b/c"])
def test_other_addresses_name_none(url):
    assert github.repo_at(url) is None


def allowance(remaining, reset=1300):
    return {"x-ratelimit-limit": "5000", "x-ratelimit-remaining": str(remaining), "x-ratelimit-reset": str(reset)}


@pytest.mark.parametrize(
    ("status", "headers", "said", "refusals", "wait"),
    [
        (200, allowance(501), "", 0, 0),
        (200, allowance(500), "", 0, 300),
        (200, allowance(0, reset=900), "API rate limit exceeded", 0, 1),
        (403, {**allowance(4000), "retry-after": "7"}, "secondary rate limit", 3, 7),
        (403, allowance(4000), "secondary rate limit", 0, 60),
        (429, {"retry-after": "soon"}, "", 2, 240),
        (429, {}, "", 50, 3600),
        (403, {}, "Resource not accessible", 0, 0),
    ],
)
def test_the_wait_is_what_the_reply_asks_for(status, headers, said, refusals, wait):
    assert github.wait_asked_for(status, headers, said, 1000, refusals) == wait


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_a_request_stands_until_its_own_author_approves(said):
    reviews = [Review(str(index), author, requests, "") for index, (author, requests) in enumerate(said)]
    standing = [
        each for index, each in enumerate(reviews) if each.requests_changes and (each.author, False) not in said[index:]
    ]
    assert news.standing_requests(reviews) == standing


@pytest.mark.parametrize(
    ("required", "checks", "is_met"),
    [
        ({"tests"}, [Check("tests", "passed", True), Check("extra", "failed")], True),
        (set(), [Check("tests", "passed")], False),
        ({"tests", "audit"}, [Check("tests", "passed", True)], False),
        ({"tests"}, [Check("tests", "passed")], False),  # From an app other than the required one
        ({"tests"}, [Check("tests", "passed", True), Check("tests", "running", True)], False),
        ({"tests"}, [Check("tests", "other", True)], False),
    ],
)
def test_a_contract_needs_every_required_check(required, checks, is_met):
    assert news.have_passed(required, checks) == is_met


WORDS = ["Fixes", "closed", "RESOLVE", "fix:", "#7", "acme/shop#7", "https://example.com/a/b/issues/7", "the", "\n"]


@given(st.lists(st.sampled_from(WORDS)))
def test_a_workers_words_close_no_issue_and_lose_nothing(words):
    reworded = commits.without_closing(" ".join(words))

    assert not re.search(r"(Fixes|closed|RESOLVE|fix):?\s+\S*7", reworded)
    assert reworded.replace(" issue", "") == " ".join(words)
