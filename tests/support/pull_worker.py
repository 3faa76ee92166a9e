"""An outside service for a pull lane: runs each card's body with sh. Usage: URL TOKEN FOLDER

Standard library only, so that it also runs in a container.
"""

import http.client
import json
import os
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

URL, LANE_TOKEN, FOLDER = sys.argv[1:]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(path, token, body=b"{}"):
    """Waits out an outage. Returns the status and the reply."""
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": os.urandom(8).hex()}
    while True:
        try:
            with DIRECT.open(urllib.request.Request(f"{URL}/v1/{path}", body, headers)) as reply:
                return reply.status, json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            return refusal.code, None
        except (OSError, http.client.HTTPException):  # A killed server can leave half a reply.
            time.sleep(0.1)


def work(claim):
    workspace, files = Path(FOLDER, claim["task"]["id"]), Path(FOLDER, f"run-{claim['run_id']}")
    for folder in (workspace, files):
        folder.mkdir(parents=True, exist_ok=True)
    (files / "context").write_text(claim["worker_context"])
    variables = {
        "PATH": os.environ["PATH"],
        "KANBAN_CONTEXT": str(files / "context"),
        "KANBAN_RESULT": str(files / "result"),
        "KANBAN_TOKEN": claim["token"],
        "HERMES_KANBAN_RUN_ID": str(claim["run_id"]),
    }
    worker = subprocess.Popen(["sh", "-ec", claim["task"]["body"]], cwd=workspace, env=variables)
    while worker.poll() is None:
        if post("heartbeat", claim["token"])[0] == 409:
            worker.kill()
        time.sleep(0.1)
    if (files / "result").exists():
        post("verdict", claim["token"], (files / "result").read_bytes())


while (answer := post("claims?wait=30", LANE_TOKEN))[0] < 400:
    if answer[1]:
        threading.Thread(target=work, args=(answer[1],)).start()
