"""The branch behind a card's pull request: where it is, what is pushed to it, and what other people add to it."""

from contextlib import suppress
from typing import NamedTuple

from kanban_docker.board import branches, cards
from kanban_docker.board.branches import Branch
from kanban_docker.board.store import Board
from kanban_docker.board.submissions import Submission
from kanban_docker.errors import Conflict, Invalid
from kanban_docker.lanes.model import Config
from kanban_docker.pipeline import code, commits, remote_bases
from kanban_docker.pipeline.forge import github
from kanban_docker.pipeline.forge.github import GitHub, RepoFacts
from kanban_docker.workspaces.git import changes, objects, remotes
from kanban_docker.workspaces.git.remotes import Remote
from kanban_docker.workspaces.git.repository import MergeConflict
from kanban_docker.workspaces.git.store import Change, Store

_WORKFLOWS = ".github/workflows"


class Route(NamedTuple):
    """Where a card's commit is pushed, and where its pull request is opened. They differ for a fork."""

    remote: Remote
    source: RepoFacts
    base_remote: Remote
    target: RepoFacts
    base: str  # As the target names it


def find_route(forge: GitHub, store: Store, branch: Branch, wanted: str | None, *, may_prompt: bool = False) -> Route:
    """A remote base names the target. Otherwise that is where we push, or the remote that this is a fork of."""
    remote = Remote(store.source, remotes.to_push_to(store.source, wanted), may_prompt)
    source = forge.facts(_require_repo(remote, for_push=True))
    if followed := remotes.of_base(store.source, branch.base):
        base_remote = followed[0]._replace(may_prompt=may_prompt)
        repo = _require_repo(base_remote)
        return Route(remote, source, base_remote, source if repo == source.repo else forge.facts(repo), followed[1])
    is_default = store.source.git("config", f"remote.{remote.name}.gh-resolved", accept=(0, 1)) == "base"
    for name in remotes.names(store.source) if source.parent_id and not is_default else ():
        other = remote._replace(name=name)
        if (found := _repo_of(other)) and found.host == source.repo.host and found != source.repo:
            with suppress(github.Refused):  # A remote that has been deleted
                if (target := forge.facts(found)).id == source.parent_id:
                    return Route(remote, source, other, target, branch.base)
    return Route(remote, source, remote, source, branch.base)


def _repo_of(remote: Remote, *, for_push: bool = False) -> github.Repo | None:
    named = filter(None, map(github.repo_at, remote.urls(for_push=for_push)))
    return next((repo for repo in named if github.is_known(repo.host)), None)


def _require_repo(remote: Remote, *, for_push: bool = False) -> github.Repo:
    if repo := _repo_of(remote, for_push=for_push):
        return repo
    raise Invalid(
        f"the remote '{remote.name}' of {remote.source.root} is not on GitHub. Name another with --remote, or for "
        "GitHub Enterprise, run `gh auth login --hostname HOST`."
    )


def is_ours_to_name(board: Board, branch: Branch) -> bool:
    """Whether the board or the operator chose the branch's name. Anyone else might choose one that deploys."""
    return branch.name in (f"kanban/{branch.task_id}", cards.extras(board, branch.task_id).trusted_branch)


def pushed_commits(store: Store, branch: Branch) -> set[str]:
    """Every commit that we have made and pushed for a card."""
    return set(store.refs(f"refs/cards/{branch.task_id}/pushed/").values())


def known_commits(store: Store, branch: Branch) -> set[str]:
    """The commits that we have pushed for a card, and the last that we took in from its pull request."""
    return {*pushed_commits(store, branch), *filter(None, [branch.pushed])}


class Tips(NamedTuple):
    """Where the remote's branches have just been seen. Both commits are in the store."""

    base_tip: str
    tip: str | None  # Of the card's branch


def fetch(store: Store, route: Route, branch: Branch) -> Tips:
    if branch.name == route.base:
        raise Conflict(f"cannot publish {branch.task_id}: its branch is named like its base, '{route.base}'.")
    base_tip = store.fetch(remote_bases.fetch(store, route.base_remote, route.base))
    if (tip := route.remote.pushed_tip(branch.name)) and not store.existing([tip]):
        route.remote.fetch_pushed(branch.name)
        store.copy_in([tip])
    return Tips(base_tip, tip)


