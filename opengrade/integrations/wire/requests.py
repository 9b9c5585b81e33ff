"""Telling a model or embedding call from the rest of an app's HTTP traffic."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from opengrade.integrations.wire.bodies import MAX_BODY_BYTES
from opengrade.integrations.wire.formats import Route, route_of
from opengrade.integrations.wire.formats.embeddings import EmbeddingFormat
from opengrade.integrations.wire.formats.parts import Json, parse_json, text
from opengrade.pricing import Service

NOT_A_MODEL_CALL = {"opengrade_not_a_model_call": True}
"""Pass as an httpx request's `extensions` to leave it unread, whatever its path."""
_QUERY_SETTINGS = ("alt=", "api-version=", "beta=")


class Url(NamedTuple):
    host: str
    port: int | None
    path: str
    query: str


@dataclass(slots=True)
class Request:
    """A call that is about to be sent. It holds no header, and no key of a query."""

    route: Route
    address: str
    """The host, port and path, and the settings in the query."""
    body: Json

    @property
    def model(self) -> str | None:
        return text(self.body.get("model")) or self.route.model

    def service(self, settings: Json | None = None) -> Service:
        """Who bills for the call."""
        return Service(self.model, f"//{self.address}", settings or {})


being_sent: ContextVar[Request | None] = ContextVar("opengrade_request", default=None)
"""The call that a hook is passing on. One client may be built on another, or call itself again."""


def read_request(url: Url, content: Callable[[], Any]) -> Request | None:
    """Read a POST if it is a call. `content` gives its body, and is asked only if it may be one."""
    if (route := route_of(url.host, url.path)) is None:
        return None
    body = content()
    if isinstance(body, str | bytes | bytearray) and len(body) <= MAX_BODY_BYTES:
        try:
            body = parse_json(body)
        except ValueError:
            return None
    if not isinstance(body, dict) or not route.accepts(body):
        return None
    outer = being_sent.get()
    if (
        outer is not None
        and outer.route.format is route.format
        and _same_call(outer.body, body, route)
    ):
        return None
    return Request(route, _address(url), body)


def _same_call(outer: Json, inner: Json, route: Route) -> bool:
    """The cache may have taken texts out of an embedding call on its way."""
    if isinstance(route.format, EmbeddingFormat):
        return outer.get("model") == inner.get("model")
    return outer == inner


def _address(url: Url) -> str:
    settings = [part for part in url.query.split("&") if part.startswith(_QUERY_SETTINGS)]
    return f"{url.host}:{url.port or ''}{url.path}?{'&'.join(settings)}"
