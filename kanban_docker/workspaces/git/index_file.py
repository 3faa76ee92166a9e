"""Reads and amends git's index file, whose layout is given in gitformat-index(5)."""

import hashlib
import os
import struct
from pathlib import Path

_HEADER = struct.Struct(">4sLL")  # Signature, version, count
_STATUS = struct.Struct(">10L")  # Of an entry: ctime and mtime in two parts each, device, inode, mode, uid, gid, size
_FLAGS_SIZE = 2
_WORD = 2**32


def count(index: Path) -> int:
    """How many entries an index has."""
    with open(index, "rb") as file:
        return int(_HEADER.unpack(file.read(_HEADER.size))[2])


def note_new_owner(index: Path, root: Path, object_format: str) -> None:
    """Record in an index that its files have been given away. Nothing else may have touched them since the checkout.

    Git's own way, `update-index --refresh`, reads every file again, which takes half as long as the checkout did.
    """
    id_size, folder = hashlib.new(object_format).digest_size, bytes(root) + b"/"
    content = bytearray(index.read_bytes()[:-id_size])
    _, version, entries = _HEADER.unpack_from(content)
    if version != 2:  # The default. With another, git reads the files.
        return
    start = _HEADER.size
    for _ in range(entries):
        name_start = start + _STATUS.size + id_size + _FLAGS_SIZE
        name_end = content.index(0, name_start)
        _, _, *kept, _, _, size = _STATUS.unpack_from(content, start)
        status = os.lstat(folder + bytes(content[name_start:name_end]))
        seconds, nanoseconds = divmod(status.st_ctime_ns, 10**9)
        _STATUS.pack_into(content, start, seconds % _WORD, nanoseconds, *kept, status.st_uid, status.st_gid, size)
        start += (name_end - start) // 8 * 8 + 8  # A name is padded with one to eight zeros.
    index.write_bytes(content + hashlib.new(object_format, content).digest())
