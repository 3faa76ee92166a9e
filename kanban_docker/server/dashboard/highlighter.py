"""A program: reads `[[file name, [line, ...]], ...]` as JSON, and writes each line as `[[class, text], ...]`."""

import json
import sys
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

_CLASSES = {
    "comment": [Comment],
    "keyword": [Keyword, Operator.Word, Name.Tag],
    "string": [String],
    "constant": [Number, Name.Builtin, Name.Constant, Name.Attribute],
    "name": [Name.Function, Name.Class, Name.Decorator],
}


@cache
def _lexer(file_name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(file_name, stripnl=False)
    except ClassNotFound:
        return None


def _coloured(file_name: str, lines: list[str]) -> list[list[tuple[str, str]]]:
    if not (lexer := _lexer(file_name)):
        return []
    rows: list[list[tuple[str, str]]] = [[]]
    for token, text in lexer.get_tokens("\n".join(lines)):
        style = next(
            (name for name, kinds in _CLASSES.items() if any(token[: len(kind)] == kind for kind in kinds)), ""
        )
        first, *others = text.split("\n")
        rows[-1].append((style, first))
        rows += [[(style, other)] for other in others]
    return rows


if __name__ == "__main__":
    json.dump([_coloured(name, lines) for name, lines in json.load(sys.stdin)], sys.stdout)
