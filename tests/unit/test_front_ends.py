"""The front ends only parse, call and render, and the board's verbs start without the heavy packages."""

import ast
import re
from pathlib import Path

import pytest

import kanban_docker
from tests.support.lanes import LANES, verdict

PACKAGE = Path(kanban_docker.__file__).parent
FRONT_ENDS = [PACKAGE / "api.py", *PACKAGE.glob("cli/*.py"), *PACKAGE.glob("server/**/*.py")]
WRITE = re.compile(r"\bboard\.(write|execute|insert|update|set_meta)\(|\b_replace\(_")


def board_writers():
    """The board's functions that write, themselves or through others, as (module, function)."""
    bodies = {
        (file.stem, node.name): ast.unparse(node)
        for file in PACKAGE.glob("board/*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef)
    }
    calls = {
        (module, name): {(owner or module, called) for owner, called in re.findall(r"(?:(\w+)\.)?(\w+)\(", body)}
        for (module, name), body in bodies.items()
    }
    writers = {function for function, body in bodies.items() if WRITE.search(body)}
    while more := {function for function, called in calls.items() if called & writers} - writers:
        writers |= more
    return writers


def board_names_used(source):
    """What a file takes from the board's modules, as (module, name)."""
    nodes, modules, used = list(ast.walk(ast.parse(source))), {}, set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module == "kanban_docker.board":
            modules |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kanban_docker.board."):
            used |= {(node.module.rpartition(".")[2], alias.name) for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            used.add((modules[node.value.id], node.attr))
    return used


def test_no_front_end_calls_a_function_of_the_board_that_writes():
    writers = board_writers()
    seen_in_operations = board_names_used((PACKAGE / "operations" / "boards.py").read_text()) & writers
    assert seen_in_operations == {("catalog", "amend"), ("catalog", "switch")}
    assert {("lifecycle", "complete"), ("events", "add"), ("attachments", "add")} <= writers

    assert [(file.name, name) for file in FRONT_ENDS for name in board_names_used(file.read_text()) & writers] == []


def packages_loaded(operator, *words):
    timings = operator.run(*words, env={**operator.env, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return set(re.findall(r"^import time:.*\| +(\w+)", timings, re.MULTILINE))


@pytest.mark.parametrize("base_has_moved", [False, True])
def test_board_verbs_load_no_heavy_package_even_with_code_cards(kanban, repo, base_has_moved):
    kanban.configure(coder={**LANES["process"], "repo": str(repo.path), "reviewer": "human"})
    card = kanban.add(f"echo two > app.txt\n{verdict()}", "coder")
    kanban.drain()
    assert kanban.whole(card).awaiting_review
    if base_has_moved:
        repo.commit({"other.txt": "new\n"})
    plain = kanban.add(lane="coder")
    commands = [
        *(["list"], ["list", "--json"], ["stats"], ["assignees"]),
        *([verb, card] for verb in ("show", "why", "diff", "runs", "context", "attachments")),
        ["edit", card, "--title", "new"],
        ["comment", card, "hello"],
        ["create", "x", "--assignee", "coder", "--parent", card],
        *([verb, plain] for verb in ("block", "unblock", "complete", "archive")),
    ]

    watched = {"apsw", "docker", "pydantic", "fastapi"}
    loaded = {" ".join(words): packages_loaded(kanban, *words) & watched for words in commands}
    assert {command: names for command, names in loaded.items() if names != {"apsw"}} == {}
