import signal

from tests.support.lanes import verdict
from tests.support.operator import HOLD
from tests.support.swarm import ON_NODE, SWARM_PY, SWARM_SH, nodes_of
from tests.support.waiting import wait_for

LINKS = {"hub", "link", "key", "bundle", "passwd", "group", "ld.so.preload"}


def test_a_lost_nodes_runs_are_retried_elsewhere_and_what_it_says_later_is_refused(kanban, swarm):
    kanban.configure({"failure_limit": 1, "stop_grace": "5m"}, py={**SWARM_PY, **ON_NODE})
    on_first_try = "echo $HERMES_KANBAN_RUN_ID >> runs; if [ $HERMES_KANBAN_RUN_ID -le 3 ]; then {} fi; kanban complete --summary retried"
    late = on_first_try.format(f"{HOLD} {verdict(summary='late')} exit;")
    early = on_first_try.format(f"kanban complete --summary 'its files never came'; {HOLD} exit;")
    made = [kanban.add(body, "py") for body in (late, late, early)]
    dispatcher = kanban.serve()
    for card in made:
        kanban.wait_holding(card)
    kanban.configure({"failure_limit": 1, "stop_grace": "5m"}, py=SWARM_PY)

    with swarm.node_cut_off():
        kanban.release(made[0])
        for card in made:
            kanban.wait_status(card, "done")
    wait_for(lambda: not swarm.jobs(kanban) and swarm.objects(kanban) == LINKS, lambda: swarm.objects(kanban))
    kanban.kill(dispatcher, signal.SIGTERM)
    swarm.wait_until_clean(kanban)

    for card in made:
        lost, retried = kanban.runs(card)
        assert (lost.outcome, retried.outcome, retried.summary) == ("reclaimed", "completed", "retried")
        assert "went down" in lost.error
        assert kanban.kinds(card).count("completed") == 1
        assert nodes_of(kanban, card) == [swarm.node_id, swarm.manager_id]
        assert (kanban.workspace(card) / "runs").read_text() == f"{retried.id}\n"


def test_jobs_are_adopted_after_the_dispatcher_is_killed_and_a_waiting_one_starts_once(kanban, swarm):
    kanban.configure(sh=SWARM_SH, picky={**SWARM_SH, "constraints": ["node.labels.open == yes"]})
    held, waiting = [kanban.add(f"echo started\n{HOLD}") for _ in range(4)], kanban.add("echo once", "picky")
    dispatcher = kanban.serve()
    for card in held:
        kanban.wait_holding(card)
    kanban.wait_why(waiting, "unplaced")
    before = {container["Id"] for _, container in swarm.jobs(kanban)}
    kanban.kill(dispatcher)
    node = swarm.manager.nodes.get(swarm.manager_id)
    node.update({**node.attrs["Spec"], "Labels": {"open": "yes"}})

    dispatcher = kanban.serve("--until-idle")
    kanban.wait_status(waiting, "done")
    assert before <= {container["Id"] for _, container in swarm.jobs(kanban)}
    for card in held:
        kanban.release(card)
    assert dispatcher.wait(60) == 0

    assert [(kanban.outcomes(card), kanban.log(card)) for card in held] == [(["completed"], "started\n")] * 4
    assert (kanban.outcomes(waiting), kanban.log(waiting)) == (["completed"], "once\n")
    swarm.wait_until_clean(kanban)


def test_a_job_that_is_killed_or_removed_from_outside_is_tried_again_free_of_charge(kanban, swarm):
    kanban.configure({"failure_limit": 1}, sh=SWARM_SH)
    killed, removed = made = [kanban.add(f"[ $HERMES_KANBAN_RUN_ID -gt 2 ] || {{ {HOLD} }}") for _ in range(2)]
    kanban.serve()
    for card in made:
        kanban.wait_holding(card)
    [(engine, container)] = swarm.jobs(kanban, killed)
    engine.api.kill(container["Id"])
    swarm.manager.api.remove_service(swarm.manager.api.services({"label": f"kanban-docker.task={removed}"})[0]["ID"])

    for card in made:
        kanban.wait_status(card, "done")
        assert kanban.outcomes(card) == ["reclaimed", "completed"]
