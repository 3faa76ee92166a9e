"""What lanes do on one machine, done on two."""

import json
import os

import pytest

from kanban_docker.runtimes.docker import images
from tests.support import rounds
from tests.support.index import Index
from tests.support.model_server import ModelServer, Shell, Tool
from tests.support.operator import HOLD, SH_IMAGE
from tests.support.repos import APPROVE, steps
from tests.support.swarm import ON_MANAGER, ON_NODE, ON_SWARM, SWARM_PY, SWARM_SH, nodes_of
from tests.support.waiting import wait_for

REGISTRY = "192.0.2.1:5000"


@pytest.mark.long
def test_forty_cards_spread_over_both_nodes_and_leave_nothing_behind(kanban, swarm):
    kanban.configure(sh=SWARM_SH)
    made = [kanban.add(f"echo {number} > number; echo card {number}") for number in range(40)]
    kanban.drain()

    assert [(kanban.outcomes(card), kanban.log(card)) for card in made] == [
        (["completed"], f"card {number}\n") for number in range(40)
    ]
    assert [int((kanban.workspace(card) / "number").read_text()) for card in made] == list(range(40))
    assert {node for card in made for node in nodes_of(kanban, card)} == {swarm.manager_id, swarm.node_id}
    swarm.wait_until_clean(kanban)


def test_code_is_written_on_one_node_reviewed_on_the_other_and_landed(kanban, swarm, repo):
    setup = "mkdir -p deps $HOME/.local/bin; echo 1.0 > deps/version; ln -s $PWD/deps/version $HOME/version"
    coder = repo.lane(**ON_SWARM, **ON_NODE, setup=setup, check="grep -q two app.txt", reviewer="critic")
    critic = {**ON_SWARM, **ON_MANAGER, "command": f"grep -q '^+two' $KANBAN_DIFF && git log -2 && {APPROVE}"}
    kanban.configure(coder=coder, critic=critic)
    work = "cat ~/version >> app.txt; git commit -qam Version; echo two >> app.txt; echo notes > notes.tmp\n"
    card = kanban.add(work + "kanban complete --summary done --artifact notes.tmp", "coder")
    kanban.drain()
    repo.commit({"other.txt": "meanwhile\n"})
    kanban.run("land", card)

    assert steps(kanban, card) == ["work completed", "check passed", "review approved", "land passed"], kanban.log(card)
    assert nodes_of(kanban, card) == [swarm.node_id, swarm.node_id, swarm.manager_id, swarm.node_id]
    assert (repo.path / "app.txt").read_text() == "one\n1.0\ntwo\n"
    assert repo.files("main") == [".gitignore", "app.txt", "other.txt"]
    assert [attachment.filename for attachment in kanban.whole(card).attachments] == ["notes.tmp"]


def test_the_sandbox_is_as_tight_as_the_local_one_and_the_spec_holds_no_secret(kanban, swarm):
    kanban.env["DEPLOY_TOKEN"] = "made-up-deploy-token"
    kanban.configure(sh={**SWARM_SH, **ON_NODE, "secrets": ["DEPLOY_TOKEN"], "cpus": 0.5})
    card = kanban.add(
        """echo $KANBAN_TOKEN > token; whoami; grep -E '^(Cap(Prm|Eff|Bnd|Amb)|NoNewPrivs)' /proc/self/status
        sed 1d /proc/net/route; grep -v ' lo$' /proc/net/ipv6_route || true
        for place in / /etc /kanban /kanban/in /kanban/shared /workspaces; do ! touch $place/x 2>/dev/null || echo $place; done
        for secret in /run/secrets/job /proc/1/environ /kanban/spool/log; do ! cat $secret 2>/dev/null; done
        ! kill -9 1 2>/dev/null || echo killed; ! ifconfig eth0 up 2>/dev/null || echo networked
        for place in /tmp $HOME .; do cp /bin/busybox $place/true; $place/true; done
        """
        + HOLD
    )
    kanban.serve()
    kanban.wait_holding(card)
    [service] = swarm.manager.api.services({"label": f"kanban-docker.task={card}"})
    [(engine, container)] = swarm.jobs(kanban, card)
    inspected = engine.api.inspect_container(container["Id"])
    token = (kanban.live_workspace(card) / "token").read_text().strip()
    kanban.release(card)
    kanban.wait_status(card, "done")

    none = "0" * 16
    assert (
        kanban.log(card)
        == f"worker\nCapPrm:\t{none}\nCapEff:\t{none}\nCapBnd:\t{none}\nCapAmb:\t{none}\nNoNewPrivs:\t1\n"
    )
    for secret in (token, "made-up-deploy-token"):
        assert secret not in json.dumps([service, inspected])
    assert str(kanban.home) not in json.dumps(inspected)
    task = service["Spec"]["TaskTemplate"]
    assert task["RestartPolicy"]["Condition"] == "none"
    assert task["Resources"]["Reservations"] == {"MemoryBytes": 128 * 2**20, "NanoCPUs": 5 * 10**8}
    assert 0 < inspected["HostConfig"]["PidsLimit"] < 1100


