import re

import pytest

from tests.support.manual import examples, follow, following, released_examples


@pytest.mark.parametrize("edition", [examples, released_examples])
def test_the_manuals_way_to_join_a_hermes_home(kanban, hermes, edition):
    (hermes.user_folder / ".hermes").symlink_to(hermes.home)
    kanban.env["HOME"] = str(hermes.user_folder)
    join, use = edition("hermes.md", "sh")
    create, read_log = (["env", *map("=".join, hermes.env.items()), "sh", "-ec", line] for line in use.splitlines())

    with following(kanban, join):
        card = re.search(r"t_\w{8}", follow(kanban, *create))[0]
        kanban.wait_status(card, "done")
    assert "hello" in follow(kanban, *(word.replace("log ID", f"log {card}") for word in read_log)).split()
