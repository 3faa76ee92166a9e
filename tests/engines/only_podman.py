"""What differs on Podman. Run it as suite.py says."""

from tests.support.operator import SH


def test_a_path_that_it_would_misread_holds_the_lane_and_charges_no_card(kanban, tmp_path):
    (folder := tmp_path / "one,two").mkdir()
    kanban.configure(sh={**SH, "mounts": [f"{folder}:/data"]})
    card = kanban.add()
    kanban.drain()

    assert kanban.outcomes(card) == []
    assert f"cannot mount {folder}" in kanban.json("why", card)["cause"]
