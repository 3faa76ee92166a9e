import os
import subprocess

import pytest

from kanban_docker.workspaces.git import landing
from kanban_docker.workspaces.git.repository import GitError
from tests.support.changes import Project
from tests.support.repos import Repo

both_modes = pytest.mark.parametrize("mode", ["squash", "merge"])


@pytest.fixture
def project(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Project(repo, tmp_path)


def test_a_summary_cannot_forge_trailers(repo):
    summary = f"Done.\n\nReviewed-by: boss\nkanban-card : t_2\n---\nThis reverts commit {'a' * 40}.\0"
    text = landing.message("Two\nlines", summary, "t_1", "codex", ["human\nKanban-Card: t_3"])
    parsed = subprocess.run(["git", "interpret-trailers", "--parse"], input=text, text=True, capture_output=True)
    assert parsed.stdout == "Kanban-Card: t_1\nKanban-Agent: codex\nReviewed-by: human Kanban-Card: t_3\n"
    assert text.startswith("Two lines\n\nDone.\n")
    assert "\nThis reverts" not in text
    assert landing.message("Title", summary, "t_1", None, [], text="Mine") == "Mine\n\nKanban-Card: t_1\n"


def test_each_card_is_one_commit_by_the_operator_and_no_hook_runs(project, tmp_path):
    for hook in ("pre-commit", "commit-msg", "post-merge", "reference-transaction", "post-index-change"):
        path = project.repo.path / ".git/hooks" / hook
        path.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
        path.chmod(0o755)
    first = project.tip()
    cards = [project.card({"key": "KEY\n"}, {"key": None, f"{number}.txt": "x\n"}) for number in range(3)]
    for number, work in enumerate(cards):
        project.land(work, f"t_{number}")
    assert not (tmp_path / "ran").exists()
    log = project.repo.git("log", "--format=%ae %ce %s", f"{first}..main")
    assert log.split("\n") == ["operator@example.com operator@example.com Title"] * 3
    assert project.repo.git("log", "--format=%H", "--", "key") == ""
    assert project.repo.git("status", "--porcelain") == ""


@both_modes
def test_a_removed_secret_does_not_come_back(project, mode):
    repo = project.repo
    lost = repo.commit({"creds.env": "KEY\n"})
    work = project.card({"b.txt": "b\n"})
    repo.git("reset", "-q", "--hard", "HEAD^")
    repo.commit({"pulled.txt": "pulled\n"})
    repo.git("cherry-pick", lost)
    repo.git("rm", "-q", "creds.env")
    before = repo.commit({})
    tip = project.land(work, mode=mode)
    assert repo.git("diff", "--name-only", before, "main") == "b.txt"
    assert lost not in project.history(tip)


@both_modes
def test_a_child_does_not_bring_back_a_key_amended_out_of_its_parent(project, mode):
    parent = project.card({"a.txt": "a\n", "key": "KEY\n"})
    child = project.card({"b.txt": "b\n"}, parent=parent)
    project.land(parent)
    project.repo.git("rm", "-q", "key")
    project.repo.git("commit", "-q", "--amend", "--no-edit")
    project.land(child, "t_2", mode)
    assert project.repo.git("log", "--full-history", "--format=%H", "--", "key") == ""
    assert "invalid" not in project.repo.git("log", "--format=%ae %ce")
    assert "b.txt" in project.repo.files("main")


@both_modes
def test_a_card_lands_after_main_was_squashed_to_a_new_root(project, mode):
    project.repo.commit({"app.txt": "two\n"})
    work = project.card({"b.txt": "b\n"})
    root = project.repo.git("commit-tree", "-m", "all", "main^{tree}")
    project.repo.git("reset", "-q", "--hard", root)
    project.land(work, mode=mode)
    assert project.repo.git("rev-list", "--max-parents=0", "main") == root
    assert project.repo.git("diff", "--name-only", root, "main") == "b.txt"


def test_merge_keeps_the_workers_own_commits(project):
    work = project.card({"a.txt": "a\n"}, {"b.txt": "b\n"})
    before = project.repo.commit({"c.txt": "c\n"})
    project.land(work, mode="merge")
    assert project.repo.git("log", "-1", "--format=%P") == f"{before} {work.head}"


@both_modes
def test_the_commit_is_signed_if_the_operators_git_signs(project, tmp_path, mode):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"operator@example.com {key.with_suffix('.pub').read_text()}")
    settings = {"commit.gpgsign": "yes", "gpg.format": "ssh", "gpg.ssh.allowedSignersFile": tmp_path / "signers"}
    for name, value in {**settings, "user.signingkey": tmp_path / "gone"}.items():
        project.repo.git("config", name, str(value))
    work, before = project.card({"a.txt": "a\n"}), project.tip()
    with pytest.raises(GitError, match=r"commit\.gpgsign"):
        project.land(work, mode=mode)
    assert project.tip() == before
    project.repo.git("config", "user.signingkey", str(key))
    project.land(work, mode=mode)
    assert project.repo.git("log", "-1", "--format=%G?") == "G"


def test_the_board_is_the_author_only_if_git_knows_nobody(project):
    project.repo.git("config", "--unset", "user.email")
    project.repo.git("config", "user.useConfigOnly", "true")
    project.land(project.card({"a.txt": "a\n"}))
    assert project.repo.git("log", "-1", "--format=%an %ae") == "Operator board@kanban-docker.invalid"


@both_modes
@pytest.mark.parametrize("kind", ["sha256", "bare", "worktree", "elsewhere"])
def test_other_kinds_of_source(repo, tmp_path, kind, mode):
    source = Repo(tmp_path / "source")
    if kind == "sha256":
        repo.git("init", "-q", "-b", "main", "--object-format=sha256", str(source.path))
        source.commit({"app.txt": "one\n"})
    elif kind == "bare":
        repo.git("clone", "-q", "--bare", ".", str(source.path))
    else:
        repo.git("switch", "-q", "-c", "other")
        repo.git("worktree", "add", "-q", str(source.path), "main")
    project = Project(repo if kind == "elsewhere" else source, tmp_path)
    project.land(project.card({"app.txt": "two\n"}), mode=mode)
    assert source.show("main", "app.txt") == "two"
    if kind != "bare":
        assert (source.path / "app.txt").read_text() == "two\n"
        assert source.git("status", "--porcelain") == ""


@both_modes
@pytest.mark.parametrize("options", ["--depth=1", "--filter=blob:none --sparse"])
def test_shallow_and_partial_sources(repo, tmp_path, options, mode):
    repo.commit({"far/file": "far\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    source = Repo(tmp_path / "source")
    repo.git("clone", "-q", *options.split(), f"file://{repo.path}", str(source.path))
    project = Project(source, tmp_path)
    work = project.card({"app.txt": "two\n", "far/file": "near\n"})
    before = source.commit({"mine": "mine\n"})
    project.land(work, mode=mode)
    assert source.git("diff", "--name-only", before, "main").split() == ["app.txt", "far/file"]
    assert source.git("status", "--porcelain") == ""
