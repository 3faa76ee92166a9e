"""The parts of a devcontainer.json that a lane can follow: its image or Dockerfile, variables and create commands."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import json5

from kanban_docker.errors import Invalid
from kanban_docker.lanes.detect.project import Project, Table

_CREATE_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_VARIABLES = ("containerEnv", "remoteEnv")
_READ = ("$schema", "name", "image", "build", "dockerFile", "context", *_VARIABLES, *_CREATE_COMMANDS)
_REASONS = {
    "features": "they are not installed. Put what the tests need in the image",
    "dockerComposeFile": "Compose files are not read. Give the lane an image, and add its databases as services",
    "initializeCommand": "it would run on this machine",
    **dict.fromkeys(("postStartCommand", "postAttachCommand"), "only the create commands are run"),
    **dict.fromkeys(("remoteUser", "containerUser"), "workers have a user of their own"),
    **dict.fromkeys(
        ("mounts", "runArgs", "privileged", "capAdd", "securityOpt"), "a repository may not widen its own sandbox"
    ),
}
_NEEDS_ROOT = re.compile(r"\b(sudo|apt-get|apt|apk|dnf|yum) ")
_LONGEST = 64 * 1024  # json5 is slow.


class Build(NamedTuple):
    context: Project | None  # None if the Dockerfile copies nothing from it
    dockerfile: str  # Its path from the repository's root
    text: str  # With the build's arguments and target written in


class DevContainer(NamedTuple):
    path: str
    image: str
    build: Build | None
    commands: list[str]
    env: dict[str, str]
    features: list[str]  # Their short names, such as "node"
    files: list[str]  # Scripts that the commands run
    left_out: list[str]


def detect(project: Project) -> DevContainer | None:
    name = project.nearest(".devcontainer/devcontainer.json", ".devcontainer.json")
    if not (name := name or next(iter(project.matching(".devcontainer/*/devcontainer.json")), None)):
        return None
    settings, path = project.table(name, _parse), project.path(name)
    left_out = [
        f"{key}: {_REASONS.get(key, 'a lane has no such setting')}" for key in settings.values if key not in _READ
    ]
    left_out += [
        f"build.{key}: a lane has no such setting" for key in settings.table("build").among(("options", "cachefrom"))
    ]
    # The commands run in the folder that the file is for, which may be above the project's.
    way_up = "../" * name.count("../")
    commands = list(_create_commands(settings, way_up, left_out))
    scripts = {project.path(way_up + word) for command in commands for word in re.findall(r"[\w./-]+", command)}
    root = project.at("../" * len(project.folder.split("/")) if project.folder else "")
    image = _with_defaults(settings.text("image"))
    if "${" in image:
        left_out.append(f"image: {image} depends on your editor's variables")
    return DevContainer(
        path,
        "" if "${" in image else image,
        _build(project.at(posixpath.dirname(name)), settings, path),
        commands,
        dict(_variables(settings, left_out)),
        [re.split(r"[:@]", key.rpartition("/")[2])[0] for key in settings.table("features").values],
        sorted(script for script in scripts if root.first(script)),
        [f"{path}: {each}." for each in left_out],
    )


def _parse(text: str) -> Any:
    if len(text) > _LONGEST:
        raise ValueError(f"it is over {_LONGEST:,} characters")
    return json5.loads(text)


def _with_defaults(text: str) -> str:
    """Fill in the variables that have a value here. This machine's own are never read."""
    text = re.sub(r"\$\{localEnv:\w+:([^}]*)\}", r"\1", text)
    return text.replace("${containerWorkspaceFolder}", "/workspaces/current")


def _as_text(value: Any) -> str:
    return _with_defaults(value if isinstance(value, str) else json.dumps(value))


def _variables(settings: Table, left_out: list[str]) -> Iterator[tuple[str, str]]:
    for key in _VARIABLES:
        for name, value in settings.table(key).values.items():
            if value is None:
                continue
            if "${" in _as_text(value) or not re.fullmatch(r"(?!HERMES_|KANBAN_|HOME$)[A-Za-z_]\w*", name, re.ASCII):
                left_out.append(f"{key}.{name}: it depends on other variables, or the sandbox sets it")
            else:
                yield name, _as_text(value)


def _create_commands(settings: Table, way_up: str, left_out: list[str]) -> Iterator[str]:
    """Each as one step of a line for sh. A command is text, a list of words, or a table of either."""
    for key in _CREATE_COMMANDS:
        given = settings.values.get(key)
        for each in filter(None, given.values() if isinstance(given, dict) else [given]):
            command = shlex.join(map(_as_text, each)) if isinstance(each, list) else _as_text(each).strip()
            if _NEEDS_ROOT.search(command):
                left_out.append(f"{key}: `{command}` needs root, and setup is not. Move it to the Dockerfile")
            elif way_up:
                yield shlex.join(["sh", "-c", f"cd {way_up} && {command}"])
            elif re.search(r"[;&|#\n]|^(cd|exec|exit) ", command):  # It must not affect the steps after it.
                yield shlex.join(["sh", "-c", command])
            elif command:
                yield command


def _build(folder: Project, settings: Table, path: str) -> Build | None:
    build = settings.table("build")
    if not (name := build.text("dockerfile") or settings.text("dockerFile")):
        return None
    if not folder.first(name):
        raise Invalid(f"{path} names {name}, which is not committed. Commit it, or give the lane --image.")
    text = folder.text(name)
    context = folder.at(build.text("context") or settings.text("context"))
    if context.folder.startswith(("..", "/")):
        raise Invalid(f"the build context in {path} is outside the repository. Give the lane --image or --build.")
    copies = re.search(r"^[ \t]*(COPY|ADD)\s(?!.*--from=)|type=bind", text, re.MULTILINE | re.IGNORECASE)
    rewritten = _with_arguments(text, build.table("args").values)
    if target := build.text("target"):
        rewritten += f"\nFROM {target}"
    return Build(context if copies else None, folder.path(name), f"{rewritten}\n")


def _with_arguments(dockerfile: str, arguments: Mapping[str, Any]) -> str:
    """Make the build's arguments the defaults of the Dockerfile's."""

    def with_default(line: re.Match[str]) -> str:
        value = _as_text(arguments.get(line[2], ""))
        if line[2] not in arguments or "${" in value:
            return line[0]
        return f"{line[1]}{line[2]}=" + json.dumps(value, ensure_ascii=False).replace("$", "\\$")

    declaration = r"""^([ \t]*ARG[ \t]+)(\w+)(?:=(?:"[^"\n]*"|'[^'\n]*'|\S*))?"""
    return re.sub(declaration, with_default, dockerfile, flags=re.MULTILINE | re.IGNORECASE)
