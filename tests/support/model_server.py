"""A model on the loopback that follows a script, whichever agent asks and in whichever API.

with ModelServer() as model:
    model.script("MARK", Shell("echo hi >a"), Tool("kanban_complete", {"summary": "done"}))
"""

import json
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import model_wire
from tests.support.model_wire import Call

_ROUTES = {"/messages": model_wire.messages, "/responses": model_wire.responses, "/chat/completions": model_wire.chat}
_RESUMED = "This is a new run of the same card"
_SHELLS = {"Bash": "command", "bash": "command", "terminal": "command", "exec_command": "cmd"}
_ERRORS = {401: "authentication_error", 429: "rate_limit_error"}


class Shell(NamedTuple):
    command: str


class Tool(NamedTuple):
    """A tool by its plain name. The arguments may be a function of the Request, to use earlier results."""

    name: str
    arguments: dict | Callable | None = None


class Say(NamedTuple):
    """Prose with no call, which ends an agent's turn. A script that runs out says "Done."."""

    text: str


@dataclass
class Silence:
    """Give the first request no answer at all, as a model that thinks for long."""

    has_begun: bool = False


@dataclass
class Status:
    """Refuse this many requests, or all of them, before going on to the next step."""

    code: int
    retry_after: int | None = None
    times: int | None = None


class Request(NamedTuple):
    method: str
    path: str
    headers: dict  # Names in lower case.
    body: dict

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")

    @property
    def turns(self):
        turns = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns

    @property
    def prompt(self):
        return "\n".join(_text(turn["content"]) for turn in self.turns if turn.get("role") == "user")

    @property
    def results(self):
        """What each tool has returned so far, as text."""
        parts = [part for turn in self.turns for part in (turn["content"] if _is_user_list(turn) else [turn])]
        return [
            _text(part.get("output") or part.get("content") or "")
            for part in parts
            if part.get("role") == "tool" or part.get("type", "").endswith(("tool_result", "call_output"))
        ]

    @property
    def tools(self):
        """Each tool on offer, with its namespace. Codex nests most of them in the description of `exec`."""
        found = {}
        for group in (tool for holder in (self.body, *self.turns) for tool in holder.get("tools") or ()):
            for tool in group.get("tools", [group]):
                name = tool.get("function", tool).get("name") or tool["type"]
                found[name] = group["name"] if "tools" in group else None
                if name == "exec":
                    found |= dict.fromkeys(re.findall(r"declare const tools: \{ (\w+)\(", tool["description"]), "exec")
        return found

    def offered(self, name):
        """The name under which this agent offers a tool, if it does."""
        return next((known for known in self.tools if known == name or known.endswith(f"_{name}")), None)

    @property
    def role(self):
        return (
            "reviewer"
            if self.offered("kanban_approve")
            else "orchestrator"
            if self.offered("kanban_list")
            else "worker"
        )


def _is_user_list(turn):
    return turn.get("role") == "user" and isinstance(turn["content"], list)


