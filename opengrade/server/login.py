"""Signing a browser in with an API key."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from opengrade.server.pages import STATIC
from opengrade.server.pages.rendering import render
from opengrade.server.permission import COOKIE
from opengrade.server.replies import store_of
from opengrade.store.sql.keys import cookie_for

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
    key = key.strip()
    if not store_of(request).accepts(key):
        return render("login.html", 401, wanted=next, refused=True)
    response = RedirectResponse(next if _OWN_PATH.fullmatch(next) else "/", 303)
    secure = request.url.scheme == "https"
    # Lax, so that a link in a pull request opens signed in. No write relies on it alone.
    response.set_cookie(
        COOKIE, cookie_for(key), _COOKIE_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


@router.post("/logout")
def sign_out() -> Response:
    response = RedirectResponse(LOGIN, 303)
    response.delete_cookie(COOKIE)
    return response
