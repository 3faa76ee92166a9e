"""`lanes add --detect`: what is chosen for each kind of project."""

import json
import subprocess
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.errors import Invalid, TooLarge
from kanban_docker.lanes import loader
from kanban_docker.lanes.detect import detect
from kanban_docker.lanes.detect.javascript import allows
from kanban_docker.lanes.detect.project import LARGEST_FILE, Project
from tests.support.repos import Repo

DEV = ".devcontainer/devcontainer.json"
TESTS = {"tests/test_shop.py": ""}
PACKAGE = {"package.json": '{"scripts": {"test": "jest"}}'}
PYPROJECT = '[project]\nname = "shop"\n'
IN_VENV = ". .venv/bin/activate && "


def found_in(files, folder="", save=str.encode, **given):
    return detect(Project(dict.fromkeys(files, False), lambda path: save(files[path]), folder), given)


def chosen(files, folder="", **given):
    return {key: choice.value for key, choice in found_in(files, folder, **given).choices.items()}


# The files, the image, a part of setup, and the check
KINDS = {
    "pip": (
        {"requirements.txt": "", "requirements-dev.txt": "", **TESTS},
        "",
        "-r requirements-dev.txt -r requirements.txt pytest",
        f"{IN_VENV}python -m pytest",
    ),
    "pip extras": (
        {"pyproject.toml": f"{PYPROJECT}optional-dependencies = {{test = [], dev = [], docs = []}}", **TESTS},
        "",
        "-e '.[test]' pytest",
        f"{IN_VENV}python -m pytest",
    ),
    "pip groups": ({"pyproject.toml": f"{PYPROJECT}[dependency-groups]\ntests = []"}, "", "--group tests", None),
    "django": (
        {"requirements.txt": "", "manage.py": "", **TESTS},
        "",
        "-r requirements.txt",
        f"{IN_VENV}python manage.py test",
    ),
    "uv": (
        {"pyproject.toml": PYPROJECT, "uv.lock": "", ".python-version": "3.12\n", **TESTS},
        "python:3.12",
        "uv sync",
        "uv run python -m pytest",
    ),
    "poetry": (
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.12"', **TESTS},
        "python:3.15",
        "poetry install",
        "poetry run python -m pytest",
    ),
    "npm": ({**PACKAGE, "package-lock.json": "", ".nvmrc": "v20.11.1\n"}, "node:20.11.1", "npm ci", "npm test"),
    "npm without tests": (
        {"package.json": '{"scripts": {"test": "echo no test specified"}, "engines": {"node": "^18 || ^20"}}'},
        "node:20",
        "npm install",
        None,
    ),
    "pnpm": (
        {**PACKAGE, "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"},
        "node:26",
        "pnpm@8 && pnpm install --frozen-lockfile",
        "pnpm test",
    ),
    "yarn 1": (
        {**PACKAGE, "yarn.lock": "# yarn lockfile v1\n"},
        "node:26",
        "yarn@1 && yarn install --frozen-lockfile",
        "yarn test",
    ),
    "yarn 4": (
        {**PACKAGE, "yarn.lock": "__metadata:\n  version: 8\n"},
        "node:26",
        "yarn install --immutable",
        "yarn test",
    ),
    "named tool": (
        {"package.json": '{"packageManager": "pnpm@9.1.0+sha1.ab"}', "package-lock.json": ""},
        "node:26",
        "pnpm@9.1.0 ",
        None,
    ),
    "go": (
        {"go.mod": "module example.com/shop\n\ngo 1.22.0\ntoolchain go1.23.4\n"},
        "golang:1.23",
        "go mod download",
        "go test ./...",
    ),
    "cargo": ({"Cargo.toml": "[workspace]\n"}, "rust:1", "cargo fetch", "cargo test --offline --workspace"),
    "make": (
        {"Makefile": "CC := cc\nall check: shop\n\t./shop\n", "shop.c": ""},
        "buildpack-deps:stable",
        None,
        "make check",
    ),
    "make with pip": (
        {"Makefile": "test:\n\tpytest\n", "setup.py": "", **TESTS},
        "",
        "-e . pytest",
        f"{IN_VENV}make test",
    ),
    "make that needs a network": (
        {"Makefile": "test: deps\ndeps:\n\tnpm ci\n", **PACKAGE},
        "node:26",
        "npm install",
        "npm test",
    ),
    "dev container": (
        {DEV: '{\n// Ours\n"image": "example.com/dev:1", "postCreateCommand": ["npm", "install"],\n}', **PACKAGE},
        "example.com/dev:1",
        "npm install",
        "npm test",
    ),
    "nothing": ({"README": ""}, "", None, None),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_each_kind_of_project_gets_its_image_setup_and_check_with_reasons(kind):
    files, image, setup, check = KINDS[kind]
    values = chosen(files)

    assert (values["image"], values.get("check")) == (image, check)
    assert setup in values["setup"] if setup else "setup" not in values
    assert all(choice.why for choice in found_in(files).choices.values())
    assert any(note.startswith("check:") for note in found_in(files).left_out) == (check is None)


@each_kind
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_lane(kind, encoding):
    files = KINDS[kind][0]

    assert found_in(files, save=lambda text: text.replace("\n", "\r\n").encode(encoding)) == found_in(files)


@each_kind
def test_a_project_in_a_subfolder_gives_the_same_lane(kind):
    files = KINDS[kind][0]
    moved = {f"apps/web/{name}": text for name, text in files.items()}

    assert chosen({**moved, "apps/other/go.mod": ""}, "apps/web") == chosen(files)


def test_a_workspaces_member_uses_the_lock_file_above_it_and_a_stray_project_does_not():
    files = {"web/package.json": "{}", "yarn.lock": "", "package.json": '{"workspaces": ["web"]}'}

    assert "yarn install" in chosen(files, "web")["setup"]
    assert chosen({**files, "package.json": "{}"}, "web")["setup"] == "npm install"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, 12),
        ({".npmrc": "shamefully-hoist=true"}, 10),
        ({"package.json": '{"pnpm": {"overrides": {}}}'}, 10),
        ({"package.json": '{"engines": {"pnpm": "^9.1"}}'}, 9),
        ({"package.json": '{"engines": {"pnpm": ">=11"}}', ".npmrc": ""}, 12),
    ],
)
def test_pnpm_is_the_newest_that_reads_the_projects_settings(files, version):
    assert f"pnpm@{version} " in chosen({**PACKAGE, "pnpm-lock.yaml": "lockfileVersion: '9.0'", **files})["setup"]


