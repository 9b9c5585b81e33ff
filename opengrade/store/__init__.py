"""Where everything is kept: one protocol, served by SQL or by a team server over HTTP."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    import httpx

    from opengrade.store.protocol import Store


def open_store(
    tracking_uri: str | None,
    *,
    home: Path,
    api_key: str | None = None,
    timeout: float = 30.0,
    transport: "httpx.BaseTransport | None" = None,
) -> "Store":
    """The store at a SQL URL or a team server's URL; with None, SQLite in `home`.

    `timeout` bounds the wait for a lock or a reply, and how long the store may be down.
    `api_key` and `transport` are for a server.
    """
    from opengrade.store.durable import DurableStore
    from opengrade.store.outbox import Outbox
    from opengrade.store.retrying import Patience

    if tracking_uri and tracking_uri.lower().startswith(("http://", "https://")):
        from opengrade.store.remote.client import HttpStore
        from opengrade.store.remote.link import Link

        link = Link(tracking_uri, api_key, timeout, transport)
        remote = cast("Store", HttpStore(link, home))
        return cast("Store", DurableStore(remote, Outbox(home, link.url), patience=None))
    from opengrade.store.sql import open_sql_store

    store = open_sql_store(tracking_uri, home=home, timeout=timeout)
    database = store.database
    if database.is_sqlite and database.file is None:
        return store
    outbox = Outbox(home, database.address, holds_room=database.is_sqlite)
    return cast("Store", DurableStore(store, outbox, Patience(database.place, timeout)))
