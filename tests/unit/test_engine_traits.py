"""Engines that are not plain, from what their `info` says."""

import os
from pathlib import Path

import pytest

from kanban_docker.errors import Invalid
from kanban_docker.lanes.settings import Machine, Settings
from kanban_docker.runtimes.docker import capabilities, sharing
from kanban_docker.runtimes.docker.capabilities import describe
from kanban_docker.runtimes.docker.sandbox import Host
from kanban_docker.runtimes.protocol import NotTheCardsFault

PLAIN = {
    "NCPU": 2,
    "ServerVersion": "28.5.2",
    "KernelVersion": os.uname().release,
    "Name": os.uname().nodename,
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
    ("changes", "name"),
    [
        ({}, "Docker 28.5.2"),
        ({"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}, "Docker 28.5.2 (snap)"),
        ({"OperatingSystem": "Docker Desktop"}, "Docker 28.5.2 (Docker Desktop)"),
    ],
)
def test_an_engine_is_named_for_what_it_is(changes, name):
    assert capabilities.name(PLAIN | changes) == name


@pytest.mark.parametrize(
    ("changes", "is_probed"),
    [
        ({}, False),
        ({"KernelVersion": "6.8.0-other"}, True),
        ({"Name": "colima"}, True),
        ({"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}, True),
    ],
)
def test_any_engine_but_this_machines_own_is_probed(changes, is_probed):
    assert capabilities.is_native(PLAIN | changes) != is_probed


@pytest.mark.parametrize(
    ("passes_sockets", "route", "has_volume", "handled"),
    [(False, "", True, [True]), (False, "bind", False, [False]), (True, "", False, []), (True, "volume", True, [True])],
)
def test_the_socket_route_follows_the_probe_unless_it_is_forced(
    monkeypatch, passes_sockets, route, has_volume, handled
):
    monkeypatch.setenv("KANBAN_SOCKET_ROUTE", route)

    assert capabilities.uses_socket_volume(passes_sockets) == has_volume
    assert [trait.is_handled for trait in capabilities.describe_route(passes_sockets)] == handled


def test_an_unknown_socket_route_is_refused(monkeypatch):
    monkeypatch.setenv("KANBAN_SOCKET_ROUTE", "tcp")

    with pytest.raises(Invalid, match="volume or bind"):
        capabilities.uses_socket_volume(True)


@pytest.mark.parametrize(
    "said",
    [
        "exec /sbin/docker-init: operation not permitted",
        'standard_init_linux.go:211: exec user process caused "operation not permitted"',
    ],
)
def test_the_snap_is_blamed_only_where_it_is_the_engine(said):
    snap = PLAIN | {"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}

    assert "snap remove docker" in sharing.interpret(255, said, snap, Path("/board"), 1000).problem
    with pytest.raises(NotTheCardsFault, match="operation not permitted"):
        sharing.interpret(255, said, PLAIN, Path("/board"), 1000)


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (None, "bind source path does not exist: /board/x"),
        (0, "owner=0\nshared=0\nsocket=0"),
        (1, "owner=1000\nshared=1\nsocket=0\nOSError: [Errno 30] Read-only file system: 'written'"),
    ],
)
def test_a_home_that_is_not_shared_is_named(status, said):
    with pytest.raises(NotTheCardsFault, match="does not see /board"):
        sharing.interpret(status, said, PLAIN, Path("/board"), 1000)


def test_only_the_default_of_max_running_follows_the_engine():
    small = Machine(cpus=8, memory=2 * 2**30)

    assert (Settings().slots_on(small), Settings(max_running=6).slots_on(small)) == (1, 6)
    assert Settings().slots_on(None) == Settings().slots_on(Machine(10**4, 2**50)) == Settings().max_running


def test_handled_traits_shape_the_sandbox():
    host = Host.of("instance", PLAIN | {"SecurityOptions": ["name=rootless", "name=selinux"]})

    assert (host.uid, host.gid, host.selinux, host.remaps_users) == (0, 0, True, False)
