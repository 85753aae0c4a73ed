"""Transactions on SQLite or PostgreSQL. Every call here may block, so none is made on the event loop.

Writers take turns, across all replicas. That makes it safe to read a row, merge news into it, and write it.
"""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, QueuePool, Table, create_engine, event, inspect, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DataError, DBAPIError, SQLAlchemyError

from app.history.address import Address
from app.history.errors import BadRow, StoreError
from app.history.schema import METADATA, VERSION, VERSION_TABLE

T = TypeVar("T")

CONNECTIONS = 4
_PATIENCE = 5  # seconds, for a connection or for SQLite's lock
_LOCK = int.from_bytes(b"berth")
# Without these, a connection whose other end has vanished would be waited for without end.
_TCP = {"connect_timeout": _PATIENCE, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_TCP |= {"tcp_user_timeout": 30_000}
# The second frees the lock of a replica that froze while it held it.
_LIMITS = "SET LOCAL statement_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = '30s'"


class Database:
    def __init__(self, address: Address) -> None:
        """It connects only when it is first used."""
        self.address = address
        self._engine = _sqlite(address) if address.is_sqlite else _postgresql(address)
        self._is_migrated = False

    def read(self, work: Callable[[Connection], T]) -> T:
        """`work` sees the store as of one moment."""
        if not self._is_migrated:
            self.write(lambda _: None)
        return self._transact(_begin_reading, work)

    def write(self, work: Callable[[Connection], T]) -> T:
        if not self._is_migrated:
            self._transact(_begin_writing, self._migrate)
            self._is_migrated = True

        def checked(connection: Connection) -> T:
            if not self.address.is_memory:  # a newer replica may have migrated it since
                self._refuse_if_newer(_version_in(connection), [VERSION])
            return work(connection)

        return self._transact(_begin_writing, checked)

    def close(self) -> None:
        self._engine.dispose()

    def _transact(self, begin: Callable[[Connection], None], work: Callable[[Connection], T]) -> T:
        try:
            with self._engine.begin() as connection:
                begin(connection)
                return work(connection)
        except (SQLAlchemyError, OverflowError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            kind = BadRow if isinstance(error, DataError | OverflowError) else StoreError
            words = self.address.scrubbed(str(cause)).strip().partition("\n")[0]
        self._is_migrated &= self.address.is_memory  # what comes back may be an empty database
        raise kind(words)

    def _migrate(self, connection: Connection) -> None:
        if self.address.is_memory:
            return METADATA.create_all(connection)
        found = _version_in(connection) if inspect(connection).has_table(VERSION_TABLE) else None
        if found == VERSION:
            return None
        from alembic import command, config, script  # slow to load, and seldom needed

        settings = config.Config(attributes={"connection": connection})
        folder = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", folder.replace("%", "%%"))
        steps = script.ScriptDirectory.from_config(settings).walk_revisions()
        self._refuse_if_newer(found, [None, *(step.revision for step in steps)])
        if not self.address.is_sqlite:
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        return command.upgrade(settings, VERSION)

    def _refuse_if_newer(self, found: str | None, known: Sequence[str | None]) -> None:
        if found not in known:
            self._is_migrated = False
            raise StoreError(
                f"its schema has version {found}, from a newer Berth, and this one knows only up to "
                f"{VERSION}; upgrade Berth, or give it another database"
            )


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], add: str = "") -> None:
    """A row that exists is replaced, but for the column `add`, which is summed."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    values = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    if add:
        values[add] += table.c[add]
    if rows:
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=values), rows)


def _version_in(connection: Connection) -> str | None:
    version: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version


def _begin_reading(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {_LIMITS}")


def _begin_writing(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql(f"{_LIMITS}; SELECT pg_advisory_xact_lock({_LOCK})")


def _sqlite(address: Address) -> Engine:
    """A database in memory is that of its one connection, so its users take turns."""
    engine = create_engine(
        address.url,
        poolclass=QueuePool,
        pool_size=1 if address.is_memory else CONNECTIONS,
        max_overflow=0,
        connect_args={"check_same_thread": False, "isolation_level": None, "timeout": _PATIENCE},
    )
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    """With a write-ahead log, readers and the writer do not wait for each other."""
    connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # Of two connections that switch a new file over at once, one fails without waiting for the lock.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _postgresql(address: Address) -> Engine:
    defaults = {name: value for name, value in _TCP.items() if name not in address.url.query}
    return create_engine(
        address.url,
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=_PATIENCE,
        pool_pre_ping=True,
        # Prepared statements would not pass a pooler that gives each transaction another connection.
        connect_args={**defaults, "prepare_threshold": None},
    )
