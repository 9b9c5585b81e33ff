"""Signing a browser in with an API key."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from opengrade.server.pages import STATIC
from opengrade.server.pages.rendering import render
from opengrade.server.permission import COOKIE
from opengrade.server.replies import store_of

LOGIN = "/login"
LOGIN_STYLE = "/login.css"
_COOKIE_SECONDS = 30 * 24 * 3600
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

router = APIRouter()


@router.get(LOGIN)
def form(next: str = "/") -> Response:
    return render("login.html", wanted=next, refused=False)


@router.get(LOGIN_STYLE)
def style() -> Response:
    return FileResponse(STATIC / "base.css")


@router.post(LOGIN)
def sign_in(
    request: Request, key: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    store, key = store_of(request), key.strip()
    # Asked first, so that a stranger's guesses never take the lock for writing.
    if not store.accepts(key) or (cookie := store.start_session(key)) is None:
        return render("login.html", 401, wanted=next, refused=True)
    response = RedirectResponse(next if _OWN_PATH.fullmatch(next) else "/", 303)
    secure = request.url.scheme == "https"
    # Lax, so that a link in a pull request opens signed in. No write relies on it alone.
    response.set_cookie(
        COOKIE, cookie, _COOKIE_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


@router.post("/logout")
def sign_out(request: Request) -> Response:
    if cookie := request.cookies.get(COOKIE):
        store_of(request).end_session(cookie)
    response = RedirectResponse(LOGIN, 303)
    response.delete_cookie(COOKIE)
    return response
