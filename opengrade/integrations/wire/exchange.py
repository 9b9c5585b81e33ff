"""One call on the wire, from its request to the last byte of its reply.

A hook hands over the bytes as the app reads them, and they are parsed once, at the end. Nothing
here raises into the app.
"""

import logging
from collections.abc import Callable
from typing import Any

from opengrade.integrations.destination import Destination, in_experiment
from opengrade.integrations.wire.bodies import MAX_BODY_BYTES, decompressed, events_in
from opengrade.integrations.wire.cache.lookups import Lookup, Reply, look_up
from opengrade.integrations.wire.formats import route_of
from opengrade.integrations.wire.formats.parts import ChatFormat, Json, mapping, text
from opengrade.integrations.wire.requests import Request, Url, being_sent, read_request
from opengrade.integrations.wire.steps import EmbeddingStep, ModelStep
from opengrade.models.attributes import REPLAYED
from opengrade.models.secrets import describe_error
from opengrade.tracing import strays
from opengrade.tracing.record import innermost_step, suppressed

_log = logging.getLogger("opengrade")
_destination: Destination | None = None
_NOT_CACHED = Lookup()


def trace_to(destination: Destination | None) -> None:
    """Say where calls made outside an experiment go. With None they are not read."""
    global _destination
    _destination = destination


def is_watching() -> bool:
    """Whether the running code may be the app's, and not a metric's or a judge's."""
    return not suppressed.get()


def begin(url: Url, content: Callable[[], Any]) -> "Exchange | None":
    """Start recording a POST if it is a call. `content` gives its body."""
    try:
        if not in_experiment():
            _note_if_stray(url)
            if _destination is None:
                return None
        if (request := read_request(url, content)) is None:
            return None
        format_ = request.route.format
        if isinstance(format_, ChatFormat):
            destination = None if in_experiment() else _destination
            return Exchange(request, ModelStep(request, format_, destination))
        # Building an index is no trace of its own.
        if (parent := innermost_step()) is not None:
            return Exchange(request, EmbeddingStep(request, format_, parent))
    except Exception:
        _log.debug("Could not read a request to %s", url.host, exc_info=True)
    return None


def _note_if_stray(url: Url) -> None:
    """Go by the address alone, since a request outside an item is not ours to read."""
    route = route_of(url.host, url.path)
    if route is not None and isinstance(route.format, ChatFormat):
        strays.note_call()


class Exchange:
    """A call in progress. Send its request inside `with exchange:`, then hand over the reply.

    With `cache=True`, a hook first asks `cached` whether all or part of it need not be sent.
    """

    def __init__(self, request: Request, recorder: ModelStep | EmbeddingStep) -> None:
        self.request = request
        self.status = 0
        self.content_type = ""
        self.encoding = ""
        """The compression of the bytes that are handed over."""
        self._recorder = recorder
        self._chunks: list[bytes] = []
        self._room = MAX_BODY_BYTES
        self._unfinished = [True]
        """Popped by the first to finish: the reader, a finalizer, or the end of the run."""
        step = recorder.step
        self.cached = (
            _NOT_CACHED if step.record.cache is None else look_up(step.record.cache, request)
        )
        if self.cached.reply is not None:
            step.attributes = {**(step.attributes or {}), REPLAYED: True}
        if not recorder.is_own:
            step.before_end(self._complete_report)
        elif step.record.steps:  # An app may leave a reply open once it has read enough.
            step.record.steps[0].before_end(self.finish)

    def __enter__(self) -> None:
        self._token = being_sent.set(self.request)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        being_sent.reset(self._token)
        if error is not None:
            self.finish(error)

    def answered(self, status: int, headers: Any, *, is_decoded: bool = False) -> None:
        """Note how the reply begins."""
        self.status, self.content_type = status, headers.get("content-type", "")
        self.encoding = "" if is_decoded else headers.get("content-encoding", "")

    def add(self, chunk: bytes) -> None:
        """Keep the next bytes of the reply."""
        self._room -= len(chunk)
        if self._room >= 0 and self._unfinished:
            self._chunks.append(chunk)

    def finish(self, error: BaseException | None = None) -> None:
        """Read what has come of the reply, and end the step. Only the first call counts."""
        try:
            self._unfinished.pop()
        except IndexError:
            return
        failure = None if error is None or isinstance(error, GeneratorExit) else _describe(error)
        try:
            failure = self._read_reply(failure) or failure
        except Exception:
            _log.debug("Could not read a reply from %s", self.request.address, exc_info=True)
        if self._recorder.is_own:
            self._recorder.step.end(failure)

    def _read_reply(self, failure: str | None) -> str | None:
        """Give the reply to the recorder and the cache. Return the provider's complaint, if any."""
        body, self._chunks = b"".join(self._chunks), []
        if self.encoding:
            body = decompressed(body, self.encoding)
        events = events_in(body, self.content_type)
        complaint = _complaint(events[-1]) if events else None
        if not 200 <= self.status < 300 or (complaint and len(events) == 1):
            self._recorder.give_up()
            self.cached.discard()
            return f"HTTPError: {self.status} {complaint or ''}".strip() if self.status else None
        is_whole = self._recorder.read(events) and not (failure or complaint) and self._room >= 0
        if not is_whole:
            self.cached.discard()
        elif self.cached is not _NOT_CACHED and not self._recorder.shows_secret(body):
            self.cached.keep(Reply(self.content_type, body))
        return complaint and f"HTTPError: {complaint}"

    def _complete_report(self) -> None:
        self.finish()
        self._recorder.complete_report()


def _complaint(event: Json) -> str | None:
    """The message of an error, which a stream may end in after a status of 200."""
    error = event.get("error")
    return text(error) or text(mapping(error).get("message"))


def _describe(error: BaseException) -> str:
    """An error's type alone, since a client's message may quote the URL or a header."""
    return f"{describe_error(error).partition(':')[0]}: the request did not complete"
