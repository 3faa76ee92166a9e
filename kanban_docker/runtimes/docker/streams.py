"""Takes the engine's output streams apart, many lines at a time. The SDK takes one, which is far slower."""

from collections.abc import Iterable, Iterator

_FRAME_HEADER = 8


def without_chunking(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The body of a chunked HTTP reply. Raises EOFError if it is cut short."""
    pending = b""
    for block in blocks:
        pending += block
        at, parts = 0, list[bytes]()
        while (line_end := pending.find(b"\r\n", at)) != -1:
            size = int(pending[at:line_end].partition(b";")[0], 16)
            if size == 0:
                yield b"".join(parts)
                return
            end = line_end + 2 + size
            if end + 2 > len(pending):
                break
            parts.append(pending[line_end + 2 : end])
            at = end + 2
        pending = pending[at:]
        yield b"".join(parts)
    raise EOFError("the reply was cut short")


def without_frames(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Stdout and stderr as one stream."""
    pending = b""
    for block in blocks:
        pending += block
        at, parts = 0, list[bytes]()
        while (end := at + _FRAME_HEADER + int.from_bytes(pending[at + 4 : at + _FRAME_HEADER])) <= len(pending):
            parts.append(pending[at + _FRAME_HEADER : end])
            at = end
        pending = pending[at:]
        if parts:
            yield b"".join(parts)
