"""The parts that carry a worker's output, wherever its chunks are cut."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.guest import spool
from kanban_docker.runtimes.docker import streams


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@given(lines=st.lists(st.binary(max_size=40)), chunk=st.integers(1, 60), block=st.integers(1, 60))
def test_the_engines_reply_is_taken_apart_exactly(lines, chunk, block):
    framed = b"".join(b"\1\0\0\0" + len(line).to_bytes(4) + line for line in lines)
    reply = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in cut(framed, chunk))

    whole = streams.without_chunking(cut(reply + b"0\r\n\r\n", block))
    assert b"".join(streams.without_frames(whole)) == b"".join(lines)
    with pytest.raises(EOFError):
        list(streams.without_chunking(cut(reply, block)))


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_spool_notes_a_gap_only_if_there_is_one(size):
    def kept(data):
        return b"".join(spool.keep_ends(cut(data, size), 4, 6))

    assert kept(b"one\ntwo\nsi") == b"one\ntwo\nsi"
    assert kept(b"one\ntwo\nsix\n") == b"one\n\n[kanban-docker: 4 bytes of output were left out here]\nsix\n"
