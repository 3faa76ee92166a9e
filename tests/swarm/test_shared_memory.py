from tests.support.swarm import SWARM_SH


def test_a_jobs_shared_memory_is_large_and_writable(kanban, swarm):
    kanban.configure(sh=SWARM_SH)
    card = kanban.add("touch /dev/shm/a; df -k /dev/shm | tail -n 1")
    kanban.drain()

    assert kanban.runs(card)[0].summary.split()[1] == str(2**20), kanban.describe(card)
