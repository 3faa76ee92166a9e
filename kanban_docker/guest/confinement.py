"""What a Swarm service cannot ask of the engine, done from inside its container before the worker starts."""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import signal
import socket
import struct
from contextlib import suppress

_SET_INTERFACE_FLAGS = 0x8914
_DROP_FROM_BOUNDING_SET, _SET_NO_NEW_PRIVILEGES = 24, 38


def cut_network() -> None:
    """A service always gets a network. With its interfaces down, the routes go too."""
    with socket.socket() as handle:
        for _, name in socket.if_nameindex():
            if name != "lo":
                fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16s24x", name.encode()))


def bar_privileges() -> None:
    """For every process that this thread starts from now on. It keeps the capabilities that it has."""
    libc = ctypes.CDLL(None, use_errno=True)

    def prctl(option: int, value: int) -> None:
        if libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
            raise OSError(ctypes.get_errno(), "cannot give up privileges")

    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            prctl(_DROP_FROM_BOUNDING_SET, capability)
    prctl(_SET_NO_NEW_PRIVILEGES, 1)


def set_oom_preference(score: int) -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as setting:
        setting.write(str(score))


def ran_out_of_memory() -> bool:
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):  # cgroup v2, then v1
        with suppress(OSError), open(path) as counters:
            return re.search(r"^oom_kill [1-9]", counters.read(), re.MULTILINE) is not None
    return False


def kill_all_others() -> None:
    """As the container's first process. Afterwards nothing can change the workspace."""
    with suppress(ChildProcessError):
        while True:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            os.wait()
