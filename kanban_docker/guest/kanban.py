#!/usr/bin/env python3
"""Talk to the board about the card that you are working on."""

from __future__ import annotations

import argparse
import http.client
import json
import os
import socket
import sys
import time
from typing import Any, Callable
from urllib.parse import quote

OUTAGE_TIMEOUT = 60.0
LARGEST_ATTACHMENT = 25 * 2**20


class Refused(Exception):
    """Trying again would not help."""


class BoardDown(Refused):
    pass


class Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        folder, name = os.path.split(os.environ["KANBAN_API"].partition("://")[2])
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(OUTAGE_TIMEOUT)
        os.chdir(folder)  # A socket's path may have only about 100 bytes. Every verb reads its files first.
        self.sock.connect(name)


def call(path: str, body: dict[str, Any] | bytes | None = None, timeout: float = OUTAGE_TIMEOUT) -> Any:
    """Every attempt carries the same key, so the board acts on at most one of them."""
    headers = {"Authorization": "Bearer " + os.environ["KANBAN_TOKEN"], "Idempotency-Key": os.urandom(12).hex()}
    content = json.dumps(body).encode() if isinstance(body, dict) else body
    give_up = time.monotonic() + timeout
    while True:
        connection = Connection("board")
        try:
            connection.request("GET" if body is None else "POST", "/v1/" + path, content, headers)
            response = connection.getresponse()
            reply = json.load(response)
            if response.status < 400:
                return reply
            trouble = reply["error"]
            if response.status < 500 and response.status != 429:
                raise Refused(trouble)
        except (OSError, ValueError, http.client.HTTPException):
            trouble = "the board's API does not answer. This call needs `kanban-docker serve` to be running."
        finally:
            connection.close()
        if time.monotonic() >= give_up:
            raise BoardDown(trouble)
        time.sleep(0.2)


def text(argument: str | None) -> str | None:
    """`-` reads standard input."""
    raw = sys.stdin.buffer.read() if argument == "-" else argument and os.fsencode(argument)
    return raw.decode("utf-8-sig", "replace") if raw else None


def json_object(argument: str) -> dict[str, Any]:
    try:
        return {**json.loads(text(argument) or "")}
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError("not a JSON object. Write it like '{\"tests_run\": 12}'") from None


def show(options: argparse.Namespace) -> str:
    if options.json:
        return json.dumps(call("card"), indent=2)
    try:
        return str(call("card", timeout=0)["worker_context"])
    except BoardDown:
        with open(os.environ["KANBAN_CONTEXT"], encoding="utf-8") as context:
            return context.read()


def comment(options: argparse.Namespace) -> str:
    call("comments", {"body": text(" ".join(options.text)) or ""})
    return "Comment added."


def line_comment(options: argparse.Namespace) -> str:
    body = text(" ".join(options.text)) or ""
    call("line-comments", {"place": text(options.place) or "", "body": body, "removed": options.removed})
    return "Comment added. Your verdict sends it."


def comments(options: argparse.Namespace) -> str:
    found = call("comments")["comments"]
    return json.dumps(found) if options.json else format_comments(found)


def format_comments(found: list[dict[str, Any]]) -> str:
    return "".join(f"{each['author']}: {each['body']}\n" for each in found)


def heartbeat(options: argparse.Namespace) -> str:
    try:
        reply = call("heartbeat", {"note": text(options.note)}, timeout=0)
    except BoardDown:
        return "The board is away. That is harmless: a live worker keeps its claim."
    return "Heartbeat recorded.\n" + format_comments(reply["comments"])


def attach(options: argparse.Namespace) -> str:
    if not os.path.isfile(options.path) or os.path.getsize(options.path) > LARGEST_ATTACHMENT:
        raise Refused(f"'{options.path}' is not a file of at most 25 MiB.")
    name = os.fsencode(options.name or os.path.basename(options.path))
    with open(options.path, "rb") as file:
        return f"Attached {call('attachments?name=' + quote(name), file.read())['filename']}."


def end(options: argparse.Namespace) -> str:
    verdict = {
        "outcome": options.verb.replace("-", "_"),
        "summary": text(options.summary or " ".join(options.words)),
        "kind": options.kind,
        "metadata": options.metadata,
        "artifacts": [os.path.abspath(path) for path in options.artifact],
    }
    for path in options.artifact:
        if not os.path.lexists(path):
            raise Refused(f"the artifact '{path}' does not exist. Check the path.")
    try:
        call("verdict", verdict, timeout=0)
    except BoardDown:
        leave_verdict(json.dumps(verdict))
    return "Verdict recorded. Exit now: the card moves when you have."


