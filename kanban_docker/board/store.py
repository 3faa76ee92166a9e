"""The board file: opening it safely, and transactions."""

import fcntl
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import apsw

from kanban_docker import locks
from kanban_docker.board import migrations, relocation, wakeup
from kanban_docker.errors import Conflict, Invalid, KanbanError, Unavailable
from kanban_docker.home import BoardPaths

FORMAT_VERSION = 2
SCHEMA_FILE = Path(__file__).with_name("schema.sql")
_BUSY_SECONDS = 30

_DAMAGED = "It was left untouched. Restore a copy made by `kanban-docker backup`."
_READ_ONLY = "Check the owner and permissions of the file and of its folder."
_CURES: dict[type[apsw.Error], str] = {
    apsw.BusyError: f"Another program kept it locked for {_BUSY_SECONDS} seconds. Try again.",
    apsw.CantOpenError: _READ_ONLY,
    apsw.ReadOnlyError: _READ_ONLY,
    apsw.CorruptError: _DAMAGED,
    apsw.NotADBError: _DAMAGED,
    apsw.FullError: "Free some disk space; `kanban-docker gc` may help.",
    apsw.IOError: "Check the disk, and that it has free space.",
    apsw.SQLError: "This is a fault in kanban-docker, unless another program has changed the board's tables.",
}


