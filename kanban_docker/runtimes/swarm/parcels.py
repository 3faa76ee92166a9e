"""Divides a job's files into its own, which are always sent, and parcels, which a node that has them is not sent."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kanban_docker.guest import archive
from kanban_docker.runtimes.docker import sandbox
from kanban_docker.runtimes.protocol import Launch
from kanban_docker.workspaces import untrusted

_NAMED_BY_CONTENT = re.compile(r"(pack-)?[0-9a-f]{40,}(\.\w+)?")  # A pack, its index, or an LFS file
_SMALLEST = 2**16  # Less is not worth a request of its own.


class Parcel(NamedTuple):
    """Files that never change."""

    name: str  # The same for any run that needs the same files
    folder: str  # In the job
    parts: list[archive.Part]


def of(launch: Launch) -> list[Parcel]:
    """List a run's parcels: the large files of its history, and its layers."""
    found = [
        Parcel(f"{file.name}-{file.stat().st_size}", str(place.parent), [archive.Part(str(file), file.name, False)])
        for file, place in _large_history(launch)
    ]
    places = {launch.layers.dependencies: sandbox.WORKSPACES / launch.card.id, launch.layers.home: sandbox.HOME}
    for layer, place in places.items():
        if layer:
            # With the time, since a setup that is removed and run again has the same path.
            name = hashlib.sha256(bytes(layer) + b"%d" % layer.stat().st_ctime_ns).hexdigest()
            found.append(Parcel(name, str(place), [archive.Part(str(path), path.name) for path in layer.iterdir()]))
    return found


def rest_of(launch: Launch) -> tuple[list[archive.Part], set[str]]:
    """What else a local container would have mounted, and the names in it to leave out."""
    places = [(source, _inside(sandbox.WORKSPACES / place)) for source, place in launch.borrowed if source.is_dir()]
    parts = [
        archive.Part(str(launch.folder.inputs), _inside(sandbox.INPUTS), writable=False),
        archive.Part(str(launch.workspace), _inside(sandbox.WORKSPACES / launch.card.id), not launch.read_only),
        *(archive.Part(str(source), place, writable=False) for source, place in places),
        *([archive.Part(str(launch.home), _inside(sandbox.HOME))] if launch.home else []),
    ]
    if (session := launch.folder.session).is_dir():
        parts.append(archive.Part(str(session), _inside(sandbox.OUTPUTS / session.name)))
    hidden = {_inside(sandbox.WORKSPACES / place) for source, place in launch.borrowed if not source.is_dir()}
    return parts, hidden | {_inside(place) for _, place in _large_history(launch)}


def _large_history(launch: Launch) -> Iterator[tuple[Path, PurePosixPath]]:
    """Each borrowed file that is worth keeping on a node, with its place in the job."""
    for source, place in launch.borrowed:
        for path, status in untrusted.walk(source):
            if status.st_size >= _SMALLEST and _NAMED_BY_CONTENT.fullmatch((file := Path(path)).name):
                yield file, sandbox.WORKSPACES / place / file.relative_to(source)


def _inside(path: str | PurePosixPath) -> str:
    return str(path).lstrip("/")