def test_a_second_language_is_left_out_unless_the_image_is_the_users():
    files = {"go.mod": "", **PACKAGE}

    assert (chosen(files)["check"], found_in(files).left_out[0][:11]) == ("go test ./...", "JavaScript:")
    assert chosen(files, image="mine") == {
        "setup": "go mod download && npm install",
        "check": "go test ./... && npm test",
    }


@pytest.mark.parametrize(
    ("wanted", "image"),
    [
        (">=3.8", ""),
        (">=3.11.4", "python:3.15"),
        ("~=3.12.0", "python:3.12"),
        (">=3.8, <3.11", "python:3.10"),
        ("==3.9.*", "python:3.9"),
        (">=3.12,<3.15", "python:3.14"),
        (">=3.11.4,<3.12", "python:3.11"),
        ("==3.12.4", "python:3.12.4"),
        ("~3.10 || ~3.13", "python:3.13"),
        ("*", ""),
    ],
)
def test_the_built_in_python_is_used_only_if_the_project_allows_it(wanted, image):
    assert chosen({"pyproject.toml": f'{PYPROJECT}requires-python = "{wanted}"'})["image"] == image


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({"setup.py": "", "fast.c": ""}, "python:3.15"),
        ({"requirements.txt": "django\npsycopg2==2.9\n"}, "python:3.15"),
        ({"requirements.txt": "psycopg2-binary\n# not psycopg2\n"}, ""),
        ({"setup.py": "", ".python-version": "3.11"}, ""),
        ({"setup.py": "", ".python-version": "3.11", "fast.c": ""}, "python:3.11"),
        ({"setup.py": "", ".python-version": "# Ours\ncpython@3.13.1"}, "python:3.13.1"),
        ({"setup.py": "", ".tool-versions": "nodejs 24.1.0\npython 3.14.2"}, "python:3.14.2"),
        ({**PACKAGE, ".tool-versions": "python 3.14.2\nnodejs 24.1.0"}, "node:24.1.0"),
        ({**PACKAGE, "mise.toml": '[tools]\nnode = "22"'}, "node:22"),
        ({**PACKAGE, ".nvmrc": "lts/jod", "mise.toml": 'node = "20"'}, "node:jod"),
        ({"package.json": '{"engines": {"node": ">=18"}}'}, "node:26"),
    ],
)
def test_the_image_is_what_the_project_asks_for_or_else_the_newest(files, image):
    assert chosen(files)["image"] == image


