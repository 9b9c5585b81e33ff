"""The demo, the web app and its keys."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from opengrade.cli.options import AsJson, StoreUri
from opengrade.cli.output import Output, say

if TYPE_CHECKING:
    from opengrade.store.sql import SqlStore

Host = Annotated[str, Option(metavar="ADDRESS", help="Beyond loopback, API keys are demanded.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")]
_FIND_THE_STORE = "run this in the server's folder, or give its --backend-store-uri."
KEYS_HELP = """Create, list and revoke a team server's API keys.

\b
Example:
  opengrade keys create ann
"""


def demo() -> None:
    """Evaluate three real RAG apps and a day of traces, with no key or download.

    \b
    Example:
      opengrade demo
    """
    from opengrade.demo import run_demo
    from opengrade.handle import Opengrade
    from opengrade.reporting.blocks import Section
    from opengrade.reporting.experiment import link_lines
    from opengrade.results.links import Links

    og, output = Opengrade("demo", quiet=True), Output()
    run_demo(og, output.line)
    links = Links(og.settings, og.get_project().id)
    output.line("")
    output.report([Section(None, link_lines(links.experiments(), links.ui_command))])


def ui(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: StoreUri = None,
    browser: Annotated[
        bool | None,
        Option("--open/--no-open", help="Open a browser. By default, when run from a terminal."),
    ] = None,
) -> None:
    """Browse experiments and traces in a browser.

    \b
    Example:
      opengrade ui --port 8080
    """
    import threading
    import webbrowser

    def open_browser(url: str) -> None:
        if sys.stderr.isatty() if browser is None else browser:
            # Some browsers return only once the page has loaded, which needs the server.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    _serve(store, host, port, then=open_browser)


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    store: StoreUri = None,
    allowed_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A further name that clients call the server by. Repeatable."),
    ] = None,
    require_key: Annotated[
        bool | None,
        Option(help="Demand API keys on loopback too, or leave sign-in to a proxy on it."),
    ] = None,
    retention: Annotated[
        str | None,
        Option(metavar="AGE", help="Delete traces older than this, such as 30d. By default, none."),
    ] = None,
) -> None:
    """Run a team server: the pages, the API and OTLP.

    \b
    Example:
      opengrade keys create ann
      opengrade serve --host 0.0.0.0
    """
    _serve(store, host, port, allowed_host or (), require_key, retention)


def create_key(
    name: Annotated[str, Argument(help="Whom or what the key is for.")],
    may_delete: Annotated[bool, Option("--may-delete", help="Let it delete and prune.")] = False,
    store: StoreUri = None,
) -> None:
    """Make a key and print it, once.

    \b
    Example:
      opengrade keys create ann
    """
    missing = _missing_database(store)
    with _database(store) as database:
        Output().line(database.create_key(name, may_delete=may_delete))
    if missing:
        say(
            f"There was no store at {missing}, so a new one was made. The key works only for a "
            f"server on that store. For one that is running, {_FIND_THE_STORE}"
        )
    say("Keep it now: it can't be shown again. Clients set OPENGRADE_API_KEY.")


def list_keys(store: StoreUri = None, as_json: AsJson = False) -> None:
    """Show the keys' names and ids.

    \b
    Example:
      opengrade keys list
    """
    from opengrade.reporting.blocks import Line, Section, Table

    with _existing_database(store) as database:
        found = database.list_keys()
    if as_json:
        return Output().json(found)
    rows = [
        [key.name, key.id, f"{key.created_at:%Y-%m-%d}", "yes" if key.may_delete else "no"]
        for key in found
    ]
    table = Table(rows, "<===", ["name", "id", "created", "may delete"])
    none = Line("There are no keys. `opengrade keys create NAME` makes one.")
    return Output().report([Section(None, [table if rows else none])])


def revoke_key(
    key: Annotated[str, Argument(help="The key's name or id.")], store: StoreUri = None
) -> None:
    """Revoke a key, at once.

    \b
    Example:
      opengrade keys revoke ann
    """
    with _existing_database(store) as database:
        database.revoke_key(key)
    say("Revoked.")


def _serve(
    uri: str | None,
    host: str,
    port: int,
    allowed_hosts: Sequence[str] = (),
    require_key: bool | None = None,
    retention: str | None = None,
    then: Callable[[str], None] = lambda url: None,
) -> None:
    from opengrade import server

    def announce(url: str) -> None:
        Output().line(f"Opengrade is at {url} (Ctrl+C stops it)")
        then(url)

    with _database(uri) as database, suppress(KeyboardInterrupt):
        server.serve(
            database,
            host=host,
            port=port,
            allowed_hosts=allowed_hosts,
            require_key=require_key,
            retention=retention,
            on_ready=announce,
        )


def _missing_database(uri: str | None) -> Path | None:
    """Return the SQLite file that opening the store would make, if it is not there."""
    from opengrade.runtime.settings import Settings
    from opengrade.store.home import DATABASE
    from opengrade.store.sql.engines import read_url

    settings = Settings.from_env(tracking_uri=uri)
    path = settings.home / DATABASE
    if settings.tracking_uri:
        if not settings.tracking_uri.lower().startswith("sqlite"):
            return None
        path = Path(read_url(settings.tracking_uri).database or "")
    return None if path.exists() else path.absolute()


def _existing_database(uri: str | None) -> "closing[SqlStore]":
    if missing := _missing_database(uri):
        raise ValueError(f"There is no store at {missing}. For a server's keys, {_FIND_THE_STORE}")
    return _database(uri)


def _database(uri: str | None) -> "closing[SqlStore]":
    from opengrade.runtime.settings import Settings
    from opengrade.store.sql import open_sql_store

    settings = Settings.from_env(tracking_uri=uri)
    if (settings.tracking_uri or "").lower().startswith(("http://", "https://")):
        raise ValueError(
            f"{settings.tracking_uri} is a team server: open it in a browser, and manage its keys "
            "on its own machine. This command takes a SQLite or PostgreSQL URL."
        )
    return closing(open_sql_store(settings.tracking_uri, home=settings.home))
