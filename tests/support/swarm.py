"""A real Swarm of two engines, and a view into its jobs from the side."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker

from tests.support.operator import SCRIPT, SH, SH_IMAGE
from tests.support.waiting import wait_for

WITH_SWARM = Path(__file__).parents[2] / "scripts" / "with-swarm"
ON_SWARM = {"runtime": "swarm", "memory": "128m"}
SWARM_SH, SWARM_PY = {**SH, **ON_SWARM}, {**SCRIPT, **ON_SWARM}
ON_MANAGER, ON_NODE = ({"constraints": [f"node.role == {role}"]} for role in ("manager", "worker"))
_CAPTURE = """
import os, socket
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
wire.setsockopt(socket.SOL_SOCKET, 33, 2**24)  # SO_RCVBUFFORCE
wire.bind(("wire", 3))  # ETH_P_ALL
while True:
    os.write(1, wire.recv(2**17))
"""


class Swarm:
    def __init__(self, manager, node, node_namespace):
        self.url, self.node_url, self._namespace = manager, node, node_namespace
        self.manager, self.node = (
            docker.DockerClient(manager, version="auto"),
            docker.DockerClient(node, version="auto"),
        )
        self.manager_id, self.node_id = (client.info()["Swarm"]["NodeID"] for client in (self.manager, self.node))

    def close(self):
        self.manager.close()
        self.node.close()

    def load(self, image, source):
        """Copy an image to the manager from the engine that has it."""
        self.manager.images.load(source.api.get_image(image))

    @contextmanager
    def node_cut_off(self):
        def wire(state):
            subprocess.run(["ip", "-n", self._namespace, "link", "set", "wire", state], check=True)

        wire("down")
        try:
            yield
        finally:
            wire("up")
            wait_for(lambda: self.manager.api.inspect_node(self.node_id)["Status"]["State"] == "ready", timeout=120)

    @contextmanager
    def captured(self):
        """Yield bytes that end up holding every packet between the nodes."""
        traffic, command = (
            bytearray(),
            ["nsenter", f"--net=/run/netns/{self._namespace}", sys.executable, "-c", _CAPTURE],
        )
        with tempfile.TemporaryFile() as file, subprocess.Popen(command, stdout=file) as capture:
            try:
                yield traffic
            finally:
                capture.kill()
            file.seek(0)
            traffic += file.read()

    def objects(self, kanban):
        """The names of all that the board has on the Swarm, without their prefix."""
        api, ours = self.manager.api, {"label": kanban.label}
        found = api.services(ours) + api.secrets(ours) + api.configs(ours) + api.networks(filters=ours)
        return {item.get("Spec", item)["Name"].rpartition("-")[2] for item in found}

    def jobs(self, kanban, card=None):
        """The running containers of jobs, each with its engine."""
        labels = [kanban.label, f"kanban-docker.task={card}" if card else "kanban-docker.task"]
        engines = (self.manager, self.node)
        return [(engine, found) for engine in engines for found in engine.api.containers(filters={"label": labels})]

    def wait_until_clean(self, kanban):
        def leftovers():
            found = [*self.objects(kanban), *self.manager.api.tasks({"label": kanban.label})]
            for api in (self.manager.api, self.node.api):
                found += api.containers(all=True, filters={"label": kanban.label})
                found += [volume for volume in api.volumes({"dangling": True})["Volumes"] or () if not volume["Labels"]]
            return found

        wait_for(lambda: not leftovers(), leftovers)

    def clear(self, kanban):
        api, ours = self.manager.api, {"label": kanban.label}
        for service in api.services(ours):
            with suppress(docker.errors.NotFound):  # The dispatcher may have asked for that just before it was killed.
                api.remove_service(service["ID"])
        for network in api.networks(filters=ours):
            with suppress(docker.errors.APIError):
                api.remove_network(network["Id"])


class LiveFile:
    """A file in a card's workspace: on its node while a job has it, and otherwise on the board's host."""

    def __init__(self, swarm, kanban, card, name=""):
        self._swarm, self._kanban, self._card, self._name = swarm, kanban, card, name

    def __truediv__(self, name):
        return LiveFile(self._swarm, self._kanban, self._card, name)

    def _places(self):
        for engine, container in self._swarm.jobs(self._kanban, self._card):
            for mount in container["Mounts"]:
                if mount["Destination"] == "/workspaces":
                    volumes = Path(engine.info()["DockerRootDir"], "volumes")
                    yield volumes / mount["Name"] / "_data" / self._card / self._name
        yield self._kanban.workspace(self._card) / self._name

    def exists(self):
        return any(path.exists() for path in self._places())

    def read_text(self):
        for path in self._places():
            with suppress(FileNotFoundError):
                return path.read_text()
        raise FileNotFoundError(self._name)

    def touch(self):
        next(self._places()).touch()


@contextmanager
def two_nodes():
    command = [WITH_SWARM, "sh", "-c", 'echo "$DOCKER_HOST $NODE_HOST $NODE_NAMESPACE"; cat']
    env = {**os.environ, "ENGINE_IMAGES": f"kanban-docker-worker {SH_IMAGE}"}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        facts = holder.stdout.readline().split()
        assert facts, "the Swarm did not start"
        with closing(Swarm(*facts)) as swarm:
            yield swarm


def nodes_of(kanban, card):
    return [event.payload["node_id"] for event in kanban.whole(card).events if event.kind == "placed"]
