"""GitHub's API as typed values, through the operator's own `gh` and its login.

Only `gh api` is used. It behaves alike in every version of `gh`, and guesses nothing from a repository's remotes.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, Literal, NamedTuple

from kanban_docker.errors import KanbanError, NotFound, TooLarge, Unavailable

Json = dict[str, Any]

_TIMEOUT = 120
_MOST_PAGES = 50
_AT_ONCE = 25  # Pull requests in one question
_SHORTEST_WAIT, _LONGEST_WAIT = 60, 3600
_RESERVE = 0.1  # The share of the hourly allowance that is left for the operator's own use
_LOG_READ = 2**20
_NAME = r"[\w.-]+"
_REMOTE_URL = re.compile(
    rf"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    rf"(?P<owner>{_NAME})/(?P<name>{_NAME}?)(?:\.git)?/?",
    re.IGNORECASE,
)
_PULL_URL = re.compile(rf"https?://(\w[\w.-]*)/({_NAME})/({_NAME})/pull/(\d+)")
_MORE = "pageInfo { hasNextPage endCursor }"

_STATUS = """
    id state isDraft headRefOid baseRefName mergeable mergeCommit { oid }
    reviews(last: 1, states: [CHANGES_REQUESTED]) { totalCount nodes { id } }
    commits(last: 1) { nodes { commit { statusCheckRollup {
        id state contexts(first: 1) { checkRunCountsByState { state count } statusContextCountsByState { state count } }
    } } } }
"""
_CHECK = """
    __typename
    ... on CheckRun {
        databaseId name status conclusion title summary isRequired(pullRequestId: %(id)s)
        checkSuite { workflowRun { event workflow { name } } }
        annotations(first: 20) { nodes { path message location { start { line } } } }
    }
    ... on StatusContext { context state description isRequired(pullRequestId: %(id)s) }
"""
_COMMENT = """
    id body isMinimized author { login } originalCommit { oid } pullRequestReview { state authorCanPushToRepository }
"""
_THREAD = f"""
    id path originalLine originalStartLine diffSide startDiffSide isResolved
    comments(first: 20) {{ nodes {{ {_COMMENT} }} {_MORE} }}
"""
_RAW_OUTPUT = "--allow-escape-sequences"
# Anyone can start a workflow with one of these, and it may print what they wrote.
_SET_OFF_BY_WORDS = ("pull_request_review", "pull_request_review_comment", "issue_comment")


class RateLimited(Unavailable):
    """GitHub has told us to wait."""


class Refused(KanbanError):
    """GitHub has understood a request, and turned it down."""


class Repo(NamedTuple):
    host: str
    owner: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.owner}/{self.name}"


class RepoFacts(NamedTuple):
    repo: Repo  # As it is named today
    id: str
    parent_id: str | None  # Of the repository that it is a fork of


class Opened(NamedTuple):
    host: str
    id: str
    url: str
    base: str
    is_draft: bool


class Status(NamedTuple):
    """A pull request at a glance. While this stays the same, there is nothing new to read."""

    repo: Repo
    id: str
    state: Literal["OPEN", "MERGED", "CLOSED"]
    is_draft: bool
    head: str
    base: str
    merge_commit: str | None
    has_conflict: bool
    checks_id: str | None  # None until some check reports
    checks_fail: bool
    has_requests: bool
    counts: str  # Of its checks and reviews, as opaque text


class Check(NamedTuple):
    name: str
    outcome: Literal["passed", "failed", "running", "other"]
    is_required: bool = False
    output: str = ""
    job: int | None = None  # Of GitHub Actions, which keeps a log


class Review(NamedTuple):
    id: str
    author: str
    requests_changes: bool
    body: str


class LineComment(NamedTuple):
    id: str
    author: str
    path: str
    lines: tuple[int, int] | None  # The first and the last; None for a whole file
    is_on_removed: bool
    commit: str | None  # That it was written on
    body: str


def repo_at(url: str) -> Repo | None:
    """The repository that a remote's address names, if it has the form of one on GitHub."""
    if not (match := _REMOTE_URL.fullmatch(url)):
        return None
    host = match["host"].lower()
    if "ssh" in (match["scheme"] or "ssh").lower():
        host = _behind_ssh_alias(host)
    return Repo("github.com" if host.endswith(".github.com") else host, match["owner"], match["name"])


