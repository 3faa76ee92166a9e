"""Pulling and building images, and the demo."""

import base64
import json
import re
import uuid
from contextlib import suppress

import docker
import httpx
import pytest
from testcontainers.core.container import DockerContainer

from kanban_docker.lanes import loader
from kanban_docker.runtimes.docker import images
from tests.support.operator import SCRIPT, SH, SH_IMAGE
from tests.support.terminal import Terminal
from tests.support.waiting import wait_for

REGISTRY_CONFIG = (
    "{version: 0.1, storage: {inmemory: {}}, http: {addr: '%s'}, auth: {htpasswd: {realm: test, path: /tmp/users}}}"
)
LOGIN = {"username": "ci", "password": "made-up-password"}
USERS = "ci:$2b$05$abcdefghijklmnopqrstuuJgtjjEyKgAjLKfyMzQrXVWZG2QMxka."


@pytest.fixture
def registry(engine, port):
    address = f"127.0.0.1:{port}"
    script = (
        f'echo "{REGISTRY_CONFIG % address}" > /tmp/config; echo "$USERS" > /tmp/users; exec registry serve /tmp/config'
    )

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/v2/", trust_env=False).status_code == 401

    with DockerContainer("kanban-docker-test-registry", network_mode="host", entrypoint=["sh", "-c", script]).with_env(
        "USERS", USERS
    ):
        wait_for(answers)
        yield address


def test_a_missing_image_is_pulled_with_the_operators_login_and_one_that_cannot_be_charges_no_card(
    kanban, registry, tmp_path
):
    name = f"{registry}/tools:1"
    kanban.engine.api.tag(SH_IMAGE, name)
    kanban.engine.api.push(name, auth_config=LOGIN)
    kanban.engine.api.remove_image(name)
    kanban.configure(pulled={**SH, "image": name}, typo={**SH, "image": f"{registry}/tols"})
    pulled, waiting = kanban.add(lane="pulled"), kanban.add(lane="typo")
    kanban.env["DOCKER_CONFIG"] = str(tmp_path)
    assert "docker login" in kanban.refused("images", "build", "pulled")
    login = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry: {"auth": login}}}))
    kanban.drain()

    assert kanban.runs(pulled)[0].image_id == kanban.engine.images.get(name).id
    kanban.engine.api.remove_image(name)
    assert f"pulling {name}" in kanban.said()
    assert kanban.outcomes(waiting) == []
    assert f"cannot pull {registry}/tols" in kanban.run("why", waiting).stdout


def test_a_lane_is_built_on_first_use_and_again_when_its_folder_changes(kanban):
    folder = kanban.home / "image"
    folder.mkdir()
    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nCOPY word /word\n")
    kanban.configure(built={**SCRIPT, "build": "image"})
    built = []
    for word in (uuid.uuid4().hex, uuid.uuid4().hex):
        (folder / "word").write_text(word)
        card = kanban.add("cat /word", "built")
        assert kanban.json("dispatch")["spawned"][0]["task_id"] == card
        kanban.drain()
        assert kanban.runs(card)[0].summary == word
        built.append(kanban.runs(card)[0].image_id)
    for image in built:
        with suppress(docker.errors.APIError):
            kanban.engine.api.remove_image(image, force=True)

    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nRUN echo no such tool; exit 3\n")
    assert "no such tool" in kanban.refused("images", "build", "built")


@pytest.fixture
def folder(kanban, engine):
    """The folder of a lane `built`, which gets the legacy builder. Its images are removed afterwards."""
    (folder := kanban.home / "image").mkdir()
    kanban.configure(built={**SCRIPT, "build": "image"})
    kanban.env["DOCKER_BUILDKIT"] = "0"
    yield folder
    with suppress(docker.errors.APIError):
        engine.api.remove_image(images.source_of(loader.load(kanban.home).lanes["built"].spec).tag, force=True)


def test_a_build_shows_its_steps_passes_stale_helpers_and_ignores_files_that_it_never_copies(kanban, folder, tmp_path):
    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nCOPY word /word\nRUN echo noise-$((1 + 1))\n")
    (folder / "word").write_text(uuid.uuid4().hex)
    (tmp_path / "config.json").write_text(json.dumps({"credHelpers": {"registry.example.com": "stale"}}))
    kanban.env["DOCKER_CONFIG"] = str(tmp_path)

    shown = kanban.run("images", "build", "built").stderr
    assert [line.partition(", ")[2][:4] for line in shown.splitlines()] == ["", "FROM", "COPY", "RUN "]
    assert "noise-2" not in shown
    (folder / "README.md").write_text("new")
    assert kanban.run("images", "build", "built").stderr == ""


def test_without_buildkit_a_dockerfile_that_needs_it_is_refused(kanban, folder):
    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nRUN <<END\necho made > /made\nEND\n")

    assert re.search(
        r"heredoc on line 2 .* needs BuildKit.*DOCKER_BUILDKIT", kanban.refused("images", "build", "built")
    )


def test_a_terminal_shows_a_build_on_one_line(kanban, folder):
    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nENV WORD={uuid.uuid4().hex}\n")
    with Terminal(kanban, "images", "build", "built", COLUMNS="200") as terminal:
        screen = terminal.finish()

    assert "\n" not in screen[screen.index("step 1 of") : screen.index("step 2 of")]
    assert (terminal.process.returncode, "is ready" in screen) == (0, True)


def test_the_demo_runs_its_pipeline_on_any_image(kanban):
    shown = kanban.run("demo", "--image", SH_IMAGE).stdout
    for sign in ("crashed, completed", "timed_out", "1117 primes", "you: Add a farewell", "kanban-docker init"):
        assert sign in shown


@pytest.mark.long
def test_the_demo_fails_if_the_pipeline_does(kanban, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nRUN rm /bin/sh\n")
    image, _ = kanban.engine.images.build(path=str(tmp_path), rm=True)
    assert "did not end as planned" in kanban.refused("demo", "--image", image.id)
