"""The checks that every request passes, and the headers that every response carries."""

from urllib.parse import quote, urlencode

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opengrade.models.errors import OpengradeConnectionError
from opengrade.server.access import Access
from opengrade.server.login import LOGIN, LOGIN_STYLE
from opengrade.server.pages.errors import error_page, wants_page
from opengrade.server.pages.rendering import render
from opengrade.server.permission import is_signed_in
from opengrade.server.replies import problem

_OPEN = ("/health", LOGIN, LOGIN_STYLE, "/logout")
_FOR_PROGRAMS = ("/api/", "/v1/")
_READS = ("GET", "HEAD", "OPTIONS")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_PRIVATE_HEADERS = _HEADERS | {"Cache-Control": "no-store"}
"""For what needs a key: after Sign out, the browser's Back button has no copy to show."""


class Guard:
    def __init__(self, app: ASGIApp, access: Access, max_bytes: int) -> None:
        self._app = app
        self._access = access
        self._max_bytes = max_bytes
        self._too_large = f"A request may hold {max_bytes:,} bytes. Send less at a time."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            request = Request(scope)
            refusal = self._check_headers(request) or await self._check_key(request)
            is_private = self._needs_key(request) and not _path(request).startswith("/static/")
            send = _with_headers(send, _PRIVATE_HEADERS if is_private else _HEADERS)
            await (refusal or self._app)(scope, self._limited(receive), send)
        else:
            await send({"type": "websocket.close"})

    def _check_headers(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not self._access.answers_to(host):
            return problem(
                400, f"This server doesn't answer to {host!r}. Add the name to its allowed hosts."
            )
        if request.method not in _READS and _is_cross_site(request):
            return _refuse(request, 403, "A page from another site may not write to this server.")
        length = request.headers.get("content-length", "")
        if length.isdecimal() and float(length) > self._max_bytes:
            return _refuse(request, 413, self._too_large)
        return None

    def _needs_key(self, request: Request) -> bool:
        local_address, *_ = request.scope.get("server") or ("",)
        return self._access.needs_key(local_address)

    async def _check_key(self, request: Request) -> Response | None:
        path = _path(request)
        if path in _OPEN or not self._needs_key(request):
            return None
        is_page = not path.startswith(_FOR_PROGRAMS)
        try:
            if await run_in_threadpool(is_signed_in, request, by_cookie=is_page):
                return None
        except OpengradeConnectionError:
            return _refuse(request, 503, "The server can't reach its database.")
        if is_page and wants_page(request):
            return _to_sign_in(request)
        return problem(
            401,
            "This server needs a valid API key. Pass api_key= or set OPENGRADE_API_KEY; "
            "`opengrade keys create` makes one on the server.",
        )

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body has no length to check beforehand."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > self._max_bytes:
                raise HTTPException(413, self._too_large)
            return message

        return counted


def _path(request: Request) -> str:
    return str(request.scope["path"]).removeprefix(request.scope.get("root_path", ""))


def _refuse(request: Request, status: int, detail: str) -> Response:
    return (error_page if wants_page(request) else problem)(status, detail)


def _to_sign_in(request: Request) -> Response:
    """Ask for a key, and then go back to the page that was wanted, or that the form was on."""
    if request.method == "GET":
        wanted = f"{quote(_path(request))}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"{LOGIN}?{urlencode({'next': wanted})}", 303)
    origin = f"://{request.headers['host']}"
    wanted = request.headers.get("referer", "").partition(origin)[2] or "/"
    return render("login.html", 401, wanted=wanted, refused=False, form_lost=True)


def _is_cross_site(request: Request) -> bool:
    """Browsers send one of these headers with every write; other programs send neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers["host"]


def _with_headers(send: Send, defaults: dict[str, str]) -> Send:
    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in defaults.items():
                headers.setdefault(name, value)
        await send(message)

    return sending