def test_an_images_own_libraries_are_loaded_into_its_worker_only(kanban, swarm):
    made = swarm.manager.api.create_container(
        SH_IMAGE, ["sh", "-c", "mkdir -p /etc; echo /hook.so > /etc/ld.so.preload"]
    )
    swarm.manager.api.start(made)
    swarm.manager.api.wait(made)
    swarm.manager.api.commit(made, "hooked", changes="ENV LD_PRELOAD=/other.so")
    swarm.manager.api.remove_container(made)
    kanban.configure(sh={**SWARM_SH, **ON_MANAGER, "image": "hooked"})
    card = kanban.add(f"echo $LD_PRELOAD\n{HOLD}")
    kanban.serve()
    kanban.wait_holding(card)
    [(engine, container)] = swarm.jobs(kanban, card)
    said_by_first_process = engine.api.logs(container["Id"])  # The loader complains of each that it cannot find.
    kanban.release(card)
    kanban.wait_status(card, "done")

    assert (said_by_first_process, kanban.log(card)) == (b"", "/other.so\n")


def test_what_crosses_between_the_nodes_is_encrypted(kanban, swarm):
    kanban.configure(sh={**SWARM_SH, **ON_NODE})
    card = kanban.add("yes PLAIN-TO-SEE | head -n 50000 | tee words")
    with swarm.captured() as traffic:
        kanban.drain()

    assert kanban.log(card).count("PLAIN-TO-SEE") == 50000
    assert len(traffic) > 1_000_000
    assert b"PLAIN-TO-SEE" not in traffic


def test_a_workspace_comes_back_whole_and_its_links_are_never_followed(kanban, tmp_path):
    kanban.configure(sh=SWARM_SH)
    (victim := tmp_path / "victim").write_text("untouched")
    first = f"ln -s {victim} link; ln -s / root; mkfifo pipe; mkdir -p 'a b/é'; echo x > 'a b/é/run'; chmod 4755 'a b/é/run'; exit 1"
    card = kanban.add(f"if [ -L link ]; then ls -l 'a b/é/run'; ! cat link; else {first}; fi")
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"]
    assert "-rwxr-xr-x" in kanban.log(card)
    assert sorted(os.listdir(kanban.workspace(card))) == ["a b", "link", "root"]
    assert (os.readlink(kanban.workspace(card) / "link"), victim.read_text()) == (str(victim), "untouched")


def test_cards_that_cannot_work_there_say_why(kanban, tmp_path):
    lanes = {
        "sh": SWARM_SH,
        "typo": {**SWARM_SH, "command": ["no-such-program"]},
        "small": {**SWARM_PY, "memory": "32m"},
    }
    kanban.configure({"failure_limit": 1}, **lanes)
    (tmp_path / "folder").mkdir()
    in_folder = kanban.json("create", "x", "--assignee", "sh", "--workspace", f"dir:{tmp_path}/folder")["id"]
    huge = kanban.add('truncate -s 5G sparse; echo \'{"outcome": "complete"}\' > $KANBAN_RESULT')
    typo, greedy = kanban.add(lane="typo"), kanban.add("python3 -c 'b\"x\" * 2**30'", "small")
    kanban.drain()

    causes = [kanban.json("why", card)["cause"] for card in (in_folder, huge, typo, greedy)]
    expected = ["nodes do not share", "over the limit of 4 GiB", "status 127", "memory limit"]
    assert [words for words, cause in zip(expected, causes, strict=True) if words not in cause] == [], causes


def test_a_job_with_no_node_shows_swarms_reason_and_runs_once_there_is_one(kanban, swarm):
    kanban.configure(sh={**SWARM_SH, "constraints": ["node.labels.disk == ssd"]})
    card, dropped = kanban.add(), kanban.add()
    kanban.serve()
    assert "scheduling constraints not satisfied" in kanban.wait_why(card, "unplaced")["cause"]
    kanban.wait_why(dropped, "unplaced")
    kanban.run("archive", dropped)
    wait_for(lambda: str(kanban.runs(dropped)[0].id) not in swarm.objects(kanban))

    node = swarm.manager.nodes.get(swarm.node_id)
    node.update({**node.attrs["Spec"], "Labels": {"disk": "ssd"}})
    kanban.wait_status(card, "done")
    assert (kanban.outcomes(card), nodes_of(kanban, card)) == (["completed"], [swarm.node_id])


def test_the_allow_list_holds(kanban):
    with Index() as allowed, Index() as other:
        kanban.configure({"failure_limit": 1}, py={**SWARM_PY, **ON_NODE, "allow_hosts": [allowed.address]})
        fetch = "no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; u.urlopen(\"http://{}/shout\")'"
        fine, refused = (kanban.add(fetch.format(index.address), "py") for index in (allowed, other))
        kanban.drain()

    assert [
        (run.outcome, run.hosts_reached, run.hosts_refused) for card in (fine, refused) for run in kanban.runs(card)
    ] == [
        ("completed", [allowed.address], []),
        ("crashed", [], [other.address]),
    ]
    assert other.paths == []


