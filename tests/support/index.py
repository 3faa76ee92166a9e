"""A package index on the loopback, for pip and npm."""

import base64
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _wheel():
    files = {
        "pricing.py": "def total(prices):\n    return sum(prices)\n\ndef main():\n    print('pricing works')\n",
        "pricing-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: pricing\nVersion: 1.0\n",
        "pricing-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "pricing-1.0.dist-info/entry_points.txt": "[console_scripts]\npricing = pricing:main\n",
        "pricing-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return buffer.getvalue()


def _tarball():
    files = {
        "package.json": '{"name": "shout", "version": "1.0.0"}',
        "index.js": "module.exports = s => s.toUpperCase()",
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Index(ThreadingHTTPServer):
    """Not on 127.0.0.1, which workers take to mean their own loopback."""

    def __init__(self, token=None):
        super().__init__(("127.0.0.2", 0), _Handler)
        self.token, self.paths = token, []
        self.address = f"127.0.0.2:{self.server_port}"
        version = {"name": "shout", "version": "1.0.0", "dist": {"tarball": f"http://{self.address}/shout.tgz"}}
        self.files = {
            "/simple/pricing/": ("text/html", b'<a href="/pricing-1.0-py3-none-any.whl">wheel</a>'),
            "/pricing-1.0-py3-none-any.whl": ("application/zip", _wheel()),
            "/shout": (
                "application/json",
                json.dumps(
                    {"name": "shout", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
                ).encode(),
            ),
            "/shout.tgz": ("application/gzip", _tarball()),
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        token = self.server.token
        accepted = (f"Bearer {token}", "Basic " + base64.b64encode(f"ci:{token}".encode()).decode())
        self.server.paths.append(self.path)
        if token and self.headers["Authorization"] not in accepted:
            return self.send_error(401)
        if self.path not in self.server.files:
            return self.send_error(404)
        kind, content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)
