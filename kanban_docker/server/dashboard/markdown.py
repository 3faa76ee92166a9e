"""Renders anyone's Markdown as HTML that runs nothing, fetches nothing and hides nothing."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup

from kanban_docker.plain_text import clean

_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_LINK = Markup('<a href="{0}" title="{0}" rel="noopener noreferrer nofollow">')
_WORD = re.compile(r"[^\W\d_]+")
_TOP_HEADING = 3  # A page has its own h1 and h2.


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        """Any other link stays as it was written."""
        return bool(_WEB_ADDRESS.match(url))


class _Renderer(RendererHTML):
    """Each method renders the tokens of its name."""

    def link_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return str(_LINK.format(tokens[idx].attrs["href"]))

    def image(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """A link to the image, since fetching it would tell its host who is reading."""
        image = tokens[idx]
        return str(_LINK.format(image.attrs["src"]) + Markup("Image: {}</a>").format(image.content or "untitled"))

    def heading_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return f"<{_heading(tokens[idx])}>"

    def heading_close(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return f"</{_heading(tokens[idx])}>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        """A cell's alignment as a class, since the content security policy forbids inline styles."""
        alignment = str(tokens[idx].attrs.get("style", "")).removeprefix("text-")
        return f'<{tokens[idx].tag} class="{alignment.replace(":", "-")}">'

    th_open = td_open


def _heading(token: Token) -> str:
    return f"h{min(int(token.tag[1]) + _TOP_HEADING - 1, 6)}"


# A link's definition is not shown, so it could hold words that a worker reads and a reviewer does not.
_parser = _Parser("js-default", {"breaks": True, "maxNesting": 20}, renderer_cls=_Renderer).disable("reference")


@lru_cache(maxsize=512)  # An open page is rendered again at each change to the board.
def render(text: str) -> Markup:
    """Render text as Markdown, with any raw HTML as text.

    Markdown drops some words, such as a link's title or a surplus cell. A text that would lose one is shown plain.
    """
    text = clean(text)
    rendered = clean(_parser.render(text))  # An entity can spell an unsafe character.
    return Markup(rendered) if _words(text) <= _words(rendered) else Markup('<p class="plain">{}</p>').format(text)


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(html.unescape(text)))
