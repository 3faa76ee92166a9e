"""`pr`: pull requests, through the operator's own `git push` and `gh`."""

import json
import shutil
import subprocess
from collections.abc import Callable
from typing import Any

from kanban_docker.board import cards, comments, deliveries, events, work
from kanban_docker.board.context import quoted
from kanban_docker.board.deliveries import Delivery
from kanban_docker.board.store import Board
from kanban_docker.board.work import Work
from kanban_docker.errors import Conflict, KanbanError
from kanban_docker.pipeline import code, flow, landing

_PATIENCE = 120
_QUOTED = 8000  # GitHub takes 65,536 characters in all.


def publish(board: Board, task_id: str, remote: str, *, draft: bool = False) -> Work:
    """Push the card's accepted commit, and open its pull request or bring that up to date."""
    if (commits := refresh(board, code.require(board, task_id))).landed:
        return commits
    delivery, _ = landing.require_accepted(board, commits, "publish")
    if commits.head == commits.start:
        raise Conflict(f"cannot publish {task_id}: it changed nothing.")
    listed = json.loads(
        _gh(commits, "list", f"--head={commits.branch}", "--state=open", "--json=url,isCrossRepository")
    )
    url = next((found["url"] for found in listed if not found["isCrossRepository"]), None)
    source = code.source_of(commits)
    if (source.common_dir / "lfs").is_dir() and shutil.which("git-lfs"):  # Its own hook is off, like all others.
        source.git("lfs", "push", "--", remote, commits.head)
    # We may replace what we pushed ourselves, and nothing else.
    ref = f"refs/heads/{commits.branch}"
    there = source.git("ls-remote", "--", remote, ref).partition("\t")[0]
    if there and there != commits.pushed and not source.contains(commits.head, there):
        raise Conflict(
            f"cannot publish {task_id}: {commits.branch} on {remote} has commits that are not the card's. "
            f"Merge them into your own {commits.branch}, approve that, and try again."
        )
    source.git("push", "--quiet", f"--force-with-lease={ref}:{there}", "--", remote, f"{commits.head}:{ref}")
    # If the last pull request is closed, it does not hold this commit.
    commits = work.amend(board, commits, pushed=commits.head, pr_url=commits.pr_url if url else None)
    text = (f"--title={cards.get(board, task_id).title_line[:250]}", "--body-file=-")
    body = _body(board, delivery)
    if url:
        _gh(commits, "edit", url, *text, stdin=body)
    else:
        branches = (f"--head={commits.branch}", f"--base={commits.base}")
        url = _gh(commits, "create", *branches, *text, *["--draft"] * draft, stdin=body).split()[-1]
    with board.write():
        if url != commits.pr_url:
            events.add(board, task_id, "pull_request", {"url": url})
            comments.add(board, task_id, flow.BOARD, f"Pull request: {url}")
        return work.amend(board, commits, pr_url=url)


def refresh(board: Board, commits: Work) -> Work:
    """A merged pull request counts as landed, unless the card has commits that were never pushed to it."""
    if commits.landed or not commits.pr_url or commits.pushed != commits.head:
        return commits
    found: dict[str, Any] = json.loads(_gh(commits, "view", commits.pr_url, "--json=state,mergeCommit"))
    if found["state"] == "MERGED":
        return landing.record(
            board, commits, (found["mergeCommit"] or {}).get("oid") or commits.head, url=commits.pr_url
        )
    return commits


def refresh_all(board: Board, warn: Callable[[str], None]) -> None:
    for commits in work.awaiting_landing(board):
        try:
            refresh(board, commits)
        except KanbanError as error:
            warn(f"cannot tell whether {commits.pr_url} was merged: {error}")


def _body(board: Board, delivery: Delivery) -> str:
    """Workers' words are fenced, so that they cannot mention people, close tickets or pass for an approval."""
    passed = deliveries.standing(board, delivery.task_id, delivery.revision)
    check = passed.pop("check", None)
    parts = [f"Card `{delivery.task_id}`, from lane `{delivery.lane}`, at {delivery.revision}."]
    parts += ["## Summary", quoted((delivery.summary or "None was given.")[:_QUOTED]) or ""]
    parts += ["## Check", "Passed." if check else "None was run on this commit."]
    parts += [quoted((check.note or "")[-_QUOTED:]) or ""] if check else []
    parts += ["## Review"] if passed else ["## Review", "The lane asks for none."]
    for author, note in {finding.author: finding.note for finding in passed.values()}.items():
        parts += [f"Approved by `{author.replace('`', '')}`.", quoted((note or "")[:_QUOTED]) or ""]
    return "\n\n".join(filter(None, parts))


def _gh(commits: Work, *arguments: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            ["gh", "pr", *arguments], cwd=commits.repo, input=stdin, capture_output=True, text=True, timeout=_PATIENCE
        )
    except FileNotFoundError as error:
        raise KanbanError("pull requests need GitHub's `gh` command. Install it, and run `gh auth login`.") from error
    except subprocess.TimeoutExpired as error:
        raise KanbanError(f"`gh pr {arguments[0]}` did not answer. Check the network, and try again.") from error
    if done.returncode:
        raise KanbanError(f"`gh pr {arguments[0]}` failed: {done.stderr.strip()[-1000:]}")
    return done.stdout
