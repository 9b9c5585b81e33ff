"""Putting the web app together."""

import mimetypes
from collections.abc import Sequence
from datetime import timedelta
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.server import api, login, openapi, otlp
from opengrade.server.access import Access
from opengrade.server.guard import Guard
from opengrade.server.pages import add_pages, errors
from opengrade.server.replies import problem
from opengrade.server.retention import Retention
from opengrade.store.durable import DurableStore
from opengrade.store.protocol import Store
from opengrade.store.sql import SqlStore

MAX_REQUEST_BYTES = 32 * 2**20
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(
    store: Store,
    *,
    host: str = "127.0.0.1",
    allowed_hosts: Sequence[str] = (),
    require_key: bool | None = None,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    retention: str | timedelta | None = None,
) -> FastAPI:
    """The ASGI app over a SQL store, which routes find at `app.state.store`.

    `host` is the address that it will listen on, and `allowed_hosts` the other names that clients
    call it by. API keys are demanded if any of those is not loopback; `require_key=False` waives
    that only on a loopback `host`, for a proxy that signs people in itself. With a `retention`
    such as `"30d"`, the app prunes older traces of every project while it runs.
    """
    if isinstance(store, DurableStore):  # a server's clients do their own waiting
        store = store.inner
    if not isinstance(store, SqlStore):
        raise ValueError(
            "tracking_uri names a team server, which has these pages: open it in a browser. "
            "To serve a store from here, give a SQLite or PostgreSQL URL."
        )
    app = FastAPI(
        title="Opengrade",
        version=version("opengrade"),
        lifespan=Retention(store, retention).lifespan,
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        # FastAPI would otherwise report requests to whatever OpenTelemetry the process has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.store = store
    app.state.access = Access(host, allowed_hosts, require_key)
    app.state.max_request_bytes = max_request_bytes
    for router in (api.router, otlp.router, openapi.router, login.router):
        app.include_router(router)
    # Windows' registry may call these plain text, which a browser then refuses to run or apply.
    for suffix, kind in _STATIC_TYPES.items():
        mimetypes.add_type(kind, suffix)
    add_pages(app)
    app.exception_handler(HTTPException)(errors.refused)
    app.exception_handler(RequestValidationError)(errors.invalid)
    app.add_exception_handler(Exception, errors.broken)
    app.add_exception_handler(OpengradeAPIError, _store_error)
    app.add_exception_handler(OpengradeConnectionError, _store_error)
    app.add_middleware(Guard, access=app.state.access, max_bytes=max_request_bytes)
    return app


def _store_error(request: Request, error: Exception) -> Response:
    reply = errors.error_page if errors.wants_page(request) else problem
    if isinstance(error, OpengradeAPIError):
        return reply(error.status, str(error.detail))
    return reply(503, str(error))
