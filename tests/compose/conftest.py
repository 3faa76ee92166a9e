import fcntl
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from testcontainers.compose import DockerCompose

from kanban_docker.runtimes.docker.engine import Engine

ROOT = Path(__file__).parents[2]
LOCAL_BASE, PUBLIC_BASE = "kanban-docker-base:local", "python:3.15-slim-bookworm"
FILES = [str(ROOT / "compose" / "compose.yaml"), str(Path(__file__).with_name("override.yaml"))]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


@pytest.fixture(scope="session")
def docker_command(tmp_path_factory):
    """Processes that run tests side by side take turns, so that only one installs it."""
    with open(tmp_path_factory.getbasetemp().parent / "find-compose.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return output_of(ROOT / "scripts" / "find-compose")


@pytest.fixture(scope="session")
def base_image(engine, tmp_path_factory):
    """The local base if no registry answered, with this machine's Python and trusting what this machine trusts."""
    if not (found := engine.images.list(LOCAL_BASE)):
        return PUBLIC_BASE
    bundle = Path(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")).read_bytes()
    tag = f"kanban-docker-test-compose-base:{zlib.crc32(found[0].id.encode() + sys.version.encode() + bundle)}"
    if not engine.images.list(tag):
        folder = tmp_path_factory.mktemp("base")
        (folder / "host-ca.crt").write_bytes(bundle)
        unneeded = shutil.ignore_patterns("test", "site-packages", "__pycache__", "*.a")
        shutil.copytree(sys.base_prefix, folder / "python", symlinks=True, ignore=unneeded)
        (folder / "Dockerfile").write_text(
            f"FROM {LOCAL_BASE}\nCOPY host-ca.crt /etc/host-ca.crt\nENV PIP_CERT=/etc/host-ca.crt\n"
            "RUN echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/no-sync\n"
            "COPY python /opt/python\nENV PATH=/opt/python/bin:/usr/local/bin:/usr/sbin:/usr/bin:/bin\n"
        )
        engine.images.build(path=str(folder), tag=tag, network_mode="none", rm=True)
    return tag


class Stack(DockerCompose):
    def do(self, *words):
        return output_of(*self.docker_compose_command(), *words, cwd=self.context, stdin=subprocess.DEVNULL)

    def cli(self, *words):
        return self.do("exec", "-T", "dispatcher", "kanban-docker", *words)

    def said(self):
        return "".join(self.get_logs())


@pytest.fixture
def stack(docker_command, base_image, engine, tmp_path, monkeypatch, port):
    """Built, and not yet up. Its home does not exist."""
    # Under root, someone else: only then is there anything to get wrong about owners.
    user = (os.getuid(), os.getgid()) if os.getuid() else (4321, 4321)
    settings = {
        "COMPOSE_PROJECT_NAME": f"kanban-test-{os.urandom(4).hex()}",
        "KANBAN_HOME": tmp_path / "team home",
        "KANBAN_REPOS": tmp_path / "repos",
        "KANBAN_USER": "{}:{}".format(*user),
        "KANBAN_PORT": port,
        "KANBAN_DOCKER_SOCKET": Engine().endpoint.removeprefix("unix://"),
        "KANBAN_ENV_FILE": tmp_path / "env",
        "DEPLOY_TOKEN": "made-up-deploy-token",
        "TEST_IMAGE": "kanban-docker-test-compose",
        "TEST_BASE_IMAGE": base_image,
    }
    (tmp_path / "env").write_text("".join(f"{name}='{value}'\n" for name, value in settings.items()))
    if base_image != PUBLIC_BASE:
        monkeypatch.setenv("DOCKER_BUILDKIT", "0")  # Such a machine has no buildx.
    stack = Stack(ROOT / "compose", FILES, env_file=str(tmp_path / "env"), docker_command_path=docker_command)
    stack.home, stack.repos, stack.port, stack.user = settings["KANBAN_HOME"], settings["KANBAN_REPOS"], port, user
    stack.do("build")
    yield stack
    print(stack.said())
    stack.stop()
    for container in engine.api.containers(all=True, filters={"label": "kanban-docker.instance"}):
        if any(mount.get("Source", "").startswith(f"{stack.home}/") for mount in container["Mounts"]):
            engine.api.remove_container(container["Id"], force=True)
