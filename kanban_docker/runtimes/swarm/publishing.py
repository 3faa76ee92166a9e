"""The name by which every node gets exactly the image that the manager has."""

import os

from docker.utils import parse_repository_tag

from kanban_docker.runtimes.docker import capabilities, images
from kanban_docker.runtimes.docker.engine import Engine, Refused
from kanban_docker.runtimes.docker.images import Image, Source
from kanban_docker.runtimes.docker.logins import Logins
from kanban_docker.runtimes.docker.progress import Tracker
from kanban_docker.runtimes.protocol import CannotStart, Progress

REGISTRY_VARIABLE = "KANBAN_SWARM_REGISTRY"


class Publisher:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._references: dict[str, str] = {}

    def reference(self, image: Image) -> str | None:
        return self._references.get(image.id)

    def publish(self, source: Source, image: Image, progress: Progress) -> str:
        """Return the name that nodes use: a pulled image's digest, a pushed copy's, or with no registry its id."""
        if image.id not in self._references:
            repository, registry = parse_repository_tag(source.tag)[0], os.environ.get(REGISTRY_VARIABLE)
            pulled = None if source.folder else self._pulled_digest(image, repository)
            if registry and not pulled:
                pulled = self._push(image, f"{registry.rstrip('/')}/{repository.rpartition('/')[2]}", progress)
            self._references[image.id] = pulled or image.id
        return self._references[image.id]

    def _pulled_digest(self, image: Image, repository: str) -> str | None:
        """The image's digest, if a registry has it. The containerd store gives one to images made here too."""
        digest = _digest(image, repository)
        if digest and capabilities.has_containerd_store(self._engine.info):
            try:
                with Logins().client(self._engine) as api:
                    api.inspect_distribution(digest)
            except Refused:
                return None
        return digest

    def _push(self, image: Image, repository: str, progress: Progress) -> str | None:
        tag, logins = image.id.partition(":")[2][:12], Logins()
        try:
            with logins.client(self._engine) as api:
                api.tag(image.id, repository, tag)
                Tracker(f"pushing {repository}", progress).follow(api.push(repository, tag, stream=True, decode=True))
        except Refused as error:
            raise CannotStart(
                f"cannot push to {repository}: {error}. Check {REGISTRY_VARIABLE} and `docker login`.{logins.advice()}"
            ) from error
        pushed = images.find(self._engine, Source(f"{repository}:{tag}"))
        return _digest(pushed, repository) if pushed else None


def _digest(image: Image, repository: str) -> str | None:
    """The image's digest in a repository. The engine leaves the default registry out of names, so ends are matched."""
    return next((digest for digest in image.digests if f"/{repository}".endswith(f"/{digest.partition('@')[0]}")), None)
