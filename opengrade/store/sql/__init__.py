"""The store in SQLite or PostgreSQL. `protocol.Store` says what each method does."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, select

from opengrade.store.home import DATABASE, prepare_home
from opengrade.store.sql.catalog import Catalog
from opengrade.store.sql.database import Database
from opengrade.store.sql.datasets import Datasets
from opengrade.store.sql.deleting import Deleting
from opengrade.store.sql.engines import read_url
from opengrade.store.sql.experiments import Experiments
from opengrade.store.sql.keys import Keys
from opengrade.store.sql.monitoring import Monitoring
from opengrade.store.sql.runs import Runs
from opengrade.store.sql.schema import schema_version
from opengrade.store.sql.trace_list import TraceList
from opengrade.store.sql.traces import Traces
from opengrade.store.sql.upgrade import ensure_schema
from opengrade.store.sql.uploads import Uploads


class SqlStore(
    Catalog, Datasets, Experiments, Runs, Traces, TraceList, Monitoring, Deleting, Keys, Uploads
):
    def health(self) -> dict[str, str]:
        with self.database.read() as connection:
            connection.execute(select(schema_version)).one()
        return {"status": "ok"}

    def close(self) -> None:
        self.database.close()


def open_sql_store(tracking_uri: str | None, *, home: Path, timeout: float = 30.0) -> SqlStore:
    if tracking_uri:
        url = read_url(tracking_uri)
    else:
        prepare_home(home)
        url = URL.create("sqlite", database=str(home.absolute() / DATABASE))
    if url.drivername == "sqlite" and url.database:
        with suppress(OSError):  # opening the file fails next, with the remedy
            Path(url.database).parent.mkdir(parents=True, exist_ok=True)
    database = Database(url, timeout)
    try:
        ensure_schema(database)
    except BaseException:
        database.close()
        raise
    return SqlStore(database, home)