def _text(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


@dataclass
class _Script:
    marker: str
    role: str | None
    steps: tuple
    has_begun: bool = False
    refusals: dict = field(default_factory=dict)


class ModelServer(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.outage = None  # A model_errors.Outage
        self.usage = {}  # Replaces fields of each reply's usage
        self._scripts = []
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, marker, *steps, role=None):
        """For a run with this marker in its prompt, and this role if one is given.

        Scripts with the same marker and role serve successive runs, and the last one repeats. A run that met only
        refusals does not use its script up. Of several markers in one prompt, the first counts. A step may be a
        function of the Request that gives a step, or None to skip it.
        """
        self._scripts.append(_Script(marker, role, steps))

    def answer(self, request):
        """A Call, a Status, a Silence or some text."""
        if not request.tools:  # A request on the side, such as for a title.
            return "ok"
        with self._lock:
            # A call's id says where its script stands, so a request that is sent again gets the same answer.
            earlier_runs, _, this_run = json.dumps(request.turns).rpartition(_RESUMED)
            if place := _next_place(this_run):
                return self._step(request, *place)
            if (number := self._choose(request, this_run)) is None:
                return "No script fits this prompt."
            last, index = _next_place(earlier_runs) or (None, 0)  # A resumed run with no new script finishes the old.
            return self._step(
                request, number, index if last == number and index < len(self._scripts[last].steps) else 0
            )

    def _choose(self, request, this_run):
        prompt, role = request.prompt, request.role
        fitting = {n: s for n, s in enumerate(self._scripts) if s.marker in prompt and s.role in (None, role)}
        if not fitting:
            return None
        best = min(fitting.values(), key=lambda s: (not s.marker, prompt.index(s.marker), -len(s.marker), not s.role))
        queue = [n for n, s in fitting.items() if (s.marker, s.role) == (best.marker, best.role)]
        if '"role": "assistant"' in this_run:  # The same run, urged on after prose.
            return next((n for n in reversed(queue) if fitting[n].has_begun), queue[0])
        return next((n for n in queue if not fitting[n].has_begun), queue[-1])

    def _step(self, request, number, index):
        script = self._scripts[number]
        step = script.steps[index] if index < len(script.steps) else Say("Done.")
        if callable(step):
            step = step(request)
        if step is None or (isinstance(step, Silence) and step.has_begun):
            return self._step(request, number, index + 1)
        if isinstance(step, Silence):
            step.has_begun = True
            return step
        if isinstance(step, Status):
            script.refusals[index] = script.refusals.get(index, 0) + 1
            is_spent = step.times is not None and script.refusals[index] > step.times
            return self._step(request, number, index + 1) if is_spent else step
        script.has_begun, call_id = True, f"call_script{number}_step{index}_{len(request.turns)}"
        return step.text if isinstance(step, Say) else _call(request, step, call_id)


def _next_place(turns):
    """The script of the last call in some turns, and the step that follows it."""
    places = re.findall(r"call_script(\d+)_step(\d+)", turns)
    return (int(places[-1][0]), int(places[-1][1]) + 1) if places else None


def _call(request, step, call_id):
    if isinstance(step, Shell):
        shell = next((name for name in _SHELLS if name in request.tools), "bash")
        step = Tool(shell, {_SHELLS[shell]: step.command})
    arguments = step.arguments(request) if callable(step.arguments) else step.arguments or {}
    if not (name := request.offered(step.name)):
        return f"The script needs {step.name}, which is not on offer."
    if request.tools[name] == "exec":
        return Call(call_id, "exec", f"text(await tools.{name}({json.dumps(arguments)}))", request.tools["exec"])
    return Call(call_id, name, arguments, request.tools[name])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # Agents exit with connections open.
            super().handle()

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, json.loads(content or "{}"))
        self.server.requests.append(request)
        wire = next((wire for route, wire in _ROUTES.items() if self.path.partition("?")[0].endswith(route)), None)
        if wire and (outage := self.server.outage) and (refusal := outage.reply(wire.__name__, request)):
            return self._send(*refusal, {})
        reply = self.server.answer(request) if wire else Status(404)
        if isinstance(reply, Silence):
            self.close_connection = True
            return self.rfile.read(1)  # Until the proxy hangs up
        if isinstance(reply, Status):
            error = {"type": _ERRORS.get(reply.code, "api_error"), "message": f"scripted {reply.code}"}
            wait = {} if reply.retry_after is None else {"Retry-After": reply.retry_after}
            return self._send(reply.code, "application/json", [json.dumps({"type": "error", "error": error})], wait)
        whole, events = wire(request.body.get("model"), reply, **self.server.usage)
        if request.body.get("stream"):
            return self._send(200, "text/event-stream", events, {})
        return self._send(200, "application/json", [json.dumps(whole)], {})

    do_GET = do_HEAD = do_POST  # noqa: N815

    def _send(self, status, content_type, chunks, headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Transfer-Encoding": "chunked", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in (*chunks, "") if self.command != "HEAD" else ():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk.encode()), chunk.encode()))
