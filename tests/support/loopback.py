"""Servers on loopback, and an event loop in a thread, for testing the proxies."""

import asyncio
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from kanban_docker.guest import relay


@contextmanager
def background_loop():
    """Yield a function that runs a coroutine on the loop and returns its result."""
    loop, errors = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(30)

    try:
        yield run
    finally:
        run(loop.shutdown_asyncgens())
        run(loop.shutdown_default_executor())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert not errors


def unix_listener(path):
    listener = socket.socket(socket.AF_UNIX)
    with chdir(path.parent):  # A socket's path may have only about 100 bytes.
        listener.bind(path.name)
    listener.listen(128)
    return listener


@contextmanager
def dead_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@contextmanager
def reserved_port():
    """A server that names this port can listen on it, but Linux gives it to nobody who asks for any port."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@contextmanager
def relaying(path):
    with reserved_port() as port:
        command = [sys.executable, "-IS", relay.__file__, f"{port}={path.name}"]
        with subprocess.Popen(command, cwd=path.parent, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                yield SimpleNamespace(port=port, process=process)
            finally:
                process.terminate()


def make_certificate(folder: Path):
    """One file with a key, and a certificate for 127.0.0.1 that is its own authority."""
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -keyout - -out -"
    command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    (folder / "test.pem").write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return folder / "test.pem"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("transfer-encoding"):
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        seen = SimpleNamespace(path=self.path, headers=self.headers, body=body, peer=self.client_address)
        self.server.requests.append(seen)
        self.server.script(self)

    do_GET = do_POST = do_CONNECT = answer  # noqa: N815

    def reply(self, body=b"hello", status=200, headers=()):
        self.start(status, {**dict(headers), "Content-Length": len(body)})
        self.wfile.write(body)

    def start(self, status=200, headers=(("Transfer-Encoding", "chunked"),)):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def web_server(certificate=None):
    """It keeps `requests`, and answers each by calling `script` with the handler."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.script = [], _Handler.reply
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if certificate else 'http'}://{server.address}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
