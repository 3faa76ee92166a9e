"""`lanes test`."""

import signal
import subprocess
import tomllib

import pytest

from tests.support.index import Index
from tests.support.operator import SH, SH_IMAGE
from tests.support.repos import Repo
from tests.support.terminal import Terminal
from tests.support.waiting import wait_for


def setup_hosts(kanban):
    return tomllib.loads((kanban.home / "lanes.toml").read_text())["lanes"]["coder"].get("setup_hosts")


def fetch(index, *options):
    return f"curl -fsS {' '.join(options)} http://{index.address}/shout >> fetched"


def leftovers(kanban):
    """The containers and folders of throwaway boards in this home."""
    mounts = (mount for found in kanban.engine.api.containers(all=True) for mount in found["Mounts"])
    sources = [mount["Source"] for mount in mounts if mount.get("Source", "").startswith(str(kanban.home))]
    return [*sources, *kanban.paths.state.glob("kanban-docker-*")]


def test_it_runs_setup_services_and_the_check_on_the_base_and_leaves_nothing(kanban, repo):
    repo.git("switch", "-qc", "other")
    repo.commit({"app.txt": "not the base\n"})
    web = {"image": SH_IMAGE, "port": 8080, "command": "httpd -f -p 8080 -h /etc"}
    check = "cat app.txt made; curl -fsS localhost:8080/hosts | grep -c worker"
    lane = repo.lane(base="main", setup="echo set up | tee made", check=check, services={"web": web}, reviewer="human")
    kanban.configure(coder=lane)
    refs = repo.git("for-each-ref")
    printed = kanban.run("lanes", "test", "Coder").stdout

    assert "one\nset up\n1\n" in printed
    assert (repo.git("for-each-ref"), kanban.json("list"), leftovers(kanban)) == (refs, [], [])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"setup": "echo no such package; exit 9"}, "setup exited with status 9: no such package"),
        ({"check": "echo 2 tests failed; exit 3"}, "the check exited with status 3: 2 tests failed"),
        ({"services": {"db": {"image": SH_IMAGE, "port": 5432, "command": "echo no disk; exit 4"}}}, "no disk"),
        ({"image": "Not-An-Image"}, "Not-An-Image"),
        ({"base": "trunk"}, "trunk"),
        ({"workdir": "web"}, "no folder web"),
        ({"secrets": ["NOT_EXPORTED"]}, "NOT_EXPORTED"),
    ],
)
def test_the_part_that_fails_is_the_cause_of_status_1(kanban, repo, keys, cause):
    kanban.configure(coder=repo.lane(**{"image": SH_IMAGE, "check": "true", **keys}))

    assert cause in kanban.run("lanes", "test", "coder", status=1).stderr.splitlines()[-1]
    assert leftovers(kanban) == []


def test_a_lane_that_is_unknown_or_starts_no_workers_is_refused(operator):
    operator.configure(coder=SH, far={"runtime": "pull"})

    assert "coder" in operator.refused("lanes", "test", "codr")
    assert "nothing to test" in operator.refused("lanes", "test", "far")


def test_refused_hosts_are_listed_and_only_allow_adds_them(kanban, repo):
    with Index() as first, Index() as second:
        kanban.configure(coder=repo.lane(setup=f"{fetch(first)}; {fetch(second)}", check="test -s fetched"))
        kanban.write_lanes("# Mine\n" + (kanban.home / "lanes.toml").read_text())
        said = kanban.run("lanes", "test", "coder", status=1).stderr
        assert f"{first.address}, {second.address}" in said
        assert (setup_hosts(kanban), first.paths, second.paths) == (None, [], [])

        kanban.run("lanes", "test", "coder", "--allow")

    assert (setup_hosts(kanban), first.paths) == ([first.address, second.address], ["/shout"])
    assert (kanban.home / "lanes.toml").read_text().startswith("# Mine\n")


def test_allow_opens_nothing_for_the_check(kanban, repo):
    with Index() as index:
        kanban.configure(coder=repo.lane(check=fetch(index), allow_hosts=[]))
        before = (kanban.home / "lanes.toml").read_text()
        said = kanban.run("lanes", "test", "coder", "--allow", status=1).stderr

    assert f"allow_hosts lacks: {index.address}" in said
    assert (index.paths, (kanban.home / "lanes.toml").read_text()) == ([], before)


def test_a_terminal_is_asked_and_a_setup_that_tired_of_waiting_runs_again(kanban, repo):
    with Index() as unwanted, Index() as wanted, Index() as told:
        setup = f"{fetch(unwanted)}; {fetch(wanted, '--max-time 2')} || {{ {fetch(told)}; exit 1; }}"
        kanban.configure(coder=repo.lane(setup=setup, setup_hosts=[told.address]))
        with Terminal(kanban, "lanes", "test", "coder") as terminal:
            terminal.expect(f"{unwanted.address}. Add it")
            terminal.type("n")
            terminal.expect(f"{wanted.address}. Add it")
            wait_for(lambda: told.paths, terminal.screen)
            terminal.type("y")
            screen = terminal.finish()

    assert (terminal.process.returncode, screen.count("Add it to setup_hosts?")) == (0, 2), screen
    assert (setup_hosts(kanban), unwanted.paths) == ([told.address, wanted.address], [])


@pytest.mark.parametrize(("part", "ending"), [("setup", signal.SIGTERM), ("check", signal.SIGINT)])
def test_output_is_live_and_an_interrupt_clears_up(kanban, repo, part, ending):
    kanban.configure(coder=repo.lane(image=SH_IMAGE, **{part: "echo under way; sleep 600"}))
    process = kanban.start("lanes", "test", "coder", stdout=subprocess.PIPE, text=True)
    assert "under way\n" in process.stdout
    process.send_signal(ending)

    assert (process.wait(60), leftovers(kanban)) == (130, [])


def test_the_built_in_image_runs_a_makefile_and_a_virtual_environment(kanban, tmp_path):
    files = {
        "Makefile": "test:\n\tpython -m unittest\n",
        "requirements.txt": "--index-url {url}/simple\n--trusted-host {address}\npricing==1.0\n",
        "tests.py": "import unittest, pricing\nclass T(unittest.TestCase):\n  def test(self): assert pricing.total([1])\n",
    }
    with Index() as index:
        files["requirements.txt"] = files["requirements.txt"].format(
            url=f"http://{index.address}", address=index.address
        )
        repo = Repo(tmp_path / "shop", files)
        kanban.run("lanes", "add", "coder", "--repo", repo.path, "--detect")

        assert "Ran 1 test" in kanban.run("lanes", "test", "coder", "--allow").stdout
