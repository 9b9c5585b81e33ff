"""A model behind an OpenAI-compatible chat completions endpoint."""

import json
import logging
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from opengrade.judge.address import Address
from opengrade.judge.backend import THREAD_NAME, Identity, Reply, Request
from opengrade.judge.dialect import FORMATS, LIMITS, Dialect, messages, response_format
from opengrade.judge.failures import Failure, TimedOut, Unavailable, complaint_in
from opengrade.judge.model_identity import is_of_transport
from opengrade.judge.settings import Judge
from opengrade.models.plain import digest, dumps
from opengrade.pricing import Service

if TYPE_CHECKING:
    import httpx

_LARGEST_REPLY = 8 * 2**20


class Endpoint:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._address = Address(judge)
        self._routing = self._address.routing
        own_limits = LIMITS if judge.extra_body.keys() & set(LIMITS) else ()
        self._dialects: dict[str, Dialect] = defaultdict(lambda: Dialect(*own_limits))
        self._idle: list[httpx.Client] = []
        self._tls: ssl.SSLContext | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def identify(self, model: str | None, temperature: float | None) -> Identity:
        if self._address.lacks_key:
            raise ValueError(
                "The judge is OpenAI's, and it has no key. Set OPENAI_API_KEY, or pass "
                "Judge(model, api_key=...) or Judge(model, base_url=...). While OPENAI_BASE_URL "
                "is set, OPENAI_API_KEY goes there alone."
            )
        if self._tls is None:
            # Now, before any task runs: on a thread beside busy tasks, loading httpx takes seconds.
            with self._client():
                pass
        extra = self._judge.extra_body
        sampling = {name: value for name, value in extra.items() if not is_of_transport(name)}
        settings = [self._routing, self._temperature(temperature), sampling]
        return Identity(model or self._judge.model, digest(settings))

    def service(self, model: str | None) -> Service:
        return Service(model or self._judge.model, self._address.url, self._judge.extra_body)

    def send(self, request: Request) -> Reply:
        with self._lock:
            dialect = self._dialects[request.question.model or self._judge.model]
        features = dialect.choose(("temperature",), LIMITS, FORMATS, ("system",))
        response, body = self._post(dumps(self._body(request, features)))
        status = response.status_code
        if response.is_success:
            try:
                reply = Reply.from_completion(json.loads(body))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                status = _status_within(body)
            else:
                dialect.has_worked = True
                return reply
        complaint = self._address.scrub(complaint_in(body))
        raise dialect.failure(features, status, complaint, response.headers)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()

    def _temperature(self, override: float | None) -> float:
        return float(self._judge.temperature if override is None else override)

    def _body(self, request: Request, features: list[str]) -> dict[str, Any]:
        question = request.question
        optional = {"temperature": self._temperature(question.temperature)}
        optional |= dict.fromkeys(LIMITS, request.max_tokens)
        return {
            "model": question.model or self._judge.model,
            "messages": messages(question.instructions, request.prompt, features),
            **{name: value for name, value in optional.items() if name in features},
            **response_format(question, features),
            **self._judge.extra_body,
        }

    def _post(self, content: bytes) -> tuple["httpx.Response", str]:
        import httpx

        try:
            with (
                self._client() as client,
                client.stream("POST", self._address.url, content=content) as response,
            ):
                return response, self._read(response)
        except httpx.TimeoutException:
            raise TimedOut(self._judge.timeout) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = self._address.scrub(f"{type(error).__name__}: {error}")
            raise Unavailable(
                f"The judge at {self._address.host} could not be reached. Check base_url, and "
                "that the server is running.",
                cause,
            ) from None

    def _read(self, response: "httpx.Response") -> str:
        """httpx times each read alone, so a body that trickles in would never be given up."""
        deadline = time.monotonic() + self._judge.timeout
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            if time.monotonic() > deadline:
                raise TimedOut(self._judge.timeout)
            if len(body) > _LARGEST_REPLY:
                raise Failure("The judge's reply is over 8 MiB. Check base_url.")
        return body.decode(errors="replace")

    @contextmanager
    def _client(self) -> Iterator["httpx.Client"]:
        """One for each call in flight: a shared pool polls all its sockets at every request."""
        with self._lock:
            client = self._idle.pop() if self._idle else self._new_client()
        try:
            yield client
        finally:
            with self._lock:
                self._idle.append(client)
            if self._is_closed:
                self.close()

    def _new_client(self) -> "httpx.Client":
        import httpx

        logging.getLogger("httpx").addFilter(_is_not_ours)
        if self._tls is None:
            # Loading certificates takes as long as thirty calls, and plain HTTP needs none.
            is_plain = self._address.url.startswith("http:")
            bare = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._tls = bare if is_plain else httpx.create_ssl_context()
        headers, timeout = self._address.headers, self._judge.timeout
        return httpx.Client(headers=headers, timeout=timeout, verify=self._tls)


def _is_not_ours(record: logging.LogRecord) -> bool:
    """httpx logs each request's whole URL, with any key in it."""
    return record.threadName != THREAD_NAME


def _status_within(body: str) -> int:
    """A gateway that has already sent 200 reports the model's error in the body."""
    try:
        reply = json.loads(body)
        return int((reply.get("error") or reply["choices"][0]["error"])["code"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return 502
