"""How many files and lines changes touch."""

from collections.abc import Collection
from typing import NamedTuple

from kanban_docker.workspaces.git import objects
from kanban_docker.workspaces.git.store import Change, Store

_COUNT = ("diff-tree", "--stdin", "--always", "-r", "--numstat", "--find-renames", "--no-ext-diff", "--no-textconv")


class Size(NamedTuple):
    files: int
    added: int
    removed: int


def measure(store: Store, changes: Collection[Change]) -> dict[Change, Size]:
    """The size of each change, in two git calls. One whose commits the store lacks is left out."""
    present = set(objects.resolve(store, [commit for change in changes for commit in change]))
    known = [change for change in changes if present.issuperset(change)]
    request = "".join(f"{change.end} {change.start}\n" for change in known).encode()
    sizes: list[Size] = []
    # Git quotes a path that holds a tab or a line break, so a line with no tab always starts the next change.
    for row in store.run(*_COUNT, stdin=request).stdout.splitlines():
        if b"\t" not in row:
            sizes.append(Size(0, 0, 0))
            continue
        added, removed = (int(count) if count.isdigit() else 0 for count in row.split(b"\t")[:2])  # "-" if binary
        sizes[-1] = Size(sizes[-1].files + 1, sizes[-1].added + added, sizes[-1].removed + removed)
    return dict(zip(known, sizes, strict=True))
