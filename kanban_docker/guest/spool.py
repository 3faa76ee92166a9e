"""Bounds a worker's output while it waits for the dispatcher, on a node or on the host."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

TAIL_BYTES = 64 * 1024


def keep_ends(chunks: Iterable[bytes], limit: int, tail_size: int = 2 * TAIL_BYTES) -> Iterator[bytes]:
    """Pass on the first `limit` bytes as they come, and the last ones at the end, with a note of any gap between."""
    room, tail, excess = limit, b"", 0
    for chunk in chunks:
        if room:
            yield chunk[:room]
        rest = chunk[room:]
        room, tail, excess = max(room - len(chunk), 0), (tail + rest)[-tail_size:], excess + len(rest)
    if excess > len(tail):
        tail = tail.partition(b"\n")[2]  # Half a line could hold half a secret, which would not be masked.
        yield f"\n[kanban-docker: {excess - len(tail):,} bytes of output were left out here]\n".encode()
    yield tail
