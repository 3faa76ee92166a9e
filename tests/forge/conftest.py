import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.github import HOST, TOKEN, Forge, load_schema

PROGRAMS = {"debian": "debian/usr/bin/gh", "current": "current/bin/gh"}


@pytest.fixture(scope="session")
def gh_folder():
    script = Path(__file__).parents[2] / "scripts" / "find-gh"
    return Path(subprocess.run([script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip())


@pytest.fixture
def gh():
    """Which build of `gh` the operator has. Tests that need both override this."""
    return "debian"


@pytest.fixture
def forge(operator, repo, tmp_path, gh_folder, gh):
    """A forge that is all that the operator's `gh` can reach: its settings send every request to this one socket."""
    tools = tmp_path / "tools"
    tools.mkdir()
    (tools / "gh").symlink_to(gh_folder / PROGRAMS[gh])
    with tempfile.TemporaryDirectory() as short:  # A socket's path has at most 107 bytes.
        (tools / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {short}/forge\n')
        operator.env = {name: value for name, value in operator.env.items() if not name.startswith(("GH_", "GITHUB_"))}
        operator.env |= {
            "PATH": f"{tools}{os.pathsep}{operator.env['PATH']}",
            "XDG_STATE_HOME": str(tools),
            "GIT_ALLOW_PROTOCOL": "file",
            "GH_CONFIG_DIR": str(tools),
            "GH_HOST": HOST,
            "GH_TOKEN": TOKEN,
            "GH_ENTERPRISE_TOKEN": TOKEN,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
        }
        with Forge(tmp_path / "forge", f"{short}/forge", load_schema(gh_folder / "schema.graphql")) as forge:
            repo.git("config", f"url.{forge.folder}/.insteadOf", f"https://{HOST}/")
            yield forge
            for process in operator.processes:
                process.kill()
            forge.shutdown()
    assert forge.faults == []


@pytest.fixture
def shop(forge, repo):
    """The operator's repository on the forge, as their `origin`."""
    project = forge.add("acme/shop", repo)
    repo.git("remote", "add", "origin", f"{project.url}.git")
    return project


@pytest.fixture
def configure(operator, repo):
    """Sets up the lane `coder`, whose cards' bodies run on the host, and a `serve` that asks the forge often."""

    def configure(dispatcher=None, **keys):
        settings = {"pull_request_interval": "200ms", **(dispatcher or {})}
        operator.configure(settings, coder=repo.lane(runtime="process", **keys))

    return configure
