"""Finds out, with a real container, what becomes of our folders on an engine that may be in a virtual machine."""

import os
import re
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.causes import telling_line
from kanban_docker.runtimes.docker import capabilities, sandbox
from kanban_docker.runtimes.docker.containers import Containers
from kanban_docker.runtimes.docker.engine import SLOW, Engine
from kanban_docker.runtimes.docker.images import Image
from kanban_docker.runtimes.protocol import CannotStart, NotTheCardsFault
from kanban_docker.sockets import socket_address
from kanban_docker.workspaces.owner import make_writable_folder

_PROBE = """
import os, socket
print("owner=%d" % os.stat(".").st_uid)
print("shared=%d" % os.path.exists("mark"))
print("socket=%d" % (socket.socket(socket.AF_UNIX).connect_ex("probe.sock") == 0))
open("written", "w").close()
"""
_NOT_SHARED = "the engine does not see {}. Share that folder with it, for writing, or keep the home in one that is."


class Sharing(NamedTuple):
    passes_sockets: bool = True
    problem: str | None = None  # Why no worker can run on this engine, with the cure


def probe(engine: Engine, paths: BoardPaths, host: sandbox.Host, image: Image) -> Sharing:
    """Give a sandbox a folder with a socket in it. Raises CannotStart if it fails for a cause that may pass."""
    paths.make_state()
    paths.shared.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="probe-", dir=paths.shared) as own, socket.socket(socket.AF_UNIX) as server:
        make_writable_folder(folder := Path(own, "folder"))
        (folder / "mark").touch()
        with socket_address(folder / "probe.sock") as address:
            server.bind(address)
        (folder / "probe.sock").chmod(0o666)
        server.listen()
        config = sandbox.probe_config(paths, host, image, folder, ["python3", "-IS", "-c", _PROBE])
        status, output = _run(Containers(engine), sandbox.object_name(host.instance, f"probe-{os.getpid()}"), config)
    return interpret(status, output, engine.info, paths.home, host.uid)


def _run(containers: Containers, name: str, config: dict[str, Any]) -> tuple[int | None, str]:
    containers.remove(name)
    try:
        containers.run(name, config)
        return containers.wait(name, int(SLOW)), containers.last_output(name)
    except CannotStart as error:
        return None, str(error)
    finally:
        containers.remove(name)


def interpret(status: int | None, output: str, info: Mapping[str, Any], home: Path, uid: int) -> Sharing:
    """What the probe's ending means."""
    seen = dict(re.findall(r"^(owner|shared|socket)=(\d+)$", output, re.MULTILINE))
    if not seen and capabilities.is_snap(info) and "operation not permitted" in output.lower():
        return Sharing(
            problem="Docker from a snap cannot run a container with no-new-privileges, which every worker has. "
            "Run `sudo snap remove docker`, and install Docker Engine or the docker.io package."
        )
    if seen.get("shared") == "0" or re.search("source path does not exist|mounts denied", output, re.IGNORECASE):
        raise NotTheCardsFault(_NOT_SHARED.format(home))
    if status == 0:
        return Sharing(passes_sockets=seen.get("socket") == "1")
    if seen.get("owner") == "0" and uid != 0 and "PermissionError" in output:
        return Sharing(
            problem="this engine shows your files as root's, as Docker Desktop for Linux does, so workers cannot write "
            "to their workspace. Install Docker Engine or rootless Docker, and pick it with `docker context use`."
        )
    if "Read-only file system" in output:
        raise NotTheCardsFault(_NOT_SHARED.format(home))
    raise NotTheCardsFault(f"a trial container failed on this engine: {telling_line(output) or 'it did not end'}")
