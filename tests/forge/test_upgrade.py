"""A pull request that the released version opened is followed after the upgrade."""

import sqlite3
from contextlib import closing

import tomlkit

from tests.support.github import Pull
from tests.support.operator import Operator
from tests.support.released import Released, unpack_source


def test_its_history_stays_until_the_next_round_and_its_merge_is_noticed(operator, repo, shop, tmp_path_factory):
    released = Released(unpack_source(tmp_path_factory.mktemp("source")), tmp_path_factory.mktemp("old") / "home")
    (released.home / "lanes.toml").write_text(tomlkit.dumps({"lanes": {"coder": repo.lane(runtime="process")}}))
    card = released.create("coder", "echo $HERMES_KANBAN_RUN_ID >> new")
    released.run("serve", "--until-idle")
    branch = f"kanban/{card}"
    repo.git("push", "-q", "origin", branch)  # From here on, as its `pr` did
    pull = Pull(shop, shop, next(shop.numbers), branch, "main", "", "", is_draft=False)
    shop.pulls.append(pull)
    with closing(sqlite3.connect(released.home / "kanban.db")) as database, database:
        database.execute("UPDATE kd_work SET pushed = head, pr_url = ?", [pull.url])

    with Operator(released.home) as upgraded:
        upgraded.env = operator.env
        upgraded.drain()
        assert (upgraded.json("why", card)["code"], pull.head) == ("awaiting_merge", repo.tip(branch))

        pull.check("tests", "FAILURE")
        upgraded.drain()
        assert (shop.tip(f"{pull.head}^"), len(shop.show(pull.head, "new").split())) == (shop.tip("main"), 2)

        merged = pull.squash()
        upgraded.drain()
        assert (upgraded.json("show", card)["work"]["landed"], len(shop.pulls)) == (merged, 1)