def with_others_commits(board: Board, store: Store, branch: Branch, seen: Tips) -> Branch:
    """The branch with whatever others have pushed to it, such as a reviewer's suggestion. Nothing is recorded.

    Merging the base in, or rebasing on it, adds nothing. Raises Conflict if a push would destroy their work.
    """
    tip, ours = seen.tip, known_commits(store, branch)
    if not tip or tip in ours:
        return branch
    if not ours and not is_ours_to_name(board, branch):
        raise Conflict(f"cannot publish {branch.task_id}: its branch, {branch.name}, is already in use on the remote.")
    if store.contains(branch.head, tip) or store.contains(seen.base_tip, tip):
        return branch
    head = None
    with suppress(MergeConflict):
        if theirs := _added_by_others(store, branch.pushed, tip, seen.base_tip):
            head = branch.head if changes.is_empty(store, theirs) else changes.join(store, branch.head, theirs)
    if not head:
        raise Conflict(
            f"{branch.name} on the remote has commits that are not the card's, and do not fit its work. "
            f"Merge them into your own {branch.name}, approve that, and run `kanban-docker pr {branch.task_id}`."
        )
    if head == branch.head:
        return branch
    joined = code.with_work(store, branch, code.work_of(branch)._replace(head=head))._replace(pushed=tip)
    code.keep(store, joined)
    store.keep(branch.task_id, "taken-in", tip)
    return joined


def _added_by_others(store: Store, pushed: str | None, tip: str, base_tip: str) -> Change | None:
    """The change that leads to `tip` from what we pushed, once that is moved to the base that `tip` stands on."""
    if not (pushed and (old_base := store.shared(pushed, base_tip)) and (new_base := store.shared(tip, base_tip))):
        return None
    tree = changes.apply(store, Change(old_base, pushed), new_base)
    return Change(changes.commit_on(store, tree, [pushed, new_base], "What was pushed"), tip)


def push(
    board: Board,
    config: Config,
    route: Route,
    submission: Submission,
    branch: Branch,
    seen: Tips,
    onto: str,
    *,
    is_unseen: bool,
) -> Branch:
    """Push the commit that landing the card on `onto` would make, in place of what `seen` found.

    Work `is_unseen` if no person has approved it, or asked for this push.
    """
    store = code.store_for(board, branch.repo)
    onto, tree = _apply(store, route, submission, onto)
    if is_unseen and _has_new_workflows(store, tree, [onto, *store.existing(known_commits(store, branch))]):
        raise Conflict(
            f"it changes {_WORKFLOWS}, which would run with the repository's secrets, so it is not pushed unasked. "
            f"Read it, then approve it or run `kanban-docker pr {branch.task_id} --draft`."
        )
    store.export(onto, seen.base_tip)
    commit = branch.pushed
    if not commit or not _is_landing(store, commit, onto, tree, commits.message(board, submission)):
        commit = commits.make(board, config, store, submission, onto, tree)
    if commit != seen.tip:
        store.keep(branch.task_id, f"pushed/{commit}", commit)  # First, so that we know it for ours after a crash.
        store.export(commit, seen.base_tip)
        route.remote.push(commit, branch.name, seen.tip)
    return branches.amend(board, branch, pushed=commit)


def _apply(store: Store, route: Route, submission: Submission, onto: str) -> tuple[str, str]:
    """The commit to build on, and its tree with the change. Work that conflicts stays on the base that it knew."""
    task_id, work = submission.task_id, code.work_of(submission.content)
    base = f"{route.base_remote.name}/{route.base}"
    try:
        tree = changes.apply(store, work.change, onto)
    except MergeConflict as conflict:
        if work.start == work.base_commit and store.contains(onto, work.start):
            return work.start, changes.tree_of(store, work.head)
        raise Conflict(
            f"cannot publish {task_id}: it conflicts with {base}, or its parent's pull request, in {conflict}. Push "
            f"any commits of yours that it builds on, or have its worker resolve that: `kanban-docker rerun {task_id}`."
        ) from conflict
    if tree == changes.tree_of(store, onto):
        raise Conflict(f"cannot publish {task_id}: {base} has its change already.")
    return onto, tree


def _has_new_workflows(store: Store, tree: str, known: list[str]) -> bool:
    """Whether a tree has a workflow file that none of the `known` commits has."""

    def listing(root: str) -> set[str]:
        return set(store.git("ls-tree", "-r", root, "--", _WORKFLOWS).splitlines())

    return bool(listing(tree).difference(*map(listing, known)))


def _is_landing(store: Store, commit: str, onto: str, tree: str, message: str) -> bool:
    if not store.existing([commit]):
        return False
    found = objects.read_commits(store, [commit])[0]
    return (found.parents[:1], found.tree, found.message.decode(errors="replace")) == ([onto], tree, message)
