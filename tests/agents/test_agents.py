"""The four real programs, in their images, against a scripted model."""

import json
import socket
import subprocess
import time

import pytest

import kanban_docker
from kanban_docker.board import claims
from tests.support.campaign import each_agent, only_long
from tests.support.model_server import Say, Shell, Status, Tool
from tests.support.operator import HOLD, SH
from tests.support.repos import steps
from tests.support.waiting import wait_for

COMPLETE = Tool("kanban_complete", {"summary": "all done"})


@pytest.fixture
def one_day():
    """Tokens are counted by the day in UTC, so let a near midnight pass first."""
    wait_for(lambda: time.time() % 86400 < 86400 - 180, timeout=190)


@each_agent()
@pytest.mark.usefixtures("one_day")
@pytest.mark.timeout(func_only=True)
def test_an_agent_edits_a_repository_and_finishes_without_ever_holding_the_key(kanban, model, repo, agent):
    kanban.configure(coder=model.lane(agent, repo=str(repo.path), instructions="Prefer short names."))
    snoop = (
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(find /kanban $HOME /tmp -type f -size -2000k) > dump.tmp 2>&1"
    )
    work = f"echo two >> app.txt; git commit -qam 'Add two'; {snoop}; {HOLD}"
    model.script("ADD-TWO", Shell(work), Tool("kanban_comment", {"body": "halfway"}), Shell("rm go holding"), COMPLETE)
    card = kanban.add("Please ADD-TWO to app.txt", "coder")
    kanban.serve()
    kanban.wait_holding(card)
    inspected = json.dumps([kanban.engine.api.inspect_container(found["Id"]) for found in kanban.containers()])
    kanban.release(card)
    kanban.wait_status(card, "done")

    assert repo.git("log", "--format=%an %s", f"main..kanban/{card}") == "coder Add two"
    assert kanban.whole(card).comments[0][:2] == ("coder", "halfway")
    assert {request.key for request in model.requests} == {model.key}
    assert "Prefer short names." in model.requests[0].prompt
    assert "KANBAN_TOKEN" in (kanban.workspace(card) / "dump.tmp").read_text(errors="replace")
    assert model.key not in inspected + kanban.said()
    assert "ADD-TWO" not in inspected
    assert subprocess.run(["grep", "-rlD", "skip", model.key, kanban.home], capture_output=True).stdout == b""

    [run] = kanban.json("runs", card)
    assert run["tokens"]["total"] == kanban.json("stats")["tokens"]["coder"]["today"] == 120 * len(model.requests)
    assert (run["commit"], run["limits"]["seconds"], run["hosts_refused"]) == (repo.tip(f"kanban/{card}"), 3600, [])
    assert f"image   {run['image_id'][7:19]}" in kanban.run("show", card).stdout
    log = kanban.run("log", card).stdout
    assert "echo two >> app.txt" in log
    assert '"type":' not in log


def test_one_agent_writes_and_another_reviews_with_a_round_of_changes(kanban, model, repo):
    coder = model.lane("claude-code", repo=str(repo.path), check="grep -q t app.txt", reviewer="critic")
    kanban.configure(coder=coder, critic=model.lane("codex"))
    model.script("SPELL", Shell("echo twoo >> app.txt"), COMPLETE, role="worker")
    model.script("SPELL", Shell("sed -i s/twoo/two/ app.txt"), COMPLETE, role="worker")
    model.script(
        "SPELL",
        Shell("cat $KANBAN_DIFF"),
        Tool("kanban_line_comment", {"place": "app.txt:2", "body": "this one"}),
        Tool("kanban_request_changes", {"reason": "one o too many"}),
        role="reviewer",
    )
    model.script("SPELL", Tool("kanban_approve", {}), role="reviewer")
    card = kanban.add("SPELL the next number", "coder")
    kanban.drain()
    kanban.run("land", card)

    assert steps(kanban, card) == [
        *("work completed", "check passed", "review changes_requested"),
        *("work completed", "check passed", "review approved"),
    ]
    assert (repo.path / "app.txt").read_text() == "one\ntwo\n"
    assert any("+twoo" in "".join(request.results) for request in model.requests if request.role == "reviewer")
    assert any("one o too many" in request.prompt for request in model.requests if request.role == "worker")
    assert any("app.txt:2" in request.prompt for request in model.requests if request.role == "worker")


