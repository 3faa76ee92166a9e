"""Setup and workers trust the authorities that the dispatcher does."""

from tests.support.loopback import make_certificate, web_server
from tests.support.operator import SCRIPT
from tests.support.repos import steps
from tests.support.shop import IMAGE


def test_each_usual_client_trusts_the_bundle_and_its_private_key_stays_out(kanban, repo, tmp_path):
    certificate = make_certificate(tmp_path)
    with web_server(certificate) as server:
        curl = f"curl -fsS {server.url}/curl"
        others = [
            f"""python3 -c 'import urllib.request as u; u.urlopen("{server.url}/python")'""",
            f"""node -e 'require("https").get("{server.url}/node", reply => reply.resume())'""",
            f"{{ git ls-remote {server.url}/git; pip download --retries 0 -i {server.url}/pip x; true; }}",
            "! grep -r PRIVATE.KEY /kanban/in/*.pem",
        ]
        hosts = dict.fromkeys(("setup_hosts", "allow_hosts"), [server.address])  # noqa: RUF024
        kanban.configure(coder=repo.lane(image=IMAGE, setup=" && ".join([curl, *others]), check=curl, **hosts))
        kanban.env["SSL_CERT_FILE"] = str(certificate)
        card = kanban.add(f"{curl} > app.txt", "coder")
        kanban.drain()

    assert steps(kanban, card) == ["work completed", "check passed"], kanban.describe(card)
    assert {request.path.split("/")[1] for request in server.requests} == {"curl", "python", "node", "git", "pip"}


def test_a_server_that_the_dispatcher_does_not_trust_is_still_refused(kanban, tmp_path):
    with web_server(make_certificate(tmp_path)) as server:
        kanban.configure(py={**SCRIPT, "allow_hosts": [server.address]})
        card = kanban.add(f"curl -s {server.url} || echo $?", "py")
        kanban.drain()

    assert (kanban.runs(card)[0].summary, server.requests) == ("60", [])
