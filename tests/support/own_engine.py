import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

SCRIPT = Path(__file__).parents[2] / "scripts" / "with-bridged-engine"


class OwnEngine:
    def __init__(self, folder):
        self._folder = folder
        self.url = f"unix://{folder}/docker.sock"

    def signal(self, number):
        os.kill(pid := int((self._folder / "pid").read_text()), number)
        return pid

    def restart(self):
        pid = self.signal(signal.SIGTERM)
        subprocess.run(["tail", f"--pid={pid}", "--sleep-interval=0.05", "-f", "/dev/null"], check=True)
        subprocess.run([self._folder / "start"], check=True)


@contextmanager
def bridged_engine():
    """A real engine with ordinary networking, which nothing else uses. DOCKER_HOST names it meanwhile."""
    command = [SCRIPT, "sh", "-c", 'echo "$ENGINE_FOLDER"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        folder = holder.stdout.readline().strip()
        assert folder, "the engine did not start"
        own = OwnEngine(Path(folder))
        with mock.patch.dict(os.environ, DOCKER_HOST=own.url):
            yield own
