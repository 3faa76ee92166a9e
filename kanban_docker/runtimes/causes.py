"""Works out why a command failed, from its exit status and its last output. Pure."""

import re

from kanban_docker.agents.steps import ERROR_PREFIX
from kanban_docker.lanes.spec import RunSpec
from kanban_docker.plain_text import clean
from kanban_docker.units import format_size

_LINES_SEARCHED = 20
_LONGEST_QUOTE = 240
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
# An engine's statuses are Linux's, whatever this machine is.
_SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 4: "ILL", 6: "ABRT", 7: "BUS", 8: "FPE", 9: "KILL", 11: "SEGV", 13: "PIPE"}
_SIGNALS |= {14: "ALRM", 15: "TERM", 24: "XCPU", 25: "XFSZ"}

# What tools print after the cause: advice, summaries and stack frames.
_AFTERWORD = re.compile(
    r"""
      \W*$ | \[notice\] | (note|hint|help): | at\ .*:\d+ | Node\.js\ v\d | exit\ status\ \d+$ | \[end\ of\ output\]
    | make(\[\d+\])?:\ (\*\*\*\ \[|Leaving) | [\u00d7\u2570] | \[kanban-docker:
    | error:\ (subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure|failed-wheel-build)
    | (ERROR:\ )*(Failed\ building\ wheel|Failed\ to\ build|Could\ not\ build\ wheels|ResolutionImpossible)
    | (WARNING:\ You\ are\ using\ pip|You\ should\ consider\ upgrading)
    | npm\ (notice|(error|ERR!)(\ 404)?\s*($|A\ complete\ log|Note\ that|tarball,|/.*\.log$))
    """,
    re.VERBOSE,
)
_NO_SPACE = re.compile(r"no space left on device|ENOSPC", re.IGNORECASE)
_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_WANTS_ROOT = re.compile(
    r"(must|needs? to|has to|only) be (run as |run by )?root|are you root|(requires?|need) (root|superuser)"
    r"|\b(chown|chroot|setuid|setgid|setgroups|su|su-exec|gosu|switching to)\b.*not permitted"
    r"|^sudo: .*(root|privileges)"
    r"|(?<![\w/.])/root\b.*permission denied|permission denied.*(?<![\w/.])/root\b",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"error\b|exception\b|\b(ERR!|fatal|panic|failed|cannot|can't|could not|unable to|denied|refused|not found"
    r"|no such|not permitted)|^E: ",
    re.IGNORECASE,
)
_RUN_FOLDERS = re.compile(r"/(workspaces|kanban)/")
_SCRATCH = re.compile(r"(?<![\w/.])(/dev/shm|/tmp|/home/worker)\b")
_ABSOLUTE_PATH = re.compile(r"(?<![\w/.])/\w")


def telling_line(output: str) -> str:
    """The last line that reports trouble, or else the last that says anything."""
    lines = [line.strip() for line in clean(output).splitlines() if line.strip()]
    candidates = [line for line in lines if not _AFTERWORD.match(line)][-_LINES_SEARCHED:]
    for line in reversed(candidates):
        if any(pattern.search(line) for pattern in (_TROUBLE, _NO_SPACE, _READ_ONLY, _WANTS_ROOT)):
            return _shortened(line)
    return _shortened((candidates or lines or [""])[-1])


def of_exit(status: int, output: str, spec: RunSpec) -> str:
    """One line that starts "exited with status N", and goes on with the cause or the line that best tells it."""
    signal_name = _SIGNALS.get(status - 128)
    exited = f"exited with status {status}" + (f" (SIG{signal_name})" if signal_name else "")
    line = telling_line(output)
    if cause := _known_cause(status, signal_name, line, spec):
        return f"{exited}: {cause}" + (f" It said: {line}" if line else "")
    return f"{exited}: {line}" if line else exited


def of_agent_exit(status: int, steps: str, spec: RunSpec) -> str:
    """Like `of_exit`, for an agent. Only its last step counts, since it got past its earlier errors."""
    last = _shortened(clean(steps).strip().rpartition("\n")[2].strip())
    exited = f"exited with status {status}" if status else "exited with status 0 but gave no verdict"
    if status - 128 in _SIGNALS:
        return of_exit(status, "", spec)
    if last.startswith(ERROR_PREFIX):
        return f"{exited}, after this error: {last.removeprefix(ERROR_PREFIX)}"
    if status:
        return of_exit(status, last, spec)
    return f"{exited}. Its last words: {last}" if last else exited


def _known_cause(status: int, signal_name: str | None, line: str, spec: RunSpec) -> str | None:
    if status == _NOT_FOUND and re.search("not found|no such file", line, re.IGNORECASE):
        return f"a program that it needs is not {'in the image' if spec.in_container else 'on this machine'}."
    if status == _NOT_EXECUTABLE and re.search("denied|exec format|cannot execute|is a directory", line, re.IGNORECASE):
        return "a command cannot be executed. Check its mode, and the machine that it was built for."
    return _sandbox_cause(signal_name, line, spec) if spec.in_container else None


def _sandbox_cause(signal_name: str | None, line: str, spec: RunSpec) -> str | None:
    cure = "" if spec.kind.is_remote else " Raise the lane's tmp_size."
    if signal_name == "BUS":
        return f"most likely /dev/shm is full, at {format_size(spec.tmp_size)}.{cure}"
    if _NO_SPACE.search(line):
        place = _SCRATCH.search(line)
        if place and (place[1] == "/dev/shm" or not spec.kind.is_remote):
            return f"{place[1]} is full, at {format_size(spec.tmp_size)}.{cure}"
        if not spec.kind.is_remote and not _ABSOLUTE_PATH.search(line):
            return f"the disk is full, or /tmp, /dev/shm or $HOME has reached tmp_size, {format_size(spec.tmp_size)}."
        return "the disk is full."
    if _READ_ONLY.search(line):
        if _RUN_FOLDERS.search(line) or not _ABSOLUTE_PATH.search(line):
            return "it wrote to a folder that is read-only for this run."
        return "it wrote to a read-only part of its container. Have it write to its workspace, /tmp or $HOME."
    if _WANTS_ROOT.search(line):
        return "it works only as root, and workers never are. Do that step when the image is built."
    return None


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_QUOTE else f"{line[: _LONGEST_QUOTE - 1]}…"
