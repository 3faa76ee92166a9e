"""Mounts a run's layers beneath its own folders. The engine does it, as a volume, so the dispatcher needs no root.

Each volume has a folder of the same name in `paths.overlays`, for the kernel's use. It is made before the volume and
removed after it, so those folders say what is still to be cleared away.
"""

import logging
import os
import secrets
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kanban_docker import files, locks
from kanban_docker.home import BoardPaths
from kanban_docker.runtimes.docker import sandbox
from kanban_docker.runtimes.docker.containers import Containers, unknown_if_refused, unless_gone
from kanban_docker.runtimes.docker.engine import SLOW, Engine
from kanban_docker.runtimes.protocol import CannotStart, Launch
from kanban_docker.workspaces import copies, layers, owner
from kanban_docker.workspaces.untrusted import remove_tree

log = logging.getLogger(__name__)
# `redirect_dir` lets a run rename a layer's folders. `metacopy` would leave a changed file's content in the layer.
_OPTIONS = "nosuid,nodev,redirect_dir=on,index=off,metacopy=off"
_SPECIAL = set(',:\\"')  # In a mount's options
_PROBE = "probe"
_PROBE_SCRIPT = """
import os
assert os.listdir("/tmp/first") == ["folder"]
open("/tmp/first/folder/file", "a").write("changed")
os.rename("/tmp/second/folder", "/tmp/second/renamed")
"""


