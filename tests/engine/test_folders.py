"""`dir:` workspaces."""

import os
import subprocess

import pytest

from tests.support.engine import peak_running


@pytest.fixture
def project(tmp_path):
    for name in ("project", "project/nested"):
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
    subprocess.run(["chmod", "-R", "a+rwX", tmp_path / "project"], check=True)
    return tmp_path / "project"


def create(kanban, folder, body="true"):
    return kanban.json("create", "x", "--assignee", "sh", "--workspace", f"dir:{folder}", "--body", body)["id"]


def test_edits_arrive_but_every_git_folder_is_read_only(kanban, project):
    kanban.configure()
    attempts = "echo x > .git/hooks/pre-commit", "echo x >> nested/.git/config", "mv .git aside"
    card = create(
        kanban, project, "echo new > file\n" + "\n".join(f"if ({line}); then exit 1; fi" for line in attempts)
    )
    kanban.drain()

    assert kanban.outcomes(card) == ["completed"]
    assert (project / "file").read_text() == "new\n"
    assert project.stat().st_uid == os.geteuid()


def test_cards_on_overlapping_folders_take_turns(kanban, project):
    kanban.configure()
    made = [create(kanban, folder, "sleep 0.3") for folder in (project, project / "nested", project)]
    with peak_running(kanban) as peak:
        kanban.drain()

    assert peak == [1]
    assert [kanban.outcomes(card) for card in made] == [["completed"]] * 3


def test_folders_that_would_expose_too_much_are_refused(kanban, tmp_path):
    (tmp_path / "user").mkdir()
    (tmp_path / "engine").mkdir()
    (tmp_path / "shortcut").symlink_to(kanban.home)
    kanban.env.update(HOME=str(tmp_path / "user"), DOCKER_HOST=f"unix://{tmp_path}/engine/docker.sock")
    exposures = {
        kanban.home: "the board's home",
        kanban.home / "kanban": "the board's home",
        tmp_path / "shortcut": "the board's home",
        "~": "your whole home",
        "~/.ssh": "a folder of your keys",
        "/": "your whole home",
        tmp_path / "engine": "the Docker socket",
        "/var/run": "the Docker socket",
        "/etc": "a system folder",
        tmp_path / "no" / "such": "not a folder",
    }
    for folder, message in exposures.items():
        assert message in kanban.refused("create", "x", "--workspace", f"dir:{folder}")
    assert kanban.json("list") == []


def test_a_folder_swapped_for_a_link_after_the_card_was_made_is_refused(kanban, project, tmp_path):
    kanban.configure()
    card = create(kanban, project / "later")
    (project / "later").symlink_to(kanban.home)
    kanban.drain()

    assert "would expose the board's home" in kanban.json("why", card)["cause"]
    assert kanban.card(card).status == "blocked"


def test_a_git_link_is_refused_because_mounting_it_would_follow_it(kanban, project):
    kanban.configure()
    (project / "sub").mkdir()
    (project / "sub" / ".git").symlink_to(kanban.home)
    card = create(kanban, project)
    kanban.drain()

    assert "it is a link" in kanban.json("why", card)["cause"]


def test_a_folder_that_the_worker_cannot_write_is_reported_and_left_as_it_is(kanban, tmp_path):
    kanban.configure()
    (tmp_path / "closed").mkdir(0o555)
    card = create(kanban, tmp_path / "closed")
    kanban.drain()

    assert "cannot write to" in kanban.json("why", card)["cause"]
    assert (kanban.card(card).consecutive_failures, (tmp_path / "closed").stat().st_uid) == (0, os.geteuid())
