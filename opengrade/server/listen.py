"""Running the web app on uvicorn."""

import errno
import socket
from collections.abc import Callable, Sequence
from datetime import timedelta

import uvicorn

from opengrade.models.errors import OpengradeError
from opengrade.server.access import is_unspecified
from opengrade.server.app import MAX_REQUEST_BYTES, create_app
from opengrade.store.protocol import Store


def serve(
    store: Store,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Sequence[str] = (),
    require_key: bool | None = None,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    retention: str | timedelta | None = None,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serve until interrupted. `on_ready` gets the URL once it listens; port 0 picks a free one.

    The other arguments are those of `create_app`.
    """
    app = create_app(
        store,
        host=host,
        allowed_hosts=allowed_hosts,
        require_key=require_key,
        max_request_bytes=max_request_bytes,
        retention=retention,
    )
    if app.state.access.needs_key() and not app.state.store.list_keys():
        raise OpengradeError(
            "This server would demand API keys, and its store has none. "
            "Make one first with `opengrade keys create`."
        )
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=10
    )
    with _listen(host, port) as listener:
        if on_ready:
            on_ready(_url(host, listener.getsockname()[1]))
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise OpengradeError(
                f"Port {port} on {host} is taken. Stop what uses it, or choose another port."
            ) from error
        raise OpengradeError(
            f"Can't listen on {host}, port {port}: {error}. Choose another host or port."
        ) from error
    # asyncio sets this only on sockets that it made. Without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, port: int) -> str:
    name = socket.gethostname() if is_unspecified(host) else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
