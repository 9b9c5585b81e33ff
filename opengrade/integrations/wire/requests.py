"""Telling a model or embedding call from the rest of an app's HTTP traffic."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import orjson

from opengrade.integrations.wire.bodies import MAX_BODY_BYTES
from opengrade.integrations.wire.formats import Route, route_of
from opengrade.integrations.wire.formats.parts import Json, text

NOT_A_MODEL_CALL = {"opengrade_not_a_model_call": True}
"""Pass as an httpx request's `extensions` to leave it unread, whatever its path."""


@dataclass(slots=True)
class Request:
    """A call that is about to be sent. It holds no header and no query, where keys travel."""

    route: Route
    address: str
    """The host, port and path."""
    body: Json

    @property
    def model(self) -> str | None:
        return text(self.body.get("model")) or self.route.model


being_sent: ContextVar[Request | None] = ContextVar("opengrade_request", default=None)
"""The call that a hook is passing on. One client may be built on another, or call itself again."""


def read_request(host: str, port: int | None, path: str, content: Any) -> Request | None:
    """Read a POST if it is a call. `content` is a function that gives its body, asked only then."""
    if (route := route_of(host, path)) is None:
        return None
    body = content()
    if isinstance(body, str | bytes | bytearray) and len(body) <= MAX_BODY_BYTES:
        try:
            body = orjson.loads(body)
        except ValueError:
            return None
    if not isinstance(body, dict) or not route.accepts(body):
        return None
    outer = being_sent.get()
    if outer is not None and outer.body == body:
        return None
    return Request(route, f"{host}:{port or ''}{path}", body)
