"""The files through which a keeper and the dispatcher talk."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from kanban_docker.runtimes.process.tree import Identity


class Records(NamedTuple):
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "output"

    def write(self, name: str, **fields: Any) -> bool:
        """Write a record whole. Return False if it has been written already."""
        partial = self.folder / f".{name}.{os.getpid()}"
        partial.write_text(json.dumps(fields))
        try:
            os.link(partial, self.folder / f"{name}.json")
        except FileExistsError:
            return False
        finally:
            partial.unlink()
        return True

    def read(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(json.loads((self.folder / f"{name}.json").read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError:  # Torn by a power cut.
            return {}

    def identity(self, name: str) -> Identity | None:
        stored = (self.read(name) or {}).get("process")
        return Identity(*stored) if stored else None
