"""The README's first example, today's and as it was released."""

import pytest

from tests.support.manual import examples, follow, released_examples
from tests.support.model_server import Shell, Tool
from tests.support.repos import steps


@pytest.mark.parametrize(
    ("example", "runs"),
    [
        (lambda: examples("README.md", "sh")[0], ["work completed", "check passed"]),
        (lambda: released_examples("README.md", "sh")[1], ["work completed"]),
    ],
    ids=["today", "released"],
)
def test_it_ends_in_a_landed_commit(kanban, model, repo, example, runs):
    repo.commit({"Makefile": "test:\n\tgrep one app.txt\n"})
    _, _, commands = example().partition("\n")  # The first line installs.
    model.script("CONTRIBUTING.md", Shell("echo Welcome > CONTRIBUTING.md"), Tool("kanban_complete", {"summary": "Ok"}))
    follow(kanban, "sh", "-ec", commands.replace("--repo .", f"--repo . --model-url {model.url}"), cwd=repo.path)

    [card] = kanban.json("list")
    assert (repo.show("main", "CONTRIBUTING.md"), steps(kanban, card["id"])) == ("Welcome", runs)
