"""Posting one request: deadlines, redirects, retries, and errors that hold no secret."""

import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from itertools import count
from typing import Any

import httpx

from opengrade.apps.service.in_process import AsgiTransport, transport_for
from opengrade.apps.service.replies import ServiceError
from opengrade.integrations.wire import NOT_A_MODEL_CALL
from opengrade.models.plain import dumps

MAX_REPLY_BYTES = 64 * 2**20
_SILENCE_SECONDS = 600.0
"""How long a service may send nothing, where there is no `item_timeout`."""
_CONNECT_SECONDS = 10.0
_LONGEST_PAUSE = 120.0
_RETRIES = 3
_WAITS = 8
_REDIRECTS = 5
_SHORTEST_SECRET = 6
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_jitter = random.Random()


class Endpoint:
    """One route of a service."""

    def __init__(
        self, target: str | Callable[..., Any], path: str, headers: Mapping[str, str]
    ) -> None:
        self._url = _url(target if isinstance(target, str) else "http://localhost", path)
        self.route = self._url.path
        """The path alone: the rest of a URL may hold a key."""
        self._headers = _checked(headers)
        self._transport = None if isinstance(target, str) else transport_for(target)
        self._client = httpx.Client(
            transport=self._transport,
            # A cookie would carry one item's conversation into the next.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # If a kept connection drops, nobody can tell whether the request arrived.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def start(self) -> None:
        """Run an in-process app's startup, unless that is done."""
        if isinstance(self._transport, AsgiTransport):
            self._transport.start()

    def post(
        self, body: Any, headers: Mapping[str, str], deadline: float | None
    ) -> tuple[str, str]:
        """Send JSON, and return the reply's text and type. `deadline` is by `perf_counter`."""
        content = dumps(body)
        for tries in count():
            try:
                response, text = self._follow(content, headers, deadline)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                pause = _backoff(tries) if tries < _RETRIES else None
                problem = f"Can't connect to {self._url.netloc.decode()}: {error}"
            except httpx.HTTPError as error:
                raise self._error(f"The request failed ({type(error).__name__}): {error}") from None
            else:
                if response.is_success:
                    return text, response.headers.get("content-type", "").lower()
                pause = _pause_asked(response, tries) if tries < _WAITS else None
                problem = _refusal(response, self.without_secrets(text))
            if pause is None or pause > min(_LONGEST_PAUSE, _seconds_left(deadline)):
                break
            time.sleep(pause)
        raise self._error(problem)

    def without_secrets(self, text: str) -> str:
        """Hide what was sent as a header, a password or a query, which a service may echo."""
        sent = [*self._headers.values(), self._url.password, *self._url.params.values()]
        secrets = {part for value in sent for part in (value, value.rpartition(" ")[2])}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def _error(self, problem: str) -> ServiceError:
        return ServiceError(self.without_secrets(problem))

    def _follow(
        self, content: bytes, headers: Mapping[str, str], deadline: float | None
    ) -> tuple[httpx.Response, str]:
        """Post, and post again where the same host redirects the request as it is."""
        url, all_headers = self._url, httpx.Headers({"content-type": "application/json", **headers})
        all_headers.update(self._headers)
        for _ in range(_REDIRECTS):
            seconds = _seconds_left(deadline)
            request = self._client.build_request(
                "POST",
                url,
                content=content,
                headers=all_headers,
                timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
                extensions=dict(NOT_A_MODEL_CALL),
            )
            with closing(self._client.send(request, stream=True)) as response:
                text = _read(response, deadline)
            onward = response.next_request
            if onward is None or onward.method != "POST" or not _is_same_host(url, onward.url):
                break
            url = onward.url.copy_with(userinfo=url.userinfo)
        return response, text


def _url(base: str, path: str) -> httpx.URL:
    try:
        url, route = httpx.URL(base), httpx.URL("/" + path.lstrip("/"))
    except httpx.InvalidURL as error:
        raise ValueError(f"The service's URL can't be read: {error}") from None
    if not url.host:
        raise ValueError("The service's URL names no host. Write it as http://localhost:8000/ask.")
    if not path:
        return url
    url = url.copy_with(path=url.path.rstrip("/") + route.path)
    return url.copy_merge_params(route.params) if route.query else url


def _checked(headers: Mapping[str, Any]) -> dict[str, str]:
    for name, value in headers.items():
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
            raise ValueError(f"The value of the header {name!r} must be one line of ASCII text.")
    return {name: value.strip() for name, value in headers.items()}


def _is_same_host(url: httpx.URL, onward: httpx.URL) -> bool:
    """Whether a redirect keeps to the host and port. It may move to HTTPS, but not from it."""
    is_as_safe = onward.scheme in (url.scheme, "https")
    return is_as_safe and (url.host, url.port) == (onward.host, onward.port)


def _seconds_left(deadline: float | None) -> float:
    return _SILENCE_SECONDS if deadline is None else max(deadline - time.perf_counter(), 0.001)


def _read(response: httpx.Response, deadline: float | None) -> str:
    data = bytearray()
    for piece in response.iter_bytes():
        data += piece
        if len(data) > MAX_REPLY_BYTES:
            raise ServiceError(f"The service's reply is over {MAX_REPLY_BYTES // 2**20} MB.")
        if deadline is not None and time.perf_counter() > deadline:
            raise httpx.ReadTimeout("the reply outlasted item_timeout")
    return data.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _backoff(tries: int) -> float:
    return 0.25 * 2.0**tries * _jitter.uniform(0.5, 1)


def _pause_asked(response: httpx.Response, tries: int) -> float | None:
    """The seconds to wait, if the service turned the request away and said to come back."""
    after = response.headers.get("retry-after", "").strip()
    if response.status_code != 429 and not (response.status_code == 503 and after):
        return None
    with suppress(ValueError):
        return max(0.0, float(after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    return _backoff(tries)


def _refusal(response: httpx.Response, text: str) -> str:
    status = f"The service replied {response.status_code} {response.reason_phrase}".strip()
    if (onward := response.next_request) is not None:
        place = onward.url.copy_with(userinfo=b"", query=None)
        return f"{status}, a redirect to {place}, which is not followed. If it is right, name it."
    hint = {
        404: " Check the path.",
        405: " Name a path that takes POST.",
        422: ' Say what it takes, as in body={"message": "{question}"}.',
    }.get(response.status_code, "")
    return f"{status}: {' '.join(text[:2000].split())[:500]}{hint}"
