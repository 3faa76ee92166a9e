"""`setup` and its cache."""

import subprocess

from tests.support.index import Index
from tests.support.operator import HOLD, SCRIPT, SH
from tests.support.repos import APPROVE, reviewer, steps
from tests.support.shop import TOKEN, shop

# Each run of it leaves a different stamp.
STAMPING = "mkdir deps; cat /proc/sys/kernel/random/uuid | tee deps/stamp > $HOME/stamp; cat app.txt *.lock > deps/from || true"


def test_a_python_and_node_project_with_a_database_and_private_packages(kanban, tmp_path):
    with Index(TOKEN) as index:
        repo, lane = shop(tmp_path / "shop", index)
        kanban.configure(coder=lane)
        kanban.env["INDEX_TOKEN"] = TOKEN
        snoop = "{ env; find / /tmp $HOME /workspaces/* /kanban/* -xdev -type f -newer /usr/bin/psql -exec cat {} +; } > __pycache__/dump 2>&1 || true"
        body = f"sh -e test.sh; ! curl -sf http://$INDEX/shout || exit 1; mkdir __pycache__; {snoop}; {HOLD} rm holding go; touch $HERMES_KANBAN_TASK"
        made = [kanban.add(body, "coder") for _ in range(2)]
        kanban.serve()
        for card in made:
            kanban.wait_holding(card)
        assert len(kanban.containers(running=True)) == 6
        for card in made:
            kanban.release(card)
        for card in made:
            kanban.wait_status(card, "done")
        kanban.run("land", *made)

    assert steps(kanban, made[1]) == ["work completed", "check passed", "land passed"]
    assert set(repo.files("main")) - set(repo.files(repo.git("rev-list", "--max-parents=0", "main"))) == set(made)
    assert (index.paths.count("/pricing-1.0-py3-none-any.whl"), index.paths.count("/shout.tgz")) == (1, 1)
    assert b"_authToken=***" in (kanban.workspace(made[0]) / "__pycache__" / "dump").read_bytes()
    assert subprocess.run(["grep", "-rlD", "skip", TOKEN, kanban.home, repo.path], capture_output=True).stdout == b""


def stamps(kanban, lane, *bodies):
    made = [kanban.add(f"{body}\ncmp deps/stamp $HOME/stamp; cat deps/stamp", lane) for body in bodies]
    kanban.drain()
    assert [kanban.card(card).status for card in made] == ["done"] * len(made), kanban.describe(made[0])
    return [kanban.runs(card)[0].summary for card in made]


def test_setup_runs_again_only_when_a_lock_file_changes(kanban, repo):
    repo.commit({"deps.lock": "1\n"})
    kanban.configure(coder=repo.lane(setup=STAMPING))
    first, at_once = stamps(kanban, "coder", "", "")
    repo.commit({"app.txt": "other\n"})
    [unrelated] = stamps(kanban, "coder", "")
    repo.commit({"deps.lock": "2\n"})
    [changed] = stamps(kanban, "coder", "")

    assert first == at_once == unrelated != changed


def test_nothing_that_a_worker_writes_reaches_a_check_or_another_card(kanban, repo):
    clean = "! grep -rs poison deps/ $HOME"
    kanban.configure(
        coder=repo.lane(setup=STAMPING, check=clean, reviewer="critic"),
        critic=reviewer(f"test -s deps/stamp && {APPROVE}"),
    )
    poisoner = kanban.add("echo poison | tee deps/stamp $HOME/stamp app.txt", "coder")
    later = kanban.add(f"{clean} && touch later", "coder", parents=[poisoner])
    kanban.drain()

    assert steps(kanban, poisoner) == steps(kanban, later) == ["work completed", "check passed", "review approved"]
    assert "deps/stamp" not in repo.files(f"kanban/{poisoner}")


def test_a_workers_new_lock_file_is_set_up_only_if_setup_has_no_secrets(kanban, repo):
    repo.commit({"deps.lock": "old\n"})
    keys = {"setup": STAMPING, "check": "cat deps/from"}
    kanban.configure(open=repo.lane(**keys), secret=repo.lane(**keys, setup_secrets=["KEY"]))
    kanban.env["KEY"] = "made-up-key"
    made = [kanban.add("echo new > deps.lock; echo edited > app.txt", lane) for lane in ("open", "secret")]
    kanban.drain()
    same_lock = kanban.add("echo new > deps.lock", "open")
    kanban.drain()

    assert [kanban.runs(card)[1].summary for card in (*made, same_lock)] == ["edited\nnew", "one\nold", "one\nnew"]


