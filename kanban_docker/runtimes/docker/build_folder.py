"""The folder that an image is built from, and a fingerprint of the files in it that reach the image."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from docker.utils.build import PatternMatcher

from kanban_docker.runtimes.docker.dockerfile import Dockerfile
from kanban_docker.runtimes.protocol import CannotStart

_HASHED_BYTES = 32 * 1024  # Larger files are known by their time of change.


class BuildFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        with readable():
            self._content = (path / "Dockerfile").read_bytes()
            self.ignored = _ignore_patterns(path)
        self.dockerfile = Dockerfile(self._content)

    def fingerprint(self) -> str:
        """Changes with the Dockerfile, and with any file that it copies or mounts."""
        digest = hashlib.sha256(self._content)
        with readable():
            for name in sorted(self._used_files() - {"Dockerfile"}):
                digest.update(_describe(self.path, name))
        return digest.hexdigest()[:16]

    def _used_files(self) -> set[str]:
        # pip compiles a built-in image's scripts, so each installation would otherwise rebuild the others' image.
        ignored = PatternMatcher([*self.ignored, "**/__pycache__"])
        exceptions = [pattern.cleaned_pattern for pattern in ignored.patterns if pattern.exclusion]
        root, used = self.path.resolve(), set[str]()
        sources = self.dockerfile.sources()
        named = list(root.iterdir()) if "." in sources else []
        for path in (path for source in sources if source != "." for path in root.glob(source)):
            target = Path(os.path.realpath(path))  # A link that is named is followed; one inside a folder is not.
            named += [path, target] if target.is_relative_to(root) and target.exists() else [path]
        waiting = [str(path.relative_to(root)) for path in named]
        while waiting:
            name = waiting.pop()
            if name in used:
                continue
            if not ignored.matches(name):  # type: ignore[arg-type]
                used.add(name)
            elif not any(exception.startswith((f"{name}/", "*")) for exception in exceptions):
                continue
            if stat.S_ISDIR(os.lstat(f"{root}/{name}").st_mode):
                waiting += [os.path.normpath(f"{name}/{child}") for child in os.listdir(f"{root}/{name}")]
        return used


@contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotStart(f"cannot read {error.filename}: {error.strerror}. Check the lane's build.") from error


def _ignore_patterns(folder: Path) -> list[str]:
    for file in (folder / "Dockerfile.dockerignore", folder / ".dockerignore"):
        if file.exists():
            lines = file.read_text("utf-8-sig", errors="replace").splitlines()
            return [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    return []


def _describe(folder: Path, name: str) -> bytes:
    status = (path := folder / name).lstat()
    if not stat.S_ISREG(status.st_mode):  # A folder's time changes with files that are ignored.
        return repr((name, os.readlink(path) if stat.S_ISLNK(status.st_mode) else None)).encode()
    content = path.read_bytes() if status.st_size < _HASHED_BYTES else status.st_mtime_ns
    return repr((name, content)).encode() + (b"x" if status.st_mode & stat.S_IXUSR else b"")
