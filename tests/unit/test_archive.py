import io
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.guest import archive

US = os.geteuid(), os.getegid()
names = st.text("ab é\n*", min_size=1, max_size=3) | st.just("long" * 50) | st.just(os.fsdecode(b"\xff"))
trees = st.recursive(st.binary(max_size=600) | names, lambda inner: st.dictionaries(names, inner, max_size=3))


def write(path, tree):
    if isinstance(tree, dict):
        path.mkdir()
        for name, inner in tree.items():
            write(path / name, inner)
    elif isinstance(tree, bytes):
        path.write_bytes(tree)
    else:
        path.symlink_to(tree)


def read(path):
    if path.is_symlink():
        return os.readlink(path)
    return {child.name: read(child) for child in path.iterdir()} if path.is_dir() else path.read_bytes()


def packed(source):
    archive.pack(content := io.BytesIO(), [archive.Part(str(source), "copy")])
    return io.BytesIO(content.getvalue())


@given(trees)
def test_any_tree_comes_through_unchanged(tree):
    with tempfile.TemporaryDirectory() as root:
        write(Path(root, "source"), tree)
        archive.unpack(packed(Path(root, "source")), root, US)
        assert read(Path(root, "copy")) == tree


paths = st.lists(st.sampled_from(["a", "b", "..", ".", "", "outside"]), min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from([tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])


@given(st.lists(st.tuples(paths, kinds, st.sampled_from(["../outside", "../outside/a", ".."])), max_size=5))
def test_no_archive_changes_anything_outside_or_leaves_a_setuid_file(members):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as made:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode, member.uid = kind, target, 0o6777, 1
            made.addfile(member, io.BytesIO())
    with tempfile.TemporaryDirectory() as root:
        write(top := Path(root, "top"), {"inside": {}, "outside": {"a": b"kept"}})
        before = (top / "outside").stat(), (top / "outside/a").stat()
        with suppress(archive.Unfit):
            archive.unpack(io.BytesIO(content.getvalue()), str(top / "inside"), US)

        assert ((top / "outside").stat(), (top / "outside/a").stat()) == before
        assert sorted(os.listdir(top)) == ["inside", "outside"]
        assert not any(
            os.lstat(f"{parent}/{name}").st_mode & 0o6000 for parent, _, files in os.walk(top) for name in files
        )


def test_a_file_cannot_be_put_through_a_link_that_came_before_it(tmp_path):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as made:
        link = tarfile.TarInfo("way")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        made.addfile(link)
        made.addfile(tarfile.TarInfo("way/planted"), io.BytesIO())
    (tmp_path / "inside").mkdir()

    with pytest.raises(archive.Unfit):
        archive.unpack(io.BytesIO(content.getvalue()), str(tmp_path / "inside"), US)
    assert os.listdir(tmp_path) == ["inside"]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 4000), ("MOST_ENTRIES", 3)])
def test_both_ends_keep_to_the_limits(tmp_path, monkeypatch, limit, value):
    write(tmp_path / "source", dict.fromkeys("abc", b"x" * 1000))
    content = packed(tmp_path / "source")
    monkeypatch.setattr(archive, limit, value)

    with pytest.raises(archive.Unfit, match="over the limit"):
        packed(tmp_path / "source")
    with pytest.raises(archive.Unfit, match="over the limit"):
        archive.unpack(content, str(tmp_path), US)
