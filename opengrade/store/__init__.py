"""Where everything is kept: one protocol, served by SQL or by a team server over HTTP."""

from pathlib import Path
from typing import TYPE_CHECKING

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

    `timeout` bounds the wait for a lock or a reply, and how long a server may be down.
    `api_key` and `transport` are for a server.
    """
    if tracking_uri and tracking_uri.lower().startswith(("http://", "https://")):
        from opengrade.store.remote.client import open_http_store

        return open_http_store(
            tracking_uri, home=home, api_key=api_key, timeout=timeout, transport=transport
        )
    from opengrade.store.sql import open_sql_store

    return open_sql_store(tracking_uri, home=home, timeout=timeout)
