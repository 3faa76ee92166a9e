import re
import shutil
import socket
import socketserver
import tempfile
import threading
from contextlib import closing, contextmanager, suppress

import docker

from kanban_docker.runtimes.docker.engine import Engine


def connect():
    return closing(docker.from_env())


@contextmanager
def peak_running(kanban):
    """Yield a list that ends up holding the most containers of the board that were alive at once."""
    result, alive, peak = [], set(), 0
    with connect() as client:
        stream = client.api.events(filters={"label": kanban.label, "type": "container"}, decode=True)

        def count():
            nonlocal peak
            for event in stream:
                if event["Action"] == "start":
                    alive.add(event["Actor"]["ID"])
                elif event["Action"] == "die":
                    alive.discard(event["Actor"]["ID"])
                peak = max(peak, len(alive))

        counter = threading.Thread(target=count, daemon=True)
        counter.start()
        try:
            yield result
        finally:
            stream.close()
            counter.join(10)
            stream._response.close()
            result.append(peak)


class FaultyEngine(socketserver.ThreadingUnixStreamServer):
    """Relays to the real engine, except as the rules say. Each rule is for requests that match a pattern."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        self._folder = tempfile.mkdtemp()
        super().__init__(f"{self._folder}/engine.sock", None)
        self.url = f"unix://{self.server_address}"
        self.requests = []
        self.is_down = False
        self.resume = threading.Event()
        self._rules, self._clients = [], set()
        self._real = Engine().endpoint.removeprefix("unix://")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.resume.set()
        self.cut()
        self.shutdown()
        self.server_close()
        shutil.rmtree(self._folder)

    def rule(self, pattern, fault, times=10**9):
        """`hang` until `resume` is set; `lose_reply`; `swallow` with a 204; `mute` after the reply's headers."""
        self._rules.append({"pattern": pattern, "fault": fault, "times": times})

    def clear(self):
        self._rules.clear()

    def count(self, pattern):
        return sum(bool(re.search(pattern, request)) for request in self.requests)

    def cut(self):
        self.is_down = True
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def finish_request(self, client, _):
        self._clients.add(client)  # Before the check, or `cut` could come between the two and miss it.
        if self.is_down:
            self._clients.discard(client)
            return
        state = {"fault": None}
        with socket.socket(socket.AF_UNIX) as upstream, suppress(OSError):
            upstream.connect(self._real)
            threading.Thread(target=self._relay_replies, args=(upstream, client, state), daemon=True).start()
            while data := client.recv(65536):
                if match := re.match(rb"(GET|POST|DELETE|PUT|HEAD) \S+", data):
                    state["fault"] = self._fault_for(match[0].decode())
                    if state["fault"] == "hang":
                        self.resume.wait()
                if state["fault"] == "swallow":
                    client.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                else:
                    upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)
        self._clients.discard(client)

    def _fault_for(self, request):
        self.requests.append(request)
        for rule in self._rules:
            if rule["times"] and re.search(rule["pattern"], request):
                rule["times"] -= 1
                return rule["fault"]
        return None

    def _relay_replies(self, upstream, client, state):
        with suppress(OSError):
            while (data := upstream.recv(65536)) and state["fault"] != "lose_reply":
                if state["fault"] != "mute":
                    client.sendall(data)
                elif data.startswith(b"HTTP/"):
                    client.sendall(b"".join(data.partition(b"\r\n\r\n")[:2]))
            client.shutdown(socket.SHUT_RDWR)
