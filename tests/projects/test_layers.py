"""A large project's files and dependencies are shared between runs, and nothing is given up for it."""

import json
import tarfile
import tempfile
from pathlib import Path

import pytest

from kanban_docker.runtimes.docker.capabilities import has_security_option
from kanban_docker.workspaces.git import checkouts
from kanban_docker.workspaces.untrusted import remove_tree
from tests.support.operator import HOLD
from tests.support.projects import install, project, source_name
from tests.support.repos import APPROVE, reviewer, steps
from tests.support.shop import IMAGE
from tests.support.waiting import wait_for

SETUP = f"{install(210)}; cd; {install(210, 'cache')}"
KIND = "stat -f -c %T ."
DEPENDENCY, SOURCE = "node_modules/package0/lib0/file0.js", source_name(0)
CHECKED = ["work completed", "check passed"]


@pytest.fixture
def repo(tmp_path):
    return project(tmp_path / "shop", checkouts.LARGE)


@pytest.fixture
def has_overlays(engine):
    """A rootless engine's overlays cannot rename a folder, so its runs must get copies."""
    return not has_security_option(engine.info(), "rootless")


@pytest.fixture
def workspaces_elsewhere(kanban):
    """The kernel refuses an overlay whose parts are on two disks."""
    elsewhere = Path(tempfile.mkdtemp(dir="/dev/shm"))
    kanban.paths.root.mkdir(exist_ok=True)
    kanban.paths.workspaces.symlink_to(elsewhere)
    yield
    remove_tree(elsewhere)


def is_layered(kanban, card):
    """For each run that ended with KIND."""
    return [(run.summary or "").endswith("overlayfs") for run in kanban.runs(card)]


def leftovers(kanban):
    volumes = kanban.engine.api.volumes({"label": kanban.label})["Volumes"] or []
    folders = [*kanban.paths.overlays.glob("kanban-*"), *kanban.paths.runs.glob("*")]
    return [*volumes, *kanban.containers(), *folders, *kanban.paths.workspaces.glob("*/node_modules")]


def test_no_run_sees_what_another_wrote_and_no_dependency_stays(kanban, repo, has_overlays):
    whole = f"test $(find node_modules ~/cache -type f | wc -l) = 420; test -e p1 -a -e {SOURCE}"
    clean = f"set -e; {whole}; if grep -rs poison node_modules p0 ~; then exit 1; fi"
    spoil = f"echo poison | tee -a {DEPENDENCY} node_modules/new ~/cache/package0/lib0/file0.js; rm -r ~/cache/package1"
    spoil += "; python3 -c \"import os; os.rename('node_modules/package1', 'node_modules/moved')\""
    spoil_source = f"echo poison >> {SOURCE}; git mv p1 renamed"
    verdict = json.dumps({"outcome": "approve", "artifacts": ["app.txt", DEPENDENCY]})
    kanban.configure(
        coder=repo.lane(setup=SETUP, check=f"{clean}; {spoil}; {spoil_source}; {KIND}", reviewer="critic"),
        critic=reviewer(f"{clean}; echo '{verdict}' > $KANBAN_RESULT", python=True),
    )
    first = kanban.add(f"{clean}; {spoil}; touch first; {KIND}", "coder")
    later = kanban.add(f"{clean}; touch later", "coder", parents=[first])
    kanban.drain()

    assert steps(kanban, first) == steps(kanban, later) == [*CHECKED, "review approved"], kanban.describe(first)
    assert [run.summary.endswith("overlayfs") for run in kanban.runs(first)[:2]] == [has_overlays] * 2
    assert [file.filename for file in kanban.whole(first).attachments] == ["app.txt", "file0.js"]
    assert repo.git("diff", "--name-only", "main", f"kanban/{first}") == "first"
    assert leftovers(kanban) == []
    if has_overlays:
        assert "exports.value = 0" in kanban.run("shell", first, "--", "cat", DEPENDENCY).stdout
        assert leftovers(kanban) == []


def test_a_check_sees_exactly_the_submitted_work_whatever_the_shared_checkout_holds(kanban, repo, has_overlays):
    repo.commit({"gone/secret": "old\n", ".gitignore": "*.tmp\n"})
    compare = 'git archive HEAD | tar -xC /tmp; diff -r --no-dereference -x .git . /tmp; test -z "$(git status -s)"'
    modes = "find . -name .git -prune -o -type f -perm -u+x -print"
    kanban.configure(coder=repo.lane(check=f'set -e; {compare}; test "$({modes})" = "$(cd /tmp; {modes})"; {KIND}'))
    kanban.serve()
    first = kanban.wait_status(kanban.add("touch first", "coder"), "done").id
    spare = wait_for(lambda: list(kanban.paths.checkouts.glob("*.spare/*/record.json")))[0].parent
    inode = (spare / "files" / SOURCE).stat().st_ino
    repo.git("rm", "-rq", "gone")
    repo.commit({"app.txt": "two\n", "added/file": "new\n"})
    edits = f"""test ! -e gone -a ! -e first; grep two app.txt; test -z "$(git status -s)"; echo more >> added/file
        rm -r p1 p2 p3/q3 deps.lock {source_name(4)}; echo file > p2; ln -s p5 p1; mkdir deps.lock; touch deps.lock/x
        chmod +x {source_name(6)}; mv p7 'é 7'; touch ignored.tmp"""
    second = kanban.wait_status(kanban.add(edits, "coder"), "done").id

    assert steps(kanban, first) == steps(kanban, second) == CHECKED, kanban.describe(second)
    assert kanban.runs(second)[1].summary.endswith("overlayfs") == has_overlays
    assert len(list(kanban.paths.checkouts.glob("*.shared/*"))) == has_overlays
    assert (kanban.workspace(second) / SOURCE).stat().st_ino == inode


