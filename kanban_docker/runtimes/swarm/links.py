"""The services that join every node to the dispatcher. They are up for as long as it serves or a job runs."""

import datetime
import io
import threading
import time
import zipfile
from pathlib import Path
from typing import Any

import tenacity
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import kanban_docker.guest
from kanban_docker.runtimes.protocol import CannotStart
from kanban_docker.runtimes.swarm import specs
from kanban_docker.runtimes.swarm.cluster import Cluster, Kind, Task, View
from kanban_docker.runtimes.swarm.specs import Names, Stored

_SETTLING = 60.0
_STARTING = "is starting"


class Links:
    def __init__(self, cluster: Cluster, names: Names) -> None:
        self.etc: dict[str, Stored] = {}  # Files for a job's /etc
        self._cluster, self._names, self._lock = cluster, names, threading.Lock()
        self._last_problems: tuple[View | None, dict[str, str]] = None, {}

    def are_open(self) -> bool:
        """Whether some node can reach the board."""
        if not self.etc:
            return False
        view = self._cluster.view()
        return sum(node.takes_jobs for node in view.nodes.values()) > len(self.problems(view))

    def open(self, image: str) -> None:
        """Start the hub and the links. Returns once every node's link runs or has failed."""
        names, cluster = self._names, self._cluster
        with self._lock:
            if not self.etc:
                self.close_if_unused()  # They may be an earlier version's.
            key = Stored(names.of("key"), cluster.store("secrets", names.of("key"), _new_key(), names.labels))
            bundle = self._config("bundle", _bundle(names.paths.shared))
            self._start_hub(specs.hub_service(names, image, key, bundle, cluster.own_node()), image)
            cluster.create("services", specs.node_service(names, image, key, bundle), image)
            etc = {name: self._config(name, text.encode()) for name, text in specs.system_files(names).items()}
            give_up = time.monotonic() + _SETTLING
            while not self._have_settled(cluster.view(time.monotonic())) and time.monotonic() < give_up:
                time.sleep(0.2)
            self.etc = etc

    def problems(self, view: View) -> dict[str, str]:
        """By node: why it cannot reach the board."""
        seen, problems = self._last_problems
        if seen is not view:  # Every waiting job asks.
            self._last_problems = view, (problems := self._find_problems(view))
        return problems

    def hub_problem(self, view: View) -> str | None:
        return _problem(view.tasks.get(self._names.of("hub"), []))

    def close_if_unused(self) -> None:
        if set(self._cluster.listed("services")) <= {self._names.of("hub"), self._names.of("link")}:
            self.etc = {}
            kinds: tuple[Kind, ...] = ("services", "secrets", "configs", "networks")
            for kind in kinds:
                for name in self._cluster.listed(kind):
                    self._cluster.remove(kind, name)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(CannotStart),
        stop=tenacity.stop_after_delay(15),
        wait=tenacity.wait_fixed(0.25),
        reraise=True,
    )
    def _start_hub(self, spec: dict[str, Any], image: str) -> None:
        """Create the network and the hub. Retried, since a removed network keeps its name while it has containers."""
        self._cluster.create("networks", specs.network(self._names))
        self._cluster.create("services", spec, image)

    def _find_problems(self, view: View) -> dict[str, str]:
        hub = self.hub_problem(view)
        links = view.tasks.get(self._names.of("link"), [])
        problems = {}
        for node in view.nodes.values():
            if not node.takes_jobs:
                continue
            if hub:
                problems[node.id] = f"the hub {hub}"
            elif own := _problem([task for task in links if task.node == node.id]):
                problems[node.id] = f"its link {own}"
        return problems

    def _have_settled(self, view: View) -> bool:
        return not any(problem.endswith(_STARTING) for problem in self.problems(view).values())

    def _config(self, part: str, content: bytes) -> Stored:
        name = self._names.of(part)
        return Stored(name, self._cluster.store("configs", name, content, self._names.labels))


def _problem(tasks: list[Task]) -> str | None:
    if tasks and tasks[-1].state == "running":
        return None
    return next((f"cannot start: {task.error}" for task in reversed(tasks) if task.error), _STARTING)


def _bundle(shared: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for program in Path(kanban_docker.guest.__file__).parent.glob("*.py"):
            bundle.write(program, f"guest/{program.name}")
        for name in ("bin/kanban", "gitconfig"):
            bundle.write(shared / name, name)
    return content.getvalue()


def _new_key() -> bytes:
    """Make a key and its certificate for one board's links. They are kept only in the Swarm's secret."""
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=kanban-docker")
    always = datetime.datetime(2000, 1, 1), datetime.datetime(9999, 1, 1)  # Nodes' clocks need not agree.
    certificate = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *always)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return private + certificate.sign(key, None).public_bytes(pem)
