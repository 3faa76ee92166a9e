"""A project in a subfolder of its repository."""

import json
import tomllib

import pytest

from tests.support.lanes import LANES
from tests.support.operator import SH_IMAGE
from tests.support.repos import APPROVE, Repo, reviewer, steps

HERE = "test -e page.txt"
FILES = {"apps/wéb site/page.txt": "one\n", "README": "root\n"}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "shop", FILES)


def test_setup_the_worker_the_check_a_reviewer_and_a_shell_all_start_there(kanban, repo):
    keys = ["--image", SH_IMAGE, "--setup", f"{HERE} && touch made", "--check", f"{HERE} -a -e made"]
    keys += ["--reviewer", "critic", "--command", 'sh -e "$KANBAN_BODY"']
    kanban.configure(critic=reviewer(f"{HERE} -a -e made && {APPROVE}"))
    kanban.run("lanes", "add", "coder", "--repo", ".", *keys, cwd=repo.path / "apps" / "wéb site")
    verdict = json.dumps({"outcome": "complete", "artifacts": ["page.txt", "README"]})
    card = kanban.add(
        f"test -e made; echo two >> page.txt; echo x >> ../../README; echo '{verdict}' > $KANBAN_RESULT", "coder"
    )
    kanban.drain()
    assert kanban.run("shell", card, "--", "cat", "page.txt").stdout.split() == ["one", "two"]
    kanban.run("land", card)

    lane = tomllib.loads((kanban.home / "lanes.toml").read_text())["lanes"]["coder"]
    assert (lane["repo"], lane["workdir"]) == (str(repo.path), "apps/wéb site")
    assert steps(kanban, card) == ["work completed", "check passed", "review approved"]
    assert repo.git("diff", "--shortstat", "main~", "main") == "2 files changed, 2 insertions(+)"
    assert len(kanban.whole(card).attachments) == 2


def test_a_process_lane_starts_there_too(kanban, repo):
    lane = {**LANES["process"], "repo": str(repo.path), "on_success": "complete"}
    kanban.configure(coder={**lane, "workdir": "./apps/wéb site/", "check": HERE})
    card = kanban.add("echo two > page.txt", "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed"]
    assert repo.show(f"kanban/{card}", "apps/wéb site/page.txt") == "two"


def test_work_that_removes_it_fails_the_check_and_its_worker_can_put_it_back(kanban, repo):
    kanban.configure(coder=repo.lane(workdir="apps/wéb site", check=HERE))
    card = kanban.add(
        f"if {HERE}; then cd ../..; rm -r apps; else git checkout $KANBAN_BASE -- apps; touch new; fi", "coder"
    )
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check failed", "base passed", "work completed", "check passed"]


def test_one_that_the_base_lacks_blocks_the_card_and_another_repositorys_card_ignores_it(kanban, repo, tmp_path):
    other = Repo(tmp_path / "other", {"app.txt": "one\n"})
    kanban.configure(coder=repo.lane(image=SH_IMAGE, workdir="apps/typo"))
    own = kanban.add("true", "coder")
    words = ["--assignee", "coder", "--body", "test -e app.txt", "--workspace", f"worktree:{other.path}"]
    foreign = kanban.json("create", "Elsewhere", *words)["id"]
    kanban.drain()

    assert (kanban.card(own).status, kanban.card(foreign).status) == ("blocked", "done")
    assert "apps/typo" in kanban.json("why", own)["cause"]


def test_a_path_that_setup_wrote_down_is_really_the_runs_own_folder(kanban, repo):
    same = 'test "$(realpath "$(cat where)")" = "$PWD" && ! rm /workspaces/current'
    kanban.configure(coder=repo.lane(workdir="apps/wéb site", setup="pwd > where", check=same))
    card = kanban.add(f"{same} && git log > page.txt", "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed"], kanban.describe(card)
