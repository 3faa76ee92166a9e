"""The container that a worker gets, as the Engine API describes it. No calls are made here."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from kanban_docker.guest.tunnel import MOST_CONNECTIONS
from kanban_docker.home import BoardPaths
from kanban_docker.lanes.model import API_PORT, EGRESS_PORT, MODEL_PORT
from kanban_docker.lanes.spec import RunSpec, ServiceSpec
from kanban_docker.runtimes.docker.capabilities import has_security_option
from kanban_docker.runtimes.docker.images import Image
from kanban_docker.runtimes.protocol import Launch, path_variables
from kanban_docker.workspaces.owner import worker_ids

LABEL = "kanban-docker"
CLAIM_LABEL = f"{LABEL}.claim"
WORKSPACES = PurePosixPath("/workspaces")
# Setup runs here, and its workers get their workspace here too, so that the paths that it wrote down hold.
STABLE_WORKSPACE = WORKSPACES / "current"
HOME = "/home/worker"
INPUTS, OUTPUTS, _SHARED = (PurePosixPath("/kanban", name) for name in ("in", "out", "shared"))
_SOCKET_VOLUME = PurePosixPath("/kanban/sockets")
_PROGRAMS = "/usr/local/bin"
_ENGINE_BYTES_PER_LINE = 32
_SMALLEST_ENGINE_LOG = 64 * 2**20


class Host(NamedTuple):
    """What differs from one engine to the next."""

    instance: str
    uid: int
    gid: int
    cpus: int
    remaps_users: bool
    selinux: bool
    has_socket_volume: bool = False

    @classmethod
    def of(cls, instance: str, info: Mapping[str, Any]) -> Host:
        rootless, userns, selinux = (has_security_option(info, name) for name in ("rootless", "userns", "selinux"))
        # A rootless engine's uid 0 is the operator, and no other can write to their files.
        uid, gid = (0, 0) if rootless else worker_ids()
        return cls(instance, uid, gid, info["NCPU"], userns, selinux)

    @property
    def socket_folder(self) -> PurePosixPath:
        return _SOCKET_VOLUME if self.has_socket_volume else _SHARED


class _Limits(NamedTuple):
    memory: int
    cpus: float | None
    pids: int
    log: int


def sockets(paths: BoardPaths) -> dict[int, Path]:
    """The dispatcher's sockets, by their port on a run's relay."""
    return {API_PORT: paths.socket, MODEL_PORT: paths.model_socket, EGRESS_PORT: paths.egress_socket}


def object_name(instance: str, part: str | int) -> str:
    return f"kanban-{instance}-{part}"


def volume_name(instance: str) -> str:
    return object_name(instance, "sockets")


def account_files(host: Host) -> dict[str, str]:
    """Files for /etc. Without them ssh, git and many runtimes cannot tell who or where they are."""
    return {
        "passwd": f"worker:x:{host.uid}:{host.gid}:worker:{HOME}:/bin/sh\n"
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
        "group": f"worker:x:{host.gid}:\nroot:x:0:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost worker\n::1 localhost\n",
    }


def log_size(spec: RunSpec) -> int:
    """Room for all that the card's log keeps. An agent's output is much longer than the steps made of it."""
    return (20 if spec.agent else 2) * spec.max_log + 2**20


def _engine_log_size(spec: RunSpec) -> int:
    """Room for `max_log` in the shortest of lines, and for the moment that passes before a flood is followed."""
    return max(_ENGINE_BYTES_PER_LINE * spec.max_log + 4 * 2**20, _SMALLEST_ENGINE_LOG)


def container_config(
    launch: Launch,
    paths: BoardPaths,
    host: Host,
    image: Image,
    read_only_paths: Sequence[PurePosixPath],
    relay_network: str | None,
) -> dict[str, Any]:
    spec = launch.spec
    scratch = f"rw,exec,nosuid,nodev,size={spec.tmp_size},uid={host.uid},gid={host.gid}"
    limits = _Limits(spec.memory, spec.cpus, spec.pids, _engine_log_size(spec))
    config = _confined(launch, paths, host, image, limits, relay_network)
    config["HostConfig"] |= {
        "Tmpfs": dict.fromkeys(["/tmp"] if launch.home else ["/tmp", HOME], scratch),
        "ShmSize": spec.tmp_size,
        "Mounts": [*_mounts(launch, paths, read_only_paths), *_socket_volume(paths, host)],
    }
    return config | {
        "Entrypoint": [""] if spec.entrypoint == [] else spec.entrypoint,
        "Cmd": spec.command,
        "Env": _pairs(environment(launch, host, image)),
        "WorkingDir": str(
            (STABLE_WORKSPACE if launch.is_setup else WORKSPACES / launch.card.id) / (spec.workdir or "")
        ),
    }


def relay_config(launch: Launch, paths: BoardPaths, host: Host, image: Image) -> dict[str, Any]:
    routes = [f"{port}={host.socket_folder / socket.name}" for port, socket in sockets(paths).items()]
    config = _confined(launch, paths, host, image, _Limits(128 * 2**20, None, 512, 2**20), None)
    config["HostConfig"] |= {"Mounts": [_bind(paths.shared, _SHARED), *_socket_volume(paths, host)], "Init": False}
    config["Env"] = [f"HTTP_PROXY={launch.variables.get('HTTP_PROXY', '')}"]  # To forward allowed loopback hosts
    return config | {"Cmd": ["python3", "-IS", str(_SHARED / "relay.py"), *routes]}


def socket_relay_config(paths: BoardPaths, host: Host, image: Image) -> dict[str, Any]:
    """The one container that may write to the socket volume. It belongs to the board, and not to a run."""
    config = _confined(None, paths, host, image, _Limits(512 * 2**20, None, 2 * MOST_CONNECTIONS + 64, 0), None)
    config["HostConfig"] |= {
        "Mounts": [_bind(paths.shared, _SHARED), *_socket_volume(paths, host, writable=True)],
        "LogConfig": {"Type": "none"},  # Its output is the workers' traffic, tokens and all.
    }
    config["HostConfig"]["Ulimits"] += [{"Name": "nofile", "Soft": 2 * MOST_CONNECTIONS, "Hard": 2 * MOST_CONNECTIONS}]
    places = [str(_SOCKET_VOLUME / socket.name) for socket in sockets(paths).values()]
    return config | {
        "Cmd": ["python3", "-BES", "-m", f"{_SHARED.name}.tunnel", *places],
        "WorkingDir": str(_SHARED.parent),
        # Its stdin closes when the dispatcher goes, however that happens.
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
    }


def chore_config(paths: BoardPaths, host: Host, image: Image) -> dict[str, Any]:
    """A container that is confined as a worker is, and belongs to no run. It has no command or mount yet."""
    return _confined(None, paths, host, image, _Limits(128 * 2**20, None, 64, 2**20), None)


def probe_config(paths: BoardPaths, host: Host, image: Image, folder: Path, command: list[str]) -> dict[str, Any]:
    """A chore that runs a command in one folder of ours."""
    config = chore_config(paths, host, image)
    config["HostConfig"]["Mounts"] = [_bind(folder, STABLE_WORKSPACE, writable=True)]
    return config | {"Cmd": command, "WorkingDir": str(STABLE_WORKSPACE)}


def service_config(
    launch: Launch, service: ServiceSpec, paths: BoardPaths, host: Host, image: Image, relay_network: str
) -> dict[str, Any]:
    """A service's container. It may start as root and drop to its own user, and it gets no host folder."""
    config = _confined(launch, paths, host, image, _Limits(service.memory, service.cpus, 1024, 2**20), relay_network)
    config["HostConfig"] |= {
        "ReadonlyRootfs": False,
        "CapAdd": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID"],
        "Mounts": [] if launch.spec.network else [_bind(paths.shared / "hosts", PurePosixPath("/etc/hosts"))],
    }
    return config | {"User": "", "Cmd": service.command, "Env": _pairs(service.env)}


