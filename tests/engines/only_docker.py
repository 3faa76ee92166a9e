"""What differs on the containerd image store. Run it as suite.py says, with kanban-docker-test-registry too."""

from contextlib import closing

import httpx

from kanban_docker.runtimes.docker import images
from kanban_docker.runtimes.docker.engine import Engine
from kanban_docker.runtimes.swarm.publishing import REGISTRY_VARIABLE, Publisher
from tests.support.operator import SH_IMAGE
from tests.support.waiting import wait_for

REGISTRY = "127.0.0.1:5000"  # The engine has a network of its own.


def test_a_swarm_lanes_image_is_pushed_unless_a_registry_has_it(engine, monkeypatch):
    settings = f"{{version: 0.1, storage: {{inmemory: {{}}}}, http: {{addr: '{REGISTRY}'}}}}"
    serve = ["-c", f'echo "{settings}" > /settings.yml; exec registry serve /settings.yml']
    registry = engine.containers.run(
        "kanban-docker-test-registry", serve, entrypoint="sh", network_mode="host", detach=True
    )
    wait_for(lambda: b"listening" in registry.logs())
    monkeypatch.setenv(REGISTRY_VARIABLE, f"{REGISTRY}/team")

    def published(name):
        engine.api.tag(SH_IMAGE, name)
        with closing(Engine()) as ours:
            image = images.find(ours, source := images.Source(name))
            assert any(digest.startswith(f"{name}@") for digest in image.digests)
            return Publisher(ours).publish(source, image, lambda _: None).partition("@")[0]

    engine.api.tag(SH_IMAGE, f"{REGISTRY}/pulled")
    engine.api.push(f"{REGISTRY}/pulled")
    assert published(f"{REGISTRY}/pulled") == f"{REGISTRY}/pulled"
    assert published(f"{REGISTRY}/tagged") == f"{REGISTRY}/team/tagged"
    assert published("only-here") == f"{REGISTRY}/team/only-here"
    held = httpx.get(f"http://{REGISTRY}/v2/_catalog", trust_env=False).json()["repositories"]
    assert held == ["pulled", "team/only-here", "team/tagged"]
    registry.remove(force=True)
