import os
import subprocess
from pathlib import Path

import pytest

from tests.support.clones import Card, store_of


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """The operator's home folder, with no git settings in it yet."""
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def new_git(monkeypatch):
    """Puts first on PATH a git that knows reftable."""
    found = subprocess.check_output([Path(__file__).parents[2] / "scripts" / "find-git"], text=True)
    monkeypatch.setenv("PATH", f"{Path(found.strip()).parent}:{os.environ['PATH']}")


@pytest.fixture
def card(repo, tmp_path, user_home):
    """A card on `repo`, whose clone is not made yet."""
    return Card(store_of(repo, tmp_path))
