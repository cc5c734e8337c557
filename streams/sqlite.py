"""The journal and the checkpoints of embedded mode, in one folder.

They are two databases, so that a large checkpoint never holds up the acknowledgement of an event.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock

from ..schemas.errors import InvalidInput
from .checkpoint import Changes, Checkpoint, Records, StoreError, fold
from .store import Batch, OutputLog

log = logging.getLogger(__name__)

T = TypeVar("T")

_ROWS_PER_STATEMENT = 2000
_MESSAGES_PER_BATCH = 32
_TIDY_INTERVAL_S = 5.0
_LOGS = ("outcomes", "audiences", "dead_letters")

_JOURNAL_SCHEMA = "CREATE TABLE IF NOT EXISTS journal (position INTEGER PRIMARY KEY, message BLOB NOT NULL)"
_STATE_SCHEMA = """
CREATE TABLE IF NOT EXISTS private (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS shared (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outcomes (time REAL NOT NULL, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS dead_letters (time REAL NOT NULL, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS audiences (time REAL NOT NULL, json TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS audiences_by_time ON audiences (time);
CREATE INDEX IF NOT EXISTS outcomes_by_time ON outcomes (time);
CREATE INDEX IF NOT EXISTS dead_letters_by_time ON dead_letters (time);
"""


class _Message(NamedTuple):
    offset: int
    value: bytes
    timestamp: int = 0


class _Database:
    """One connection, used on a thread of its own."""

    def __init__(self, path: Path, schema: str) -> None:
        self.connection = sqlite3.connect(path, check_same_thread=False)
        self.connection.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; "
            f"PRAGMA secure_delete = ON; PRAGMA busy_timeout = 50; {schema}"
        )
        self._thread = ThreadPoolExecutor(1, path.stem)

    async def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def atomically() -> T:
            with self.connection:
                return work(self.connection)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, atomically)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error

    def close(self) -> None:
        self._thread.shutdown()
        self.connection.close()


class SqliteStore:
    """One shard. `on_commit` hears of each checkpoint once it is durable."""

    partitions = 1

    def __init__(self, folder: Path, retention_s: float) -> None:
        self._folder = folder
        self._retention_s = retention_s
        self._learned = 0
        self.sources = ["http"]
        self.on_commit: Callable[[int, Changes], Awaitable[None]] | None = None
        self.appended = asyncio.Event()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = filelock.FileLock(folder / "lock")
            self._lock.acquire(blocking=False)
            self._journal = _Database(folder / "journal.sqlite", _JOURNAL_SCHEMA)
            self._state = _Database(folder / "state.sqlite", _STATE_SCHEMA)
        except filelock.Timeout:
            raise InvalidInput(f"another worker is using {folder}") from None
        except (OSError, sqlite3.Error) as error:
            raise InvalidInput(f"cannot open the data folder {folder}: {error}") from None
        self._reader = sqlite3.connect(folder / "journal.sqlite")
        (self.end,) = self._reader.execute("SELECT coalesce(max(position) + 1, 0) FROM journal").fetchone()

    async def append(self, messages: dict[int, bytes]) -> dict[int, int]:
        row = (self.end, messages[0])
        await self._journal.transact(lambda db: db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?)", row))
        self.end += 1
        self.appended.set()
        return {0: row[0]}

    def read(self, start: int) -> Batch:
        end = min(self.end, start + _MESSAGES_PER_BATCH)
        rows = self._reader.execute("SELECT * FROM journal WHERE position >= ? AND position < ?", (start, end))
        return Batch("journal", 0, start, end, [_Message(*row) for row in rows])

    async def shared(self) -> Changes:
        query = "SELECT key, value FROM shared"
        return await self._state.transact(lambda db: {key.decode(): value for key, value in db.execute(query)})

    async def lease(self, shard: int) -> "_SqliteLease":
        stored = await self._state.transact(_read)
        self.appended.set()
        return _SqliteLease(self, stored, self.end)

    async def snapshot(self, shard: int, checkpoint: int) -> Records:
        def read() -> Records:
            with closing(sqlite3.connect(self._folder / "state.sqlite")) as db:
                return _read(db)

        try:
            return await asyncio.to_thread(read)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error

    async def records(
        self, log: OutputLog, since: float, shard: int | None = None
    ) -> AsyncGenerator[list[bytes], None]:
        """In short reads, so that a slow caller holds no transaction open."""
        query = (
            f"SELECT time, rowid, json FROM {log} WHERE (time, rowid) > (?, ?) AND time <= ? ORDER BY 1, 2 LIMIT 256"
        )
        after, until = (since, -1), time.time()
        while rows := await self._state.transact(lambda db, after=after: db.execute(query, (*after, until)).fetchall()):
            yield [row[2].encode() for row in rows]
            after = rows[-1][:2]

    async def commit(self, checkpoint: Checkpoint) -> None:
        now = time.time()
        await self._state.transact(lambda db: _write(db, checkpoint, now))
        if self.on_commit:
            await self.on_commit(0, checkpoint.shared)
        self._learned = checkpoint.offset

    async def keep_tidy(self) -> None:
        """Deletes what has been learned or has expired, also from the write-ahead logs."""
        while True:
            await asyncio.sleep(_TIDY_INTERVAL_S)
            try:
                await self._journal.transact(lambda db: _trim(db, self._learned))
                await self._state.transact(lambda db: _expire(db, time.time() - self._retention_s))
                for database in (self._journal, self._state):
                    await database.transact(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
            except StoreError as error:
                log.warning("cannot trim the data folder: %s", error)

    async def recover(self) -> None:
        await asyncio.sleep(1)

    def close(self) -> None:
        self._reader.close()
        self._journal.close()
        self._state.close()
        self._lock.release()


class _SqliteLease:
    def __init__(self, store: SqliteStore, stored: Records, journal_end: int) -> None:
        self.stored = stored
        self.journal_end = journal_end
        self._store = store

    async def commit(self, checkpoint: Checkpoint) -> None:
        await self._store.commit(checkpoint)

    async def release(self) -> None:
        """The folder's lock is the lease."""


def _write(db: sqlite3.Connection, checkpoint: Checkpoint, now: float) -> None:
    for table, changes in (("private", checkpoint.private), ("shared", checkpoint.shared)):
        gone = [(key.encode(),) for key, value in changes.items() if value is None]
        _in_bulk(db, f"DELETE FROM {table} WHERE key IN (VALUES {{}})", gone)
        rows = [(key.encode(), value) for key, value in changes.items() if value is not None]
        _in_bulk(
            db,
            f"INSERT INTO {table} VALUES {{}} ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            rows,
        )
    outcomes, audiences = ([record for _, record in keyed] for keyed in (checkpoint.outcomes, checkpoint.audiences))
    for table, records in zip(_LOGS, (outcomes, audiences, checkpoint.dead_letters), strict=True):
        _in_bulk(db, f"INSERT INTO {table} VALUES {{}}", [(now, record.decode()) for record in records])


def _read(db: sqlite3.Connection) -> Records:
    stored: Records = {}
    with closing(db.execute("SELECT * FROM private UNION ALL SELECT * FROM shared")) as rows:
        for key, value in rows:
            fold(stored, key.decode(), value)
    return stored


def _trim(db: sqlite3.Connection, learned: int) -> None:
    """The last row stays, empty, so that offsets go on from it after a restart."""
    db.execute("DELETE FROM journal WHERE position < ?", (learned - 1,))
    db.execute("UPDATE journal SET message = x'' WHERE position = ? AND message != x''", (learned - 1,))


def _expire(db: sqlite3.Connection, before: float) -> None:
    for table in _LOGS:
        db.execute(f"DELETE FROM {table} WHERE time < ?", (before,))


def _in_bulk(db: sqlite3.Connection, statement: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Many rows to a statement: `executemany` would wait for the interpreter lock after each."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        part = rows[start : start + _ROWS_PER_STATEMENT]
        marks = f"({','.join('?' * len(part[0]))})"
        db.execute(statement.format(",".join([marks] * len(part))), list(chain.from_iterable(part)))
