"""`pr`: pull requests, through the operator's own `git push` and `gh`."""

import json
import shutil
import subprocess
from collections.abc import Callable
from typing import Any

from kanban_docker.board import branches, cards, comments, events, submissions
from kanban_docker.board.branches import Branch
from kanban_docker.board.context import quoted
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, KanbanError
from kanban_docker.pipeline import code, flow, parents, stages
from kanban_docker.workspaces.git import changes
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Store

_TIMEOUT = 120
_QUOTED = 8000  # GitHub takes 65,536 characters in all.


def publish(board: Board, submission: Submission, branch: Branch, remote: str, *, draft: bool = False) -> Branch:
    """Push a card's accepted change, and open its pull request or bring that up to date."""
    task_id, store = branch.task_id, code.store_for(board, branch.repo)
    listed = json.loads(_gh(branch, "list", f"--head={branch.name}", "--state=open", "--json=url,isCrossRepository"))
    url = next((found["url"] for found in listed if not found["isCrossRepository"]), None)
    commit = _commit_to_push(board, store, branch)
    _push(store, branch, commit, remote)
    # If the last pull request is closed, it does not hold this commit.
    pushed = {"pushed": commit, "pushed_revision": submission.content.revision}
    branch = branches.amend(board, branch, **pushed, pr_url=branch.pr_url if url else None)
    text = (f"--title={cards.get(board, task_id).title_line[:250]}", "--body-file=-")
    body = _body(board, submission)
    if url:
        _gh(branch, "edit", url, *text, stdin=body)
    else:
        options = [f"--head={branch.name}", f"--base={branch.base}", *(["--draft"] if draft else [])]
        url = _gh(branch, "create", *options, *text, stdin=body).split()[-1]
    with board.write():
        if url != branch.pr_url:
            events.add(board, task_id, "pull_request", {"url": url})
            comments.add(board, task_id, flow.BOARD, f"Pull request: {url}")
        return branches.amend(board, branch, pr_url=url)


def _commit_to_push(board: Board, store: Store, branch: Branch) -> str:
    """The card's head, unless its history holds what the base has lost, or an old version of a parent's work."""
    work, (start, built_on) = code.work_of(branch), code.todays_start(board, store, branch)
    if unapproved := [each for each in built_on if parents.standing(board, each) == "unapproved"]:
        raise Conflict(
            f"cannot publish {branch.task_id}: its parent {unapproved[0]} is not approved. Approve that first."
        )
    if store.contains(start.base_commit, work.base_commit) and built_on == branch.parents:
        return work.head
    try:
        head = changes.update(store, work, start).head
    except MergeConflict as conflict:
        raise Conflict(
            f"cannot publish {branch.task_id}: it conflicts with {branch.base} in {conflict}. "
            f"Have its worker resolve that: `kanban-docker rerun {branch.task_id}`."
        ) from conflict
    store.keep(branch.task_id, "pushed", head)
    return head


def _push(store: Store, branch: Branch, commit: str, remote: str) -> None:
    source, ref = store.source, f"refs/heads/{branch.name}"
    store.export(commit, source.require_tip(branch.base))
    if (source.common_dir / "lfs").is_dir() and shutil.which("git-lfs"):  # Its own hook is off, like all others.
        source.git("lfs", "push", "--", remote, commit)
    # We may replace what we pushed ourselves, and nothing else.
    there = source.git("ls-remote", "--", remote, ref).partition("\t")[0]
    if there and there != branch.pushed and not source.contains(branch.head, there):
        raise Conflict(
            f"cannot publish {branch.task_id}: {branch.name} on {remote} has commits that are not the card's. "
            f"Merge them into your own {branch.name}, approve that, and try again."
        )
    source.git("push", "--quiet", f"--force-with-lease={ref}:{there}", "--", remote, f"{commit}:{ref}")


def refresh(board: Board, task_id: str) -> None:
    """Count a merged pull request as landed, unless the card has commits that were never pushed to it."""
    submission, branch = flow.current(board, task_id), branches.find(board, task_id)
    if not (submission.is_open and branch and branch.pr_url and branch.pushed_revision == submission.content.revision):
        return
    found: dict[str, Any] = json.loads(_gh(branch, "view", branch.pr_url, "--json=state,mergeCommit"))
    if found["state"] == "MERGED":
        with board.write():
            if flow.current(board, task_id).id == submission.id:
                flow.apply(board, task_id, stages.Landed((found["mergeCommit"] or {}).get("oid") or branch.head))


def with_pull_request(board: Board) -> list[Branch]:
    waiting = branches.of_cards(board, [each.task_id for each in submissions.awaiting_landing(board)])
    return [branch for branch in waiting.values() if branch.pr_url]


def refresh_all(board: Board, warn: Callable[[str], None]) -> None:
    for branch in with_pull_request(board):
        try:
            refresh(board, branch.task_id)
        except KanbanError as error:
            warn(f"cannot tell whether {branch.pr_url} was merged: {error}")


def _body(board: Board, submission: Submission) -> str:
    """Workers' words are fenced, so that they cannot mention people, close tickets or pass for an approval."""
    task_id, revision = submission.task_id, submission.content.revision
    parts = [f"Card `{task_id}`, from lane `{submission.lane}`, at {revision}."]
    parts += ["## Summary", quoted((submission.summary or "None was given.")[:_QUOTED]) or "", "## Check"]
    if (check := submissions.last_check(board, task_id, revision)) and check.judgement == "passed":
        parts += ["Passed.", quoted((check.note or "")[-_QUOTED:]) or ""]
    else:
        parts.append("None was run on this commit.")
    parts += ["## Review"] if submission.approvals else ["## Review", "The lane asks for none."]
    notes = {each.author: each.note for each in submissions.judgements(board, task_id) if each.judgement == "approved"}
    for author in dict.fromkeys(author for _, author in submission.approvals):
        parts += [f"Approved by `{author.replace('`', '')}`.", quoted((notes.get(author) or "")[:_QUOTED]) or ""]
    return "\n\n".join(filter(None, parts))


def _gh(branch: Branch, *arguments: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            ["gh", "pr", *arguments], cwd=branch.repo, input=stdin, capture_output=True, text=True, timeout=_TIMEOUT
        )
    except FileNotFoundError as error:
        raise KanbanError("pull requests need GitHub's `gh` command. Install it, and run `gh auth login`.") from error
    except subprocess.TimeoutExpired as error:
        raise KanbanError(f"`gh pr {arguments[0]}` did not answer. Check the network, and try again.") from error
    if done.returncode:
        raise KanbanError(f"`gh pr {arguments[0]}` failed: {done.stderr.strip()[-1000:]}")
    return done.stdout
