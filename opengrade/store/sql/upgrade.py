"""Bringing a database to the current schema. Alembic is loaded only if it is behind."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import OperationalError

from opengrade.models.errors import OpengradeConnectionError
from opengrade.store.sql import schema
from opengrade.store.sql.database import Database
from opengrade.store.sql.upgrade_safety import back_up

_log = logging.getLogger("opengrade")
MIGRATIONS = Path(__file__).parents[1] / "migrations"


def ensure_schema(database: Database) -> None:
    with database.read() as connection:
        if _revision(connection, database) == schema.REVISION:
            return
        if database.is_sqlite:
            _prepare_file(connection, database.timeout)
    backup = None
    with database.write("schema") as connection:
        revision = _revision(connection, database)  # another process may have come first
        if revision is None:
            schema.metadata.create_all(connection, checkfirst=False)
            connection.execute(schema.schema_version.insert().values(version_num=schema.REVISION))
        elif revision != schema.REVISION:
            backup = database.file and back_up(database.file, revision)
            migrate(connection)
    if backup:
        _log.warning(
            "The store was upgraded to format %s. Its old form is in %s: delete that once you "
            "no longer need it.",
            schema.REVISION,
            backup,
        )
        with suppress(OpengradeConnectionError):  # the file then stays larger than it need be
            database.compact()


def migrate(connection: Connection) -> None:
    """Apply the migrations that are due, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def _revision(connection: Connection, database: Database) -> str | None:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(select(schema.schema_version.c.version_num))
    if revision is not None and revision > schema.REVISION:
        raise OpengradeConnectionError(
            f"The store at {database.place} was written by a newer version of Opengrade (its "
            f"format is {revision}; this version reads up to {schema.REVISION}) and was left "
            "untouched. Upgrade Opengrade to open it."
        )
    return revision


def _prepare_file(connection: Connection, timeout: float) -> None:
    """Starting a log waits for the disk five times, which an empty file has no need of."""
    if connection.exec_driver_sql("PRAGMA page_count").scalar():
        return _use_write_ahead_log(connection, timeout)
    connection.exec_driver_sql("PRAGMA synchronous = OFF")
    try:
        _use_write_ahead_log(connection, timeout)
        connection.exec_driver_sql("PRAGMA user_version = 0")  # a write, which starts the log
    finally:
        connection.exec_driver_sql("PRAGMA synchronous = NORMAL")


def _use_write_ahead_log(connection: Connection, timeout: float) -> None:
    """The switch fails at once, whatever the busy timeout, if another process is making it too."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
            return
        except OperationalError as error:
            if "locked" not in str(error.orig) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
