"""Reports conflict markers, added secrets, deleted tests and huge files in a card's diff.

It requests changes for what is plainly wrong, hands deleted tests to a person, and otherwise approves.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

HUGE = int(os.environ.get("REVIEW_MAX_FILE_BYTES", 2**20))
SECRETS = {
    "a private key": r"-----BEGIN (?:[A-Z]+ )*PRIVATE KEY",
    "an AWS access key": r"\b(?:AKIA|ASIA)(?![A-Z0-9]*EXAMPLE)[A-Z0-9]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40})",
    "a GitLab token": r"\bglpat-[\w-]{20}",
    "a Slack token": r"\bxox[abprs]-[0-9]{6}[\w-]{10}",
    "a model provider's key": r"\bsk-(?:ant-|proj-|or-)[\w-]{20}|\bsk-[A-Za-z0-9]{32}",
    "a Google API key": r"\bAIza[\w-]{35}",
    "a Stripe key": r"\b[sr]k_live_\w{20}",
    "a package registry's token": r"\bnpm_[A-Za-z0-9]{36}|\bpypi-AgE[\w-]{40}",
}
TEST_FILE = re.compile(r"(^|/)(tests?|specs?|__tests__)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$|Tests?\.\w+$")
TEST_CASE = re.compile(r"\s*(?:async\s+)?(?:def|func|fn|void)\s+([tT]est\w*)|\s*(?:it|test)\(\s*[\"'`](.+?)[\"'`]")


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, check=True).stdout.decode(errors="replace")


def changed_lines(base: str) -> Iterator[tuple[str, str, int, str]]:
    """Sign, file, number and text. `--text`, because the work's own attributes could mark any file as binary."""
    path, number, in_hunk = "", 0, False
    patch = git("-c", "core.quotePath=false", "diff-tree", "-r", "-U0", "--text", "--find-renames", base, "HEAD")
    for line in patch.split("\n"):
        if line.startswith("diff --git "):
            in_hunk = False
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number, in_hunk = int(hunk[1]), True
        elif not in_hunk and line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null":
            path = line[4:].strip('"\t')[2:]
        elif in_hunk and line.startswith(("+", "-")):
            yield line[0], path, number, line[1:]
            number += line[0] == "+"


def review(base: str) -> tuple[list[str], list[str]]:
    """What must change, and what a person should weigh."""
    faults, tests = [], {"+": set(), "-": set()}
    for sign, path, number, text in changed_lines(base):
        if TEST_FILE.search(path) and (case := TEST_CASE.match(text)):
            tests[sign].add(case[1] or case[2])
        if sign == "+":
            if re.match(r"(<{7}|>{7})( |$)", text):
                faults.append(f"{path}:{number} has a conflict marker")
            faults += [f"{path}:{number} adds {kind}" for kind, pattern in SECRETS.items() if re.search(pattern, text)]
    doubts = [f"the test {name} was deleted" for name in sorted(tests["-"] - tests["+"])]

    def names(kinds: str) -> list[str]:
        options = ("-r", "-z", "--find-renames", "--name-only", f"--diff-filter={kinds}")
        return git("diff-tree", *options, base, "HEAD").split("\0")[:-1]

    doubts += [f"the test file {path} was deleted" for path in names("D") if TEST_FILE.search(path)]
    added = set(names("A"))
    for entry in git("ls-tree", "-r", "-z", "--long", "HEAD").split("\0")[:-1]:
        facts, _, path = entry.partition("\t")
        if path in added and (size := facts.split()[3]).isdigit() and int(size) > HUGE:
            faults.append(f"{path} is huge: {int(size):,} bytes")
    return faults, doubts


def verdict() -> dict[str, str]:
    if not (base := os.environ.get("KANBAN_BASE")):
        return {"outcome": "block", "reason": "This is not a code card, so there is no diff to look at."}
    faults, doubts = review(base)
    report = "\n".join((faults + doubts)[:100])
    if faults or doubts:
        return {"outcome": "request_changes" if faults else "block", "reason": report}
    return {"outcome": "approve", "reason": "No conflict markers, added secrets, deleted tests or huge files."}


if __name__ == "__main__":
    result = verdict()
    print(result["reason"])
    Path(os.environ["KANBAN_RESULT"]).write_text(json.dumps(result))
