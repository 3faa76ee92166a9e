"""A server that the real `gh` takes for GitHub, with real bare repositories behind it.

Every query is checked against GitHub's published schema and answered through it, so neither a request nor a reply can
have a shape that GitHub's does not. What the fields hold is this file's reading of GitHub's documentation.
"""

import base64
import json
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from http.server import BaseHTTPRequestHandler
from itertools import count
from socketserver import ThreadingUnixStreamServer

import graphql
from graphql import GraphQLError

from tests.support.repos import Repo
from tests.support.waiting import wait_for

HOST = "github.localhost"
TOKEN = "made-up-token"
ALLOWANCE = 5000
_CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? ([\w-]+/[\w-]+)?#(\d+)", re.IGNORECASE)
_ids = count(1)


@cache
def load_schema(path):
    return graphql.build_schema(path.read_text(), assume_valid=True, no_location=True)


class Refusal(GraphQLError):
    """An error that GitHub would give too, unlike one that shows a query or this server to be wrong."""

    def __init__(self, message, kind="UNPROCESSABLE"):
        super().__init__(message)
        self.kind = kind


@dataclass
class Pull:
    target: Project
    source: Project
    number: int
    branch: str
    base: str
    title: str
    body: str
    is_draft: bool
    state: str = "OPEN"
    final_head: str | None = None
    merge_commit: str | None = None
    reviews: list = field(default_factory=list)
    threads: list = field(default_factory=list)

    @property
    def url(self):
        return f"{self.target.url}/pull/{self.number}"

    @property
    def head(self):
        return self.final_head or self.source.tip(f"refs/heads/{self.branch}")

    def merged_tree(self):
        """None if it conflicts."""
        if self.source is not self.target:
            self.target.git("fetch", "-q", self.source.path, f"+{self.branch}:refs/pull/{self.number}/head")
        tree, *conflicts = self.target.git("merge-tree", "--write-tree", self.base, self.head, check=False).split("\n")
        return None if conflicts else tree

    def check(self, name, conclusion, *, log=None, summary=None, event="pull_request"):
        """Report a check run on the head. One with a log is a job of Actions; one with no conclusion is running."""
        number = next(_ids)
        self.target.logs[number] = log
        run = {
            "__typename": "CheckRun",
            "databaseId": number,
            "name": name,
            "status": "COMPLETED" if conclusion else "IN_PROGRESS",
            "conclusion": conclusion,
            "summary": summary,
            "checkSuite": {"workflowRun": log and {"event": event, "workflow": {"name": "CI"}}},
            "annotations": self.target.forge.connection([]),
        }
        self._report(run, name)

    def status(self, context, state, description=None):
        self._report(
            {"__typename": "StatusContext", "context": context, "state": state, "description": description}, context
        )

    def _report(self, fields, name):
        fields["isRequired"] = lambda _, **__: name in (*self.target.protected_by, *self.target.ruleset)
        self.target.checks.setdefault(self.head, []).append(fields)

    def review(self, login, state, body="", comments=(), *, can_push=True):
        """Each comment is a (path, lines, text) that starts a thread, or a (thread, text) that answers one.

        The lines are a number, a pair, or None for the whole file. One below zero is a removed line.
        """
        number, author = next(_ids), {"__typename": "User", "login": login}
        review = {"id": f"review-{number}", "state": state, "body": body, "author": author}
        review |= {"authorCanPushToRepository": can_push, "submittedAt": f"2030-01-01T00:00:00.{number:06}Z"}
        with self.target.forge.lock:
            for *place, text in comments:
                thread = place[0] if len(place) == 1 else self._thread(*place)
                comment = {"id": f"comment-{next(_ids)}", "body": text, "author": author, "isMinimized": False}
                thread["said"].append(comment | {"pullRequestReview": review, "originalCommit": thread["commit"]})
            self.reviews.append(review)

    def _thread(self, path, lines):
        said, forge = [], self.target.forge
        first, last = lines if isinstance(lines, tuple) else (None, lines)
        side = "LEFT" if last and last < 0 else "RIGHT"
        thread = {"path": path, "originalLine": last and abs(last), "diffSide": side, "isResolved": False}
        thread |= {"originalStartLine": first, "startDiffSide": first and side, "commit": {"oid": self.head}}
        thread |= {"said": said, "comments": forge.connection(said)}
        self.threads.append(forge.node("PullRequestReviewThread", f"thread-{next(_ids)}", thread))
        return self.threads[-1]

    def wait_for_push(self, before):
        wait_for(lambda: self.head != before, "a push")
        return self.head

    def close(self):
        self.final_head, self.state = self.head, "CLOSED"

    def squash(self):
        with self.target.forge.lock:
            assert not self.is_draft, "GitHub merges no draft."
            message = self.source.git("log", "-1", "--format=%B", self.head)
            self.merge_commit = self.target.git("commit-tree", "-p", self.base, "-m", message, self.merged_tree())
            self.target.git("update-ref", f"refs/heads/{self.base}", self.merge_commit)
            self.final_head, self.state = self.head, "MERGED"
            for _, number in _CLOSES.findall(f"{self.body}\n{message}") if self.base == "main" else ():
                self.target.issues[int(number)]["state"] = "CLOSED"
            return self.merge_commit

    def node(self):
        forge = self.target.forge

        def reviews(info, states=None, **paging):
            return forge.connection([each for each in self.reviews if not states or each["state"] in states])(
                info, **paging
            )

        def refuse_projects(*_, **__):  # Before 2.82, `gh pr edit` asks for them.
            raise Refusal("Projects (classic) is being deprecated.", "NOT_FOUND")

        fields = {
            "url": self.url,
            "number": self.number,
            "state": self.state,
            "isDraft": self.is_draft,
            "baseRefName": self.base,
            "headRefName": self.branch,
            "headRefOid": lambda _: self.head,
            "headRepository": lambda _: self.source.node(),
            "baseRef": lambda _: self.target.ref(self.base),
            "mergeable": lambda _: "MERGEABLE" if self.state != "OPEN" or self.merged_tree() else "CONFLICTING",
            "mergeCommit": self.merge_commit and {"oid": self.merge_commit},
            "commits": forge.connection([{"commit": {"statusCheckRollup": lambda _: self._rollup()}}]),
            "reviews": reviews,
            "reviewThreads": forge.connection(self.threads),
            "projectCards": refuse_projects,
        }
        return forge.node("PullRequest", f"pull-{self.url}", fields, self)

    def _rollup(self):
        if not (checks := self.target.checks.get(head := self.head)):
            return None
        latest = {each.get("name") or each["context"]: each for each in checks}.values()
        runs = Counter(each["conclusion"] or each["status"] for each in latest if "name" in each)
        statuses = Counter(each["state"] for each in latest if "context" in each)
        states = {*runs, *statuses}
        counts = {
            "checkRunCountsByState": [{"state": state, "count": n} for state, n in runs.items()],
            "statusContextCountsByState": [{"state": state, "count": n} for state, n in statuses.items()],
        }
        state = "PENDING" if states & {"IN_PROGRESS", "PENDING"} else "SUCCESS"
        fields = {
            "state": "FAILURE" if states & {"FAILURE", "ERROR", "TIMED_OUT", "CANCELLED"} else state,
            "contexts": self.target.forge.connection(checks, **counts),
        }
        return self.target.forge.node("StatusCheckRollup", f"rollup-{head}", fields)


