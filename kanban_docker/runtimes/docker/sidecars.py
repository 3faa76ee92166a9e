"""The containers that share a worker's loopback: its relay, and its lane's services.

The relay owns the network namespace, which has no interface but loopback. It is the only way out, and it
leads only to the dispatcher's sockets, each of which wants a token.
"""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kanban_docker.home import BoardPaths
from kanban_docker.lanes.model import EGRESS_PORT
from kanban_docker.lanes.spec import ServiceSpec
from kanban_docker.runtimes.causes import telling_line
from kanban_docker.runtimes.docker import images, sandbox
from kanban_docker.runtimes.docker.containers import Containers
from kanban_docker.runtimes.protocol import Launch, NotTheCardsFault, Observer
from kanban_docker.units import format_duration

_RELAY_TIMEOUT = 30
# Tries the ports in turn for half a second, and prints those that are left.
_WAIT = """
import socket, sys, time
ports, give_up = sys.argv[1:], time.monotonic() + 0.5
while ports and time.monotonic() < give_up:
    with socket.socket() as probe:
        ports.pop(0) if probe.connect_ex(("127.0.0.1", int(ports[0]))) == 0 else time.sleep(0.01)
print(*ports)
"""


def start(
    containers: Containers,
    name: str,
    launch: Launch,
    observer: Observer,
    paths: BoardPaths,
    host: sandbox.Host,
    image_of: Callable[[images.Source], images.Image],
) -> None:
    """Start the relay and the services, and wait until they accept connections."""
    relay = containers.run(
        relay_name(name), sandbox.relay_config(launch, paths, host, image_of(images.shipped("worker")))
    )
    network, services = f"container:{relay}", launch.spec.services
    started, ports = time.monotonic(), [str(EGRESS_PORT), *(str(service.port) for service in services.values())]

    def start_service(label: str) -> None:
        image = image_of(images.named(services[label].image))
        config = sandbox.service_config(launch, services[label], paths, host, image, network)
        containers.run(service_name(name, label), config)

    with ThreadPoolExecutor() as pool:  # The first probe is as slow to start as a service is.
        starts = pool.map(start_service, services)
        ports = _still_closed(containers, relay, ports)
        list(starts)
    while ports:
        if not observer.is_wanted():
            raise NotTheCardsFault("the card was moved while its services started.")
        waited = time.monotonic() - started
        late = [
            label
            for label, service in services.items()
            if str(service.port) == ports[0] and waited > service.start_timeout
        ]
        if failure := failed_service(containers, name, services, late):
            raise NotTheCardsFault(failure)
        if str(EGRESS_PORT) in ports and waited > _RELAY_TIMEOUT:
            raise NotTheCardsFault(f"the relay did not start: {containers.last_output(relay)}")
        ports = _still_closed(containers, relay, ports)


def _still_closed(containers: Containers, relay: str, ports: list[str]) -> list[str]:
    if (answer := containers.execute(relay, ["python3", "-IS", "-c", _WAIT, *ports])) is None:
        raise NotTheCardsFault(f"the relay exited: {containers.last_output(relay)}")
    return answer.split()


def relay_name(name: str) -> str:
    return f"{name}-relay"


def is_relay(name: str) -> bool:
    return name.endswith(relay_name("")) and service_name("", "") not in name


def service_name(name: str, label: str) -> str:
    return f"{name}-service-{label}"


def failed_service(
    containers: Containers, name: str, services: Mapping[str, ServiceSpec], late: list[str]
) -> str | None:
    """The first service that has ended or is `late`, with its last output."""
    for label, service in services.items():
        state: dict[str, Any] = (containers.inspect(service_name(name, label)) or {}).get("State", {})
        if state.get("Running") and label not in late:
            continue
        if state.get("Running"):
            cause = f"did not accept connections on port {service.port} within {format_duration(service.start_timeout)}"
        elif state.get("OOMKilled"):
            cause = "ran out of memory"
        else:
            cause = f"exited with status {state['ExitCode']}" if state else "was removed"
        output = containers.last_output(service_name(name, label))
        return f"service '{label}' {cause}: {telling_line(output)}\n\nIts last output:\n{output}"
    return None