def test_a_link_left_by_a_worker_does_not_lead_the_copy_out_of_the_workspace(kanban, repo, tmp_path):
    (tmp_path / "outside").mkdir()
    repo.commit({"web/index.js": "\n"})
    kanban.configure(coder=repo.lane(setup="touch web/installed"))
    card = kanban.add(f"[ -L web ] && exit; rm -r web; ln -s {tmp_path}/outside web; exit 1", "coder")
    kanban.drain()

    assert (kanban.outcomes(card), list((tmp_path / "outside").iterdir())) == (["crashed", "completed"], [])


def test_a_failed_setup_names_its_cause_and_uses_no_attempt(kanban):
    failing = {**SCRIPT, "setup": "echo no version of leftpad, with $KEY; exit 9", "setup_secrets": ["KEY"]}
    slow = {**SCRIPT, "setup": "sleep 600", "setup_timeout": "1s"}
    kanban.configure({"failure_limit": 1, "retry_delay": "1h"}, failing=failing, slow=slow)
    kanban.env["KEY"] = "made-up-key"
    made = {
        kanban.add(lane="failing"): "setup exited with status 9: no version of leftpad, with ***",
        kanban.add(lane="slow"): "setup did not end in 1s",
    }
    kanban.run("dispatch")

    for card, cause in made.items():
        assert cause in kanban.run("why", card).stdout
        assert (kanban.card(card).status, kanban.card(card).consecutive_failures) == ("ready", 0)
    assert kanban.containers() == []


def test_scratch_cards_share_a_setup_and_gc_bounds_the_cache(kanban):
    lanes = {name: {**SCRIPT, "setup": f"{STAMPING}; head -c 600000 /dev/zero > {name}"} for name in ("old", "new")}
    kanban.configure({"max_setup_cache": "1m"}, **lanes)
    old, new = stamps(kanban, "old", ""), stamps(kanban, "new", "")

    assert [item["kind"] for item in kanban.json("gc")] == ["setup"]
    assert stamps(kanban, "new", "") == new
    assert stamps(kanban, "old", "") != old


def test_a_lock_file_that_breaks_setup_goes_back_to_the_worker_who_can_still_start(kanban, repo):
    repo.commit({"deps.lock": "good\n"})
    kanban.configure(coder=repo.lane(setup="grep good deps.lock || { echo no such package; exit 1; }", check="true"))
    card = kanban.add(
        "if grep -q typo deps.lock; then echo goodish; else echo typo; fi > next; mv next deps.lock", "coder"
    )
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "check failed", "base passed", "work completed", "check passed"]
    assert "no such package" in kanban.runs(card)[1].summary


def test_setup_removes_nothing_from_an_operators_folder(kanban, tmp_path):
    (folder := tmp_path / "project").mkdir()
    folder.chmod(0o777)
    kanban.configure(py={**SCRIPT, "setup": "mkdir -p deps; touch deps/a uv.lock"})
    for body in ("echo mine | tee uv.lock deps/notes", "true"):
        kanban.add(body, "py", workspace_kind="dir", workspace_path=str(folder))
    kanban.drain()

    assert [(folder / name).read_text() for name in ("uv.lock", "deps/notes", "deps/a")] == ["mine\n", "mine\n", ""]


def test_the_files_of_a_setup_are_replaced_with_it_and_are_not_taken_for_work(kanban):
    def lane(version):
        return {**SH, "setup": f"echo {version} > made", "reviewer": "human"}

    kanban.configure(sh=lane("one"))
    card = kanban.add("cat made")
    for version in ("one", "two"):
        kanban.drain()
        assert kanban.whole(card).awaiting_review
        kanban.run("review", "approve", card, "--follow-up", "again")
        kanban.configure(sh=lane(version))
    kanban.drain()

    assert [run.summary for run in kanban.runs(card)] == ["one", "one", "two"]
