"""Python projects: uv, Poetry and pip."""

import re
import shlex
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from kanban_docker.lanes.detect import makefile
from kanban_docker.lanes.detect.project import Choice, Project, Table, Toolchain

_BUILT_IN, _BUILT_IN_RELEASE = "3.11", "3.11.2"
_VERSIONS = ("3.15", "3.14", "3.13", "3.12", "3.11", "3.10", "3.9", "3.8")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_TEST_FILES = ("test_*.py", "*/test_*.py", "*_test.py", "conftest.py", "*/conftest.py")
_PLAIN_TEST_FILES = ("tests.py", "test.py")  # pytest finds these only by name.
_REQUIREMENTS = re.compile(
    r"((dev|tests?|testing)[-_]requirements|requirements([-_./](dev|tests?|testing|base))?|tests?/requirements)\.txt"
)
_COMPILED = ("*.c", "*.cc", "*.cpp", "*.pyx")
_WITHOUT_WHEELS = re.compile(r"""(?:^|["'])[ \t]*(psycopg2|mysqlclient|uwsgi)(?![-\w])""", re.MULTILINE | re.IGNORECASE)
# Debian's pip refuses even --user without this.
_INSTALL_TOOL = "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --user"


def detect(project: Project, *, shares_packages: bool = False) -> Toolchain | None:
    """`shares_packages` lets the virtual environment see what the image, or an earlier command, has installed."""
    requirements = [name for name in project.matching("*.txt") if _REQUIREMENTS.fullmatch(name)]
    manifest = project.first("pyproject.toml", "setup.py", *requirements)
    if not (manifest or project.first("manage.py") or (_has_own_tests(project) and not _has_other_manifest(project))):
        return None
    settings = project.table("pyproject.toml")
    image = _image(project, settings, requirements)
    lock = project.first("uv.lock", "poetry.lock")
    if not lock and (above := project.nearest("uv.lock")) and manifest == "pyproject.toml":
        workspace = project.table(above.replace("uv.lock", "pyproject.toml")).table("tool", "uv")
        lock = above if "workspace" in workspace else None
    if (lock or "").endswith("uv.lock") or (not lock and "uv" in settings.table("tool")):
        return _uv(project, settings, image, lock)
    if lock or "poetry" in settings.table("tool"):
        return _poetry(project, settings, image, lock)
    return _pip(project, settings, image, requirements, shares_packages)


def _uv(project: Project, settings: Table, image: Choice, lock: str | None) -> Toolchain:
    options = [f"--extra {name}" for name in _extras(project, settings)]
    options += [f"--group {name}" for name in settings.table("dependency-groups").among(_FOR_TESTS) if name != "dev"]
    steps = [f"{_INSTALL_TOOL} uv", " ".join(["uv sync", *options])]
    check = _check(project, "uv run ")
    if _needs_pytest(project, check) and not _lists_pytest(project, settings):
        venv = (lock or "").replace("uv.lock", "") + ".venv"
        steps.append(f"uv pip install --python {venv} pytest")
    setup = Choice(" && ".join(steps), f"{lock or '[tool.uv] in pyproject.toml'} shows that it uses uv")
    # Later runs have no network, and see the project at a second path, which uv would want to install it from.
    return Toolchain("Python", image, setup, check, {"UV_NO_SYNC": "1", "UV_LINK_MODE": "copy"}, "uv run ")


def _poetry(project: Project, settings: Table, image: Choice, lock: str | None) -> Toolchain:
    groups = settings.table("tool", "poetry", "group").among(_FOR_TESTS)
    options = [*(f"--extras {name}" for name in _extras(project, settings)), *(f"--with {name}" for name in groups)]
    if not _has_package(project, settings):  # Poetry 2 fails at what earlier versions only warned of.
        options.append("--no-root")
    steps = [f"{_INSTALL_TOOL} poetry", " ".join(["poetry install --no-interaction", *options])]
    check = _check(project, "poetry run ")
    if _needs_pytest(project, check) and not _lists_pytest(project, settings):
        steps.append("poetry run python -m pip install pytest")
    setup = Choice(" && ".join(steps), f"{lock or '[tool.poetry] in pyproject.toml'} shows that it uses Poetry")
    # Elsewhere, the environment would be named after the workspace's path, which differs from card to card.
    return Toolchain("Python", image, setup, check, {"POETRY_VIRTUALENVS_IN_PROJECT": "true"}, "poetry run ")


def _has_package(project: Project, settings: Table) -> bool:
    """Whether Poetry would find something to install as the project itself."""
    poetry = settings.table("tool", "poetry")
    module = re.sub(r"\W+", "_", settings.table("project").text("name") or poetry.text("name")).lower()
    places = (f"{module}.py", f"{module}/*", f"src/{module}.py", f"src/{module}/*")
    return "packages" in poetry or bool(project.matching(*places))


def _pip(project: Project, settings: Table, image: Choice, requirements: list[str], shares_packages: bool) -> Toolchain:
    prefix = ". .venv/bin/activate && "
    check, sources = _check(project, prefix), list(requirements)
    wanted = [word for name in requirements for word in ("-r", name)]
    is_package = "project" in settings or "build-system" in settings
    if manifest := "pyproject.toml" if is_package else project.first("setup.py"):
        extras = ",".join(_extras(project, settings))
        wanted += ["-e", f".[{extras}]" if extras else "."]
        sources.append(manifest)
    groups = settings.table("dependency-groups").among(_FOR_TESTS)
    wanted += [word for name in groups for word in ("--group", name)]
    if _needs_pytest(project, check):
        wanted.append("pytest")
    steps = ["python3 -m venv --system-site-packages .venv" if shares_packages else "python3 -m venv .venv"]
    if groups:
        steps.append(".venv/bin/pip install 'pip>=25.1'")  # The first to know --group
    if wanted:
        steps.append(f".venv/bin/pip install {shlex.join(wanted)}")
    why = f"pip installs from {', '.join(sources)}" if sources else "no file lists its dependencies"
    files = [*requirements, *project.matching("requirements/*.txt")]  # One may include another.
    return Toolchain("Python", image, Choice(" && ".join(steps), why), check, prefix=prefix, files=files)


