"""What a card's commits change."""

from contextlib import suppress
from typing import IO, Literal

from kanban_docker.workspaces.git.repository import MergeConflict, Repository

Form = Literal["patch", "stat", "binary"]  # The last is a patch that carries binary files too.
# The operator's config must neither run a program on a worker's files nor change the format.
_DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--find-renames")


def starting_point(source: Repository, start: str, base: str, head: str) -> str:
    """What to compare `head` with: where the card began, plus whatever it has merged in from its base."""
    shared = source.shared(f"refs/heads/{base}", head)
    if not shared or source.contains(start, shared) or shared == head:
        return start
    if not source.contains(shared, start):
        with suppress(MergeConflict):
            return source.merged_tree(start, shared)
    return shared


def files(source: Repository, since: str, head: str) -> list[str]:
    listing = source.run(*_DIFF, "--no-renames", "--name-only", "-z", since, head).stdout
    return listing.decode(errors="replace").split("\0")[:-1]


def write_patch(source: Repository, since: str, head: str, target: IO[bytes], *, form: Form = "patch") -> None:
    source.run(*_DIFF, f"--{form}", since, head, stdout=target)