class Board:
    """One connection, which threads take in turn."""

    def __init__(self, paths: BoardPaths, clock: Callable[[], float] = time.time) -> None:
        self.paths = paths
        self.clock = clock
        self._lock = threading.RLock()
        paths.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths.database.parent.mkdir(parents=True, exist_ok=True)
        with self._translated():
            self._db = apsw.Connection(str(paths.database))
            # Hermes drops its file locks after each commit. Believing that we are the last user,
            # SQLite would delete the WAL that Hermes is still writing to.
            self._db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            self._db.set_busy_timeout(_BUSY_SECONDS * 1000)
            self._db.pragma("synchronous", "FULL")
            if not self._is_installed():
                self._install()
        relocation.follow_home(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def now(self) -> int:
        return int(self.clock())

    def rows(self, sql: str, *bindings: Any) -> list[Any]:
        with self._lock, self._translated():
            return self._db.execute(sql, bindings).fetchall()

    def stream(self, sql: str, *bindings: Any) -> Iterator[Any]:
        """Rows one at a time. Other threads wait until the last has been read."""
        with self._lock, self._translated():
            yield from self._db.execute(sql, bindings)

    def column(self, sql: str, *bindings: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *bindings)]

    def value(self, sql: str, *bindings: Any) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.column(sql, *bindings)), None)

    def execute(self, sql: str, *bindings: Any) -> int:
        """Run a statement inside `write()`, and return how many rows it changed."""
        with self._lock:
            assert self._db.in_transaction, "a write needs Board.write()"
            self.rows(sql, *bindings)
            return self._db.changes()

    def insert(self, table: str, **columns: Any) -> int:
        marks = ", ".join("?" * len(columns))
        self.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())
        return self._db.last_insert_rowid()

    def update(self, table: str, key: Mapping[str, Any], **columns: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in columns)
        condition = " AND ".join(f"{name} = ?" for name in key)
        self.execute(f"UPDATE {table} SET {changes} WHERE {condition}", *columns.values(), *key.values())

    @contextmanager
    def write(self) -> Iterator[None]:
        """All or nothing. Nested uses join the outermost one."""
        with self._lock:
            outermost, before = not self._db.in_transaction, self._db.total_changes()
            with self._transaction("BEGIN IMMEDIATE"):
                yield
            if outermost and self._db.total_changes() != before:
                wakeup.ring(self.paths)

    @contextmanager
    def rehearse(self) -> Iterator[None]:
        """Make writes as `write` does, and then undo them."""
        with self._lock, self._transaction("BEGIN IMMEDIATE", end="ROLLBACK"):
            yield

    @contextmanager
    def read(self) -> Iterator[None]:
        """Several queries on one state of the board."""
        with self._lock, self._transaction("BEGIN"):
            yield

    def meta(self, key: str) -> Any:
        return json.loads(self.value("SELECT value FROM kd_meta WHERE key = ?", key) or "null")

    def set_meta(self, key: str, value: object) -> None:
        with self.write():
            self.execute("INSERT OR REPLACE INTO kd_meta VALUES (?, ?)", key, json.dumps(value))

    def outside_version(self) -> int:
        """A number that changes whenever another connection commits."""
        return int(self.value("PRAGMA data_version"))

    def damage(self) -> str | None:
        finding = self.value("PRAGMA quick_check(1)")
        return None if finding == "ok" else f"{self.paths.database} is damaged: {finding}. {_DAMAGED}"

    def copy_to(self, target: Path, *, without_meta: str | None = None) -> None:
        """Write one complete, checked copy, while others go on using the board."""
        partial = target.with_name(f"{target.name}.{os.urandom(4).hex()}.partial")
        partial.touch(0o600, exist_ok=False)
        try:
            self.rows("VACUUM INTO ?", str(partial))
            with closing(apsw.Connection(str(partial))) as copy:
                if (finding := copy.pragma("integrity_check")) != "ok":
                    raise KanbanError(f"the board is damaged ({finding}). Restore an earlier backup.")
                copy.execute("DELETE FROM kd_meta WHERE key = ?", (without_meta,))
                copy.pragma("journal_mode", "WAL")
            partial.rename(target)
        finally:
            partial.unlink(missing_ok=True)

    def checkpoint(self) -> None:
        """Fold the WAL into the main file, as far as that is possible without waiting for anyone."""
        self.rows("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def _transaction(self, begin: str, end: str = "COMMIT") -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        self.rows(begin)
        try:
            yield
            self.rows(end)
        finally:
            if self._db.in_transaction:
                self.rows("ROLLBACK")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except tuple(_CURES) as error:
            raise Unavailable(f"cannot use the board {self.paths.database}: {error}. {_CURES[type(error)]}") from error
        except UnicodeEncodeError as error:
            raise Invalid("the text given is not valid UTF-8. Convert it and try again.") from error
        except OverflowError as error:
            raise Invalid("a number given is too large. Use one of at most 18 digits.") from error

    def _stored_format(self) -> int | None:
        """None for a new file, or one that only Hermes has used."""
        if not self.value("SELECT 1 FROM sqlite_schema WHERE name = 'kd_meta'"):
            return None
        if (version := int(self.meta("format") or 1)) > FORMAT_VERSION:
            raise KanbanError(
                f"cannot open {self.paths.database}: a newer kanban-docker wrote it. Upgrade kanban-docker."
            )
        return version

    def _is_installed(self) -> bool:
        # Triggers go with their table if a Hermes upgrade rebuilds it.
        triggers = ("kd_move_status", "kd_move_request", "kd_run_count_update")
        present = self.value(f"SELECT count(*) FROM sqlite_schema WHERE name IN {triggers}")
        return self._stored_format() == FORMAT_VERSION and bool(present == len(triggers))

    def _install(self) -> None:
        """Make the tables, or migrate them. It is one transaction, so a kill leaves the board as it was."""
        self._require_hermes_tables()
        self.paths.make_state()
        # SQLite does not wait its turn when two connections switch a new file to WAL at once.
        with locks.folder(self.paths.state):
            self._db.pragma("journal_mode", "WAL")
            version = self._stored_format() or FORMAT_VERSION
            if version < FORMAT_VERSION:
                self._require_no_dispatcher()
                self.copy_to(self.paths.root / f"format-{version}-backup.db")
            with self.write():
                for migration in migrations.after(version):
                    self.execute(migration)
                self.execute(SCHEMA_FILE.read_text())
                self.set_meta("format", FORMAT_VERSION)

    def _require_hermes_tables(self) -> None:
        """Refuse a file that is not a Hermes board, or lacks a column that we use."""
        tables = self.column("SELECT name FROM sqlite_schema WHERE type = 'table'")
        if tables and "task_events" not in tables:
            raise KanbanError(f"cannot use the board {self.paths.database}: it is another program's. Check --home.")
        for table, definition in re.findall(r"EXISTS (task\w+) \((.*?)\n\)", SCHEMA_FILE.read_text(), re.DOTALL):
            present = self.column("SELECT name FROM pragma_table_info(?)", table)
            if present and (missing := set(re.findall(r"\n +([a-z_]+) ", definition)) - set(present)):
                raise Unavailable(
                    f"cannot use the board {self.paths.database}: an older Hermes made it, without "
                    f"{table}.{min(missing)}. Upgrade Hermes, and run `hermes kanban init`."
                )

    def _require_no_dispatcher(self) -> None:
        with open(self.paths.state / "dispatch.lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(
                    f"cannot upgrade the board {self.paths.database} while an older `kanban-docker serve` has it. "
                    "Stop that first: its workers keep running, and the next `serve` adopts them."
                ) from None
