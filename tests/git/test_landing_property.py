"""Random histories, judged by a model in which a tree is a dict, and a change is the entries that it replaces.

Each entry is one line of a file, far enough from the next that git merges them separately.
CAMPAIGN=long tries 40 seeds.
"""

import itertools
import random

import pytest

from kanban_docker.workspaces.git import changes, landed
from kanban_docker.workspaces.git.repository import MergeConflict
from tests.support.campaign import IS_LONG
from tests.support.changes import Project
from tests.support.repos import Repo

FILES, SLOTS = ("a.txt", "sub/b.txt", "sub/c.txt"), range(3)


def render(state):
    def block(name, slot):
        return f"={state[name, slot]}\n" + "".join(f"{name} {slot} {n}\n" for n in range(5))

    return {name: "".join(block(name, slot) for slot in SLOTS) for name in FILES}


def read(repo, commit):
    values = [
        line[1:] for line in repo.git("show", *(f"{commit}:{name}" for name in FILES)).split("\n") if line[0] == "="
    ]
    return dict(zip(itertools.product(FILES, SLOTS), values, strict=True))


def applied(state, *deltas):
    """None if there is a conflict."""
    for delta in deltas:
        if any(state[key] not in sides for key, sides in delta.items()):
            return None
        state = state | {key: new for key, (_, new) in delta.items()}
    return state


class World:
    def __init__(self, seed, folder):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.repo = Repo(folder / "source", render(dict.fromkeys(itertools.product(FILES, SLOTS), "start")))
        self.project = Project(self.repo, folder)
        self.store, self.cards, self.seen, self.landings = self.project.store, {}, set(), 0

    def base(self):
        return read(self.repo, "main")

    def edit(self, state):
        return state | {self.random.choice(list(state)): f"value {next(self.numbers)}"}

    def commit(self):
        self.repo.commit(render(self.edit(self.base())))

    def rewrite(self):
        line = self.repo.git("rev-list", "--first-parent", "main").split()
        older, how = self.random.choice(line[1:4] or line), self.random.choice(["amend", "reset", "squash", "rebase"])
        if how == "amend":
            self.commit()
            self.repo.git("reset", "-q", "--soft", "HEAD^")
            self.repo.git("commit", "-q", "--amend", "--allow-empty", "--no-edit")
        elif how == "rebase":
            self.repo.git("checkout", "-q", "--detach", older)
            self.repo.git("rebase", "-q", self.repo.commit({f"pulled{next(self.numbers)}": "x\n"}), "main")
        else:
            self.repo.git("reset", "-q", "--hard" if how == "reset" else "--soft", older)
            self.repo.commit({})

    def begin(self, parents):
        expected = applied(self.base(), *(self.cards[name]["delta"] for name in parents))
        works = {name: self.cards[name]["work"] for name in parents}
        if expected is None:
            with pytest.raises(MergeConflict):
                self.project.begin(**works)
            return None, None
        return self.project.begin(**works), expected

    def create(self):
        parents = self.random.sample(list(self.cards), min(len(self.cards), self.random.choice([0, 1, 1, 2])))
        work, start = self.begin(parents)
        if work:
            first = self.edit(start)
            end = self.edit(first)
            delta = {key: (start[key], end[key]) for key in start if start[key] != end[key]}
            work = self.project.work(work, render(first), render(end))
            self.cards[f"t_{next(self.numbers)}"] = {"work": work, "delta": delta, "parents": parents}

    def update(self):
        card = self.random.choice(list(self.cards.values()))
        onto, start = self.begin([name for name in card["parents"] if name in self.cards])
        if onto and applied(start, card["delta"]) is None:
            with pytest.raises(MergeConflict):
                changes.update(self.store, card["work"], onto)
        elif onto:
            work = changes.update(self.store, card["work"], onto)
            assert read(self.project.stored, work.head) == applied(start, card["delta"])
            assert not self.lost() & set(self.project.history(work.head))
            assert changes.is_same(self.store, card["work"].change, work.change)
            assert changes.settle(self.store, work, [onto.base_commit]) == work
            card.update(work=work, delta={key: sides for key, sides in card["delta"].items() if start[key] != sides[1]})

    def merge_as_worker(self):
        card, tip = self.random.choice(list(self.cards.values())), self.project.tip()
        moved = self.project.work(card["work"], f"merge --no-edit {tip}", "merge --abort")
        work = changes.settle(self.store, moved, [tip])
        start, end = read(self.project.stored, work.start), read(self.project.stored, work.head)
        delta = {key: (start[key], end[key]) for key in start if start[key] != end[key]}
        assert delta.keys() <= card["delta"].keys()
        card.update(work=work, delta=delta)

    def lost(self):
        return self.seen - set(self.repo.git("rev-list", "main").split())

    def land(self):
        name, mode = self.random.choice(list(self.cards)), self.random.choice(["squash", "merge"])
        card, before, lost = self.cards.pop(name), self.project.tip(), self.lost()
        state = self.base()
        if (expected := applied(state, card["delta"])) is None:
            with pytest.raises(MergeConflict):
                self.project.land(card["work"], name, mode)
            return
        tip = self.project.land(card["work"], name, mode)
        assert self.base() == expected
        assert self.repo.files(before) == self.repo.files(tip)
        assert not lost & set(self.project.history(tip))
        assert "invalid" not in self.repo.git("log", "--format=%ae", tip)
        assert self.repo.git("status", "--porcelain") == ""
        if expected != state:
            assert landed.find_landed(self.store, before, tip, {name: card["work"]}) == {name: tip}
            self.landings += 1

    def step(self):
        self.seen |= set(self.repo.git("rev-list", "main").split())
        actions = [self.commit, self.rewrite, self.rewrite, self.create, self.create, self.create]
        if self.cards:
            actions += [self.update, self.merge_as_worker, self.land, self.land]
        self.random.choice(actions)()


@pytest.mark.parametrize("seed", range(40 if IS_LONG else 2))
def test_the_base_gains_the_reviewed_change_alone_or_the_conflict_is_true(tmp_path, seed):
    world = World(seed, tmp_path)
    for _ in range(30):
        world.step()
    while world.cards:
        world.land()
    assert world.landings > 0
