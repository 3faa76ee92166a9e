"""The operator's registry logins, read so that one broken credential helper spoils no other."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker import auth
from docker.credentials import Store
from docker.credentials.errors import StoreError

from kanban_docker.runtimes.docker.engine import STALLED, Engine


class Logins(auth.AuthConfig):
    """Docker's config.json as it is now. A helper that fails gives no login, and is named in `advice`."""

    def __init__(self) -> None:
        super().__init__(auth.load_config())
        self._failures: dict[str, str] = {}

    @contextmanager
    def client(self, engine: Engine) -> Iterator[docker.APIClient]:
        """A client that uses these logins."""
        with engine.client(STALLED) as api:
            api._auth_configs = self  # type: ignore[attr-defined]
            yield api

    def advice(self) -> str:
        """A sentence to add to a failure that a missing login may have caused."""
        if not self._failures:
            return ""
        causes = "; ".join(f"docker-credential-{name} {cause}" for name, cause in self._failures.items())
        return f" Some logins could not be read: {causes}. Fix credsStore or credHelpers in Docker's config.json."

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        helper = self.get_credential_store(registry)
        if not helper or self._is_installed(helper):
            with self._noting_failure(helper or ""):
                return super().resolve_authconfig(registry)
        return auth.AuthConfig({"auths": self.auths}).resolve_authconfig(registry)

    def get_all_credentials(self) -> dict[str, Any]:
        registries = [*self.auths, *self.cred_helpers]
        if self.creds_store and self._is_installed(self.creds_store):
            with self._noting_failure(self.creds_store):
                registries += Store(self.creds_store).list()
        found = {registry: self.resolve_authconfig(registry) for registry in dict.fromkeys(registries)}
        return {
            name: login
            for registry, login in found.items()
            for name in (registry, auth.convert_to_hostname(registry))
            if login
        }

    def _is_installed(self, helper: str) -> bool:
        if not (program := shutil.which(f"docker-credential-{helper}")):
            self._failures[helper] = "is not on PATH"
        return bool(program)

    @contextmanager
    def _noting_failure(self, helper: str) -> Iterator[None]:
        try:
            yield
        except docker.errors.DockerException, StoreError, ValueError, KeyError:
            self._failures[helper] = "failed"
