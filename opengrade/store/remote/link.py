"""Requests to a team server: retried while it is away, split when large, errors translated."""

import os
from functools import partial
from typing import Any

import httpx

from opengrade.models.base import new_id
from opengrade.models.errors import OpengradeAPIError, TrackingUriError
from opengrade.store.retrying import Patience, StoreUnavailableError
from opengrade.store.wire import MAX_CALL_BYTES, PREFIX

_TRY_AGAIN = (408, 429, 502, 503, 504)
_LARGEST_PART = 8 * 2**20
_SMALLEST_PART = 2**14
_PROBE_SECONDS = 3
_SLOW_CALL_SECONDS = 3600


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
        self._patience = Patience(self.url, timeout)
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
        if self._patience.has_given_up:  # a server that hangs would cost each call a whole timeout
            probe = partial(self._attempt, "GET", "/health", b"", min(timeout, _PROBE_SECONDS))
            self._patience.call(probe)
        response = self._patience.call(partial(self._attempt, verb, path, body, timeout))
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
            raise self._unavailable(f"{type(error).__name__}: {error}") from error
        if response.status_code in _TRY_AGAIN or (self._has_answered and _is_stand_in(response)):
            raise self._unavailable(_refusal(response))
        return response

    def _client(self) -> httpx.Client:
        """One for each process: after a fork, two would read each other's replies."""
        pid = os.getpid()
        return self._clients.get(pid) or self._clients.setdefault(
            pid, httpx.Client(**self._options)
        )

    def _unavailable(self, cause: object) -> StoreUnavailableError:
        return StoreUnavailableError(
            f"Can't reach the Opengrade server at {self.url} ({cause}). "
            "Check tracking_uri, and that `opengrade serve` is running there."
        )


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
