"""The services that we ask a Swarm for, and the order that a job is given. No calls are made here."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.guest import job, link, node_cache, toolbox
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.docker import sandbox
from kanban_docker.runtimes.docker.images import Image
from kanban_docker.runtimes.docker.sandbox import LABEL
from kanban_docker.runtimes.protocol import CannotStart, Launch
from kanban_docker.runtimes.swarm.parcels import Parcel
from kanban_docker.workspaces.owner import UNPRIVILEGED_ID

_LINK_ID = UNPRIVILEGED_ID + 1
# For the job's first process only, which leaves the worker none.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_ADMIN", "SETGID", "SETPCAP", "SETUID")
_OWN_MEMORY, _OWN_THREADS = 32 * 2**20, 8
_SECOND = 10**9
# The image's own values could load its code into that process, which is root. The worker gets them back.
_NO_HOOKS = ("LD_PRELOAD=", "LD_AUDIT=", "GCONV_PATH=", "GLIBC_TUNABLES=", "OPENSSL_CONF=/dev/null")
# Swarm counts a task as running once it is healthy. Later checks only sleep, since each costs the node a process.
_AWAIT_TOOLBOX = (
    f"[ -e /dev/shm/seen ] && exec sleep 86400; until [ -e {toolbox.LOADER} ]; do sleep 0.1; done; : >/dev/shm/seen"
)


class Names(NamedTuple):
    paths: BoardPaths
    instance: str

    def of(self, part: str | int) -> str:
        return sandbox.object_name(self.instance, part)

    @property
    def labels(self) -> dict[str, str]:
        return sandbox.board_labels(self.paths, self.instance)

    @property
    def host(self) -> sandbox.Host:
        """The facts that a job's sandbox is built from. Nothing on a node is shared, so any uid will do."""
        return sandbox.Host(self.instance, UNPRIVILEGED_ID, UNPRIVILEGED_ID, 0, False, False, False)


class Stored(NamedTuple):
    """A Swarm secret or config."""

    name: str
    id: str


def system_files(names: Names) -> dict[str, str]:
    """The files for a job's /etc."""
    accounts = sandbox.account_files(names.host)
    return {"passwd": accounts["passwd"], "group": accounts["group"], "ld.so.preload": "\n"}


def order(launch: Launch, names: Names, image: Image, parcels: Iterable[Parcel]) -> dict[str, Any]:
    """All that is private to a run. It travels over our link, and is never in a service's spec."""
    spec, workspace = launch.spec, sandbox.WORKSPACES / launch.card.id
    environment = sandbox.environment(launch, names.host, image)
    entrypoint = image.entrypoint if spec.entrypoint is None else spec.entrypoint
    relay = [f"{port}={toolbox.SHARED}/{socket.name}" for port, socket in sandbox.sockets(names.paths).items()]
    command = [*entrypoint, *(spec.command or (image.command if spec.entrypoint is None else ()))]
    if not command:
        raise CannotStart("there is nothing to run: the image has no command. Give the lane one.")
    home = sandbox.HOME.lstrip("/")
    return {
        "command": command,
        "environment": image.variables | environment | {"PATH": f"{environment['PATH']}:{toolbox.SHARED}/bin"},
        "uid": UNPRIVILEGED_ID,
        "workspace": str(workspace),
        "workdir": str(workspace / (spec.workdir or "")),
        "result": environment["KANBAN_RESULT"],
        "session": str(sandbox.OUTPUTS / launch.folder.session.name) if launch.folder.session.is_dir() else None,
        "volumes": ["kanban", sandbox.WORKSPACES.name, home.partition("/")[0], home],
        "parcels": [(parcel.name, parcel.folder) for parcel in parcels],
        "link_uid": _LINK_ID,
        "writable": [str(sandbox.OUTPUTS), "/tmp", sandbox.HOME],
        "links": {str(sandbox.STABLE_WORKSPACE): launch.card.id} if launch.home or spec.setup else {},
        "relay": relay if launch.needs_relay else [],
        "log_size": sandbox.log_size(spec),
        "returns_workspace": not launch.read_only and launch.variables.get("KANBAN_ROLE") != "check",
    }


def job_service(
    launch: Launch, names: Names, image: str, token: Stored, etc: Mapping[str, Stored], avoided: Iterable[str]
) -> dict[str, Any]:
    spec = launch.spec
    container = {
        "Command": toolbox.JOB_COMMAND,
        "Env": [f"{job.PLACE_VARIABLE}={{{{.Task.ID}}}} {{{{.Node.ID}}}} {{{{.Node.Hostname}}}}", *_NO_HOOKS],
        "User": "0:0",
        "Dir": "/",
        "Hostname": "worker",
        "Init": False,
        "CapabilityAdd": [f"CAP_{name}" for name in _CAPABILITIES],
        "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
        "Secrets": [_file("Secret", token, job.TOKEN_FILE, 0o400)],
        "Configs": [_file("Config", stored, f"/etc/{name}", 0o444) for name, stored in etc.items()],
        "Mounts": [
            *map(_volume, ("/kanban", str(sandbox.WORKSPACES), "/tmp", sandbox.HOME)),
            {"Type": "tmpfs", "Target": "/dev/shm", "TmpfsOptions": {"SizeBytes": spec.tmp_size, "Mode": 0o1777}},
            _shared_volume(names) | {"ReadOnly": True},
            _parcel_volume(names),
        ],
    }
    cpus = int((spec.cpus or 0) * _SECOND)
    task = {
        "RestartPolicy": {"Condition": "none"},
        "Placement": {"Constraints": [*spec.constraints, *(f"node.id!={node}" for node in avoided)]},
        "Resources": {
            "Reservations": {"MemoryBytes": spec.memory, "NanoCPUs": cpus},
            "Limits": {"MemoryBytes": spec.memory + _OWN_MEMORY, "NanoCPUs": cpus, "Pids": spec.pids + _OWN_THREADS},
        },
    }
    labels = {f"{LABEL}.task": launch.card.id, f"{LABEL}.job": str(launch.run_id)}
    # Not the replicated-job mode: up to Docker 20.10, removing such a service leaves its task and container for good.
    once = {"Replicated": {"Replicas": 1}}
    return _service(names, launch.run_id, labels, image, container, task) | {"Mode": once}


