import io
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban_docker.guest import archive
from kanban_docker.guest.node_cache import NodeCache
from tests.unit.test_archive import US, read, write

names = st.sampled_from("ab")
folders = st.dictionaries(names, st.recursive(st.binary(max_size=1) | names, lambda tree: st.dictionaries(names, tree)))


def over(top, beneath):
    if not (isinstance(top, dict) and isinstance(beneath, dict)):
        return top
    return beneath | {name: over(tree, beneath.get(name)) for name, tree in top.items()}


@given(folders, folders)
def test_a_parcel_is_unpacked_as_an_overlay_would_show_it(top, beneath):
    with tempfile.TemporaryDirectory() as root:
        write(workspace := Path(root, "workspace"), top)
        write(layer := Path(root, "layer"), beneath)
        archive.pack(parcel := io.BytesIO(), [archive.Part(str(path), path.name) for path in layer.iterdir()])
        list(archive.unpack_beneath(io.BytesIO(parcel.getvalue()), str(workspace), US))
        assert read(workspace) == over(top, beneath)


def use(cache, name, fetched):
    with cache.open(name, lambda file: (fetched.append(name), file.write(name.encode()))) as parcel:
        return parcel.read().decode()


def test_jobs_that_start_together_fetch_a_parcel_once(tmp_path):
    cache, fetched = NodeCache(str(tmp_path)), []
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: use(cache, "one", fetched), range(8))) == {"one"}
    assert fetched == ["one"]


def test_the_parcels_used_longest_ago_make_room(tmp_path):
    cache = NodeCache(str(tmp_path), most_bytes=6)
    for age, name in enumerate(["two", "one"], 1):
        use(cache, name, [])
        os.utime(tmp_path / name, (100 - age,) * 2)
    use(cache, "one", [])
    use(cache, "six", [])
    assert sorted(os.listdir(tmp_path)) == ["one", "six"]
    assert use(cache, "too large", []) == "too large"
    assert os.listdir(tmp_path) == []


def test_half_a_parcel_is_not_kept(tmp_path):
    def fail(file):
        file.write(b"half")
        raise OSError("no space")

    with pytest.raises(OSError, match="no space"):
        NodeCache(str(tmp_path)).open("one", fail)
    assert os.listdir(tmp_path) == []
