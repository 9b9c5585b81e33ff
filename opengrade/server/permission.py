"""Who may delete: anyone at a server for this machine alone, and else a key made for it."""

from fastapi import Request

from opengrade.models.errors import OpengradeAPIError
from opengrade.server.replies import store_of

COOKIE = "opengrade_session"


def is_signed_in(request: Request, *, by_cookie: bool, to_delete: bool = False) -> bool:
    """Whether the request has a valid key or, if it may sign in `by_cookie`, a key's cookie."""
    store = store_of(request)
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return store.accepts(key.strip(), to_delete=to_delete)
    cookie = request.cookies.get(COOKIE) if by_cookie else None
    return cookie is not None and store.accepts(cookie, cookie=True, to_delete=to_delete)


def may_delete(request: Request, *, by_cookie: bool = True) -> bool:
    """Whether this request may delete."""
    local_address, *_ = request.scope.get("server") or ("",)
    if not request.app.state.access.needs_key_to_delete(local_address):
        return True
    return is_signed_in(request, by_cookie=by_cookie, to_delete=True)


def check_may_delete(request: Request, *, by_cookie: bool = True) -> None:
    """Refuse a request that may not delete, with 403."""
    if not may_delete(request, by_cookie=by_cookie):
        raise OpengradeAPIError(
            403,
            "Deleting needs a key that was made for it. On the server, run "
            "`opengrade keys create NAME --may-delete`.",
        )
