"""A Makefile's target for tests. The file is only read: even `make --dry-run` would run parts of it."""

import re
from collections import defaultdict
from typing import NamedTuple

from kanban_docker.lanes.detect.project import Choice, Project

_TARGETS = ("test", "tests", "check")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])([^#;]*)(?:;(.*))?")
_NEEDS_MORE = re.compile(r"\b(docker|podman|sudo|tox|nox|curl|wget|(pip3?|npm|pnpm|yarn|poetry|go) (install|ci))\b")
_COMPILED = ("*.c", "*.cc", "*.cpp", "*.cxx")


class TestTarget(NamedTuple):
    check: Choice
    recipe: str  # With those of all that it depends on

    @property
    def obstacle(self) -> str | None:
        """A command in it that needs a network, root or an engine, which a check lacks."""
        found = _NEEDS_MORE.search(self.recipe)
        return found[0] if found else None


def test_target(project: Project) -> TestTarget | None:
    name = project.first("GNUmakefile", "makefile", "Makefile")
    needs: defaultdict[str, list[str]] = defaultdict(list)
    recipes: defaultdict[str, list[str]] = defaultdict(list)
    current = ""
    for line in project.text(name).replace("\\\n", " ").split("\n"):
        if line.startswith("\t"):
            recipes[current].append(line)
        elif rule := _RULE.match(line):
            current = rule[1]
            recipes[current].append(rule[3] or "")
            needs[current] += rule[2].split()
            for target in set(current.split()) - {current}:  # A rule may be for several.
                needs[target].append(current)
    if not (found := next((each for each in _TARGETS if each in needs), None)):
        return None
    reached, seen = [found], {found}
    for target in reached:
        reached += (new := sorted(set(needs[target]) - seen))
        seen.update(new)
    recipe = "\n".join(line for target in reached for line in recipes[target])
    return TestTarget(Choice(f"make {found}", f"{name} has a target {found}"), recipe)


def image(project: Project) -> Choice:
    if sources := project.matching(*_COMPILED):
        return Choice("buildpack-deps:stable", f"{sources[0]} needs a compiler, which the built-in image lacks")
    return Choice("", "no file asks for more than its Python, git, make and curl")
