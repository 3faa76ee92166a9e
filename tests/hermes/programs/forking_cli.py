"""Runs each command that it is sent in a fresh child. This process never opens a board."""

import importlib
import json
import os
import sys
import tempfile

from kanban_docker.cli.main import VERBS, main


def run(home, words):
    """Return the reply in the parent. The child exits by the same path as the real command."""
    importlib.import_module(f"kanban_docker.cli.{VERBS.get(words[0], VERBS['list'])[1]}")
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        if not (pid := os.fork()):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            sys.argv = ["kanban-docker", "--home", home, *words]
            sys.exit(main())
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read()


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(sys.argv[1], json.loads(line)[1])), flush=True)
