"""Whether a lane's cards can take effect outside a sandbox before a person has seen them."""

from collections.abc import Collection

from kanban_docker.board.submissions import HUMAN
from kanban_docker.lanes.model import Config, Lane


def unguarded(config: Config, name: str, trusted: Collection[str] = ()) -> str | None:
    """Say how they can, if so: by the lane itself, or by one that its workers may give cards to."""
    reached = [name]
    for each in reached:
        if each in trusted:
            continue
        lane = config.lanes.get(each)
        if danger := _danger(lane) if lane else "is not in lanes.toml, and so may run on the host":
            return f"lane '{name}' " + (danger if each == name else f"can pass cards to '{each}', which {danger}")
        if lane and not (lane.role == "orchestrator" and HUMAN in lane.reviewer):
            reached += [other for other in config.assignable_by(lane) if other not in reached]
    return None


def _danger(lane: Lane) -> str | None:
    if lane.kind.on_host:
        return "runs on the host"
    if lane.auto_pr:  # Its draft is pushed before any review.
        return "pushes work that no person has reviewed"
    return "lands work that no person has reviewed" if lane.auto_land and HUMAN not in lane.reviewer else None