def _confined(
    launch: Launch | None, paths: BoardPaths, host: Host, image: Image, limits: _Limits, relay_network: str | None
) -> dict[str, Any]:
    network = relay_network or (launch.spec.network if launch else None)
    return {
        "Image": image.id,
        "User": f"{host.uid}:{host.gid}",
        "Hostname": "" if network else "worker",
        "Labels": board_labels(paths, host.instance) | (_run_labels(launch) if launch else {}),
        "Healthcheck": {"Test": ["NONE"]},
        # Mode "none" alone still sets up a network sandbox, which more than doubles the start.
        "NetworkDisabled": network is None,
        "HostConfig": {
            "NetworkMode": network or "none",
            "Init": True,
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            # SELinux would need the user's folders relabelled, and would still refuse the API socket.
            "SecurityOpt": ["no-new-privileges", *(["label=disable"] if host.selinux else [])],
            # A remapped uid could not write to the workspace.
            "UsernsMode": "host" if host.remaps_users else "",
            "Memory": limits.memory,
            "MemorySwap": limits.memory,
            "NanoCpus": int(min(limits.cpus or 0, host.cpus) * 1e9),
            "CpuShares": 256,  # A quarter of the usual weight, so that busy workers cannot starve the machine.
            "PidsLimit": limits.pids,
            "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
            "LogConfig": {
                "Type": "local",
                "Config": {"max-size": str(limits.log), "max-file": "2", "compress": "false"},
            },
        },
    }