def test_node_modules_can_be_deleted_and_installed_again(kanban, repo, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "package.json").write_text('{"name": "many", "version": "1.0.0"}')
    for name in ("index", *range(210)):
        (package / f"{name}.js").write_text("module.exports = 42\n")
    with tarfile.open(repo.path / "many.tgz", "w:gz") as archive:
        archive.add(package, "package")
    needs = {"dependencies": {"many": "file:many.tgz"}}
    locked = {"": needs, "node_modules/many": {"version": "1.0.0", "resolved": "file:many.tgz"}}
    lock = {"lockfileVersion": 3, "packages": locked}
    repo.commit({"package.json": json.dumps(needs), "package-lock.json": json.dumps(lock)})
    npm_ci, use = "npm ci --offline --no-audit --no-update-notifier", "node -p 'require(\"many\")'"
    kanban.configure(coder=repo.lane(image=IMAGE, setup=npm_ci, check=f"{use} && rm -rf node_modules && ! {use}"))
    card = kanban.add(f"rm -rf node_modules; test ! -e node_modules; {npm_ci}; {use} > answer", "coder")
    kanban.drain()

    assert steps(kanban, card) == CHECKED, kanban.describe(card)
    assert repo.show(f"kanban/{card}", "answer") == "42"
    assert leftovers(kanban) == []


@pytest.mark.parametrize(
    ("first_run", "second_run"),
    [
        ("python3 -c \"import os; os.rename('web/node_modules/package0', 'vendor')\"", "test -s vendor/lib0/file0.js"),
        (f"git add -f web/{DEPENDENCY}", f"git ls-files --error-unmatch web/{DEPENDENCY}"),
        ("rm -r web; git checkout web; touch .git/kept", f"test -e .git/kept -a -s web/{DEPENDENCY}"),
        ("git mv web app", "test -e app/index.js -a ! -e web"),
    ],
    ids=["moved out", "committed", "folder made again", "folder renamed"],
)
def test_the_next_run_has_the_work_whatever_was_done_around_the_dependencies(kanban, repo, first_run, second_run):
    repo.commit({"web/index.js": "\n"})
    kanban.configure(coder=repo.lane(setup=install(210, "web/node_modules")))
    second_run += '; test -z "$(git status -s)"'
    card = kanban.add(f"set -x; if [ ! -e began ]; then touch began; {first_run}; exit 1; fi; {second_run}", "coder")
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"], kanban.describe(card)


def test_a_check_starts_in_a_workdir_that_only_a_layer_has(kanban, repo, has_overlays):
    kanban.configure(coder=repo.lane(workdir="p0/q0", check=f"test -e f0.py && {KIND}"))
    card = kanban.add("touch ../../new", "coder")
    kanban.drain()

    assert (steps(kanban, card), is_layered(kanban, card)[1]) == (CHECKED, has_overlays), kanban.describe(card)


def test_an_operator_who_is_not_root_can_clear_it_all_away(kanban, repo, has_overlays):
    wreck = f"rm {DEPENDENCY}; rm -r node_modules/package1; mv node_modules/package2 node_modules/x; chmod -R a-w ~"
    kanban.configure({"max_setup_cache": "1k"}, coder=repo.lane(setup=SETUP, check=f"{wreck}; rm -r p1; {KIND}"))
    card = kanban.add(f"{wreck}; rm {SOURCE}; {KIND}", "coder")
    kanban.stop_being_root()
    kanban.drain()
    assert (steps(kanban, card), is_layered(kanban, card)) == (CHECKED, [has_overlays] * 2), kanban.describe(card)
    assert leftovers(kanban) == []
    kanban.run("archive", card)
    kanban.run("gc")

    kept = [
        *kanban.paths.workspaces.glob("*"),
        *kanban.paths.checkouts.glob("*/*"),
        *kanban.paths.setups.glob("*/home"),
    ]
    assert kept == []


@pytest.mark.usefixtures("workspaces_elsewhere")
def test_an_engine_that_cannot_mount_an_overlay_is_found_out_and_gets_copies(kanban, repo):
    use = f"test -s {DEPENDENCY} -a -d ~/cache -a -e {SOURCE} && {KIND}"
    kanban.configure(coder=repo.lane(setup=SETUP, check=use))
    card = kanban.add(f"touch new; {use}", "coder")
    kanban.drain()

    assert (steps(kanban, card), is_layered(kanban, card)) == (CHECKED, [False, False]), kanban.describe(card)
    assert kanban.said().count("cannot mount an overlay") == 1
    assert leftovers(kanban) == []


def test_a_run_keeps_its_layers_through_gc_and_a_dead_dispatcher(kanban, repo):
    kanban.configure(
        {"max_setup_cache": "1k"}, coder=repo.lane(setup=SETUP, reviewer="critic"), critic=reviewer(APPROVE)
    )
    card = kanban.add(f"{HOLD} rm holding go; cp {DEPENDENCY} copied", "coder")
    dispatcher = kanban.serve()
    kanban.wait_holding(card)
    kanban.kill(dispatcher)
    kanban.run("gc")
    kanban.release(card)
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "review approved"], kanban.describe(card)
    assert repo.show(f"kanban/{card}", "copied") == "exports.value = 0;"
    assert leftovers(kanban) == []
