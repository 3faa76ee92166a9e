"""The container that a worker gets, as the Engine API describes it. No calls are made here."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.docker.images import Image
from kanban_docker.runtimes.docker.traits import has_security_option
from kanban_docker.runtimes.protocol import Launch, path_variables
from kanban_docker.workspaces.owner import worker_ids

LABEL = "kanban-docker"
WORKSPACES = PurePosixPath("/workspaces")
HOME = "/home/worker"
_INPUTS, _OUTPUTS, _SHARED = (PurePosixPath("/kanban", name) for name in ("in", "out", "shared"))
_PROGRAMS = "/usr/local/bin"


class Host(NamedTuple):
    """What differs from one engine to the next."""

    instance: str
    uid: int
    gid: int
    cpus: int
    remaps_users: bool
    selinux: bool

    @classmethod
    def of(cls, instance: str, info: Mapping[str, Any]) -> "Host":
        rootless, userns, selinux = (has_security_option(info, name) for name in ("rootless", "userns", "selinux"))
        # A rootless engine's uid 0 is the operator, and no other can write to their files.
        uid, gid = (0, 0) if rootless else worker_ids()
        return cls(instance, uid, gid, info["NCPU"], userns, selinux)


def account_files(host: Host) -> dict[str, str]:
    """Files for /etc. Without them ssh, git and many runtimes cannot tell who or where they are."""
    return {
        "passwd": f"worker:x:{host.uid}:{host.gid}:worker:{HOME}:/bin/sh\n"
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
        "group": f"worker:x:{host.gid}:\nroot:x:0:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost worker\n::1 localhost\n",
    }


def container_config(
    launch: Launch, paths: BoardPaths, host: Host, image: Image, read_only_paths: Sequence[PurePosixPath]
) -> dict[str, Any]:
    lane = launch.lane
    labels = {"board": paths.slug, "task": launch.card.id, "run": launch.run_id, "instance": host.instance}
    scratch = f"rw,exec,nosuid,nodev,size={lane.tmp_size},uid={host.uid},gid={host.gid}"
    return {
        "Image": image.id,
        "Entrypoint": [""] if lane.entrypoint == [] else lane.entrypoint,
        "Cmd": lane.command,
        "Env": [f"{name}={value}" for name, value in _environment(launch, image).items()],
        "User": f"{host.uid}:{host.gid}",
        "Hostname": "" if lane.network else "worker",
        "WorkingDir": str(WORKSPACES / launch.card.id),
        "Labels": {f"{LABEL}.{name}": str(value) for name, value in labels.items()},
        "Healthcheck": {"Test": ["NONE"]},
        # Mode "none" alone still sets up a network sandbox, which more than doubles the start.
        "NetworkDisabled": lane.network is None,
        "HostConfig": {
            "NetworkMode": lane.network or "none",
            "Init": True,
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            # SELinux would need the user's folders relabelled, and would still refuse the API socket.
            "SecurityOpt": ["no-new-privileges", *(["label=disable"] if host.selinux else [])],
            # A remapped uid could not write to the workspace.
            "UsernsMode": "host" if host.remaps_users else "",
            "Memory": lane.memory,
            "MemorySwap": lane.memory,
            "NanoCpus": int(min(lane.cpus or 0, host.cpus) * 1e9),
            "PidsLimit": lane.pids,
            "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
            "Tmpfs": {"/tmp": scratch, HOME: scratch},
            "Mounts": _mounts(launch, paths, read_only_paths),
            "LogConfig": {
                "Type": "local",
                # Room for all that the card's log keeps, with the driver's own framing.
                "Config": {"max-size": str(2 * lane.max_log + 2**20), "max-file": "2", "compress": "false"},
            },
        },
    }


def _environment(launch: Launch, image: Image) -> dict[str, str]:
    search_path = image.search_path.split(":")
    return {
        "HOME": HOME,
        "USER": "worker",
        "PATH": ":".join(dict.fromkeys([*search_path, _PROGRAMS])),
        "PYTHONUNBUFFERED": "1",
        # A user's repository may belong to another uid than the worker's.
        "GIT_CONFIG_SYSTEM": str(_SHARED / "gitconfig"),
        **launch.variables,
        **path_variables(
            workspace=WORKSPACES / launch.card.id,
            root=WORKSPACES,
            database=_INPUTS / "kanban.db",
            inputs=_INPUTS,
            result=_OUTPUTS / "result.json",
            socket=_SHARED / "api.sock",
        ),
    }


def _mounts(launch: Launch, paths: BoardPaths, read_only_paths: Sequence[PurePosixPath]) -> list[dict[str, Any]]:
    folder = launch.folder
    workspace = WORKSPACES / launch.card.id
    system_files = ("passwd", "group") if launch.lane.network else ("passwd", "group", "hosts")
    return [
        _bind(launch.workspace, workspace, writable=not launch.read_only),
        *(_bind(launch.workspace / path, workspace / path) for path in read_only_paths),
        *(_bind(source, WORKSPACES / place) for source, place in launch.borrowed),
        _bind(folder.inputs, _INPUTS),
        _bind(folder.outputs, _OUTPUTS, writable=True),
        # The folder, not the socket in it: a restarted dispatcher makes a new socket.
        _bind(paths.shared, _SHARED),
        _bind(paths.shared / "bin" / "kanban", PurePosixPath(_PROGRAMS, "kanban")),
        *(_bind(paths.shared / name, PurePosixPath("/etc", name)) for name in system_files),
    ]


def _bind(source: Path, target: PurePosixPath, *, writable: bool = False) -> dict[str, Any]:
    return {"Type": "bind", "Source": str(source), "Target": str(target), "ReadOnly": not writable}
