"""From a URL to a SQLAlchemy engine for SQLite or PostgreSQL."""

import math
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, QueuePool, StaticPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from opengrade.models.errors import MissingExtraError, TrackingUriError

_LOG_BYTES = 16 * 2**20
"""The size at which SQLite's write-ahead log is moved into the file."""
_FORMS = (
    "Give sqlite:///path/to/file.db, postgresql://host/database, or a team server's https://host."
)


def read_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        # Neither the text nor the parser's message is shown: there may be a password in them.
        raise TrackingUriError(f"tracking_uri is not a URL. {_FORMS}") from None
    backend = url.get_backend_name()
    if backend == "sqlite":
        in_file = url.database not in (None, "", ":memory:")
        path = str(Path(url.database or "").expanduser().absolute()) if in_file else None
        return URL.create("sqlite", database=path, query=url.query)
    if backend not in ("postgresql", "postgres"):
        raise TrackingUriError(f"tracking_uri names {backend!r}, which is no store. {_FORMS}")
    if "@" in f"{url.host}{url.database}":
        raise TrackingUriError("tracking_uri has an @ in its password. Write it as %40.")
    return url.set(drivername="postgresql+psycopg")


def shown(url: URL) -> str:
    """The place, without credentials."""
    if url.drivername == "sqlite":
        return url.database or "memory"
    return str(URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def make_engine(url: URL, timeout: float) -> Engine:
    return _sqlite(url, timeout) if url.drivername == "sqlite" else _postgresql(url, timeout)


def _sqlite(url: URL, timeout: float) -> Engine:
    # The driver must not begin transactions itself: a writer takes its lock before it reads.
    arguments = {"timeout": timeout, "isolation_level": None, "check_same_thread": False}
    pool: dict[str, Any] = {"poolclass": StaticPool}
    if url.database:
        pool = {"poolclass": QueuePool, "pool_use_lifo": True, "max_overflow": -1}
    engine = create_engine(url, connect_args=arguments, hide_parameters=True, **pool)
    event.listen(engine, "connect", _tune_sqlite)
    event.listen(engine, "handle_error", _keep_connection)
    return engine


def _keep_connection(context: Any) -> None:
    """SQLAlchemy drops a connection on Ctrl-C, and a store in memory would go with it."""
    context.is_disconnect = False


def _tune_sqlite(connection: Any, _: object) -> None:
    # With a write-ahead log, NORMAL survives a crash of the process without a sync per commit.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA temp_store = MEMORY")  # each statement of many rows has a journal
    connection.execute("PRAGMA secure_delete = ON")  # zero what is deleted or replaced
    connection.execute("PRAGMA cache_size = -8000")
    # Only a new file takes this. Most rows are too large to fill the usual 4 KB pages well.
    connection.execute("PRAGMA page_size = 16384")
    (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    connection.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // page_size}")


def _postgresql(url: URL, timeout: float) -> Engine:
    try:
        return create_engine(
            url,
            connect_args={
                "connect_timeout": math.ceil(timeout),
                "client_encoding": "utf8",
                # Behind PgBouncer, the next transaction may get a session that lacks a statement.
                "prepare_threshold": None,
            },
            hide_parameters=True,
            pool_size=8,
            pool_timeout=timeout,
            pool_pre_ping=True,
        )
    except ImportError as error:
        raise MissingExtraError("A PostgreSQL store", "postgres") from error
