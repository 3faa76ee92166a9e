import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kanban_docker.errors import Conflict
from kanban_docker.workspaces.git import landing
from tests.support.changes import Project, count_git_calls
from tests.support.waiting import wait_for

# With a step's number, it kills itself just before that call of git, or that change to a file.
MOVE = """
import os, pathlib, signal, sys, threading
from kanban_docker.home import BoardPaths
from kanban_docker.workspaces.git import landing
from kanban_docker.workspaces.git.store import Store
home, repo, old, new, how = sys.argv[1:]
steps = []
def count(event, arguments):
    if event in ("subprocess.Popen", "os.rename", "os.link", "os.remove") and threading.current_thread().name == "move-base":
        steps.append(event)
        if str(len(steps)) == how:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
arguments = (Store(BoardPaths(pathlib.Path(home)), pathlib.Path(repo)), "main", old, new)
if how == "thread":
    threading.Thread(target=landing.move_base, args=arguments, daemon=True).start()
    threading.Event().wait()
landing.move_base(*arguments)
"""


@pytest.fixture
def project(repo, tmp_path):
    repo.commit({"mine.txt": "mine\n", "staged.txt": "staged\n", "gone/file": "gone\n", "turns": "file\n"})
    return Project(repo, tmp_path)


def mixed_card(project):
    return project.card(
        {"app.txt": "two\n", "new/deep/file": "new\n", "gone/file": None, "turns": None}, {"turns/in": "in\n"}
    )


def edit_own_files(project):
    (project.repo.path / "staged.txt").write_text("edited\n")
    project.repo.git("add", "staged.txt")
    (project.repo.path / "mine.txt").write_text("edited\n")
    return status(project)


def status(project):
    return project.repo.git("status", "--porcelain", "--ignored")


def start_move(project, old, new, how="main"):
    command = [sys.executable, "-c", MOVE, project.home, project.repo.path, old, new, how]
    return subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)


def assert_nothing_is_left(project):
    git_dir = project.repo.path / ".git"
    assert [*git_dir.glob("kanban*"), *git_dir.rglob("*.lock")] == []


def pause_at(project, path, folder):
    """Make git wait, when it comes to write that file, until the returned file exists."""
    (project.repo.path / ".git/info/attributes").write_text(f"{path} filter=pause\n")
    script = f"touch {folder}/paused; until [ -e {folder}/resume ]; do sleep 0.02; done; cat"
    project.repo.git("config", "filter.pause.smudge", script)
    return folder / "paused", folder / "resume"


def kill_with_children(process):
    parent = psutil.Process(process.pid)
    for each in [parent, *parent.children(recursive=True)]:
        try:
            each.kill()
        except psutil.NoSuchProcess:
            continue
    process.wait()


def test_unrelated_edits_stay(project, monkeypatch):
    before = edit_own_files(project)
    project.land(mixed_card(project))
    assert status(project) == before
    assert project.checkout()["turns/in"] == b"in\n"
    assert_nothing_is_left(project)
    calls = count_git_calls(monkeypatch)
    landing.finish_interrupted(project.store)
    assert calls == []


@pytest.mark.parametrize("path", ["app.txt", "gone/file", "new/deep/file", "new", "made.tmp", "folder/untracked"])
def test_files_in_the_way_are_named_and_nothing_changes(project, path):
    old, new = project.prepare(project.work(mixed_card(project), {"made.tmp": "x", "folder": "x"}))
    (project.repo.path / path).parent.mkdir(parents=True, exist_ok=True)
    (project.repo.path / path).write_text("mine\n")
    before = project.checkout()
    with pytest.raises(Conflict, match=f": {path}\\. "):
        landing.move_base(project.store, "main", old, new)
    assert (project.tip(), project.checkout()) == (old, before)
    assert_nothing_is_left(project)


def test_an_edit_that_git_was_told_to_overlook_is_kept(project):
    old, new = project.prepare(mixed_card(project))
    project.repo.git("update-index", "--assume-unchanged", "app.txt")
    (project.repo.path / "app.txt").write_text("")
    before = project.checkout()
    with pytest.raises(Conflict, match=r"app\.txt"):
        landing.move_base(project.store, "main", old, new)
    assert (project.tip(), project.checkout()) == (old, before)


@pytest.mark.parametrize("command", ["merge --no-ff --no-commit side", "rebase --exec false HEAD^"])
def test_a_merge_or_rebase_in_the_checkout_is_not_disturbed(project, command):
    project.repo.git("branch", "side", project.repo.git("commit-tree", "-p", "main", "-m", "side", "main^{tree}"))
    old, new = project.prepare(mixed_card(project))
    project.repo.git(*command.split(), check=False)
    with pytest.raises(Conflict, match=command.split()[0]):
        landing.move_base(project.store, "main", old, new)
    assert project.tip() == old


def test_a_lock_of_another_git_is_left_alone(project):
    old, new = project.prepare(mixed_card(project))
    (lock := project.repo.path / ".git/index.lock").touch()
    with pytest.raises(Conflict, match=r"index\.lock"):
        landing.move_base(project.store, "main", old, new)
    assert lock.exists()
    assert project.tip() == old