@pytest.mark.parametrize(
    ("lock", "settings", "is_added"),
    [
        ("uv.lock", '[dependency-groups]\ndev = ["pytest>=9"]', False),
        ("uv.lock", '[dependency-groups]\ndocs = ["pytest"]', True),
        ("poetry.lock", '[tool.poetry.group.test.dependencies]\npytest = "*"', False),
        ("poetry.lock", "", True),
    ],
)
def test_pytest_is_added_only_to_a_locked_project_that_lacks_it(lock, settings, is_added):
    assert chosen({lock: "", "pyproject.toml": settings, **TESTS})["setup"].endswith(" pytest") == is_added


@pytest.mark.parametrize(("file", "is_installed"), [("src/my_shop/__init__.py", True), ("app/main.py", False)])
def test_poetry_installs_the_project_itself_only_if_it_has_a_package(file, is_installed):
    setup = chosen({"pyproject.toml": '[tool.poetry]\nname = "My-Shop"', file: ""})["setup"]

    assert ("--no-root" not in setup) == is_installed


@pytest.mark.parametrize(
    ("wanted", "majors"),
    [
        (">=20", [20, 22]),
        (">20", [22]),
        (">20.1 <22", [20]),
        ("18.x || ^22.1.0", [18, 22]),
        ("16 - 20", [18, 20]),
        ("*", [18, 20, 22]),
    ],
)
def test_npms_ranges(wanted, majors):
    assert [major for major in (18, 20, 22) if allows(wanted, major)] == majors


def test_what_a_dev_container_cannot_have_is_named_and_the_hosts_variables_are_not_read(monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-token")
    unfollowed = {"initializeCommand": "touch x", "mounts": [], "runArgs": [], "features": {}, "forwardPorts": []}
    settings = {
        "image": "example.com/dev",
        "onCreateCommand": "sudo make install",
        "postCreateCommand": {"one": "cd web; ./prepare", "two": "sh tools/install.sh"},
        "containerEnv": {"MODE": "test", "TOKEN": "${localEnv:TOKEN}"},
    }
    found = found_in({DEV: json.dumps(settings | unfollowed), "tools/install.sh": "", "Makefile": "test:"})

    assert found.choices["setup"].value == "sh -c 'cd web; ./prepare' && sh tools/install.sh"
    assert (found.env, found.setup_files[0]) == ({"MODE": "test"}, "install.sh")
    assert {note.split(": ")[1] for note in found.left_out} == {*unfollowed, "onCreateCommand", "containerEnv.TOKEN"}


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": "{"},
        {"package.json": "[" * 100_000},
        {"package.json": " " * (LARGEST_FILE + 1)},
        {"pyproject.toml": "= 1"},
        {DEV: "[" * 5000},
        {DEV: '{"build": {"dockerfile": "Missing"}}'},
        {DEV: '{"build": {"dockerfile": "Dockerfile", "context": "../.."}}', ".devcontainer/Dockerfile": ""},
    ],
)
def test_a_file_that_cannot_be_used_is_named(files):
    with pytest.raises((Invalid, TooLarge), match=next(iter(files))):
        found_in(files)


