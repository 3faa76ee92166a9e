"""The dashboard among real neighbours: an engine that goes away, and nginx in front of it."""

import re
import socket
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from kanban_docker.board import attachments
from tests.support.dashboard import PUBLIC_NAME, press, sign_in, signed_in
from tests.support.lanes import listen
from tests.support.loopback import make_certificate
from tests.support.manual import ROOT, examples
from tests.support.operator import HOLD, SH
from tests.support.waiting import wait_for

OUTAGE = "cannot reach the Docker engine"


def test_every_page_tells_of_an_outage_and_of_its_end(page, kanban, faults):
    kanban.configure(sh=SH)
    card, (_, url) = kanban.add(f"echo before; {HOLD} echo after"), listen(kanban)
    sign_in(page, kanban)
    tabs = {path: page.context.new_page() for path in (f"/cards/{card}", "/report", "/diagnostics")}
    for path, tab in tabs.items():
        tab.goto(url + path)
    tabs["/"], running = page, tabs[f"/cards/{card}"]
    kanban.wait_holding(card)

    faults.cut()
    for tab in tabs.values():
        expect(tab.locator("main")).to_contain_text(OUTAGE, ignore_case=True)
    expect(page.locator("#attention .notice.red")).to_have_count(1)
    expect(running.locator("#why.amber")).to_be_visible()
    newcomer = kanban.add()
    expect(page.locator("#column-ready")).to_contain_text(newcomer)
    expect(page.locator("#column-running")).to_contain_text(card)
    with signed_in(kanban, url) as client:
        assert OUTAGE in client.get(f"/cards/{newcomer}").text
        assert 'kanban_lane_ready{lane="sh"} 0' in client.get("/metrics").text
        assert client.get("/healthz").status_code == 200

    faults.is_down = False
    for tab in tabs.values():
        expect(tab.locator("main")).not_to_contain_text(OUTAGE, ignore_case=True)
    kanban.release(card)
    expect(page.locator("#column-done .tile")).to_have_count(2)
    expect(running.locator("#log")).to_have_text("before after")
    assert kanban.outcomes(card) == kanban.outcomes(newcomer) == ["completed"]


@contextmanager
def nginx(folder, port, upstream):
    """Run the manual's configuration, with this test's addresses and certificate."""
    [server] = examples("dashboard.md", "nginx")
    server = server.replace("listen 443", f"listen 127.0.0.1:{port}").replace("http://127.0.0.1:8080", upstream)
    server = re.sub(r"/etc/ssl/[^;]+", str(make_certificate(folder)), server)
    places = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {places}"
    (folder / "nginx.conf").write_text(f"{settings}\n{server}}}")
    program = subprocess.check_output([ROOT / "scripts" / "find-nginx"], text=True, stdin=subprocess.DEVNULL).strip()

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_for(is_listening)
            yield
        finally:
            process.kill()


def test_the_dashboard_works_over_tls_behind_nginx(page, operator, port, tmp_path):
    operator.configure(idle={"runtime": "pull"})
    public = f"https://{PUBLIC_NAME}:{port}"
    dispatcher, url = listen(operator, "--public-url", public)
    with nginx(tmp_path, port, url):
        sign_in(page, operator)
        page.get_by_role("link", name="New card").click()
        page.get_by_label("Title").fill("Through the proxy")
        page.get_by_label("Task").fill("Past the 1 MB that nginx allows by default.")
        page.get_by_label("Task").evaluate("task => { task.hidden = true; task.value += ' '.repeat(2 ** 20) }")
        press(page, "Create card")
        page.wait_for_url(f"{public}/cards/*")
        card = page.url.rpartition("/")[2]

        attachments.add(operator.board, card, "notes.txt", b"kept", "worker")
        with page.expect_download() as download:
            page.get_by_role("link", name="notes.txt").click()
        assert download.value.path().read_bytes() == b"kept"

        other = page.context.new_page()
        other.goto(f"https://127.0.0.1:{port}/sign-in#any")
        expect(other.locator("#toast.error")).to_contain_text("--public-url")

        operator.kill(dispatcher)
        expect(page.locator("#offline")).to_be_visible()
        page.get_by_label("Comment").fill("kept meanwhile")
        press(page, "Comment")
        expect(page.locator("#toast.error")).to_contain_text("502")
        expect(page.get_by_label("Comment")).to_have_value("kept meanwhile")
