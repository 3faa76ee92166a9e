"""Repositories of any size, and a setup that makes as many dependencies as are wanted."""

import subprocess

from tests.support.repos import Repo

_INSTALL = """
import os
for number in range({count}):
    os.makedirs(folder := f"{place}/package{{number // 30}}/lib{{number % 3}}", exist_ok=True)
    open(f"{{folder}}/file{{number}}.js", "w").write(f"exports.value = {{number}};\\n" * {lines})
"""


def source_name(number):
    return f"p{number % 20}/q{number % 400}/f{number}.py"


def project(path, files, *, lines=1):
    """A repository whose main has that many source files, checked out."""
    path.mkdir(parents=True)
    repo = Repo(path)
    repo.git("init", "-q", "-b", "main")
    contents = {".gitignore": "node_modules/\n", "app.txt": "one\n", "deps.lock": "1\n"}
    contents |= {source_name(number): f"value = 'of module {number}'\n" * lines for number in range(files)}
    stream = "commit refs/heads/main\ncommitter Operator <operator@example.com> 1000000000 +0000\ndata 1\nx\n"
    stream += "".join(f"M 100644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in contents.items())
    subprocess.run(["git", "-C", path, "fast-import", "--quiet"], input=stream.encode(), check=True)
    repo.git("reset", "-q", "--hard")
    return repo


def install(count, place="node_modules", *, lines=1):
    """A shell command that makes that many files of dependencies."""
    return f"python3 -c '{_INSTALL.format(count=count, place=place, lines=lines)}'"
