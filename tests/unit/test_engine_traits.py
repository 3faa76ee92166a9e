"""Engines that are not plain, from what their `info` says."""

import pytest

from kanban_docker.errors import Invalid
from kanban_docker.runtimes.docker.capabilities import describe
from kanban_docker.runtimes.docker.sandbox import Host

PLAIN = {
    "NCPU": 2,
    "OperatingSystem": "Debian",
    "SecurityOptions": ["name=seccomp,profile=builtin"],
    "MemoryLimit": True,
}
LOCAL = "unix:///engine.sock"


@pytest.mark.parametrize(
    ("changes", "endpoint", "is_handled", "words"),
    [
        ({"SecurityOptions": ["name=rootless"]}, LOCAL, True, "Rootless"),
        ({"SecurityOptions": ["name=selinux"]}, LOCAL, True, "SELinux"),
        ({"SecurityOptions": ["name=userns"]}, LOCAL, True, "userns-remap"),
        ({"OperatingSystem": "Docker Desktop"}, LOCAL, True, "named volume"),
        ({"MemoryLimit": False}, LOCAL, False, "`memory`"),
        ({"PidsLimit": False}, LOCAL, False, "`pids`"),
        ({}, "ssh://builder.invalid", False, "another machine"),
    ],
)
def test_each_trait_is_told(changes, endpoint, is_handled, words):
    assert [(trait.is_handled, words in trait.text) for trait in describe(PLAIN | changes, endpoint)] == [
        (is_handled, True)
    ]


@pytest.mark.parametrize("options", [PLAIN["SecurityOptions"], None, ["name=seccomp,profile=/etc/name=rootless.json"]])
def test_a_plain_engine_has_no_trait_and_no_root_worker(options):
    info = PLAIN | {"SecurityOptions": options}

    assert list(describe(info, LOCAL)) == []
    assert Host.of("instance", info).uid != 0


@pytest.mark.parametrize(
    ("system", "route", "has_volume", "handled"),
    [
        ("Docker Desktop", "", True, [True]),
        ("Docker Desktop", "bind", False, [False]),
        ("Debian", "", False, []),
        ("Debian", "volume", True, [True]),
    ],
)
def test_the_socket_route_follows_the_engine_unless_it_is_forced(monkeypatch, system, route, has_volume, handled):
    monkeypatch.setenv("KANBAN_SOCKET_ROUTE", route)
    info = PLAIN | {"OperatingSystem": system}

    assert Host.of("instance", info).has_socket_volume == has_volume
    assert [trait.is_handled for trait in describe(info, LOCAL)] == handled


def test_an_unknown_socket_route_is_refused(monkeypatch):
    monkeypatch.setenv("KANBAN_SOCKET_ROUTE", "tcp")

    with pytest.raises(Invalid, match="volume or bind"):
        Host.of("instance", PLAIN)


def test_handled_traits_shape_the_sandbox():
    host = Host.of("instance", PLAIN | {"SecurityOptions": ["name=rootless", "name=selinux"]})

    assert (host.uid, host.gid, host.selinux, host.remaps_users) == (0, 0, True, False)