@pytest.mark.parametrize("agent", ["claude-code", only_long("opencode"), only_long("hermes")])
def test_the_other_agents_can_review_too(kanban, model, repo, agent):
    kanban.configure(coder=repo.lane(reviewer="critic"), critic=model.lane(agent))
    model.script("", Tool("kanban_approve", {}))
    card = kanban.add("touch new", "coder")
    kanban.drain()

    assert steps(kanban, card) == ["work completed", "review approved"]
    assert not model.requests[0].offered("kanban_complete")


@each_agent()
def test_an_orchestrator_fans_out_cards_and_has_no_tools_to_do_the_work(kanban, model, agent):
    kanban.configure(planner=model.lane(agent, role="orchestrator", may_assign=["sh"]), sh=SH)
    parts = [Tool("kanban_create", {"title": f"part {n}", "assignee": "sh", "body": f"echo {n}"}) for n in (1, 2)]
    model.script("GOAL", Tool("kanban_list"), *parts, COMPLETE)
    kanban.add("The GOAL", "planner")
    kanban.drain()

    assert [(card["assignee"], card["status"]) for card in kanban.json("list")] == [("planner", "done")] + [
        ("sh", "done")
    ] * 2
    working_tools = {
        "Bash",
        "Edit",
        "Write",
        "bash",
        "edit",
        "write",
        "exec_command",
        "apply_patch",
        "terminal",
        "write_file",
        "patch",
    }
    assert not working_tools & set(model.requests[0].tools)


@each_agent("codex")
def test_a_refused_key_pauses_the_lane_and_charges_no_card(kanban, model, agent):
    kanban.configure(coder=model.lane(agent, max_running=1))
    model.script("", Status(401))
    first, second = kanban.add("x", "coder"), kanban.add("x", "coder")
    kanban.drain()

    assert (kanban.outcomes(first), kanban.outcomes(second), len(model.requests)) == (["rate_limited"], [], 1)
    for card in (first, second):
        assert (kanban.card(card).status, kanban.card(card).consecutive_failures) == ("ready", 0)
        assert "refused the key in MODEL_KEY (401)" in kanban.run("why", card).stdout


def test_a_rate_limit_holds_the_whole_lane_for_as_long_as_the_provider_says(kanban, model):
    kanban.configure(coder=model.lane("claude-code", max_running=1))
    model.script("", Status(429, retry_after=3600))
    first, second = kanban.add("x", "coder"), kanban.add("x", "coder")
    kanban.serve()
    wait_for(lambda: kanban.outcomes(first) == ["rate_limited"], lambda: kanban.describe(first))

    assert "try again in 1h (429)" in kanban.wait_why(second, "lane_problem")["cause"]
    assert (kanban.card(first).consecutive_failures, kanban.outcomes(second), len(model.requests)) == (0, [], 1)


def test_a_lane_goes_on_after_its_rate_limit(kanban, model):
    kanban.configure({"failure_limit": 1}, coder=model.lane("codex"))
    model.script("", Status(429, retry_after=1, times=3), COMPLETE)
    card = kanban.add("x", "coder")
    kanban.drain()

    assert kanban.outcomes(card) == ["completed"]