def is_known(host: str) -> bool:
    """Whether `gh` is set up for a host. It would send an enterprise token to any host that it is asked to call."""
    if host in ("github.com", os.environ.get("GH_HOST", "").lower()):
        return True
    with tempfile.TemporaryFile() as output:
        _run_gh(["config", "get", "user", "--host", host], b"", output)
        output.seek(0)
        return bool(output.read().strip())


def _behind_ssh_alias(host: str) -> str:
    """The host that ssh's own settings give for a name. Nothing is contacted."""
    if host != "github.com":
        with suppress(OSError, subprocess.TimeoutExpired):
            settings = subprocess.run(["ssh", "-G", host], input="", capture_output=True, text=True, timeout=10).stdout
            if found := re.search(r"^hostname (\S+)$", settings, re.MULTILINE):
                return found[1]
    return host


def pull_request_at(url: str) -> tuple[Repo, int]:
    if not (match := _PULL_URL.fullmatch(url)):
        raise NotFound(f"{url} is not the address of a pull request on GitHub.")
    return Repo(match[1], match[2], match[3]), int(match[4])


def wait_asked_for(status: int, headers: Mapping[str, str], said: str, now: float, refusals: int = 0) -> float:
    """The seconds for which a reply tells us to stay away, or leaves too little of the allowance. Usually 0.

    If it names no time, the wait doubles with each of the `refusals` that came just before it.
    """

    def number(name: str) -> int | None:
        return int(headers[name]) if headers.get(name, "").isdecimal() else None

    remaining, reset = number("x-ratelimit-remaining"), number("x-ratelimit-reset")
    if (wait := number("retry-after")) is not None:
        return min(wait, _LONGEST_WAIT)
    if remaining is not None and reset and remaining <= _RESERVE * (number("x-ratelimit-limit") or 0):
        return min(max(reset - now, 1), _LONGEST_WAIT)
    return min(_SHORTEST_WAIT * 2**refusals, _LONGEST_WAIT) if _is_over_limit(status, said) else 0


def _is_over_limit(status: int, said: str) -> bool:
    return status == 429 or bool(re.search("rate limit|too quickly", said, re.IGNORECASE))


