"""Fills a Swarm node's shared volume: our programs, and a Python to run them in an image that has none."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

SHARED = "/kanban/shared"
BUNDLE = "/kanban/bundle.zip"
_PYTHON = f"{SHARED}/python"
LOADER = f"{_PYTHON}/ld.so"
JOB_COMMAND = [
    *(LOADER, "--library-path", f"{_PYTHON}/lib", f"{_PYTHON}/bin/python3", "-ISX", "utf8", "-c"),
    f"import sys; sys.path.append('{SHARED}'); from guest.job import main; main()",
]


def install() -> None:
    """The loader comes last: a job cannot start without it, and running jobs keep the files that they have."""
    if os.path.exists(LOADER):
        return
    library = sysconfig.get_path("stdlib")
    copy = f"{_PYTHON}/lib/{os.path.basename(library)}"
    unused = shutil.ignore_patterns("test", "config-*", "*-packages", "sitecustomize*", "lib2to3", "pydoc_data")
    shutil.copytree(library, copy, ignore=unused, dirs_exist_ok=True)
    os.makedirs(f"{_PYTHON}/bin", exist_ok=True)
    shutil.copy(sys.executable, f"{_PYTHON}/bin/python3")
    binaries = [sys.executable, *glob.glob(f"{library}/lib-dynload/*.so")]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    for path in set(re.findall(r"=> (/\S+)", listing)):
        shutil.copy(path, f"{_PYTHON}/lib")
    with zipfile.ZipFile(BUNDLE) as bundle:
        bundle.extractall(SHARED)
    os.chmod(f"{SHARED}/bin/kanban", 0o755)
    # Nothing can cache bytecode later, and compiling would be most of a job's start.
    warm_up = f"import sys; sys.path.append('{SHARED}'); import guest.job"
    subprocess.run([f"{_PYTHON}/bin/python3", "-ISc", warm_up], check=True)
    shutil.copy(re.findall(r"^\s+(/\S+) \(", listing, re.MULTILINE)[0], f"{LOADER}.new")
    os.rename(f"{LOADER}.new", LOADER)
