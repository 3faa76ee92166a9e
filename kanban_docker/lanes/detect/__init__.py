"""Works out a lane's image, setup and check from a project's files. It only reads them, and runs nothing."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from kanban_docker.lanes.detect import compiled, devcontainer, javascript, makefile, python
from kanban_docker.lanes.detect.devcontainer import Build, DevContainer
from kanban_docker.lanes.detect.project import Choice, Project, Toolchain
from kanban_docker.lanes.spec import LOCK_FILES

_MOST_NAMED = 10
_FEATURES = {"Python": "python", "JavaScript": "node", "Go": "go", "Rust": "rust"}  # Of a dev container


@dataclass
class Detected:
    """What was chosen for the keys that the user did not give."""

    choices: dict[str, Choice] = field(default_factory=dict)  # For `image` or `build`, `setup` and `check`
    env: dict[str, str] = field(default_factory=dict)
    setup_files: list[str] | None = None  # None if the default ones will do
    build: Build | None = None
    left_out: list[str] = field(default_factory=list)


def detect(project: Project, given: Mapping[str, Any]) -> Detected:
    """Choose what a lane with the `given` keys still needs."""
    found, container = Detected(), devcontainer.detect(project)
    toolchains = _toolchains(project, container)
    if not toolchains and (below := [project.path(folder) for folder in project.subprojects()]):
        named = ", ".join(below[:_MOST_NAMED]) + (" and more" if len(below) > _MOST_NAMED else "")
        found.left_out.append(f"the projects in {named}: add a lane for each, as with --repo {shlex.quote(below[0])}")
    if container:
        found.left_out += container.left_out
        found.env |= container.env
    if not given.keys() & {"image", "build"}:
        toolchains = _choose_image(found, project, container, toolchains)
    if "setup" not in given:
        _choose_setup(found, container, toolchains)
    if "check" not in given:
        _choose_check(found, project, toolchains)
    elif (
        "setup" not in given and (prefix := _prefix(toolchains)) not in given["check"] and ".venv" not in given["check"]
    ):
        found.left_out.append(f"check: yours is kept. If it needs what setup installs, start it with `{prefix}`.")
    for toolchain in toolchains:
        found.env |= toolchain.env
    return found


def _toolchains(project: Project, container: DevContainer | None) -> list[Toolchain]:
    """The project's languages, those with tests first."""
    found = [
        python.detect(project, shares_packages=container is not None),
        compiled.go(project),
        compiled.cargo(project),
        javascript.detect(project),
    ]
    return sorted(filter(None, found), key=lambda toolchain: toolchain.check is None)


def _choose_image(
    found: Detected, project: Project, container: DevContainer | None, toolchains: list[Toolchain]
) -> list[Toolchain]:
    """Return the toolchains that the image has."""
    if container and (container.image or container.build):
        # A language that comes as a feature is not in the image.
        from_features = [each for each in toolchains if _FEATURES[each.name] in container.features]
        if toolchains[:1] and toolchains[0] in from_features and not container.build:
            found.left_out.append(f"{container.path}: image: it gets {toolchains[0].name} only as a feature.")
        elif container.build:
            found.build = container.build
            found.choices["build"] = Choice(container.build.dockerfile, f"{container.path} builds it")
            return toolchains
        else:
            found.choices["image"] = Choice(container.image, f"{container.path} names it")
            found.left_out += [f"{each.name}: the image has it only as a feature." for each in from_features]
            return [each for each in toolchains if each not in from_features]
    found.choices["image"] = toolchains[0].image if toolchains else makefile.image(project)
    found.left_out += [
        f"{each.name}: no stock image has it beside {toolchains[0].name}. With --image or --build, both are set up."
        for each in toolchains[1:]
    ]
    return toolchains[:1]


def _choose_setup(found: Detected, container: DevContainer | None, toolchains: list[Toolchain]) -> None:
    commands = container.commands if container else []
    parts = [each.setup for each in toolchains if each.setup and each.setup.value not in commands]
    files = [name for each in toolchains for name in each.files]
    if container and commands:
        parts.insert(0, Choice(" && ".join(commands), f"{container.path} has create commands"))
        files += container.files
    if parts:
        found.choices["setup"] = _joined(parts)
    names = dict.fromkeys(path.rpartition("/")[2].replace(" ", "?") for path in files)
    if parts and (more := [name for name in names if not any(fnmatchcase(name, usual) for usual in LOCK_FILES)]):
        found.setup_files = [*more, *LOCK_FILES]


def _choose_check(found: Detected, project: Project, toolchains: list[Toolchain]) -> None:
    checks, target = [each.check for each in toolchains if each.check], makefile.test_target(project)
    if target and target.obstacle and checks:
        found.left_out.append(f"`{target.check.value}`: it names `{target.obstacle}`, and a check is offline.")
    elif target:
        checks = [target.check._replace(value=_prefix(toolchains) + target.check.value)]
    if checks:
        found.choices["check"] = _joined(checks)
    else:
        found.left_out.append("check: no tests were found. If there are some, set check in lanes.toml.")


def _prefix(toolchains: list[Toolchain]) -> str:
    return "".join(each.prefix for each in toolchains)


def _joined(parts: list[Choice]) -> Choice:
    return Choice(" && ".join(part.value for part in parts), "; ".join(part.why for part in parts))