class GitHub:
    """Makes one call at a time. A patient one makes none to a host until the wait that it asked for is over."""

    def __init__(self, *, is_patient: bool = False, not_before: Mapping[str, float] | None = None) -> None:
        self.not_before = dict(not_before or {})  # By host
        self._is_patient = is_patient
        self._refusals = Counter[str]()  # In a row, by host

    def facts(self, repo: Repo) -> RepoFacts:
        found = self._query(repo.host, f"{{ {_repository(repo)} {{ id name owner {{ login }} parent {{ id }} }} }}")
        facts = found["repository"]
        named = Repo(repo.host, facts["owner"]["login"], facts["name"])
        return RepoFacts(named, facts["id"], (facts["parent"] or {}).get("id"))

    def find_open(self, target: RepoFacts, source: RepoFacts, branch: str) -> Opened | None:
        """The open pull request of a branch. Other forks may have branches of the same name."""
        fields = "id url baseRefName isDraft headRepository { id }"
        wanted = f"states: [OPEN], headRefName: {json.dumps(branch, ensure_ascii=False)}"
        for found in self._pages(target.repo.host, target.id, "Repository", "pullRequests", fields, wanted):
            if (found["headRepository"] or {}).get("id") == source.id:
                return Opened(target.repo.host, found["id"], found["url"], found["baseRefName"], found["isDraft"])
        return None

    def create(self, target: RepoFacts, source: RepoFacts, branch: str, base: str, text: Json, *, draft: bool) -> str:
        """Open a pull request with a `title` and a `body`, and return its address."""
        values = {"repositoryId": target.id, "baseRefName": base, "headRefName": branch, "draft": draft, **text}
        if source.id != target.id:
            values |= {"headRefName": f"{source.repo.owner}:{branch}", "headRepositoryId": source.id}
        return self._change(target.repo.host, "createPullRequest", values)

    def update(self, opened: Opened, base: str, text: Json) -> None:
        moved = {} if base == opened.base else {"baseRefName": base}
        self._change(opened.host, "updatePullRequest", {"pullRequestId": opened.id, **moved, **text})

    def set_draft(self, host: str, pull_id: str, *, is_draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if is_draft else "markPullRequestReadyForReview"
        self._change(host, mutation, {"pullRequestId": pull_id})

    def statuses(self, urls: Sequence[str]) -> Iterator[tuple[str, Status | None]]:
        """Look at pull requests of one host, many in each call. One that is gone, or hidden from us, has None."""
        for start in range(0, len(urls), _AT_ONCE):
            batch = [(url, *pull_request_at(url)) for url in urls[start : start + _AT_ONCE]]
            parts = (
                f"n{index}: {_repository(repo)} {{ pullRequest(number: {number}) {{ ...Status }} }}"
                for index, (_, repo, number) in enumerate(batch)
            )
            query = f"{{ {' '.join(parts)} }} fragment Status on PullRequest {{ {_STATUS} }}"
            found = self._query(batch[0][1].host, query, may_be_partial=True)
            for index, (url, repo, _) in enumerate(batch):
                fields = (found[f"n{index}"] or {}).get("pullRequest")
                yield url, _status(repo, fields) if fields else None

    def checks(self, status: Status) -> list[Check]:
        """The checks of a pull request's head. Of one that was run again, only the last run is given."""
        if not status.checks_id:
            return []
        fields = _CHECK % {"id": json.dumps(status.id)}
        found = self._pages(status.repo.host, status.checks_id, "StatusCheckRollup", "contexts", fields)
        latest = {}
        for each in sorted(found, key=lambda each: each.get("databaseId") or 0):
            check = _check_run(each) if each["__typename"] == "CheckRun" else _commit_status(each)
            latest[each["__typename"], _workflow(each), check.name] = check
        return list(latest.values())

    def required_checks(self, status: Status) -> set[str]:
        """The names of the checks that the base's protection and rulesets require, whether or not they have begun."""
        host, fields = status.repo.host, "baseRef { id refUpdateRule { requiredStatusCheckContexts } }"
        if not (base := self._node(host, status.id, "PullRequest", fields)["baseRef"]):
            return set()
        names = set((base["refUpdateRule"] or {}).get("requiredStatusCheckContexts") or ())
        fields = "parameters { ... on RequiredStatusChecksParameters { requiredStatusChecks { context } } }"
        for rule in self._pages(host, base["id"], "Ref", "rules", fields):
            names |= {each["context"] for each in (rule["parameters"] or {}).get("requiredStatusChecks", ())}
        return names

    def job_log(self, repo: Repo, job: int, *options: str) -> str:
        """The raw end of a job's log, or nothing if it has expired or is not ours to read."""
        with self._call(repo.host, f"repos/{repo.full_name}/actions/jobs/{job}/logs", *options) as (status, said, body):
            if _RAW_OUTPUT in said and not options:  # Newer versions want it for coloured logs; older ones refuse it.
                return self.job_log(repo, job, _RAW_OUTPUT)
            body.seek(max(body.tell(), os.fstat(body.fileno()).st_size - _LOG_READ))
            return body.read().decode(errors="replace") if status == 200 else ""

    def reviews_by_writers(self, status: Status) -> list[Review]:
        """The approvals and requests for changes of people who can push to the repository, oldest first."""
        fields = "id state body submittedAt authorCanPushToRepository author { login }"
        wanted = "states: [APPROVED, CHANGES_REQUESTED]"
        found = self._pages(status.repo.host, status.id, "PullRequest", "reviews", fields, wanted)
        return [
            Review(each["id"], _author(each), each["state"] == "CHANGES_REQUESTED", each["body"])
            for each in sorted(found, key=lambda each: each["submittedAt"] or "")
            if each["authorCanPushToRepository"]
        ]

    def line_comments_by_writers(self, status: Status) -> Iterator[LineComment]:
        """What people who can push have said in threads that are not resolved."""
        host = status.repo.host
        for thread in self._pages(host, status.id, "PullRequest", "reviewThreads", _THREAD):
            if thread["isResolved"]:
                continue
            comments = filter(None, thread["comments"]["nodes"])
            if thread["comments"]["pageInfo"]["hasNextPage"]:
                comments = filter(
                    None, self._pages(host, thread["id"], "PullRequestReviewThread", "comments", _COMMENT)
                )
            place = thread["path"], _lines(thread), thread["diffSide"] == "LEFT"
            for each in comments:
                review = each["pullRequestReview"]
                stands = review and review["state"] not in ("PENDING", "DISMISSED") and not each["isMinimized"]
                if stands and review["authorCanPushToRepository"]:
                    commit = (each["originalCommit"] or {}).get("oid")
                    yield LineComment(each["id"], _author(each), *place, commit, each["body"])

    def _change(self, host: str, mutation: str, values: Json) -> str:
        kind = f"{mutation[0].upper()}{mutation[1:]}Input"
        query = f"mutation($input: {kind}!) {{ {mutation}(input: $input) {{ pullRequest {{ url }} }} }}"
        return str(self._query(host, query, {"input": values})[mutation]["pullRequest"]["url"])

    def _node(self, host: str, node_id: str, kind: str, fields: str) -> Json:
        query = f"query($id: ID!) {{ node(id: $id) {{ ... on {kind} {{ {fields} }} }} }}"
        return dict(self._query(host, query, {"id": node_id})["node"])

    def _pages(self, host: str, node_id: str, kind: str, name: str, fields: str, wanted: str = "") -> Iterator[Json]:
        """Every item of one of a node's lists."""
        cursor = None
        for _ in range(_MOST_PAGES):
            listing = f"{name}(first: 100, after: {json.dumps(cursor)}, {wanted}) {{ nodes {{ {fields} }} {_MORE} }}"
            if not (page := self._node(host, node_id, kind, listing)[name]):
                return
            yield from filter(None, page["nodes"])
            if not page["pageInfo"]["hasNextPage"]:
                return
            cursor = page["pageInfo"]["endCursor"]
        raise TooLarge(f"GitHub lists more than {_MOST_PAGES * 100:,} {name}, which is more than are read.")

    def _query(self, host: str, query: str, variables: Json | None = None, *, may_be_partial: bool = False) -> Json:
        request = json.dumps({"query": query, "variables": variables or {}}).encode()
        with self._call(host, "graphql", "--input", "-", stdin=request) as (status, said, body):
            try:
                reply = json.load(body)
            except ValueError:
                reply = None
        if status != 200 or not isinstance(reply, dict):
            cure = f" Run `gh auth login --hostname {host}`." if status == 401 else ""
            raise Unavailable(f"{host} did not answer as expected: {said or 'its reply is not JSON'}.{cure}")
        errors = reply.get("errors") or []
        if not reply.get("data") or (errors and not may_be_partial):
            raise Refused(f"{host} refused: {' '.join(str(each.get('message')) for each in errors)[:1000]}")
        return dict(reply["data"])

    @contextmanager
    def _call(self, host: str, *arguments: str, stdin: bytes = b"") -> Iterator[tuple[int, str, IO[bytes]]]:
        """Yield a reply's status, what `gh` said of it, and its body."""
        if self._is_patient and self.not_before.get(host, 0) > time.time():
            raise self._rate_limited(host)
        with tempfile.TemporaryFile() as output:
            said = _run_gh(["api", "--hostname", host, "--include", *arguments], stdin, output)
            output.seek(0)
            if not (start := re.match(rb"HTTP/\S+ (\d+)", output.readline())):
                raise Unavailable(f"`gh` cannot reach {host}: {said}")
            lines = (
                line.decode(errors="replace").partition(":") for line in iter(lambda: output.readline().strip(), b"")
            )
            status, headers = int(start[1]), {name.lower(): value.strip() for name, _, value in lines}
            if wait := wait_asked_for(status, headers, said, time.time(), self._refusals[host]):
                self.not_before[host] = time.time() + wait
            if _is_over_limit(status, said):
                self._refusals[host] += 1
                raise self._rate_limited(host)
            del self._refusals[host]
            yield status, said, output

    def _rate_limited(self, host: str) -> RateLimited:
        until = time.strftime("%H:%M:%S", time.localtime(self.not_before.get(host)))
        return RateLimited(f"the rate limit of {host} allows no more calls until {until}.")


def _run_gh(arguments: list[str], stdin: bytes, output: IO[bytes]) -> str:
    """Return what `gh` said of any trouble. Settings that would decorate its output are left out."""
    decorating = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
    environment = {name: value for name, value in os.environ.items() if name not in decorating}
    environment |= {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
    try:
        done = subprocess.run(
            ["gh", *arguments], input=stdin, stdout=output, stderr=subprocess.PIPE, env=environment, timeout=_TIMEOUT
        )
    except FileNotFoundError as error:
        raise Unavailable("pull requests need GitHub's `gh` command. Install it, and run `gh auth login`.") from error
    except subprocess.TimeoutExpired as error:
        raise Unavailable("`gh` did not answer. Check the network, and try again.") from error
    return done.stderr.decode(errors="replace").strip()[-1000:]


def _repository(repo: Repo) -> str:
    return f"repository(owner: {json.dumps(repo.owner)}, name: {json.dumps(repo.name)})"


def _author(fields: Json) -> str:
    return f"@{(fields['author'] or {}).get('login', 'ghost')}"  # GitHub's name for an account that was deleted


def _lines(thread: Json) -> tuple[int, int] | None:
    """A thread's lines as they were when it began. Of a range across both sides of the diff, only the last is given."""
    if not (last := thread["originalLine"]):
        return None
    first = thread["originalStartLine"] if thread["startDiffSide"] == thread["diffSide"] else None
    return first or last, last


def _status(repo: Repo, fields: Json) -> Status:
    last = next(filter(None, fields["commits"]["nodes"] or ()), None)
    checks = (last and last["commit"]["statusCheckRollup"]) or {}
    return Status(
        repo,
        fields["id"],
        fields["state"],
        is_draft=fields["isDraft"],
        head=fields["headRefOid"],
        base=fields["baseRefName"],
        merge_commit=(fields["mergeCommit"] or {}).get("oid"),
        has_conflict=fields["mergeable"] == "CONFLICTING",
        checks_id=checks.get("id"),
        checks_fail=checks.get("state") in ("FAILURE", "ERROR"),
        has_requests=bool((fields["reviews"] or {}).get("totalCount")),
        counts=json.dumps([checks, fields["reviews"]]),
    )


def _workflow(fields: Json) -> tuple[str, str] | None:
    """The name of the workflow that a check belongs to, and the event that started it."""
    run = (fields.get("checkSuite") or {}).get("workflowRun")
    return (run["workflow"]["name"], run["event"]) if run else None


def _check_run(fields: Json) -> Check:
    check = Check(fields["name"], _outcome(fields["conclusion"] or fields["status"]), fields["isRequired"])
    if (workflow := _workflow(fields)) and workflow[1] in _SET_OFF_BY_WORDS:
        return check
    notes = filter(None, (fields["annotations"] or {}).get("nodes") or ())
    places = (f"{each['path']}:{each['location']['start']['line']}: {each['message']}" for each in notes)
    output = "\n".join(filter(None, [fields["title"], fields["summary"], *places]))
    return check._replace(output=output, job=fields["databaseId"] if workflow else None)


def _commit_status(fields: Json) -> Check:
    return Check(fields["context"], _outcome(fields["state"]), fields["isRequired"], fields["description"] or "")


def _outcome(word: str) -> Literal["passed", "failed", "running", "other"]:
    """One that is pending may wait for a person for ever, and one that was cancelled says nothing of the work."""
    if word in ("FAILURE", "ERROR", "TIMED_OUT"):
        return "failed"
    if word in ("QUEUED", "IN_PROGRESS"):
        return "running"
    return "passed" if word == "SUCCESS" else "other"
