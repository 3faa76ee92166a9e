"""Makes the commit that lands a card, in the operator's name, and moves the base to it. No hook runs."""

import re
from collections.abc import Sequence

from kanban_docker import plain_text
from kanban_docker.workspaces.git import changes, objects
from kanban_docker.workspaces.git.base_move import BaseMoved, finish_interrupted, move_base
from kanban_docker.workspaces.git.repository import GitError, Repository
from kanban_docker.workspaces.git.store import Store, Work

__all__ = ["BaseMoved", "finish_interrupted", "merge", "message", "move_base", "squash"]

# Trailers, reverts, and the lines at which git stops reading a message, which would hide our own trailers
_MEANINGFUL = re.compile(
    r"^(?=[ \t]*(?:(?:kanban-[\w-]+|[\w-]+-by)[ \t]*:|this reverts commit)|---|.{0,3}-+ >8 -)",
    re.IGNORECASE | re.MULTILINE,
)


def message(
    title: str,
    summary: str | None,
    task_id: str,
    agent: str | None,
    reviewers: Sequence[str],
    text: str | None = None,
    *,
    closes: str | None = None,
) -> str:
    """The title and the summary, or the operator's `text` in their place, then the issue and the trailers."""
    prose = plain_text.clean(text or "").strip()
    if not prose:
        body = plain_text.clean(summary or "").strip()
        prose = _MEANINGFUL.sub("> ", f"{_one_line(title) or task_id}\n\n{body}".strip())
    if closes:
        prose += f"\n\nCloses {closes}"
    trailers = [f"Kanban-Card: {task_id}"]
    if agent:
        trailers.append(f"Kanban-Agent: {agent}")
    trailers += [f"Reviewed-by: {reviewer}" for reviewer in dict.fromkeys(reviewers)]
    return prose + "\n\n" + "".join(f"{_one_line(trailer)}\n" for trailer in trailers)


def _one_line(text: str) -> str:
    return " ".join(plain_text.clean(text).split())


def squash(store: Store, parent: str, tree: str, message: str) -> str:
    """One commit of `tree` on `parent`, in both the source and the store. Both must have `parent`."""
    return _commit_as_operator(store, tree, [parent], message)


def merge(store: Store, parent: str, tree: str, work: Work, message: str) -> str:
    """A merge of the card's own commits into `parent`, with exactly `tree`, in both the source and the store.

    The commits are copied to `parent` if they stand on anything that it lacks.
    """
    head = work.head
    brought = objects.list_commits(store, head, f"^{parent}")
    if any(each.is_by_board for each in brought) or not store.contains(parent, work.start):
        head = changes.replay(store, work.change, parent, tree)
        brought = objects.list_commits(store, head, f"^{parent}")
    if not brought or any(each.is_by_board for each in brought):
        return squash(store, parent, tree, message)
    return _commit_as_operator(store, tree, [parent, head], message)


def _commit_as_operator(store: Store, tree: str, parents: list[str], message: str) -> str:
    source = store.source
    store.send([tree, *parents[1:], f"^{parents[0]}", f"^{parents[0]}^{{tree}}"])
    command = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", tree, *(f"-p{parent}" for parent in parents)]
    signs = source.git("config", "--type=bool", "commit.gpgsign", accept=(0, 1)) == "true"
    if signs:
        command.append("-S")
    text = message.replace("\0", "").encode(errors="replace")
    done = source.run(*command, stdin=text, accept=(0, 1, 128))
    if done.returncode and (fallback := _missing_identity(source)):
        done = source.run(*fallback, *command, stdin=text, accept=(0, 1, 128))
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-1000:]
        if signs:
            raise GitError(
                f"cannot sign the commit, as commit.gpgsign asks in {source.root}. "
                f"Make `git commit -S` work there, and try again. Git said: {cause}"
            )
        raise GitError(f"cannot make a commit in {source.root}: {cause}")
    content = source.run("cat-file", "commit", done.stdout.decode().strip()).stdout
    return objects.store_commit(store, content)


def _missing_identity(source: Repository) -> list[str]:
    """Options that fill in the name or the address, if git cannot tell who the operator is."""
    if all(source.git("var", f"GIT_{role}_IDENT", accept=(0, 128)) for role in ("AUTHOR", "COMMITTER")):
        return []
    options = []
    for key, value in (("user.name", objects.BOARD_NAME), ("user.email", objects.BOARD_EMAIL)):
        if not source.git("config", key, accept=(0, 1)):
            options += ["-c", f"{key}={value}"]
    return options