def network(names: Names) -> dict[str, Any]:
    return {"Name": names.of("link"), "Driver": "overlay", "Internal": True, "CheckDuplicate": True} | {
        "Labels": names.labels
    }


def hub_service(names: Names, image: str, key: Stored, bundle: Stored, node: str) -> dict[str, Any]:
    mount = {"Type": "bind", "Source": str(names.paths.shared), "Target": toolbox.SHARED, "ReadOnly": True}
    return _link_service(names, "hub", ["hub"], image, key, bundle, [mount], [f"node.id=={node}"])


def node_service(names: Names, image: str, key: Stored, bundle: Stored) -> dict[str, Any]:
    words, linux = ["node", names.of("hub")], ["node.platform.os==linux"]
    mounts = [_shared_volume(names), _parcel_volume(names)]
    service = _link_service(names, "link", words, image, key, bundle, mounts, linux)
    health = {"Test": ["CMD-SHELL", _AWAIT_TOOLBOX], "Interval": _SECOND // 10, "Timeout": 2 * 86400 * _SECOND}
    service["TaskTemplate"]["ContainerSpec"]["Healthcheck"] = health
    return service | {"Mode": {"Global": {}}}


def _link_service(
    names: Names,
    part: str,
    words: Sequence[str],
    image: str,
    key: Stored,
    bundle: Stored,
    mounts: list[dict[str, Any]],
    constraints: list[str],
) -> dict[str, Any]:
    sockets: list[Path] = [*sandbox.sockets(names.paths).values(), names.paths.job_socket]
    container = {
        "Command": ["python3", "-S", "-m", "guest.link", *words, *(socket.name for socket in sockets)],
        "Env": [f"PYTHONPATH={toolbox.BUNDLE}"],
        "User": f"{_LINK_ID}:{_LINK_ID}",
        "Secrets": [_file("Secret", key, link.KEY_FILE, 0o444)],
        "Configs": [_file("Config", bundle, toolbox.BUNDLE, 0o444)],
        "Mounts": mounts,
    }
    task = {
        "RestartPolicy": {"Condition": "any", "Delay": 2 * _SECOND},
        "Placement": {"Constraints": constraints},
        "Networks": [{"Target": names.of("link")}],
        "Resources": {"Limits": {"MemoryBytes": 2**31}},
    }
    # Round-robin DNS needs no IPVS in the kernel.
    return _service(names, part, {}, image, container, task) | {"EndpointSpec": {"Mode": "dnsrr"}}


def _service(
    names: Names, part: str | int, labels: dict[str, str], image: str, container: dict[str, Any], task: dict[str, Any]
) -> dict[str, Any]:
    labels = {**names.labels, **labels, f"{LABEL}.service": names.of(part)}
    confined = {"ReadOnly": True, "CapabilityDrop": ["ALL"], "Healthcheck": {"Test": ["NONE"]}, "StopSignal": "SIGTERM"}
    log = {"Name": "local", "Options": {"max-size": "1m", "max-file": "2"}}
    template = {"ContainerSpec": {"Image": image, "Labels": labels, **confined, **container}, "LogDriver": log, **task}
    return {"Name": names.of(part), "Labels": labels, "TaskTemplate": template}


def _file(kind: str, stored: Stored, target: str, mode: int) -> dict[str, Any]:
    file = {"Name": target, "UID": "0", "GID": "0", "Mode": mode}
    return {f"{kind}ID": stored.id, f"{kind}Name": stored.name, "File": file}


def _volume(target: str) -> dict[str, Any]:
    """A volume that goes with its container. A service's tmpfs cannot run programs, and a driver's is left behind."""
    return {"Type": "volume", "Target": target, "VolumeOptions": {"NoCopy": True}}


def _shared_volume(names: Names) -> dict[str, Any]:
    """The volume that a node's link shares with jobs. It is in memory, so it empties when they have all gone."""
    settings = f"nosuid,size=256m,mode=755,uid={_LINK_ID},gid={_LINK_ID}"
    return sandbox.volume_in_memory(names.of("shared"), toolbox.SHARED, settings, names.labels)


def _parcel_volume(names: Names) -> dict[str, Any]:
    """The volume in which a node's jobs keep parcels. Its link empties it when it stops."""
    options = {"NoCopy": True, "Labels": names.labels}
    return {"Type": "volume", "Source": names.of("parcels"), "Target": node_cache.FOLDER, "VolumeOptions": options}