def _run_labels(launch: Launch) -> dict[str, str]:
    claim = hashlib.sha256(launch.lock.encode()).hexdigest()[:16]
    return {f"{LABEL}.task": launch.card.id, f"{LABEL}.run": str(launch.run_id), CLAIM_LABEL: claim}


def board_labels(paths: BoardPaths, instance: str) -> dict[str, str]:
    return {f"{LABEL}.board": paths.slug, f"{LABEL}.instance": instance}


def _pairs(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]


def environment(launch: Launch, host: Host, image: Image) -> dict[str, str]:
    search_path = image.variables["PATH"].split(":")
    return {
        "HOME": HOME,
        "USER": "worker",
        "PATH": ":".join(dict.fromkeys([*([f"{HOME}/.local/bin"] if launch.home else []), *search_path, _PROGRAMS])),
        "PYTHONUNBUFFERED": "1",
        # A user's repository may belong to another uid than the worker's.
        "GIT_CONFIG_SYSTEM": str(_SHARED / "gitconfig"),
        **launch.variables,
        **path_variables(
            workspace=WORKSPACES / launch.card.id,
            root=WORKSPACES,
            database=INPUTS / "kanban.db",
            inputs=INPUTS,
            result=OUTPUTS / "result.json",
            socket=host.socket_folder / "api.sock",
        ),
    }


def has_stable_link(launch: Launch) -> bool:
    """Whether setup's path is to lead to the workspace. See `stable_link`."""
    return bool(launch.home or launch.spec.setup) and not launch.is_setup


def _mounts(launch: Launch, paths: BoardPaths, read_only_paths: Sequence[PurePosixPath]) -> list[dict[str, Any]]:
    folder = launch.folder
    places = [WORKSPACES / launch.card.id, *([STABLE_WORKSPACE] if launch.is_setup else [])]
    system_files = ("passwd", "group") if launch.spec.network else ("passwd", "group", "hosts")
    return [
        *([_bind(folder.workspaces, WORKSPACES)] if has_stable_link(launch) else []),
        *(_bind(launch.workspace, place, writable=not launch.read_only) for place in places),
        *(_bind(launch.workspace / path, place / path) for place in places for path in read_only_paths),
        *([_bind(launch.home, PurePosixPath(HOME), writable=True)] if launch.home else []),
        *(_bind(source, PurePosixPath(target)) for source, target in launch.spec.mounts),
        *(_bind(source, WORKSPACES / place) for source, place in launch.borrowed),
        _bind(folder.inputs, INPUTS),
        _bind(folder.outputs, OUTPUTS, writable=True),
        # The folder, not the socket in it: a restarted dispatcher makes a new socket.
        _bind(paths.shared, _SHARED),
        _bind(paths.shared / "bin" / "kanban", PurePosixPath(_PROGRAMS, "kanban")),
        *(_bind(paths.shared / name, PurePosixPath("/etc", name)) for name in system_files),
    ]


def _socket_volume(paths: BoardPaths, host: Host, *, writable: bool = False) -> list[dict[str, Any]]:
    """The socket volume's mount, if any. It is a tmpfs, since only that can be given an owner without root."""
    if not host.has_socket_volume:
        return []
    settings, labels = f"size=64k,mode=755,uid={host.uid},gid={host.gid}", board_labels(paths, host.instance)
    mount = volume_in_memory(volume_name(host.instance), str(_SOCKET_VOLUME), settings, labels)
    return [{**mount, "ReadOnly": not writable}]


def volume_in_memory(name: str, target: str, settings: str, labels: Mapping[str, str]) -> dict[str, Any]:
    driver = {"Name": "local", "Options": {"type": "tmpfs", "device": "tmpfs", "o": settings}}
    options = {"NoCopy": True, "Labels": labels, "DriverConfig": driver}
    return {"Type": "volume", "Source": name, "Target": target, "VolumeOptions": options}


def _bind(source: Path, target: PurePosixPath, *, writable: bool = False) -> dict[str, Any]:
    # Before Docker 25, a mount inside a read-only one would stay writable.
    flat = {} if writable else {"BindOptions": {"NonRecursive": True}}
    return {"Type": "bind", "Source": str(source), "Target": str(target), "ReadOnly": not writable, **flat}
