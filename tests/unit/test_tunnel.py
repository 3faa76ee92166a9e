"""Both ends of the tunnel, joined by a pair of sockets."""

import queue
import socket
import threading
from contextlib import suppress

import pytest

from kanban_docker.guest import tunnel
from tests.support.waiting import wait_for


class Ends:
    def __init__(self):
        self.links, self.sockets, self.threads = socket.socketpair(), [], []
        self.dialled = queue.SimpleQueue()
        self.near, self.far = (tunnel.Tunnel(link.sendall) for link in self.links)
        self.start(self.near.run, self.read(self.links[0]))
        self.start(self.far.run, self.read(self.links[1]), self.dial)

    def read(self, link):
        with suppress(OSError):
            yield from iter(lambda: link.recv(1000), b"")

    def start(self, work, *arguments):
        self.threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self.threads[-1].start()

    def pair(self):
        ours, theirs = socket.socketpair()
        ours.settimeout(30)
        self.sockets.append(ours)
        return ours, theirs

    def dial(self, name):
        if name != "api":
            raise ConnectionRefusedError
        server, theirs = self.pair()
        self.dialled.put(server)
        return theirs

    def call(self, name):
        client, theirs = self.pair()
        self.start(self.near.offer, name, theirs)
        return client

    def connect(self):
        return self.call("api"), self.dialled.get(timeout=30)

    def is_idle(self):
        return not (self.near._channels or self.far._channels)


@pytest.fixture
def ends():
    yield (ends := Ends())
    for connection in ends.sockets:
        connection.close()
    wait_for(ends.is_idle)
    ends.links[0].shutdown(socket.SHUT_RDWR)
    for thread in ends.threads:
        thread.join(30)
    for link in ends.links:
        link.close()


def test_a_reply_can_follow_the_end_of_the_request(ends):
    client, server = ends.connect()
    client.sendall(b"ask")
    client.shutdown(socket.SHUT_WR)
    assert (server.recv(9), server.recv(9)) == (b"ask", b"")
    server.sendall(b"answer")
    server.close()
    assert (client.recv(9), client.recv(9)) == (b"answer", b"")


def test_a_caller_that_reads_nothing_holds_up_only_itself(ends):
    _, flooder = ends.connect()
    flooder.settimeout(0.3)
    with pytest.raises(TimeoutError):
        flooder.sendall(bytes(64 * 2**20))

    client, server = ends.connect()
    server.sendall(b"through")
    assert client.recv(9) == b"through"


def test_a_failed_dial_ends_the_call(ends):
    assert ends.call("other").recv(9) == b""


def test_calls_beyond_the_limit_are_turned_away(ends, monkeypatch):
    monkeypatch.setattr(tunnel, "MOST_CONNECTIONS", 1)
    ends.connect()
    assert ends.call("api").recv(9) == b""
