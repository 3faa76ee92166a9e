"""Hermes acts on every card of a board. These are the rules that keep it from harming ours."""

import json
import random
import time

import pytest

from kanban_docker.board import creation, lifecycle
from tests.support.hermes import PROFILE
from tests.support.operator import HOLD, SH
from tests.support.waiting import wait_for

HOUR = 3600


def result(**verdict):
    return f"echo '{json.dumps(verdict)}' > $KANBAN_RESULT\n"


def test_hermes_finds_no_process_to_check_and_no_claim_to_expire(kanban, hermes):
    kanban.configure({"claim_ttl": "1s"})
    kanban.serve()
    card = kanban.add(HOLD, max_runtime=600)
    kanban.wait_holding(card)
    wait_for(lambda: "claim_extended" in kanban.kinds(card))

    taken = hermes.ask("dispatch", seconds_later=HOUR // 2)

    assert (taken["reclaimed"], taken["crashed"], taken["timed_out"]) == (0, [], [])
    [[status, pid, expires]] = hermes.ask("sql", "SELECT status, worker_pid, claim_expires FROM tasks")
    assert (status, pid) == ("running", None)
    assert expires > time.time() + 23 * HOUR
    kanban.release(card)
    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["completed"]


def test_a_silent_container_is_kept_from_going_stale_but_only_while_we_serve(kanban, hermes):
    def five_hours_pass():
        hermes.ask("sql", "UPDATE task_runs SET started_at = started_at - ?", 5 * HOUR)
        hermes.ask("sql", "UPDATE tasks SET last_heartbeat_at = last_heartbeat_at - ?", 5 * HOUR)

    kanban.configure()
    card = kanban.add(HOLD)
    kanban.run("dispatch")
    first = kanban.wait_holding(card).handle
    five_hours_pass()
    server = kanban.serve()
    wait_for(lambda: hermes.ask("call", "get_task", card)["last_heartbeat_at"] > time.time() - HOUR)
    assert hermes.ask("dispatch")["stale"] == []

    kanban.kill(server)
    five_hours_pass()
    assert hermes.ask("dispatch")["stale"] == [card]
    kanban.serve()
    wait_for(lambda: len(kanban.runs(card)) == 2, kanban.said)
    assert first not in [container["Id"] for container in kanban.containers(running=True)]
    kanban.release(card)
    kanban.wait_status(card, "done")
    assert kanban.outcomes(card) == ["stale", "completed"]


def test_hermes_releases_no_card_that_we_blocked(kanban, hermes, ours):
    kanban.configure({"failure_limit": 1})
    gave_up, asked = kanban.add("exit 3"), kanban.add(result(outcome="block", reason="which?"))
    born_blocked, by_hand = ours.create("--initial-status", "blocked"), ours.create()
    ours.run("block", by_hand)
    kanban.drain()
    assert "gave_up" in kanban.kinds(gave_up)

    assert hermes.ask("dispatch")["promoted"] == 0
    states = {card["id"]: card["status"] for card in hermes.json("list")}
    assert states == dict.fromkeys([gave_up, asked, born_blocked, by_hand], "blocked")


@pytest.mark.parametrize("verb", ["unblock", "promote", "complete", "archive"])
def test_every_way_out_of_blocked_lifts_the_block_for_hermes(hermes, ours, verb):
    card = ours.create("--initial-status", "blocked")
    assert hermes.ask("call", "_has_sticky_block", card)
    ours.run(verb, card)
    assert not hermes.ask("call", "_has_sticky_block", card)


def test_a_card_in_backoff_is_ready_and_hermes_cannot_cut_the_wait_short(kanban, hermes):
    kanban.configure({"retry_delay": "1h"})
    card = kanban.add("exit 3")
    kanban.serve()
    wait_for(lambda: kanban.outcomes(card) == ["crashed"], kanban.said)

    assert hermes.ask("dispatch")["promoted"] == 0
    kanban.wait_status(hermes.create("--assignee", "sh", "--body", "true"), "done")
    assert (hermes.status(card), kanban.outcomes(card)) == ("ready", ["crashed"])


def test_a_worker_that_asks_again_and_again_never_lands_in_triage(kanban, hermes):
    kanban.configure()
    kanban.serve()
    card = kanban.add(result(outcome="block", reason="which?", kind="needs_input"))
    for _ in range(3):
        kanban.wait_status(card, "blocked")
        assert hermes.ask("call", "get_task", card)["block_recurrences"] == 0
        hermes.run("unblock", card)
    kanban.wait_status(card, "blocked")

    assert kanban.outcomes(card) == ["blocked"] * 4


def test_doctor_warns_of_the_settings_that_reach_our_cards(operator, hermes):
    def warnings():
        checks = operator.json("doctor", status=None)
        return " ".join(
            check["detail"] for check in checks if (check["name"], check["result"]) == ("hermes", "warning")
        )

    operator.env["DOCKER_HOST"] = f"unix://{hermes.user_folder}/absent.sock"  # Spares us the probe container.
    assert "auto_decompose" in warnings()
    (hermes.home / "config.yaml").write_text("kanban: {auto_decompose: false, max_in_progress: 1}")
    assert "auto_decompose" not in (said := warnings())
    assert "max_in_progress of 1" in said

    running, waiting = operator.add(), hermes.create("--assignee", PROFILE)
    operator.run("claim", running)
    assert hermes.json("dispatch", "--dry-run")["spawned"] == []
    operator.run("complete", running)
    assert [card["task_id"] for card in hermes.json("dispatch", "--dry-run")["spawned"]] == [waiting]


def test_no_generated_summary_makes_hermes_upload_a_host_file(board, hermes):
    secret = hermes.user_folder / "taxes.pdf"
    secret.write_text("private")
    paths = [str(secret), "~/taxes.pdf", f"/{secret}", f"/.{secret}", f"/..{secret}", "~/./taxes.pdf", "~//taxes.pdf"]
    around = [*" \t\r\n`'\"([<=,:;./\\~-_é→", "", "", "see ", "file://", "MEDIA:", "```\n", "C:", "x" * 380 + " "]
    chance = random.Random(1)
    summaries = [
        "".join(chance.choice(part) for _ in range(chance.randint(1, 3)) for part in (around, around, paths, around))
        for _ in range(400)
    ]
    with board.write():
        cards = [creation.create(board, creation.NewCard("a card")).id for _ in summaries]
        for card, summary in zip(cards, summaries, strict=True):
            lifecycle.complete(board, card, summary=summary)

    assert sum(map(bool, hermes.ask("files_named_in", summaries))) > 100, "unaltered, many would leak"
    payloads = hermes.ask("sql", "SELECT payload FROM task_events WHERE kind = 'completed' ORDER BY id")
    headlines = [json.loads(payload)["summary"] or "" for [payload] in payloads]
    found = hermes.ask("files_named_in", headlines)
    assert [summary for summary, files in zip(summaries, found, strict=True) if files] == []
    assert hermes.ask("sql", "SELECT summary FROM task_runs ORDER BY id") == [[summary] for summary in summaries]


def test_hermes_uploads_only_our_copy_of_a_workers_artifact(kanban, hermes):
    kanban.configure({"failure_limit": 1})
    secret = hermes.user_folder / "taxes.pdf"
    secret.write_text("private")
    words = {"outcome": "complete", "summary": f"See {secret}", "metadata": {"artifacts": [str(secret)]}}
    card = kanban.add("echo sums > report.pdf\n" + result(**words, artifacts=["report.pdf"]))
    outside = kanban.add(result(outcome="complete", artifacts=[str(secret)]))
    control = hermes.create()
    hermes.run("complete", control, "--summary", words["summary"])
    kanban.drain()

    assert hermes.ask("uploads", control) == [str(secret)]
    assert hermes.ask("uploads", card) == [str(kanban.paths.attachments / card / "report.pdf")]
    assert hermes.json("runs", card)[0]["summary"] == words["summary"]
    assert (hermes.status(outside), hermes.json("attachments", outside)) == ("blocked", [])


def test_a_host_folder_named_through_hermes_needs_the_operators_word(kanban, hermes, ours, tmp_path):
    allowed, private = tmp_path / "allowed", tmp_path / "private"
    for folder in (allowed, private):
        folder.mkdir()
        folder.chmod(0o777)
    (allowed / "link").symlink_to(private)
    kanban.configure({"workspace_roots": [str(allowed)]}, sh=SH)

    def card(side, folder, mark, *more):
        return side.create("--assignee", "sh", "--body", f"touch {mark}", "--workspace", f"dir:{folder}", *more)

    ways = (private, allowed / "link", allowed / ".." / "private")
    refused = [card(hermes, folder, "intruder", "--created-by", "user") for folder in ways]
    accepted = [card(hermes, allowed, "guest"), card(ours, private, "operator")]
    kanban.drain()

    assert [hermes.status(found) for found in refused + accepted] == ["blocked"] * 3 + ["done"] * 2
    assert "workspace_roots" in hermes.run("show", refused[0]).stdout
    assert [path.name for path in private.iterdir()] == ["operator"]
    assert (allowed / "guest").exists()
