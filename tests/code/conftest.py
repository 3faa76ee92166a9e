import os
import sys

import pytest

from tests.support.repos import Repo

GH = """#!%s
import json, pathlib, sys
folder, (_, verb, *words) = pathlib.Path(__file__).parent, sys.argv[1:]
with open(folder / "calls", "a") as calls:
    print(json.dumps([verb, words, sys.stdin.read()]), file=calls)
url, opened = "https://example.com/shop/pull/7", folder / "opened"
if verb == "list":
    print(json.dumps([{"url": url, "isCrossRepository": False}] * opened.exists()))
elif verb == "create":
    opened.touch()
    print(url)
elif verb == "view":
    print((folder / "view").read_text())
"""


class StandInGh:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "gh").write_text(GH % sys.executable)
        (folder / "gh").chmod(0o755)
        (folder / "view").write_text('{"state": "OPEN"}')

    def add_origin(self, repo):
        origin = Repo(self.folder / "origin.git")
        repo.git("clone", "-q", "--bare", ".", origin.path)
        repo.git("remote", "add", "origin", origin.path)
        return origin


@pytest.fixture
def gh(operator, tmp_path):
    """GitHub cannot be reached from a test, so `gh` is a stand-in."""
    stand_in = StandInGh(tmp_path / "tools")
    operator.env["PATH"] = f"{stand_in.folder}{os.pathsep}{operator.env['PATH']}"
    return stand_in