def _extras(project: Project, settings: Table) -> list[str]:
    """The package's extras for testing or, if it has none, for development."""
    found = settings.table("project", "optional-dependencies").among(_FOR_TESTS)
    found += settings.table("tool", "poetry", "extras").among(_FOR_TESTS)
    names = "|".join(_FOR_TESTS)
    in_cfg = project.text("setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    found += re.findall(rf"^({names})[ \t]*=", in_cfg, re.MULTILINE)
    found += re.findall(rf"""["']({names})["'] *:""", project.text("setup.py").partition("extras_require")[2])
    return list(dict.fromkeys([name for name in found if name != "dev"] or found))


def _tests(project: Project) -> list[str]:
    return project.matching(*_TEST_FILES)


def _has_own_tests(project: Project) -> bool:
    below = tuple(f"{folder}/" for folder in project.subprojects())
    return any(not name.startswith(below) for name in _tests(project))


def _has_other_manifest(project: Project) -> bool:
    return bool(project.first("package.json", "go.mod", "Cargo.toml"))


def _check(project: Project, prefix: str) -> Choice | None:
    configs = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
    section = re.compile(r"^\[(tool[.:])?pytest\b", re.MULTILINE)
    if config := next((name for name in configs if section.search(project.text(name))), None):
        return Choice(f"{prefix}python -m pytest", f"{config} has settings for pytest")
    if project.first("manage.py") and not project.matching("conftest.py", "*/conftest.py"):
        return Choice(f"{prefix}python manage.py test", "manage.py is Django's")
    if tests := _tests(project):
        return Choice(f"{prefix}python -m pytest", f"it has tests, such as {tests[0]}")
    if name := project.first(*_PLAIN_TEST_FILES):
        return Choice(f"{prefix}python -m pytest {name}", f"its tests are in {name}")
    return None


def _needs_pytest(project: Project, check: Choice | None) -> bool:
    """Many projects list it nowhere. It is not needed if the check will be a Makefile's, and that runs unittest."""
    target = makefile.test_target(project)
    if target and not target.obstacle and "unittest" in target.recipe and "pytest" not in target.recipe:
        return False
    return bool(check and "pytest" in check.value)


def _lists_pytest(project: Project, settings: Table) -> bool:
    """Whether uv or Poetry installs it anyway. To install it again could change versions that are locked."""
    poetry = settings.table("tool", "poetry")
    places = (
        (settings.table("dependency-groups"), _FOR_TESTS),
        (settings.table("project", "optional-dependencies"), _extras(project, settings)),
        (settings.table("tool", "uv"), ("dev-dependencies",)),
        (poetry, ("dev-dependencies",)),
        (poetry.table("group"), _FOR_TESTS),
    )
    return any("pytest" in str(table.values[key]) for table, keys in places for key in table.among(keys))


def _image(project: Project, settings: Table, requirements: list[str]) -> Choice:
    """The version that the project pins. Failing that, the built-in image if it will do, or else the newest version."""
    if pin := project.pin("c?python", ".python-version"):
        version, why = pin.version, f"{pin.file} asks for Python {pin.version}"
        suits_built_in = version in ("3", _BUILT_IN)
    else:
        wanted = _required_versions(project, settings)
        version = _newest_version(wanted)
        why = f"the project needs Python {wanted}" if wanted else "the project names no version of Python"
        suits_built_in = _allows(wanted, _BUILT_IN_RELEASE)
    if not suits_built_in:
        return Choice(f"python:{version}", why)
    if compiled := _needs_compiler(project, requirements):
        return Choice(f"python:{version}", f"{compiled} needs a compiler, which the built-in image lacks")
    return Choice("", f"it has Python {_BUILT_IN}, and {why}")


def _needs_compiler(project: Project, requirements: list[str]) -> str | None:
    """A source file or a dependency that does."""
    listed = "\n".join(map(project.text, ("pyproject.toml", "setup.py", "setup.cfg", *requirements)))
    return next(iter([*project.matching(*_COMPILED), *_WITHOUT_WHEELS.findall(listed)]), None)


def _required_versions(project: Project, settings: Table) -> str:
    older = re.search(
        r"""python_requires *= *["']?([<>=~!][^"'\n]*)""", project.text("setup.cfg") + project.text("setup.py")
    )
    in_poetry = settings.table("tool", "poetry", "dependencies").text("python")
    return settings.table("project").text("requires-python") or in_poetry or (older[1].strip() if older else "")


def _newest_version(wanted: str) -> str:
    for version in _VERSIONS:
        if _allows(wanted, f"{version}.99"):  # A public image has the latest patch.
            return version
    exact = re.search(r"3\.\d+(\.\d+)?", wanted)
    return exact[0] if exact else _VERSIONS[0]


def _allows(wanted: str, release: str) -> bool:
    """Whether a range of versions has that release. Poetry's `^`, `~` and `||` are read too."""
    for option in wanted.split("||"):
        option = re.sub(r"~(\d+\.\d+)[.\d]*", r"==\1.*", option.strip().replace("^", ">=").removeprefix("*"))
        option = re.sub(r"^(\d+\.\d+)(\.\*)?$", r"==\1.*", option)
        with suppress(InvalidSpecifier):
            if release in SpecifierSet(re.sub(r"(?<=\d) +(?=[<>!=])", ",", option)):
                return True
    return False
