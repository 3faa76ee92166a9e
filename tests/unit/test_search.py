"""Search agrees with a plain scan whoever changes the cards, and neither it nor the metrics read the whole board."""

import random
import unicodedata
from contextlib import closing

import pytest

from kanban_docker.board import cards, creation, lifecycle, overview
from kanban_docker.board.overview import Filter
from kanban_docker.board.search import SearchIndex, fold
from kanban_docker.pipeline import flow

WORDS = ["Миграция", "Écrire", "STRASSE", "Straße", "数据库", "a", "5%", "a_b", '"quoted"', "NEAR(", "İz", "x\0y", "*"]


@pytest.fixture
def index(board):
    with closing(SearchIndex(board.paths)) as index:
        yield index


def find(index, text, wanted=Filter(), column="", limit=1000):  # noqa: B008
    return index.find(text, wanted, column, limit)


@pytest.mark.parametrize(
    ("title", "typed"),
    [
        ("Миграция базы", "миграция"),
        ("Écrire", "écrire"),
        ("Écrire", "ECRIRE"),
        (unicodedata.normalize("NFD", "Écrire"), "écrire"),
        ("Straße", "strasse"),
        ("ΟΔΟΣ", "οδός"),
        ("迁移数据库", "数据"),
        ("Fix the checkout", "CHECK fix"),
    ],
)
def test_a_card_is_found_however_its_words_are_typed(operator, index, title, typed):
    card, _ = operator.add(title=title), operator.add(title="Another")
    assert find(index, typed) == [card]


def test_filters_narrow_the_matches(operator, board, index):
    ready, asking, archived = (operator.add(lane=lane, title="word") for lane in "aab")
    lifecycle.block(board, asking, "review-required: look")
    lifecycle.archive(board, archived)
    flow.catch_up(board)
    assert find(index, "word", limit=2) == [archived, asking]
    assert find(index, "word", Filter(lane="a")) == [asking, ready]
    assert [find(index, "word", column=name) for name in ("review", "blocked")] == [[asking], []]


@pytest.mark.parametrize("seed", range(3))
def test_search_agrees_with_a_scan_as_cards_change(operator, board, index, seed):
    chance, made = random.Random(seed), []

    def words(most):
        return " ".join(chance.choices(WORDS, k=chance.randint(1, most)))

    for _ in range(60):
        with board.write():
            for action in chance.choices(["add", "add", "edit", "delete"], k=2):
                if action == "add" or not made:
                    made.append(operator.add(words(3), title=words(3)))
                elif action == "edit":
                    creation.edit(board, chance.choice(made), "user", {chance.choice(["title", "body"]): words(3)})
                else:  # The next card takes the rowid of a deleted last one.
                    board.execute("DELETE FROM tasks WHERE id = ?", made.pop(chance.choice([0, -1])))
        if chance.random() < 0.05:
            board.rows("VACUUM")
        typed = words(2)[chance.randrange(2) :][: chance.choice([1, 2, 2, 99, 99])]
        texts = {card.id: fold(f"{card.id} {card.title} {card.body}") for card in cards.search(board)}
        scanned = [card for card in made if all(word in texts[card] for word in fold(typed).split())]
        assert find(index, typed) == scanned[::-1], typed


def test_the_counts_of_runs_follow_every_change_to_them(operator, board):
    with board.write():
        for lane in "aabc":
            lifecycle.complete(board, operator.add(lane=lane), summary="done")
        board.execute("UPDATE task_runs SET ended_at = started_at + 7")
        board.execute("UPDATE task_runs SET ended_at = NULL WHERE id = 1")
        board.execute("UPDATE task_runs SET outcome = 'crashed', profile = NULL WHERE profile = 'b'")
        board.execute("DELETE FROM task_runs WHERE profile = 'c'")
    assert overview.ended_runs(board) == [("", "crashed", 1, 7), ("a", "completed", 1, 7)]


def test_a_search_takes_no_more_steps_on_a_larger_board(operator, board, index):
    def steps_taken(more_cards):
        with board.write():
            for _ in range(more_cards):
                operator.add(title="Tidy the checkout")
        find(index, "anything")
        steps, searches = [], ("needle", "数据", "checkout tidy", "t", "absent", "zq")
        index._board._db.set_progress_handler(lambda: bool(steps.append(1)), 1)
        assert [len(find(index, typed, limit=10)) for typed in searches] == [1, 1, 10, 10, 0, 0]
        index._board._db.set_progress_handler(None)
        return len(steps)

    operator.add(title="A needle 数据")
    few = steps_taken(20)
    assert steps_taken(1000) < 2 * few