def test_two_landings_take_turns(project):
    moves = [project.prepare(project.card({name: "x\n"})) for name in ("a", "b")]
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(landing.move_base, project.store, "main", *move) for move in moves]
    assert {type(future.exception()) for future in futures} == {type(None), landing.BaseMoved}
    assert status(project) == ""


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_stays_sparse_and_filters_run(project, index):
    project.repo.git("sparse-checkout", "set", index, "new")
    project.repo.git("config", "filter.case.smudge", "tr a-z A-Z")
    project.repo.git("config", "filter.case.clean", "tr A-Z a-z")
    project.land(
        project.card({".gitattributes": "new/* filter=case\n", "new/a": "a\n", "gone/file": "b\n", "out/c": "c"})
    )
    found = project.checkout()
    assert (found["new/a"], "gone" in found, "out" in found, status(project)) == (b"A\n", False, False, "")


def test_a_failing_filter_leaves_the_checkout_as_it_was(project):
    old, new = project.prepare(mixed_card(project))
    (project.repo.path / ".git/info/attributes").write_text("turns/in filter=broken\n")
    project.repo.git("config", "filter.broken.smudge", "false")
    project.repo.git("config", "filter.broken.required", "true")
    before = edit_own_files(project), project.checkout()
    with pytest.raises(Conflict, match="turns/in"):
        landing.move_base(project.store, "main", old, new)
    assert (status(project), project.checkout(), project.tip()) == (*before, old)
    assert_nothing_is_left(project)


def test_a_commit_made_meanwhile_is_kept_and_gets_none_of_the_card(project, tmp_path):
    old, new = project.prepare(mixed_card(project))
    paused, resume = pause_at(project, "turns/in", tmp_path)
    before, repo = project.checkout(), project.repo
    with ThreadPoolExecutor() as pool:
        move = pool.submit(landing.move_base, project.store, "main", old, new)
        try:
            wait_for(paused.exists)
            repo.git("commit", "-a", "-m", "refused by the lock", check=False)
            assert repo.tip("main") == old
            # The last step of a commit whose editor was already open
            mine = repo.git("commit-tree", "-p", old, "-m", "mine", "main^{tree}")
            repo.git("update-ref", "HEAD", mine, old)
        finally:
            resume.touch()
    assert isinstance(move.exception(), landing.BaseMoved)
    assert (repo.tip("main"), project.checkout(), status(project)) == (mine, before, "")


def test_a_kill_at_any_step_is_completed_or_undone(project):
    old, new = project.prepare(mixed_card(project))
    own_edits, before, endings = edit_own_files(project), project.checkout(), []
    while start_move(project, old, new, str(len(endings) + 1)).wait() == -signal.SIGKILL:
        landing.finish_interrupted(project.store)
        endings.append(project.repo.tip("main"))
        assert status(project) == own_edits
        assert_nothing_is_left(project)
        if endings[-1] == new:
            project.repo.git("read-tree", "-m", "-u", new, old)
            project.repo.git("update-ref", "HEAD", old)
        assert project.checkout() == before
    assert set(endings) == {old, new}
    assert project.repo.tip("main") == new


@pytest.mark.parametrize(
    ("ending", "count"),
    [("main", 3000), ("thread", 20), ("kill us", 20), ("kill git too", 20), ("kill, and remove the lock", 20)],
)
def test_files_are_never_left_half_moved(project, tmp_path, ending, count):
    names = [f"many/{number:04}" for number in range(count)]
    project.repo.commit(dict.fromkeys(names[::2], "old\n"))
    old, new = project.prepare(project.card(dict.fromkeys(names, "new\n")))
    paused, resume = pause_at(project, names[count // 2], tmp_path)
    own_edits, before = edit_own_files(project), project.checkout()
    process = start_move(project, old, new, ending)
    try:
        wait_for(paused.exists)
        assert (project.repo.path / "many/0001").exists()
        if ending in ("main", "thread"):
            os.killpg(process.pid, signal.SIGINT)
        elif ending == "kill us":
            process.kill()
        else:
            kill_with_children(process)
    finally:
        resume.touch()
        process.wait()
    if ending in ("main", "thread"):
        assert process.returncode == -signal.SIGINT
    else:
        if ending == "kill, and remove the lock":
            (project.repo.path / ".git/index.lock").unlink()
        since = {"many/0002": b"edited since\n", "many/0003": b"edited since\n"}
        for name, text in {**since, "many/0004": b""}.items():  # The last is as git leaves a file it had just opened.
            (project.repo.path / name).write_bytes(text)
        landing.finish_interrupted(project.store)
        assert (project.repo.tip("main"), project.checkout()) == (old, before | since)
        (project.repo.path / "many/0003").unlink()
        project.repo.git("checkout", "many/0002")
        landing.move_base(project.store, "main", old, new)
    assert (project.repo.tip("main"), status(project)) == (new, own_edits)
    assert_nothing_is_left(project)


def test_a_kill_inside_the_update_of_the_branch_leaves_no_lock(project, tmp_path):
    old, new = project.prepare(mixed_card(project))
    paused, resume = pause_at(project, "turns/in", tmp_path)
    before, git_dir = project.checkout(), project.repo.path / ".git"
    process = start_move(project, old, new)
    try:
        wait_for(paused.exists)
        # Git opens the reflog while it holds the branch's lock, and waits there for a reader.
        (git_dir / "logs/refs/heads/main").unlink()
        os.mkfifo(git_dir / "logs/refs/heads/main")
        resume.touch()
        wait_for((git_dir / "refs/heads/main.lock").exists)
    finally:
        kill_with_children(process)
    (git_dir / "logs/refs/heads/main").unlink()
    landing.finish_interrupted(project.store)
    assert (project.repo.tip("main"), project.checkout()) == (old, before)
    assert_nothing_is_left(project)
