"""The first line of a failed run's error."""

import pytest

from kanban_docker.lanes.spec import RunSpec
from kanban_docker.runtimes import causes

BOXED, ON_HOST = RunSpec(tmp_size=2**24), RunSpec(runtime="process")
PIP = """\
Collecting leftpad==9
ERROR: No matching distribution found for leftpad==9

[notice] A new release of pip is available: 23.0 -> 25.0
[notice] To update, run: pip install --upgrade pip
"""
PIP_BUILD = """\
  error: subprocess-exited-with-error
      Error: pg_config executable not found.
      [end of output]
  note: This error originates from a subprocess, and is likely not a problem with pip.
error: metadata-generation-failed
\u00d7 Encountered error while generating package metadata.
\u2570\u2500> See above for output.
note: This is an issue with the package mentioned above, not pip.
hint: See above for details.
"""
NPM = "npm error code ETARGET\nnpm error No matching version for a@9.\nnpm error\nnpm error A complete log of this run"


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("", ""),
        ("one\ntwo\n\n-----\n", "two"),
        (PIP, "ERROR: No matching distribution found for leftpad==9"),
        (PIP_BUILD, "Error: pg_config executable not found."),
        (NPM, "npm error No matching version for a@9."),
        ("Traceback:\n  File 'a.py', line 1\nKeyError: 'x'\ncleaning up", "KeyError: 'x'"),
        ("TypeError: no\n    at main (/a.js:1:2)\n\nNode.js v22.1.0", "TypeError: no"),
        ("a.c:1: error: expected ';'\nmake: *** [Makefile:2: all] Error 1", "a.c:1: error: expected ';'"),
        ("\x1b[31mfatal: bad\x1b[0m", "fatal: bad"),
        ("error: long ago\n" + "fine\n" * 30, "fine"),
        ("hint: only this", "hint: only this"),
        ("x" * 1000, "x" * 239 + "…"),
    ],
)
def test_the_telling_line(output, line):
    assert causes.telling_line(output) == line


@pytest.mark.parametrize(
    ("status", "output", "spec", "expected"),
    [
        (127, "sh: 1: cargo: not found", BOXED, "is not in the image. It said: sh: 1: cargo: not found"),
        (127, "[Errno 2] No such file or directory: 'cargo'", ON_HOST, "is not on this machine"),
        (126, "sh: ./run: Permission denied", BOXED, "cannot be executed"),
        (139, "", BOXED, "status 139 (SIGSEGV)"),
        (135, "Bus error", BOXED, "/dev/shm is full, at 16 MiB"),
        (1, "dd: error writing '/dev/shm/a': No space left on device", BOXED, "/dev/shm is full, at 16 MiB"),
        (1, "cp: can't create '/tmp/a': No space left on device", BOXED, "/tmp is full, at 16 MiB"),
        (1, "cp: '/workspaces/t_1/tmp/a': No space left on device", BOXED, ": the disk is full. "),
        (1, "OSError: [Errno 28] No space left on device", BOXED, "the disk is full, or /tmp"),
        (1, "mkdir: can't create '/var/x': Read-only file system", BOXED, "read-only part of its container"),
        (1, "touch: /workspaces/t_1/a: Read-only file system", BOXED, "read-only for this run"),
        (1, "chown: /data: Operation not permitted", BOXED, "only as root"),
        (1, "This script must be run as root", BOXED, "only as root"),
        (2, "sh: can't open '/root/start.sh': Permission denied", BOXED, "only as root"),
    ],
)
def test_a_cause_that_can_be_known_is_named(status, output, spec, expected):
    assert expected in causes.of_exit(status, output, spec)


@pytest.mark.parametrize(
    ("status", "output", "spec"),
    [
        (127, "my own status", BOXED),
        (1, "grep: a.txt: Permission denied", BOXED),
        (1, "touch: /a: Read-only file system", ON_HOST),
        (1, "touch: /a: Read-only file system\nAssertionError: 1 != 2", BOXED),
    ],
)
def test_no_cause_is_made_up(status, output, spec):
    assert causes.of_exit(status, output, spec) == f"exited with status {status}: {output.splitlines()[-1]}"


@pytest.mark.parametrize(
    ("status", "steps", "ending"),
    [
        (1, "> Bash ls\nerror: API Error: 400 prompt is too long", "this error: API Error: 400 prompt is too long"),
        (0, "error: sh: rg: not found\nI won't help with that.", "no verdict. Its last words: I won't help with that."),
        (0, "", "exited with status 0 but gave no verdict"),
        (137, "error: exit 1: an earlier tool call", "exited with status 137 (SIGKILL)"),
    ],
)
def test_an_agent_is_judged_by_its_last_step(status, steps, ending):
    assert causes.of_agent_exit(status, steps, BOXED).endswith(ending)
