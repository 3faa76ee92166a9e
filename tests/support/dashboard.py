"""Signing in to a served dashboard, from a real browser or a bare HTTP client."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from kanban_docker.board import sessions
from kanban_docker.server.dashboard.auth import SESSION_HEADER

FIND_CHROMIUM = Path(__file__).parents[2] / "scripts" / "find-chromium"
# The browser must call nothing but the dashboard.
PUBLIC_NAME = "board.example.com"
_NAMES = f"MAP {PUBLIC_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_FLAGS = ["--disable-quic", "--no-proxy-server", f"--host-resolver-rules={_NAMES}"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = subprocess.check_output([FIND_CHROMIUM], text=True, stdin=subprocess.DEVNULL).strip()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_FLAGS) as browser:
        yield browser


def sign_in(page, operator, name="maintainer"):
    page.goto(operator.run("dashboard", "--name", name).stdout.strip())
    page.get_by_role("button", name="Sign out").wait_for()


def visit(page, served, path, name="maintainer"):
    """Sign in, which is quicker without the CLI, and open a page."""
    page.goto(f"{served.url}/sign-in#{sessions.issue(served.board, 'link', name)}")
    page.get_by_role("button", name="Sign out").wait_for()
    page.goto(served.url + path)


def button(page, name):
    """A new page shows its buttons before the script that sends their forms has loaded."""
    found = page.get_by_role("button", name=name, exact=True)
    found.wait_for()
    page.wait_for_load_state()
    return found


def press(page, name):
    button(page, name).click()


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
