"""The connection to a Docker engine. Its errors are translated here and nowhere else."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import docker
import requests
import tenacity
import urllib3
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.utils import kwargs_from_env

from kanban_docker.errors import KanbanError
from kanban_docker.runtimes.protocol import Unreachable

QUICK, SLOW, STALLED = 10.0, 60.0, 600.0
_IDLE_CLIENTS = 16


class Refused(KanbanError):
    """The engine answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Dropped(Unreachable):
    """The connection failed at once, so trying again costs little."""


class _Client(docker.APIClient):
    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        # The operator's HTTP proxy is not the way to the engine. Set here, as the constructor makes the first call.
        self.trust_env = False
        # The SDK waits for ever on pulls, builds and event streams.
        kwargs["timeout"] = kwargs.get("timeout") or self.timeout
        return super().request(*args, **kwargs)

    def _check_is_tty(self, container: str) -> bool:
        return False  # No container whose log we read has one, and asking costs a request each time.


class Engine:
    def __init__(self) -> None:
        self._idle: list[_Client] = []
        self._version: str | None = None
        self._asking = threading.Lock()
        self.known_info: dict[str, Any] | None = None  # For callers that must not wait for `info`

    @cached_property
    def context(self) -> str:
        if os.environ.get("DOCKER_HOST"):
            return "DOCKER_HOST"
        return os.environ.get("DOCKER_CONTEXT") or get_current_context_name()

    @cached_property
    def _settings(self) -> dict[str, Any]:
        try:
            if self.context == "DOCKER_HOST":
                return dict(kwargs_from_env())
            if context := ContextAPI.get_context(self.context):
                return {"base_url": context.Host, "tls": context.TLSConfig}
        except docker.errors.DockerException as error:
            raise Unreachable(f"cannot read Docker's settings: {error}") from error
        # The SDK would quietly use the default engine instead.
        raise Unreachable(f"there is no Docker context '{self.context}'. Pick one from `docker context ls`.")

    @property
    def endpoint(self) -> str:
        return str(self._settings["base_url"]).replace("http+unix://", "unix://")

    @property
    def info(self) -> dict[str, Any]:
        with self._asking:  # Runs that start together ask once.
            if self.known_info is None:
                self.known_info = dict(self.call(lambda api: api.info()))
            return self.known_info

    def call[T](self, request: Callable[[docker.APIClient], T], timeout: float = QUICK) -> T:
        """Make a request that is safe to repeat."""

        def attempt() -> T:
            with self.client(timeout) as api:
                return request(api)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Dropped),
            stop=tenacity.stop_after_attempt(3),
            wait=tenacity.wait_exponential(multiplier=0.05),
            reraise=True,
        )(attempt)

    @contextmanager
    def client(self, timeout: float) -> Iterator[docker.APIClient]:
        """A client for this thread alone."""
        with self._translated():
            api = self._take_client()
            api.timeout = timeout  # type: ignore[assignment]
            try:
                yield api
            finally:
                if len(self._idle) < _IDLE_CLIENTS:
                    self._idle.append(api)
                else:
                    api.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take_client(self) -> _Client:
        with suppress(IndexError):
            return self._idle.pop()
        api = _Client(version=self._version or "auto", timeout=int(QUICK), **self._settings)
        self._version = api.api_version
        return api

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except docker.errors.APIError as error:
            if error.status_code in (502, 503, 504):
                raise _Dropped(self._advice(error)) from error
            raise Refused(error.status_code or 500, str(error.explanation or error)) from error
        except (requests.Timeout, urllib3.exceptions.TimeoutError) as error:
            raise Unreachable(f"the Docker engine at {self.endpoint} did not answer in time.") from error
        except (requests.ConnectionError, urllib3.exceptions.HTTPError) as error:
            raise _Dropped(self._advice(error)) from error
        except (docker.errors.DockerException, requests.RequestException) as error:
            raise Unreachable(self._advice(error)) from error

    def _advice(self, error: BaseException) -> str:
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, PermissionError):
            cure = "Join the docker group, or use rootless Docker."
        else:
            cure = "Start Docker, or point DOCKER_HOST at an engine on this machine."
        reason = getattr(error, "strerror", None) or error
        return f"cannot reach the Docker engine at {self.endpoint}: {reason}. {cure}"
