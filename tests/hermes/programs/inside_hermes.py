"""Runs in Hermes's environment, and calls its real code for the tests. Each public function is an action."""

import argparse
import asyncio
import dataclasses
import functools
import io
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, redirect_stderr, redirect_stdout
from threading import Event
from unittest import mock
from urllib.parse import unquote

from hermes_cli import kanban, kanban_db

_PARSER = kanban.build_parser(argparse.ArgumentParser().add_subparsers())
_STALE_AFTER = 4 * 3600  # What Hermes's gateway passes unless it is told otherwise.
_workers, _ticks, _loops, _closing_time = [], [], [], Event()


def cli(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            status = kanban.kanban_command(_PARSER.parse_args(words))
        except SystemExit as refusal:
            status = refusal.code
    return status, out.getvalue(), err.getvalue()


def grammar(parser=_PARSER):
    """Flags, positional arguments and verbs, all the way down."""
    found = {"flags": {}, "positionals": [], "verbs": {}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            found["verbs"] = {name: grammar(child) for name, child in action.choices.items()}
        elif not action.option_strings:
            found["positionals"].append(action.dest)
        elif action.dest != "help":
            shape = {"takes_value": action.nargs != 0, "choices": list(action.choices or ())}
            found["flags"].update(dict.fromkeys(action.option_strings, shape))
    return found


@functools.cache
def _lasting_connection():
    return kanban_db.connect()


def call(name, *arguments, **options):
    """Call a function of Hermes's board on one connection that is never closed."""
    return getattr(kanban_db, name)(_lasting_connection(), *arguments, **options)


def sql(statement, *bindings):
    return [list(row) for row in _lasting_connection().execute(statement, bindings)]


def _spawn(task, workspace):
    """In place of a model, a shell runs the card's body. It has the real `hermes` on its PATH."""
    env = {**os.environ, "HERMES_KANBAN_TASK": task.id, "HERMES_KANBAN_RUN_ID": str(task.current_run_id)}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": sys.__stderr__}
    _workers.append(subprocess.Popen(["sh", "-ec", task.body], cwd=workspace, env=env, start_new_session=True, **quiet))
    return _workers[-1].pid


def _tick(**options):
    with closing(kanban_db.connect()) as connection:
        result = kanban_db.dispatch_once(connection, spawn_fn=_spawn, stale_timeout_seconds=_STALE_AFTER, **options)
    return dataclasses.asdict(result)


def dispatch(seconds_later=0, **options):
    """One pass of Hermes's dispatcher, with its clock put forward."""
    with mock.patch("time.time", return_value=time.time() + seconds_later):
        return _tick(**options)


def keep_dispatching():
    def loop():
        while not _closing_time.wait(0.05):
            _ticks.append(_tick())

    _loops.append(ThreadPoolExecutor(1).submit(loop))


def passes():
    """The result of every pass that `keep_dispatching` has made."""
    for loop in _loops:
        if loop.done():
            loop.result()
    return list(_ticks)


def files_named_in(texts):
    from gateway.platforms.base import BasePlatformAdapter

    return [BasePlatformAdapter.extract_local_files(text)[0] for text in texts]


def uploads(task_id):
    """The host files that Hermes's notifier hands to a chat when this card completes."""
    from gateway.kanban_watchers import GatewayKanbanWatchersMixin
    from gateway.platforms.base import BasePlatformAdapter

    chat = mock.AsyncMock(extract_local_files=BasePlatformAdapter.extract_local_files)
    [event] = [event for event in call("list_events", task_id) if event.kind == "completed"]
    notice = {"chat_id": "chat", "metadata": {}, "event_payload": event.payload, "task": call("get_task", task_id)}
    asyncio.run(GatewayKanbanWatchersMixin()._deliver_kanban_artifacts(adapter=chat, **notice))
    images = [url for sent in chat.send_multiple_images.call_args_list for url, _ in sent.kwargs["images"]]
    documents = [sent.kwargs["file_path"] for sent in chat.send_document.call_args_list]
    return [unquote(url.removeprefix("file://")) for url in images] + documents


def _serve():
    try:
        for line in sys.stdin:
            action, arguments, options = json.loads(line)
            print(json.dumps(globals()[action](*arguments, **options), default=dataclasses.asdict), flush=True)
    finally:
        _closing_time.set()
        for loop in _loops:
            loop.exception()
        for worker in _workers:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)


if __name__ == "__main__":
    _serve()
