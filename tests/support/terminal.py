import os
import pty
import select
import subprocess
from contextlib import suppress

from tests.support.waiting import wait_for


class Terminal:
    """The CLI on a pseudo-terminal."""

    def __init__(self, operator, *words, **variables):
        self._ours, theirs = pty.openpty()
        env = {**operator.env, "TERM": "xterm", "NO_COLOR": "", **variables}
        self.process = subprocess.Popen(operator.command(*words), stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        operator.processes.append(self.process)
        os.close(theirs)
        self._shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._ours)

    def screen(self):
        with suppress(OSError):  # The program has closed its end.
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 65536)):
                self._shown += data
        return self._shown.decode(errors="replace")

    def type(self, line):
        os.write(self._ours, f"{line}\n".encode())

    def expect(self, text):
        wait_for(lambda: text in self.screen(), self.screen)

    def finish(self):
        wait_for(lambda: (self.screen(), self.process.poll())[1] is not None, self.screen)
        return self.screen()
