"""Finds cards by any part of their id, title or body, whatever its case and accents.

The index is a temporary table of one connection. In the board's file, Hermes's SQLite would have to understand it, and
would check it each time Hermes starts.
"""

import re
import unicodedata

from kanban_docker.board import overview
from kanban_docker.board.store import Board
from kanban_docker.home import BoardPaths

_MOST_WORDS = 10
_TRIGRAMS_PER_WORD = 8
_MOST_COMPLETIONS = 16
_ACCENTS = re.compile("[\u0300-\u036f]")
_TABLES = """
    DROP TABLE IF EXISTS temp.words;
    CREATE VIRTUAL TABLE temp.words
    USING fts5(text, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
    CREATE VIRTUAL TABLE IF NOT EXISTS temp.trigrams USING fts5vocab(words, instance);
    UPDATE temp.indexed_to SET schema_version = ?, edit = (SELECT coalesce(max(id), 0) FROM kd_edits);
"""


def fold(text: str) -> str:
    """Give one spelling to texts that differ only in case, accents or Unicode form."""
    text = text.replace("\0", " ")
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))


class SearchIndex:
    """Building it reads every card. After that it reads only what has been added or edited."""

    def __init__(self, paths: BoardPaths) -> None:
        self._board = Board(paths)
        self._board.rows("CREATE TEMP TABLE indexed_to AS SELECT NULL AS schema_version, 0 AS edit")
        self.is_started = False

    def close(self) -> None:
        self._board.close()

    def build(self) -> None:
        """Read the cards now, which spares the first search the wait."""
        self.is_started = True
        with self._board.read():
            self._catch_up()

    def find(self, text: str, wanted: overview.Filter, column: str, limit: int) -> list[str]:
        """The ids of the newest cards that have every word of the text. An empty `column` stands for any."""
        words = fold(text).split()[:_MOST_WORDS]
        with self._board.read():
            self._catch_up()
            # The index only narrows the cards down; `instr` decides.
            tests = [
                ("words MATCH ?", " AND ".join(filter(None, map(self._query, words)))),
                *(("instr(words.text, ?)", word) for word in words),
                *wanted.tests(),
                (f"{overview.COLUMN_OF_CARD} = ?", column),
            ]
            condition, bindings = overview.all_of(tests)
            sql = f"""
                SELECT tasks.id FROM temp.words CROSS JOIN tasks ON tasks.rowid = words.rowid
                WHERE {condition} ORDER BY words.rowid DESC LIMIT ?
            """
            return self._board.column(sql, *bindings, limit)

    def _query(self, word: str) -> str:
        """An FTS5 query that every card with the word matches. It is empty if the index cannot help."""
        if len(word) >= 3:
            starts = [*range(0, len(word) - 3, 3), len(word) - 3][:_TRIGRAMS_PER_WORD]
            return " AND ".join(_quoted(word[start : start + 3]) for start in starts)
        # A shorter word begins some trigram. If it begins many, it is common, and a scan soon finds enough cards.
        completions: list[str] = []
        sql = "SELECT term FROM temp.trigrams WHERE term >= ? LIMIT 1"
        trigram = self._board.value(sql, word)
        while trigram and trigram.startswith(word):
            if len(completions) == _MOST_COMPLETIONS:
                return ""
            completions.append(trigram)
            trigram = self._board.value(sql, f"{trigram} ")
        return f"({' OR '.join(map(_quoted, completions or [word.ljust(3)]))})"

    def _catch_up(self) -> None:
        board = self._board
        # VACUUM may renumber the cards, and a rebuilt table loses its triggers. Both change the schema's version.
        schema_version = board.value("PRAGMA main.schema_version")
        if schema_version != board.value("SELECT schema_version FROM temp.indexed_to"):
            board.rows(_TABLES, schema_version)
        self._add("rowid > ?", board.value("SELECT rowid FROM temp.words ORDER BY rowid DESC LIMIT 1") or 0)
        edited = "SELECT place, max(id) FROM kd_edits WHERE id > (SELECT edit FROM temp.indexed_to) GROUP BY place"
        for place, edit in board.rows(edited):
            board.rows("DELETE FROM temp.words WHERE rowid = ?", place)
            self._add("rowid = ?", place)
            board.rows("UPDATE temp.indexed_to SET edit = max(edit, ?)", edit)

    def _add(self, condition: str, place: int) -> None:
        # As bytes, since another program may have stored text that is not UTF-8.
        sql = f"SELECT rowid, CAST(concat_ws(' ', id, title, body) AS BLOB) FROM tasks WHERE {condition}"
        for rowid, text in self._board.stream(sql, place):
            padded = f"{fold(text.decode(errors='replace'))}  "  # So that its last letters begin trigrams too.
            self._board.rows("INSERT INTO temp.words (rowid, text) VALUES (?, ?)", rowid, padded)


def _quoted(trigram: str) -> str:
    return '"{}"'.format(trigram.replace('"', '""'))
