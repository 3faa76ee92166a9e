"""Engines in a virtual machine. The engine is the real one; namespaces give the dispatcher another view of the home."""

import shlex

import pytest

from kanban_docker.lanes.settings import Machine
from kanban_docker.runtimes.registry import Runtimes


def elsewhere(kanban, *commands, then=""):
    """Run the CLI as on another machine than the engine's, after these commands."""
    script = "; ".join(["echo laptop > /proc/sys/kernel/hostname", *commands, f'exec {then} "$@"'])
    kanban.prefix = ["unshare", "--uts", "--mount", "sh", "-ec", script, "sh"]
    kanban.configure()


def doctor(kanban):
    checks = kanban.json("doctor", status=None)
    return {(check["name"], check["result"]) for check in checks}, "\n".join(check["detail"] for check in checks)


@pytest.mark.parametrize("passes_sockets", [True, False])
def test_the_volume_is_used_only_if_sockets_do_not_cross(kanban, tmp_path, passes_sockets):
    for name in ("lower", "work"):
        (tmp_path / name).mkdir()
    # Files that are written through an overlay reach the folder under it, but a socket answers only on top.
    layers = f"lowerdir={tmp_path}/lower,workdir={tmp_path}/work,upperdir={kanban.home}"
    overlay = shlex.join(["mount", "-t", "overlay", "-o", layers, "none", str(kanban.home)])
    elsewhere(kanban, *([] if passes_sockets else [overlay]))
    results, details = doctor(kanban)

    assert {("mounts", "ok"), ("socket", "ok"), ("sandbox", "ok")} <= results, details
    assert ("named volume" in details) != passes_sockets


def test_a_home_that_the_engine_does_not_see_is_named(kanban):
    elsewhere(kanban, shlex.join(["mount", "-t", "tmpfs", "none", str(kanban.home)]))
    results, details = doctor(kanban)

    assert ("engine", "failed") in results
    assert f"does not see {kanban.home}" in details


def test_an_engine_that_shows_our_files_as_roots_holds_the_lane_and_charges_no_card(kanban):
    elsewhere(kanban, then="unshare --map-user=1234 --map-group=1234")
    card = kanban.add()
    kanban.drain()

    assert kanban.outcomes(card) == []
    assert "shows your files as root's" in kanban.json("why", card)["cause"]


def test_the_engines_size_is_known_before_a_pass_fills_its_slots(kanban, engine):
    runtimes, info = Runtimes(kanban.board), engine.info()
    runtimes.docker.list_workers()

    assert runtimes.engine_machine() == Machine(info["NCPU"], info["MemTotal"])
    runtimes.close()