class Project(Repo):
    """A repository on the forge."""

    def __init__(self, forge, name, parent):
        super().__init__(forge.folder / f"{name}.git")
        self.forge, self.name, self.parent = forge, name, parent
        self.url = f"https://{HOST}/{name}"
        self.pulls, self.issues, self.checks, self.logs = [], {}, {}, {}
        self.protected_by, self.ruleset = [], []  # The checks that each requires
        self.numbers = count(1)

    def add_issue(self, title, body, labels=()):
        number = next(self.numbers)
        fields = {"number": number, "title": title, "body": body, "state": "OPEN", "label_names": labels}
        self.issues[number] = fields | {"__typename": "Issue", "url": f"{self.url}/issues/{number}"}
        return self.issues[number]

    def clone(self, branch):
        clone = Repo(self.forge.folder / f"colleague-{next(_ids)}")
        self.git("clone", "-q", "--branch", branch, ".", clone.path)
        return clone

    def push_from_elsewhere(self, files, branch="main"):
        """Commit to a branch as a colleague would."""
        clone = self.clone(branch)
        commit = clone.commit(files)
        clone.git("push", "-q")
        return commit

    def ref(self, name):
        required = {"__typename": "RequiredStatusChecksParameters"}
        rules = [{"parameters": required | {"requiredStatusChecks": [{"context": each}]}} for each in self.ruleset]
        fields = {
            "refUpdateRule": {"requiredStatusCheckContexts": self.protected_by} if self.protected_by else None,
            "rules": self.forge.connection([{"parameters": None}, *rules]),
        }
        return self.forge.node("Ref", f"ref-{self.name}-{name}", fields)

    def node(self):
        def pull(_, number):
            for each in self.pulls:
                if each.number == number:
                    return each.node()
            raise Refusal(f"Could not resolve to a PullRequest with the number of {number}.", "NOT_FOUND")

        def pulls(info, states, headRefName, **paging):  # noqa: N803
            found = [each.node() for each in self.pulls if each.state in states and each.branch == headRefName]
            return self.forge.connection(found)(info, **paging)

        def issues(info, states, first, after=None, **_):
            found = [each for each in self.issues.values() if each["state"] in states]
            return self.forge.connection(found)(info, first=first, after=after)

        owner, name = self.name.split("/")
        fields = {"name": name, "owner": {"__typename": "User", "login": owner}, "hasIssuesEnabled": True}
        fields |= {"pullRequest": pull, "pullRequests": pulls, "issues": issues}
        fields["parent"] = lambda _: self.parent and self.parent.node()
        return self.forge.node("Repository", f"repo-{self.name}", fields, self)

    def has_branch(self, name):
        return bool(self.git("rev-parse", "-q", "--verify", f"refs/heads/{name}", check=False))


