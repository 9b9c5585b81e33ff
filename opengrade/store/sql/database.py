"""Transactions that are safe across threads, processes and forks, with errors translated."""

import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection, func, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.store.retrying import StoreUnavailableError
from opengrade.store.sql.engines import make_engine, shown
from opengrade.store.sql.fork_gate import gate

Turn = AbstractContextManager[object]
_SQLITE_REMEDY = (
    "Check that the file is an Opengrade store that you may write to, that the disk has room "
    "and that no other program keeps it locked, or set OPENGRADE_HOME or tracking_uri to "
    "another place."
)
_POSTGRESQL_REMEDY = (
    "Check that PostgreSQL is running, and that tracking_uri names a database of Opengrade's own "
    "and a user who may create tables in it."
)
_PASSING_STATES = ("08", "25006", "40", "53", "57P")
"""PostgreSQL's codes for a lost connection, a failover, a deadlock, no room and a shutdown."""


class Database:
    def __init__(self, url: URL, timeout: float) -> None:
        self.place = shown(url)
        self.address = (self.place, url.username, url.query.get("host"), url.query.get("options"))
        """What tells it from other databases. PostgreSQL's options may name a schema."""
        self.timeout = timeout
        self.is_sqlite = url.drivername == "sqlite"
        self.file = Path(url.database) if self.is_sqlite and url.database else None
        self._in_memory = self.is_sqlite and not url.database
        self._engine = make_engine(url, timeout)
        # Threads queue here, since SQLite makes those that wait for its lock sleep and poll.
        self._write_turn: Turn = threading.Lock() if self.is_sqlite else nullcontext()
        self._read_turn: Turn = self._write_turn if self._in_memory else nullcontext()
        weakref.finalize(self, self._engine.dispose).atexit = not self._in_memory
        with gate:
            gate.closables.add(self)

    def close(self) -> None:
        """Close the connections; later use opens new ones. A store in memory keeps its one."""
        if not self._in_memory:
            self._engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        return self._connect(self._read_turn)

    @contextmanager
    def _connect(self, turn: Turn) -> Iterator[Connection]:
        try:
            with gate, turn, self._engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeout, OverflowError) as error:
            if _is_about_a_value(error):
                cause = _cause(error)
                raise OpengradeAPIError(422, f"The store can't hold this value: {cause}") from error
            remedy = _SQLITE_REMEDY if self.is_sqlite else _POSTGRESQL_REMEDY
            kind = StoreUnavailableError if _may_pass(error) else OpengradeConnectionError
            raise kind(f"Can't use the store at {self.place}: {_cause(error)}. {remedy}") from error

    @contextmanager
    def write(self, scope: str) -> Iterator[Connection]:
        """One transaction. Writers with the same `scope` take turns; in SQLite all do."""
        with self._connect(self._write_turn) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                lock = zlib.crc32(scope.encode(errors="replace"))
                patience = func.set_config("lock_timeout", f"{self.timeout * 1000 + 1:.0f}", True)
                connection.execute(select(patience, func.pg_advisory_xact_lock(lock)))
            yield connection
            connection.commit()

    def compact(self) -> None:
        """Rewrite the database without its free space, where deleted text may linger."""
        with self._connect(self._write_turn) as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                connection.exec_driver_sql("VACUUM")
                return
            connection.exec_driver_sql("PRAGMA temp_store = FILE")  # it copies the whole file
            try:
                connection.exec_driver_sql("VACUUM")
            finally:
                connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
        self.empty_log()

    def empty_log(self) -> None:
        """Move SQLite's write-ahead log into the file, and with it the old pages that it holds."""
        if self.file is not None:
            with self._connect(self._write_turn) as connection:
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if is_busy:
                raise OpengradeConnectionError(f"Another program keeps reading {self.place}.")


def _is_about_a_value(error: Exception) -> bool:
    """Trying again is no use. PostgreSQL's 54000 is a limit, such as 2.7 kB for an id."""
    state = getattr(getattr(error, "orig", None), "sqlstate", None)
    return state == "54000" or isinstance(error, DataError | IntegrityError | OverflowError)


def _may_pass(error: Exception) -> bool:
    """Whether the disk or the connection failed. A lock has been waited for already."""
    original = getattr(error, "orig", None)
    if name := getattr(original, "sqlite_errorname", ""):
        return name.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    state = getattr(original, "sqlstate", None)
    if state is None:
        return isinstance(error, OperationalError)
    return bool(state.startswith(_PASSING_STATES))


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
