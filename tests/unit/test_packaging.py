"""What an installation gets, which an editable checkout cannot show."""

import compileall
import email
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import kanban_docker
from kanban_docker.runtimes.docker.build_folder import BuildFolder

ROOT = Path(__file__).parents[2]


def build(source, target, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder / target]
    subprocess.run(command, cwd=source, check=True)
    return next((folder / target).iterdir())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked. It is built from the source archive, so that must be complete too."""
    folder = tmp_path_factory.mktemp("dist")
    with tarfile.open(build(ROOT, "sdist", folder)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder / "source")
    with zipfile.ZipFile(build(next((folder / "source").iterdir()), "wheel", folder)) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files_in(folder):
    # Other tests may be writing bytecode, which has another suffix until it is whole.
    found = (path for path in folder.rglob("*") if path.parent.name != "__pycache__")
    return {str(path.relative_to(folder)) for path in found if path.is_file()}


def test_the_wheel_has_every_file_of_the_package_and_the_images(site):
    carried = files_in(site / "kanban_docker")

    assert carried == files_in(ROOT / "kanban_docker") | {f"images/{name}" for name in files_in(ROOT / "images")}
    assert carried >= {"py.typed", "board/schema.sql", "guest/save.sh", "images/worker/Dockerfile"}
    assert any(name.startswith("server/dashboard/") and name.endswith(".html") for name in carried)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"kanban_docker"}


def test_the_wheel_works_away_from_the_checkout(site, tmp_path):
    def python(*words):
        env = {**os.environ, "PYTHONPATH": str(site), "KANBAN_HOME": str(tmp_path / "home")}
        return subprocess.check_output([sys.executable, "-B", *words], cwd=tmp_path, env=env, text=True).strip()

    find_image = "from kanban_docker.runtimes.docker.images import shipped; print(shipped('worker').folder)"
    assert python("-c", find_image) == str(site / "kanban_docker" / "images" / "worker")
    python("-m", "kanban_docker", "init")
    assert "script" in python("-m", "kanban_docker", "lanes")
    assert python("-m", "kanban_docker", "--version") == f"kanban-docker {kanban_docker.__version__}"


def test_an_installation_and_a_checkout_agree_on_the_built_in_images(site, tmp_path):
    installed = shutil.copytree(site / "kanban_docker" / "images" / "reviewer", tmp_path / "reviewer")
    assert compileall.compile_dir(installed, quiet=1)  # As pip does.

    assert BuildFolder(installed).fingerprint() == BuildFolder(ROOT / "images" / "reviewer").fingerprint()
    (installed / "review.py").chmod(0o755)  # An image keeps modes, so this is a change.
    assert BuildFolder(installed).fingerprint() != BuildFolder(ROOT / "images" / "reviewer").fingerprint()


def test_the_metadata_and_the_changelog_name_this_version(site):
    (info,) = site.glob("*.dist-info")
    newest = re.findall(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[0]

    assert email.message_from_bytes((info / "METADATA").read_bytes())["Version"] == newest == kanban_docker.__version__
    assert "kanban-docker = kanban_docker.cli.main:main" in (info / "entry_points.txt").read_text()