_KEYS = "image build dockerfile context args target postCreateCommand containerEnv features scripts test engines node packageManager"
_TEXT = st.sampled_from(["Dockerfile", "..", "pnpm@9", "a'b", "${localEnv:A}", "a \\"]) | st.text(max_size=8)
_JSON = st.recursive(
    st.none() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@given(container=_JSON, package=_JSON, text=st.text(max_size=40))
def test_odd_files_give_a_lane_or_a_clear_refusal(container, package, text):
    files = dict.fromkeys(("Makefile", "go.mod", ".nvmrc", "setup.py", "setup.cfg", ".devcontainer/Dockerfile"), text)
    with suppress(Invalid):
        found = found_in({**files, DEV: json.dumps(container), "package.json": json.dumps(package)})
        assert len(found.choices.keys() & {"image", "build"}) == 1


@given(
    words=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0$"), max_size=6), min_size=1, max_size=3)
)
def test_a_create_commands_words_reach_it_as_they_are(words):
    setup = chosen({DEV: json.dumps({"postCreateCommand": ["printf", "%s\\0", *words]}, ensure_ascii=True)}).get(
        "setup"
    )

    assert subprocess.run(["sh", "-c", setup], capture_output=True).stdout.decode().split("\0")[:-1] == words


def test_the_command_reads_only_what_is_committed_runs_nothing_and_keeps_given_keys(operator, tmp_path):
    ran = tmp_path / "ran"
    files = {"Makefile": f"X := $(shell touch {ran})\ntest:\n", "setup.py": f"open('{ran}', 'w')", **PACKAGE}
    repo = Repo(tmp_path / "shop", {**files, DEV: json.dumps({"initializeCommand": f"touch {ran}"})})
    (repo.path / ".nvmrc").write_text("18")
    printed = operator.run("lanes", "add", "coder", "--repo", repo.path, "--detect", "--setup", "mine").stdout
    lane = loader.load(operator.home).lanes["coder"]

    assert (lane.image, lane.setup[-1], lane.check[-1], lane.env) == ("node:26", "mine", "make test", {"CI": "true"})
    assert not ran.exists()
    assert all(part in printed for part in ("node:26", "Makefile has a target test", "initializeCommand"))


def test_the_root_of_a_monorepo_gets_no_setup_and_its_projects_are_named():
    files = {"apps/api/pyproject.toml": PYPROJECT, "apps/api/tests/test_api.py": "", "apps/web/package.json": "{}"}
    found = found_in(files)

    assert found.choices.keys() == {"image"}
    assert all(part in found.left_out[0] for part in ("apps/web", "--repo apps/api"))
    assert "pytest" in chosen({**TESTS, "tests/Makefile": ""})["check"]


def test_a_dev_containers_dockerfile_is_built_from_a_copy_of_what_is_committed_with_its_arguments(operator, tmp_path):
    dockerfile = "ARG VERSION=1\nFROM example.com/dev:$VERSION AS dev\nCOPY list.txt /\nFROM dev AS release\n"
    files = {".devcontainer/Dockerfile": dockerfile, "list.txt": "listed"}
    repo = Repo(tmp_path / "shop", {**files, DEV: '{"build": {"dockerfile": "Dockerfile"}}'})
    (repo.path / ".devcontainer/Dockerfile").write_text("FROM unreviewed")
    operator.run("lanes", "add", "plain", "--repo", repo.path, "--detect")
    build = {"dockerfile": "Dockerfile", "context": "..", "args": {"VERSION": "2"}, "target": "dev"}
    repo.commit({**files, DEV: json.dumps({"build": build})})
    for _ in range(2):  # The second is refused, and must leave no copy.
        operator.run("lanes", "add", "copied", "--repo", repo.path, "--detect", status=None)
    plain, copy = (loader.load(operator.home).lanes[name].build for name in ("plain", "copied"))

    assert set((operator.home / "images").iterdir()) == {plain, copy}
    assert (plain / "Dockerfile").read_text() == dockerfile
    assert (copy / "Dockerfile").read_text() == dockerfile.replace("=1", '="2"') + "FROM dev\n"
    assert (copy / "list.txt").read_text() == "listed"


@pytest.mark.parametrize(
    "words",
    [
        ["--detect"],
        ["--repo", "new"],
        ["--repo", ".", "--workdir", ".."],
        ["--repo", ".", "--detect", "--runtime", "process"],
    ],
)
def test_a_lane_that_could_not_work_is_not_added(operator, repo, words):
    operator.configure()
    (repo.path / "new").mkdir()
    operator.refused("lanes", "add", "coder", "--command", "true", *words, cwd=repo.path)

    assert "coder" not in tomllib.loads((operator.home / "lanes.toml").read_text())["lanes"]


@pytest.mark.parametrize("workdir", ["/srv", "../other", "a/../..", "~/web", ".git/hooks"])
def test_a_workdir_stays_inside_the_repository(tmp_path, workdir):
    with pytest.raises(Invalid, match="workdir"):
        loader.from_text(tmp_path, f'[lanes.coder]\ncommand = "true"\nworkdir = "{workdir}"')