class Overlays:
    """`chore` describes a container of the built-in image that belongs to no run. It may raise CannotStart."""

    def __init__(self, engine: Engine, paths: BoardPaths, instance: str, chore: Callable[[], dict[str, Any]]) -> None:
        self._engine, self._containers, self._paths = engine, Containers(engine), paths
        self._instance, self._chore = instance, chore
        self._works: bool | None = None

    def can_mount(self) -> bool:
        """Whether the engine can mount layers. It is tried once, and success is remembered for later commands."""
        if self._works is None:
            self._paths.overlays.mkdir(parents=True, exist_ok=True)
            self._paths.workspaces.mkdir(mode=0o700, exist_ok=True)
            # Without the built-in image there is no answer, and it is not worth building for this alone.
            with locks.folder(self._paths.overlays), suppress(CannotStart):
                self._works = self._find_out() if self._works is None else self._works
        return bool(self._works)

    def add_to(self, config: dict[str, Any], launch: Launch) -> dict[str, Any]:
        """Replace, in a container's description, the mount of each folder that has layers with an overlay."""
        volumes = {}
        if beneath := launch.layers.of_workspace:
            top, beneath = (None, [launch.workspace, *beneath]) if launch.read_only else (launch.workspace, beneath)
            volumes[str(launch.workspace)] = self._volume(launch.run_id, top, beneath)
        if launch.layers.home and launch.home:
            volumes[str(launch.home)] = self._volume(launch.run_id, launch.home, [launch.layers.home])
        config["HostConfig"]["Mounts"] = [
            {**volumes[mount["Source"]], "Target": mount["Target"], "ReadOnly": mount["ReadOnly"]}
            if mount.get("Source") in volumes
            else mount
            for mount in config["HostConfig"]["Mounts"]
        ]
        return config

    def runs(self) -> set[int]:
        """The runs that have overlays to be removed."""
        prefix = sandbox.object_name(self._instance, "")
        parts = (folder.name.removeprefix(prefix).partition("-")[0] for folder in self._folders("*"))
        return {int(part) for part in parts if part.isdecimal()}

    def remove(self, run: int | str) -> None:
        """Remove a run's overlays, once its containers are gone."""
        for folder in self._folders(run):
            self._remove_volume(folder.name)
            with suppress(OSError):  # The kernel's files are root's, and we may not be.
                remove_tree(folder)
        if folders := self._folders(run):
            self._empty_as_root(run, folders)
            for folder in folders:
                remove_tree(folder)

    def _folders(self, run: int | str) -> list[Path]:
        return list(self._paths.overlays.glob(f"{sandbox.object_name(self._instance, run)}-*"))

    def _remove_volume(self, name: str) -> None:
        with unless_gone():
            self._engine.call(lambda api: api.remove_volume(name), SLOW)

    def _volume(self, run: int | str, top: Path | None, beneath: Sequence[Path]) -> dict[str, Any]:
        """Describe a volume, which is read-only if it has no `top`.

        Its name is new, since the engine would use an old one whatever its options.
        """
        name = f"{sandbox.object_name(self._instance, run)}-{secrets.token_hex(4)}"
        (scratch := self._paths.overlays / name).mkdir(parents=True)
        options = f"lowerdir={':'.join(map(str, beneath))},{_OPTIONS}"
        if top:  # Without `volatile`, each container's exit would sync the whole disk.
            options += f",upperdir={top},workdir={scratch},volatile"
        driver = {"Name": "local", "Options": {"type": "overlay", "device": "overlay", "o": options}}
        labels = sandbox.board_labels(self._paths, self._instance)
        settings = {"NoCopy": True, "Labels": labels, "DriverConfig": driver}
        return {"Type": "volume", "Source": name, "VolumeOptions": settings}

    def _empty_as_root(self, run: int | str, folders: Sequence[Path]) -> None:
        mounts = [{"Type": "bind", "Source": str(folder), "Target": f"/tmp/{folder.name}"} for folder in folders]
        with suppress(CannotStart):  # The caller's next try names what is left.
            config = self._chore()
            config |= {"User": "0:0", "Cmd": ["find", "/tmp", "-mindepth", "2", "-delete"]}
            config["HostConfig"] |= {"Mounts": mounts, "CapAdd": ["DAC_OVERRIDE", "FOWNER"]}
            self._run(f"{sandbox.object_name(self._instance, run)}-tidy", config)

    def _run(self, name: str, config: dict[str, Any]) -> str | None:
        """Run a container to its end, and return its output if it fails."""
        self._containers.remove(name)
        try:
            self._containers.run(name, config)
            status = self._containers.wait(name, int(SLOW))
            return None if status == 0 else self._containers.last_output(name) or "it failed"
        finally:
            self._containers.remove(name)

    def _find_out(self) -> bool:
        with unknown_if_refused():
            engine = [self._engine.info.get(key) for key in ("ID", "ServerVersion", "KernelVersion", "SecurityOptions")]
        places = [(str(folder), folder.stat().st_dev) for folder in (self._paths.overlays, self._paths.workspaces)]
        facts, note = (
            repr((self._engine.endpoint, engine, places, os.geteuid())).encode(),
            self._paths.overlays / "works",
        )
        if note.exists() and note.read_bytes() == facts:
            return True
        if problem := self._probe(self._chore()):
            log.info("runs get copies of their project, since the engine cannot mount an overlay: %s", problem)
        else:
            files.replace(note, facts)
        return not problem

    def _probe(self, config: dict[str, Any]) -> str | None:
        """Use an overlay as a run would, in the same places. Return what went wrong, if anything."""
        if sys.platform != "linux" or _SPECIAL & set(str(self._paths.root)):
            return "that needs Linux, and a home whose path has no comma, colon, quote or backslash"
        top, layer = self._paths.workspaces / f".{_PROBE}", self._paths.overlays / _PROBE
        try:
            _lay_out_probe(top, layer)
            volume = self._volume(_PROBE, top, [layer])
            config["HostConfig"]["Mounts"] = [{**volume, "Target": f"/tmp/{place}"} for place in ("first", "second")]
            config["Cmd"] = ["python3", "-ISc", _PROBE_SCRIPT]
            if output := self._run(sandbox.object_name(self._instance, _PROBE), config):
                return output.splitlines()[-1]
            written = [file.read_text() for folder in (top, layer) for file in folder.glob("*/file")]
            return None if written == ["changed", ""] else "what was written went to the wrong folder"
        except (CannotStart, OSError) as error:
            return str(error)
        finally:
            self.remove(_PROBE)
            for folder in (top, layer):
                remove_tree(folder)


def _lay_out_probe(top: Path, layer: Path) -> None:
    for folder in (top, layer):
        remove_tree(folder)
    (layer / "folder").mkdir(parents=True)
    for name in ("folder/file", "hidden"):
        (layer / name).touch()
    copies.give_to_worker(layer)
    owner.make_writable_folder(top)
    layers.hide(top / "hidden")