def leave_verdict(verdict: str) -> None:
    path = os.environ["KANBAN_RESULT"]
    with open(path, "a+", encoding="utf-8") as file:
        file.seek(0)
        earlier = file.read()
        if earlier not in ("", verdict):
            raise Refused("this run has given its verdict already, and the first one stands.")
        file.write(verdict[len(earlier) :])


def create(options: argparse.Namespace) -> str:
    fields = ("assignee", "parents", "stack", "priority", "max_runtime_seconds", "idempotency_key", "workspace")
    card = {name: getattr(options, name) for name in fields}
    reply = call("cards", {**card, "title": text(options.title) or "", "body": text(options.body)})
    return json.dumps(reply) if options.json else str(reply["id"])


def link(options: argparse.Namespace) -> str:
    call("links", {"parent": options.parent, "child": options.child})
    return f"{options.child} waits for {options.parent}."


def lanes(options: argparse.Namespace) -> str:
    found = call("lanes")["lanes"]
    if options.json:
        return json.dumps(found)
    return "\n".join(f"{lane['name']}\t{lane['description'] or ''}".strip() for lane in found)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kanban", description=__doc__, epilog="Give - as a text to read stdin.")
    verbs = parser.add_subparsers(dest="verb", required=True)

    def verb(name: str, action: Callable[[argparse.Namespace], str], purpose: str) -> argparse.ArgumentParser:
        subparser = verbs.add_parser(name, help=purpose, description=purpose)
        subparser.set_defaults(action=action)
        if action in (show, comments, create, lanes):
            subparser.add_argument("--json", action="store_true")
        if action is end:
            subparser.set_defaults(kind=None, summary=None, words=[])
            subparser.add_argument("--metadata", type=json_object, help="facts for whoever comes next, as JSON")
            subparser.add_argument("--artifact", action="append", default=[], help="a workspace file to keep")
        return subparser

    verb("show", show, "Print the card, its parents' handoffs, comments and earlier attempts.")
    verb("comment", comment, "Add to the card's thread.").add_argument("text", nargs="+")
    on_lines = verb("line-comment", line_comment, "As a reviewer: comment on lines of the work.")
    on_lines.add_argument("place", metavar="PATH:LINE", help="a line, or a range such as app.py:12-15")
    on_lines.add_argument("text", nargs="+")
    on_lines.add_argument(
        "--removed", action="store_true", help="the work removed them, so they have their old numbers"
    )
    verb("comments", comments, "Print the comments that others have added since you last looked.")
    verb("heartbeat", heartbeat, "Say that you are still working, and print any new comments.").add_argument("--note")
    attaching = verb("attach", attach, "Keep a file on the card.")
    attaching.add_argument("path")
    attaching.add_argument("--name")
    verb("complete", end, "Finish the card.").add_argument("--summary")
    verb("request-review", end, "Hand the work to a reviewer.").add_argument("--summary")
    verb("approve", end, "As a reviewer: accept the work.").add_argument("words", nargs="*", metavar="note")
    changes = verb("request-changes", end, "As a reviewer: send the work back.")
    changes.add_argument("words", nargs="+", metavar="reason")
    blocking = verb("block", end, "Stop until a person unblocks the card. As a reviewer: hand it to a person.")
    blocking.add_argument("words", nargs="+", metavar="reason")
    blocking.add_argument("--kind", choices=["capability", "dependency", "needs_input", "transient"])
    creating = verb("create", create, "Make a card, and print its id.")
    creating.add_argument("title")
    creating.add_argument("--assignee", required=True)
    creating.add_argument("--body")
    creating.add_argument("--parent", action="append", default=[], dest="parents")
    creating.add_argument("--stack", action="store_true", help="start once the parents await only a person's review")
    creating.add_argument("--priority", type=int, default=0)
    creating.add_argument("--max-runtime", type=int, dest="max_runtime_seconds", metavar="SECONDS")
    creating.add_argument("--idempotency-key")
    creating.add_argument("--workspace", default="scratch", help=argparse.SUPPRESS)
    linking = verb("link", link, "Make one card wait for another.")
    linking.add_argument("parent")
    linking.add_argument("child")
    verb("lanes", lanes, "List the lanes that you may give cards to.")
    return parser


def main() -> None:
    options = make_parser().parse_args()
    if "KANBAN_TOKEN" not in os.environ:
        sys.exit("kanban: $KANBAN_TOKEN is not set. This command works only inside a worker, with its variables.")
    try:
        if output := options.action(options).rstrip("\n"):
            sys.stdout.buffer.write(output.encode() + b"\n")
    except (Refused, OSError) as error:
        sys.exit(f"kanban: {error}")


if __name__ == "__main__":
    main()