class Forge(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder, socket, schema):
        super().__init__(str(socket), _Handler)
        self.folder, self.schema = folder, schema
        self.projects, self.lock = {}, threading.RLock()
        self.calls = []  # The time and the text of each
        self.faults = []  # Requests that do not fit the schema, and replies that could not be made to
        self.page_size = 100
        self.remaining, self.reset_at = ALLOWANCE, time.time() + 3600
        self.interruptions = []  # Each a (status, headers, body) that answers one call
        self._nodes = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, name, origin, *, is_fork=False):
        project = self.projects[name] = Project(self, name, origin if is_fork else None)
        origin.git("clone", "-q", "--bare", ".", project.path)
        return project

    def wait_for_polls(self, count=2):
        """Wait until `serve` has asked for statuses so often. After two, it has acted on all that came before."""
        start = len(self.calls)
        wait_for(lambda: sum("fragment Status" in text for _, text in self.calls[start:]) >= count, "a poll")

    def node(self, kind, node_id, fields, owner=None):
        fields |= {"__typename": kind, "id": node_id}
        self._nodes[node_id] = owner or fields
        return fields

    def connection(self, items, **more):
        def page(_, first=None, last=None, after=None, **__):
            if not 1 <= (first or last or 0) <= 100:
                raise GraphQLError("A connection needs `first` or `last`, of at most 100.")
            start = int(base64.b64decode(after)) if after else max(len(items) - (last or len(items)), 0)
            end = start + min(first or last, self.page_size)
            info = {"hasNextPage": end < len(items), "endCursor": base64.b64encode(b"%d" % end).decode()}
            return {"nodes": items[start:end], "totalCount": len(items), "pageInfo": info, **more}

        return page

    def answer(self, path, body):
        """Return the status, the headers and the body."""
        self.calls.append((time.time(), body.decode() or path))
        if self.interruptions:
            return self.interruptions.pop(0)
        if job := re.fullmatch(r"/repos/(.+)/actions/jobs/(\d+)/logs", path):
            return 302, {"Location": f"/stored/{job[1]}/{job[2]}"}, ""
        if job := re.fullmatch(r"/stored/(.+)/(\d+)", path):
            return 200, {"Content-Type": "text/plain"}, self.projects[job[1]].logs[int(job[2])]
        if path != "/graphql":
            self.faults.append(path)
            return 404, {}, {"message": "Not Found"}
        if time.time() >= self.reset_at:
            self.remaining, self.reset_at = ALLOWANCE, time.time() + 3600
        is_spent, self.remaining = not self.remaining, max(self.remaining - 1, 0)
        limits = {"Limit": ALLOWANCE, "Remaining": self.remaining, "Reset": int(self.reset_at), "Resource": "graphql"}
        headers = {f"X-RateLimit-{name}": value for name, value in limits.items()}
        if is_spent:
            return 200, headers, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
        return 200, headers, self._execute(json.loads(body))

    def _execute(self, request):
        root = {
            "repository": self._repository,
            "search": self._search,
            "node": lambda _, id: found if isinstance(found := self._nodes[id], dict) else found.node(),
            "createPullRequest": self._create,
            "updatePullRequest": self._update,
            "markPullRequestReadyForReview": partial(self._set_draft, False),
            "convertPullRequestToDraft": partial(self._set_draft, True),
        }
        result = graphql.graphql_sync(self.schema, request["query"], root, variable_values=request.get("variables"))
        reply, errors = {"data": result.data}, []
        for error in result.errors or ():
            if not isinstance(cause := error.original_error or error, Refusal):
                self.faults.append(str(error))
            errors.append({"type": getattr(cause, "kind", None), **error.formatted})
        return reply | ({"errors": errors} if errors else {})

    def _repository(self, _, owner, name, **__):
        if project := self.projects.get(f"{owner}/{name}".lower()):
            return project.node()
        raise Refusal(f"Could not resolve to a Repository with the name '{owner}/{name}'.", "NOT_FOUND")

    def _search(self, info, query, **paging):
        """Finds the open issues that have one label, as `gh issue list --label` asks."""
        terms = dict(re.findall(r"(\w+):(\S+)", query))
        issues = self.projects[terms["repo"]].issues.values()
        found = [each for each in issues if each["state"] == "OPEN" and terms["label"] in each["label_names"]]
        return self.connection(found, issueCount=len(found))(info, **paging)

    def _create(self, _, input):
        target, (owner, _, branch) = self._nodes[input["repositoryId"]], input["headRefName"].rpartition(":")
        forks = (each for each in self.projects.values() if each.parent is target and each.name.startswith(f"{owner}/"))
        source, base = next(forks, None) if owner else target, input["baseRefName"]
        if not (source and source.has_branch(branch) and target.has_branch(base)):
            raise Refusal("Head sha can't be blank, Base sha can't be blank, Head ref must be a branch")
        if any((each.source, each.branch, each.state) == (source, branch, "OPEN") for each in target.pulls):
            raise Refusal(f"A pull request already exists for {branch}.")
        pull = Pull(target, source, next(target.numbers), branch, base, input["title"], input["body"], input["draft"])
        target.pulls.append(pull)
        return {"pullRequest": pull.node()}

    def _update(self, _, input):
        pull = self._nodes[input["pullRequestId"]]
        if not pull.target.has_branch(base := input.get("baseRefName", pull.base)):
            raise Refusal(f"Proposed base branch '{base}' was not found")
        pull.title, pull.body, pull.base = input["title"], input["body"], base
        return {"pullRequest": pull.node()}

    def _set_draft(self, is_draft, _, input):
        pull = self._nodes[input["pullRequestId"]]
        pull.is_draft = is_draft
        return {"pullRequest": pull.node()}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding"):
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        status, headers, reply = 401, {}, {"message": "Bad credentials"}
        if self.headers.get("Authorization", "").endswith(TOKEN):
            with self.server.lock:
                status, headers, reply = self.server.answer(self.path, body)
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
