"""Anyone's Markdown becomes HTML that runs nothing, fetches nothing and hides nothing."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.server.dashboard.markdown import render

TAGS = {"a", "blockquote", "br", "code", "em", "h3", "h4", "h5", "h6", "hr", "li", "ol", "p", "pre", "s", "strong"}
TAGS |= {"table", "tbody", "td", "th", "thead", "tr", "ul"}
PIECES = [
    *(
        "[a](",
        "![a](",
        ")",
        "<",
        ">",
        '"',
        "`",
        "\n```",
        "\n",
        "\n\n",
        "# ",
        "- ",
        "> ",
        "**",
        " ",
        "&#x202e;",
        "\u202e",
    ),
    *("https://example.com/", "javascript:alert(1)", "data:image/png;base64,AA", "//example.com", " onclick=x"),
    *("<img src=x>", "<script>", "a|b\n-:|:-:\n", "[a]: ", "[a]"),
]


class Parsed(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(render(markdown)))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_only_inert_markup_comes_out(markdown):
    parsed = Parsed(markdown)
    assert "\u202e" not in parsed.text
    for tag, attributes in parsed.tags:
        assert tag in TAGS
        assert set(attributes) <= {"href", "title", "rel", "class", "start"}
        assert (attributes.get("href") or "https://").startswith("https://")


def test_ordinary_markdown_is_rendered():
    tags = [tag for tag, _ in Parsed("# Done\r\n\r\n- **one**\r\n  `two`\r\n\r\na|b\n-:|-\n1|2").tags]
    assert tags[:7] == ["h3", "ul", "li", "strong", "br", "code", "table"]
    assert ("td", {"class": "align-right"}) in Parsed("a|b\n-:|-\n1|2").tags


def test_an_image_becomes_a_link():
    parsed = Parsed("![the <b>chart](https://example.com/a.png)")
    assert [(tag, each.get("href")) for tag, each in parsed.tags] == [("p", None), ("a", "https://example.com/a.png")]
    assert "the <b>chart" in parsed.text


@pytest.mark.parametrize(
    "markdown",
    [
        "<!-- unseen -->",
        "[unseen]: https://example.com",
        '[a](https://example.com "unseen")',
        '![a](https://example.com "unseen")',
        "```sh unseen\nls\n```",
        "[a](javascript:unseen)",
        "> " * 30 + "unseen",
        "a|b\n-|-\n1|2|unseen",
    ],
)
def test_no_words_are_hidden(markdown):
    assert "unseen" in Parsed(markdown).text
