"""What must work on every engine. To run it on one:

ENGINE_IMAGES='kanban-docker-worker kanban-docker-test-sh' scripts/with-engine \\
    scripts/with-other-engine podman .venv/bin/pytest tests/engines/suite.py
"""

import os
import re
from contextlib import closing

import pytest

from kanban_docker.runtimes.docker import capabilities
from tests.engine import test_sandbox
from tests.lanes import test_conformance
from tests.support.index import Index
from tests.support.lanes import LANES, LaneUnderTest
from tests.support.operator import SCRIPT, SH_IMAGE
from tests.support.repos import reviewer, steps

KIND = os.environ.get("ENGINE_KIND")
for module in (test_conformance, test_sandbox):
    globals().update({name: test for name, test in vars(module).items() if name.startswith("test_")})


@pytest.fixture
def lane(kanban):
    with closing(LaneUnderTest(kanban, "docker", LANES["docker"])) as lane:
        yield lane


@pytest.fixture
def lane_that_we_start(lane):
    return lane


def test_doctor_names_the_engine_and_proves_the_sandbox(kanban):
    name = {
        "docker": r"Docker (2[89]|[3-9]\d)\.\S+ \(containerd image store\) at ",
        "rootless": r"Docker (2[89]|[3-9]\d)\.\S+ \(rootless\b",
        "podman": r"Podman 5\.\S+ at ",
        "rootless_podman": r"Podman 5\.\S+ \(rootless\) at ",
    }[KIND]
    checks = kanban.json("doctor")
    results = {check["name"]: check["result"] for check in checks}

    assert re.match(name, next(check["detail"] for check in checks if check["name"] == "engine"))
    assert [results[part] for part in ("builder", "mounts", "socket", "sandbox")] == ["ok"] * 4
    assert (os.geteuid() != 0) == KIND.startswith("rootless")


def test_the_memory_limit_holds_unless_doctor_says_that_it_cannot(kanban):
    kanban.configure(py={**SCRIPT, "memory": "32m"})
    card = kanban.add("exec python3 -c \"b'x' * 2**27\"", "py", max_retries=1)
    kanban.drain()

    info = kanban.engine.info()
    warned = any("`memory`" in capability.text for capability in capabilities.describe(info, "unix://"))
    assert kanban.outcomes(card) == ["completed" if warned else "crashed"], kanban.describe(card)


def test_a_code_card_is_set_up_checked_reviewed_and_landed(kanban, repo):
    with Index() as index:
        index.files["/word"] = ("text/plain", b"two\n")
        setup = f"mkdir deps && curl -sSf --noproxy '' http://{index.address}/word -o deps/word && echo kept > ~/note"
        service = {"image": SH_IMAGE, "port": 8000, "command": ["httpd", "-f", "-p", "8000"]}
        check = "grep -q two app.txt && test -e deps/word && test ! -e deps/scribble && test -e ~/note"
        kanban.configure(
            coder=repo.lane(
                setup=setup, setup_hosts=[index.address], check=check, reviewer="critic", services={"web": service}
            ),
            critic=reviewer("grep -q '^+two' $KANBAN_DIFF && kanban approve good", python=True),
        )
        card = kanban.add("curl -sS localhost:8000 && cat deps/word >> app.txt && touch deps/scribble", "coder")
        kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed", "review approved"], kanban.describe(card)
    kanban.run("land", card)
    assert (repo.show("main", "app.txt"), repo.files("main")) == ("one\ntwo", [".gitignore", "app.txt"])
    kanban.run("gc")
    assert kanban.containers() == []


def test_a_dockerfile_with_buildkits_syntax_is_built_past_a_stale_credential_helper(kanban, tmp_path):
    (folder := kanban.home / "image").mkdir()
    (folder / "tool").write_text("#!/bin/sh\necho copied\n")
    (folder / "lent").write_text("mounted\n")
    (folder / "Dockerfile").write_text(
        f"FROM {SH_IMAGE}\nCOPY --chmod=755 tool /bin/tool\n"
        "RUN --mount=type=bind,source=lent,target=/lent cp /lent /kept\n"
        "RUN <<END\necho heredoc >> /kept\nEND\n"
    )
    (settings := tmp_path / "docker").mkdir()
    (settings / "cli-plugins").symlink_to(f"{os.environ['DOCKER_CONFIG']}/cli-plugins")
    (settings / "config.json").write_text('{"credsStore": "gone", "credHelpers": {"registry.example.com": "stale"}}')
    kanban.env["DOCKER_CONFIG"] = str(settings)
    if KIND.endswith("podman"):  # It has no bridge here, and would try to make one.
        kanban.env["KANBAN_BUILD_NETWORK"] = "host"
    kanban.configure(built={**SCRIPT, "build": "image"})

    shown = kanban.run("images", "build", "built").stderr.splitlines()
    assert all(line.startswith("building kanban-docker-built:") for line in shown), shown
    assert any(re.search(r"step 2 of \d.*, COPY --chmod", line) for line in shown), shown
    card = kanban.add("echo $(tool) $(cat /kept)", "built")
    kanban.drain()
    assert kanban.runs(card)[0].summary == "copied mounted heredoc"

    (folder / "Dockerfile").write_text(f"FROM {SH_IMAGE}\nRUN echo no such $((1 + 1)); exit 3\n")
    assert "no such 2" in kanban.refused("images", "build", "built")
