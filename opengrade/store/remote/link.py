"""Requests to a team server: retried while it is away, split when large, errors translated."""

import logging
import os
import time
from threading import Event
from typing import Any

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_delay,
    stop_when_event_set,
    wait_random_exponential,
)

from opengrade.models.base import new_id
from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError, TrackingUriError
from opengrade.store.remote.wire import MAX_CALL_BYTES, PREFIX
from opengrade.store.retrying import caller_retries

_log = logging.getLogger("opengrade")
_TRY_AGAIN = (408, 429, 502, 503, 504)
_LARGEST_PART = 8 * 2**20
_SMALLEST_PART = 2**14
_WARN_AT_ATTEMPT = 6
_PROBE_SECONDS = 3
_SLOW_CALL_SECONDS = 3600


class _Unavailable(Exception):
    pass


class Link:
    def __init__(
        self, url: str, api_key: str | None, timeout: float, transport: httpx.BaseTransport | None
    ) -> None:
        parsed = _parse(url)
        self.url = str(parsed.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        """Without credentials."""
        self._timeout = timeout
        self._options: dict[str, Any] = {"transport": transport, **_credentials(parsed, api_key)}
        self._clients: dict[int, httpx.Client] = {}
        self._part_bytes = _LARGEST_PART
        self._down_until = 0.0
        self._has_answered = False

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def post(self, path: str, body: bytes, *, is_slow: bool = False) -> bytes:
        """Make one call. The reply to one that `is_slow` may take up to an hour."""
        if len(body) > MAX_CALL_BYTES:
            raise OpengradeAPIError(
                413,
                f"A team server takes {MAX_CALL_BYTES >> 20} MB in one call, and this is "
                f"{len(body) >> 20} MB. Split it, or set tracking_uri to the database itself.",
            )
        while True:
            size = self._part_bytes
            try:
                if len(body) <= size:
                    patience = _SLOW_CALL_SECONDS if is_slow else self._timeout
                    return self._request("POST", path, body, patience)
                return self._post_in_parts(path, body, size)
            except OpengradeAPIError as error:
                # The server, or a proxy before it, has a lower limit than ours.
                smaller = min(size, len(body)) // 2
                if error.status != 413 or smaller < _SMALLEST_PART:
                    raise
                self._part_bytes = smaller

    def _post_in_parts(self, path: str, body: bytes, size: int) -> bytes:
        id_ = new_id()
        upload = f"{PREFIX}/uploads/{id_}"
        for part, start in enumerate(range(0, len(body), size)):
            self._request("PUT", f"{upload}/{part}", body[start : start + size], self._timeout)
        patience = self._timeout * (1 + len(body) / _LARGEST_PART)
        reply = self._request("POST", f"{path}?upload={id_}", b"", patience)
        self._request("DELETE", upload, b"", self._timeout)
        return reply

    def _request(self, verb: str, path: str, body: bytes, timeout: float) -> bytes:
        # Once the server has been given up on, the calls that wind down a run get one try each.
        is_down = time.monotonic() < self._down_until
        patience = stop_after_delay(0 if is_down else self._timeout)
        retrying = Retrying(
            retry=retry_if_exception_type(_Unavailable),
            wait=wait_random_exponential(0.05, max=1),
            stop=patience | stop_when_event_set(caller_retries.get() or Event()),
            before_sleep=self._warn,
            reraise=True,
        )
        try:
            if is_down:  # a server that hangs would cost each of them a whole timeout
                self._attempt("GET", "/health", b"", min(timeout, _PROBE_SECONDS))
            response = retrying(self._attempt, verb, path, body, timeout)
        except _Unavailable as error:
            self._down_until = time.monotonic() + self._timeout
            raise OpengradeConnectionError(
                f"Can't reach the Opengrade server at {self.url} ({error}). "
                "Check tracking_uri, and that `opengrade serve` is running there."
            ) from error.__cause__
        self._down_until = 0.0
        if not response.is_success:
            raise _refusal(response)
        self._has_answered = True
        return response.content

    def _attempt(self, verb: str, path: str, body: bytes, timeout: float) -> httpx.Response:
        kind = {
            "Content-Type": "application/json" if verb == "POST" else "application/octet-stream"
        }
        try:
            response = self._client().request(
                verb, self.url + path, content=body, headers=kind, timeout=timeout
            )
        except httpx.RequestError as error:
            raise _Unavailable(f"{type(error).__name__}: {error}") from error
        if response.status_code in _TRY_AGAIN or (self._has_answered and _is_stand_in(response)):
            raise _Unavailable(str(_refusal(response)))
        return response

    def _client(self) -> httpx.Client:
        """One for each process: after a fork, two would read each other's replies."""
        pid = os.getpid()
        return self._clients.get(pid) or self._clients.setdefault(
            pid, httpx.Client(**self._options)
        )

    def _warn(self, state: RetryCallState) -> None:
        if state.attempt_number == _WARN_AT_ATTEMPT:
            _log.warning("Waiting up to %g s for the server at %s.", self._timeout, self.url)


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()  # the parser's message may quote a password
    if not parsed.host or "@" in f"{parsed.path}{parsed.fragment}{parsed.query!r}":
        raise TrackingUriError("tracking_uri is not a URL. Write it as https://host:port.")
    return parsed


def _credentials(url: httpx.URL, api_key: str | None) -> dict[str, Any]:
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError("api_key holds a character that no key has. Copy the key again.")
    if key:
        return {"headers": {"Authorization": f"Bearer {key}"}}
    return {"auth": (url.username, url.password)} if url.userinfo else {}


def _is_stand_in(response: httpx.Response) -> bool:
    """Some proxies answer 404, 500 or a code of their own while the server behind them restarts."""
    is_json = "json" in response.headers.get("content-type", "")
    return not is_json and (response.status_code == 404 or response.is_server_error)


def _refusal(response: httpx.Response) -> OpengradeAPIError:
    try:
        body = response.json()
        return OpengradeAPIError(response.status_code, body, detail=body["detail"])
    except (ValueError, LookupError, TypeError):
        detail = (
            f"{response.url.host} answered {response.reason_phrase!r}. Check that tracking_uri "
            "is the address of an Opengrade server, with the right one of http and https."
        )
        return OpengradeAPIError(response.status_code, response.text, detail=detail)
