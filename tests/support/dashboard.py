"""Signing in to a served dashboard, from a real browser or a bare HTTP client."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from kanban_docker.board import sessions
from kanban_docker.server.dashboard.auth import SESSION_HEADER

FIND_CHROMIUM = Path(__file__).parents[2] / "scripts" / "find-chromium"
# The browser must call nothing but the dashboard.
_FLAGS = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = subprocess.check_output([FIND_CHROMIUM], text=True, stdin=subprocess.DEVNULL).strip()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser:
        yield browser


def sign_in(page, operator, name="maintainer"):
    page.goto(operator.run("dashboard", "--name", name).stdout.strip())
    page.get_by_role("button", name="Sign out").wait_for()


def stranger(url):
    # Loading certificates would take longer than the calls.
    return httpx.Client(base_url=url, headers={"Origin": url}, trust_env=False, verify=False, timeout=60)


def redeem(client, secret):
    """Spend a link's secret, and keep the session as a browser's script does."""
    client.headers[SESSION_HEADER] = client.post("/sign-in", json={"secret": secret}).json()["session"]


@contextmanager
def signed_in(operator, url, name="maintainer"):
    with stranger(url) as client:
        redeem(client, sessions.issue(operator.board, "link", name))
        yield client