def test_an_agent_reaches_its_model_through_the_links_and_never_holds_the_key(kanban, swarm, engine):
    swarm.load(images.shipped("claude-code").tag, engine)
    with ModelServer() as model:
        kanban.env["MODEL_KEY"] = model.key = "made-up-model-key-0123456789abcdef"
        agent = {"agent": "claude-code", "model_url": model.url, "model_key": "MODEL_KEY"}
        kanban.configure(coder={"runtime": "swarm", **ON_MANAGER, **agent})
        model.script("", Shell("env > seen"), Tool("kanban_complete", {"summary": "all done"}))
        card = kanban.add("Look around", "coder")
        kanban.drain()

    [run] = kanban.json("runs", card)
    assert (run["summary"], run["tokens"]["total"]) == ("all done", 120 * len(model.requests)), kanban.describe(card)
    assert model.key not in (kanban.workspace(card) / "seen").read_text()


@pytest.mark.long
def test_an_agent_is_steered_and_resumed(kanban, swarm, engine, repo):
    swarm.load(images.shipped("claude-code").tag, engine)
    with ModelServer() as model:
        kanban.env["MODEL_KEY"] = "made-up-model-key"
        agent = {"agent": "claude-code", "model_url": model.url, "model_key": "MODEL_KEY"}
        rounds.steer_and_resume(kanban, model, repo, {"runtime": "swarm", **ON_MANAGER, **agent})


@pytest.mark.long
def test_an_image_that_only_the_manager_has_reaches_a_node_through_the_registry(kanban, swarm, engine):
    swarm.manager.api.commit(made := swarm.manager.api.create_container(SH_IMAGE, "true")["Id"], "only-here")
    swarm.manager.api.remove_container(made)
    kanban.configure({"deferral_limit": 1}, sh={**SWARM_SH, **ON_NODE, "image": "only-here"})
    card = kanban.add()
    kanban.drain()
    assert "KANBAN_SWARM_REGISTRY" in kanban.json("why", card)["cause"]

    swarm.load("kanban-docker-test-registry", engine)
    settings = "version: 0.1\nstorage: {filesystem: {rootdirectory: /tmp}}\nhttp: {addr: '0.0.0.0:5000'}"
    serve = ["-c", f'echo "{settings}" > /settings.yml; exec registry serve /settings.yml']
    registry = swarm.manager.containers.run(
        "kanban-docker-test-registry", serve, entrypoint="sh", network_mode="host", detach=True
    )
    wait_for(lambda: b"listening" in registry.logs())
    kanban.env["KANBAN_SWARM_REGISTRY"] = REGISTRY
    kanban.run("unblock", card)
    kanban.drain()
    registry.remove(force=True)

    run = kanban.runs(card)[-1]
    assert run.outcome == "completed"
    assert swarm.node.api.inspect_image(run.image_id)["RepoDigests"][0].startswith(REGISTRY)


def test_doctor_proves_each_node(kanban, swarm):
    kanban.configure(sh=SWARM_SH)
    found = [check for check in kanban.json("doctor") if check["name"].startswith("node ")]

    assert [check["result"] for check in found] == ["ok", "ok"]
    for node in (swarm.manager_id, swarm.node_id):
        assert any(node[:12] in check["detail"] and "no capabilities" in check["detail"] for check in found)


def test_a_job_reads_only_its_base_and_its_own_work(kanban, repo):
    repo.commit({"amended.txt": "HIDDEN by an amend\n"})
    (repo.path / "amended.txt").write_text("SHOWN by the base\n")
    repo.git("commit", "-qa", "--amend", "--no-edit")
    repo.git("checkout", "-qb", "side")
    repo.commit({"side.txt": "HIDDEN on another branch\n"})
    repo.git("checkout", "-q", "main")
    (repo.path / "app.txt").write_text("HIDDEN in a stash\n")
    repo.git("stash")
    read = "git cat-file --batch-all-objects --batch | grep -a -e ^SHOWN -e ^HIDDEN | sort"
    kanban.configure(coder=repo.lane(**ON_SWARM, **ON_NODE, check=read), other=repo.lane(**ON_SWARM))
    other = kanban.add("echo HIDDEN in another card > other.txt", "other")
    kanban.drain()
    card = kanban.add(f"{read}; echo SHOWN by its own work > own.txt", "coder")
    kanban.drain()

    assert repo.show(f"kanban/{other}", "other.txt") == "HIDDEN in another card"
    assert steps(kanban, card) == ["work completed", "check passed"], kanban.describe(card)
    seen = [line for line in kanban.log(card).splitlines() if line.startswith(("SHOWN", "HIDDEN"))]
    assert seen == ["SHOWN by the base", "SHOWN by its own work", "SHOWN by the base"]  # The worker, then its check
