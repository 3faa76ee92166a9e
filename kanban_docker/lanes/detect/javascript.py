"""JavaScript projects: npm, pnpm and Yarn."""

import json
import re

from kanban_docker.lanes.detect.project import Choice, Project, Table, Toolchain

_VERSIONS = (26, 24, 22, 20, 18)
_PINS = (".nvmrc", ".node-version")
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm", "npm-shrinkwrap.json": "npm"}
_PNPM_BY_LOCK = {"5": "7", "6": "8"}  # Every pnpm from 9 on writes the same format.
_PNPM_VERSIONS = (12, 11, 10, 9)
_LAST_OLD_PNPM = 10  # The last to read settings from package.json and .npmrc
_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")
_INSTALL_TOOL = "npm install --global --prefix ~/.local"
_ENV = {"CI": "true"}  # Without it, some test runners watch for changes and never end.
# From version 11, pnpm fails on a build script that nobody has approved, and tries to install again before a script.
_PNPM_ENV = {"pnpm_config_strict_dep_builds": "false", "pnpm_config_verify_deps_before_run": "false"}
# From version 2, Yarn ignores the usual variables.
_YARN_PROXY = 'YARN_HTTP_PROXY="$HTTP_PROXY" YARN_HTTPS_PROXY="$HTTPS_PROXY"'


def detect(project: Project) -> Toolchain | None:
    if not project.first("package.json"):
        return None
    package = project.table("package.json", json.loads)
    root = _workspace_root(project)
    top = root.table("package.json", json.loads)
    named = re.match(r"(npm|pnpm|yarn)@(\d+(?:\.\d+)*)", top.text("packageManager"))
    lock = root.first(*(name for name, tool in _LOCKS.items() if not named or tool == named[1]))
    if named:
        tool, version, why = named[1], named[2], f"{root.path('package.json')} names {named[0]}"
    elif lock:
        tool, version, why = _LOCKS[lock], _version_for(root, lock), f"{root.path(lock)} is {_LOCKS[lock]}'s"
    else:
        tool, version, why = "npm", "", "it has package.json, and no lock file"
    script, check = package.table("scripts").text("test"), None
    if script and "no test specified" not in script:
        check = Choice(f"{tool} test", "package.json has a test script")
    setup = Choice(_install(tool, version, is_locked=bool(lock)), why)
    files = [name for name in _SETTINGS if root.first(name)]
    env = _ENV | _PNPM_ENV if tool == "pnpm" else _ENV
    return Toolchain("JavaScript", _image(project, package, top), setup, check, env, files=files)


def _workspace_root(project: Project) -> Project:
    """The folder whose lock file covers this package: its own, or that of the workspace that it is in."""
    if not (found := project.nearest(*_LOCKS, "pnpm-workspace.yaml")):
        return project
    root = project.at(found.rpartition("/")[0])
    is_workspace = root.first("pnpm-workspace.yaml") or "workspaces" in root.table("package.json", json.loads)
    return root if is_workspace else project


def _version_for(root: Project, lock: str) -> str:
    """The major version of the tool that wrote a lock file."""
    opening = root.opening(lock)
    if lock == "yarn.lock":
        berry = re.search(r"__metadata:\s+version: (\d+)", opening)
        return "1" if not berry else "4" if int(berry[1]) >= 7 else "3"
    found = re.search(r"lockfileVersion: *['\"]?(\d+)", opening)
    return _PNPM_BY_LOCK.get(found[1] if found else "") or str(_newest_pnpm(root))


def _newest_pnpm(root: Project) -> int:
    """The newest that the project allows, and that reads its settings."""
    package = root.table("package.json", json.loads)
    has_old_settings = "pnpm" in package or root.first(".npmrc") or "BuiltDep" in root.text("pnpm-workspace.yaml")
    allowed = [each for each in _PNPM_VERSIONS if allows(package.table("engines").text("pnpm"), each)]
    suited = [each for each in allowed if each <= _LAST_OLD_PNPM or not has_old_settings]
    return (suited or allowed or _PNPM_VERSIONS)[0]


def _install(tool: str, version: str, *, is_locked: bool) -> str:
    if tool == "npm":
        return "npm ci" if is_locked else "npm install"
    if tool == "pnpm" or version.partition(".")[0] == "1":
        return f"{_INSTALL_TOOL} {tool}@{version} && {tool} install" + (" --frozen-lockfile" if is_locked else "")
    option = "--immutable" if is_locked else "--no-immutable"
    return f"{_INSTALL_TOOL} @yarnpkg/cli-dist@{version} && {_YARN_PROXY} yarn install {option}"


def _image(project: Project, package: Table, top: Table) -> Choice:
    file = project.nearest(*_PINS)
    if named := re.search(r"^[ \t]*lts/([a-z]+)", project.text(file).lower(), re.MULTILINE):
        return Choice(f"node:{named[1]}", f"{file} asks for {named[0].strip()}")
    if pin := project.pin("node(?:js)?", *_PINS):
        return Choice(f"node:{pin.version}", f"{pin.file} asks for Node.js {pin.version}")
    if wanted := package.table("engines").text("node") or top.table("engines").text("node"):
        named_majors = map(int, re.findall(r"(?<![.\d])\d{1,3}\b", wanted))
        major = next((each for each in (*_VERSIONS, *named_majors) if allows(wanted, each)), _VERSIONS[0])
        return Choice(f"node:{major}", f"package.json needs Node.js {wanted}")
    return Choice(f"node:{_VERSIONS[0]}", "the project names no version of Node.js")


def allows(wanted: str, major: int) -> bool:
    """Whether one of npm's ranges allows a major version, by the major versions in it alone."""

    def holds(operator: str, bound: int, rest: str) -> bool:
        if operator.startswith(">"):
            return major > bound or (major == bound and (operator == ">=" or bool(rest)))
        if operator.startswith("<"):
            return major < bound or (major == bound and operator == "<=")
        return major == bound

    for option in wanted.split("||"):
        option = re.sub(r"^\s*(\S+) +- +", r">=\1 <=", option)
        terms = re.findall(r"([<>]=?|[=^~]|) ?v?(\d{1,9})([.\w*-]*)", option)
        if all(holds(operator, int(bound), rest) for operator, bound, rest in terms):
            return True
    return False