def test_a_dead_model_server_pauses_the_lane_and_charges_no_card(kanban, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lane = model.lane("codex", model_url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        kanban.configure({"deferral_limit": 1, "model_retry_time": "100ms", "retry_delay": "1h"}, coder=lane)
        card = kanban.add("x", "coder")
        kanban.serve()
        wait_for(lambda: kanban.outcomes(card) == ["rate_limited"], lambda: kanban.describe(card), 150)

    assert (kanban.card(card).status, kanban.card(card).consecutive_failures) == ("ready", 0)
    assert "its model's provider is not answering" in kanban.run("why", card).stdout


@each_agent("claude-code")
def test_prose_alone_is_a_crash_and_the_next_run_is_told(kanban, model, agent):
    kanban.configure(coder=model.lane(agent))
    model.script("ESSAY", Shell("touch draft"), Say("I believe that it is finished."))
    model.script("ESSAY", Shell("cp draft final"), COMPLETE)
    card = kanban.add("Write the ESSAY", "coder")
    kanban.drain()

    assert kanban.outcomes(card) == ["crashed", "completed"]
    assert "I believe that it is finished." in model.requests[-1].prompt
    assert "touch draft" in json.dumps(model.requests[-1].turns)
    assert (kanban.workspace(card) / "final").exists()


@pytest.mark.usefixtures("one_day")
@pytest.mark.timeout(func_only=True)
def test_token_budgets_stop_a_card_and_a_lane(kanban, model):
    kanban.configure(coder=model.lane("codex", token_budget=200, daily_token_budget=300, max_running=1))
    model.script("", *[Shell("true")] * 5, COMPLETE)
    first, second = kanban.add("x", "coder"), kanban.add("x", "coder")
    kanban.drain()

    assert "it has used 240 tokens, and its token_budget is 200" in kanban.json("why", first)["cause"]
    assert "has used 360 tokens today" in kanban.json("why", second)["cause"]
    assert [kanban.card(card).status for card in (first, second)] == ["blocked", "ready"]


def test_an_agent_outlives_a_restart_of_the_dispatcher(kanban, model):
    kanban.configure(coder=model.lane("claude-code"))
    model.script("", Shell(HOLD + "touch resumed"), COMPLETE)
    card = kanban.add("x", "coder")
    server = kanban.serve()
    kanban.wait_holding(card)
    kanban.kill(server)
    kanban.release(card)
    wait_for((kanban.workspace(card) / "resumed").exists)
    kanban.drain()

    assert (kanban.outcomes(card), kanban.containers()) == (["completed"], [])


def test_an_agent_lane_needs_its_key_and_serve(kanban, model):
    kanban.run("lanes", "add", "coder", "--agent", "claude-code")
    for name in ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"):
        kanban.env.pop(name, None)
    card = kanban.add("x", "coder")

    assert f"only `kanban-docker --home {kanban.home} serve` runs" in kanban.refused("dispatch")
    kanban.drain()
    assert "has no ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN" in kanban.run("why", card).stdout
    kanban.env["ANTHROPIC_API_KEY"] = "\u201cmade-up\u201d"
    kanban.drain()
    assert "curly quote" in kanban.run("why", card).stdout
    assert claims.active(kanban.board) == kanban.runs(card) == []


def test_a_subscription_token_goes_upstream_as_a_bearer(kanban, model):
    kanban.configure(coder={"agent": "claude-code", "model_url": model.url})
    kanban.env.pop("ANTHROPIC_API_KEY", None)
    kanban.env["CLAUDE_CODE_OAUTH_TOKEN"] = model.key
    model.script("", COMPLETE)
    card = kanban.add("x", "coder")
    kanban.drain()

    headers = model.requests[0].headers
    assert (kanban.card(card).status, headers["authorization"]) == ("done", f"Bearer {model.key}")
    assert "oauth" in headers["anthropic-beta"]


def test_hermes_gets_a_profiles_instructions_and_skills_but_not_its_keys(kanban, model):
    profile = kanban.home / "profiles" / "scholar"
    (profile / "skills" / "citing").mkdir(parents=True)
    (profile / "SOUL.md").write_text("You always cite your sources.")
    (profile / "skills" / "citing" / "SKILL.md").write_text("---\nname: citing\ndescription: cite\n---\nUse footnotes.")
    for name in (".env", "config.yaml", "auth.json"):
        (profile / name).write_text("key: made-up-profile-key")
    kanban.configure(writer=model.lane("hermes", profile="scholar"))
    model.script("", Shell("cat $(find /kanban/in $HOME -type f) > dump"), COMPLETE)
    card = kanban.add("x", "writer", skills=["citing"])
    kanban.drain()

    told = json.dumps(model.requests[0].body)
    assert "You always cite your sources." in told
    assert "Use footnotes." in told
    assert b"made-up-profile-key" not in (kanban.workspace(card) / "dump").read_bytes()


def test_an_agent_is_added_to_a_lanes_own_image_on_first_use(kanban, model):
    (kanban.home / "tools").mkdir()
    (kanban.home / "tools" / "Dockerfile").write_text(
        f"FROM kanban-docker-worker:{kanban_docker.__version__}\nRUN echo ours > /marker\nUSER 1234\n"
    )
    for tag in (tag for image in kanban.engine.images.list("kanban-docker-tools") for tag in image.tags):
        kanban.env["KANBAN_TOOLS_IMAGE"] = tag  # Made by scripts/make-agent-images where no registry answers.
    kanban.env["KANBAN_BUILD_NETWORK"] = "host"
    kanban.configure(coder=model.lane("claude-code", build="tools"))
    model.script("", Shell("cp /marker ."), COMPLETE)
    card = kanban.add("x", "coder")
    kanban.drain()

    assert (kanban.workspace(card) / "marker").read_text() == "ours\n", kanban.describe(card)
    kanban.engine.api.remove_image(kanban.runs(card)[0].image_id, force=True)
