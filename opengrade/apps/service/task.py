"""`opengrade.http`: the task that asks a web service each question."""

import pkgutil
import uuid
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opengrade.apps.service.body import Body
from opengrade.apps.service.replies import Reply, read_reply
from opengrade.integrations.conversation import current_conversation
from opengrade.models.attributes import RETURNED_LIST, SERVICE_REQUEST
from opengrade.models.documents import Document
from opengrade.models.items import DatasetItemResponse
from opengrade.tracing.record import RunRecord, Step, current_step, discard

if TYPE_CHECKING:
    from opengrade.apps.service.sending import Endpoint


def http(
    target: Any,
    *,
    path: str = "",
    body: Any = None,
    answer: str | None = None,
    documents: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> "Service":
    """Make a task that posts each question to a web service.

    Args:
        target: A URL, or an ASGI or WSGI app. An app is run in this process, where its searches
            and model calls are seen, and its lifespan starts once.
        path: The route, added to the URL.
        body: A JSON template with `"{question}"`, `"{history}"` and `"{session_id}"` in it, or a
            function from the item to the body. By default `{"question": "{question}"}`.
        answer: A dotted path to the answer in the reply, such as `"choices.0.message.content"`.
            In a stream, it is joined from each event that has it.
        documents: A dotted path to the list of documents that the answer was written from.
        headers: Sent with every request, and never stored.
    """
    return Service(target, path, Body(body), answer, documents, dict(headers or {}))


def is_url(target: Any) -> bool:
    """Whether this is the text of a web address."""
    return isinstance(target, str) and target.lower().startswith(("http://", "https://"))


class Service:
    """A task that sends one request for each item. `http` makes it."""

    def __init__(
        self,
        target: str | Callable[..., Any],
        path: str,
        body: Body,
        answer: str | None,
        documents: str | None,
        headers: dict[str, str],
    ) -> None:
        self._target, self._path, self._headers = target, path, headers
        self._body, self._answer, self._documents = body, answer, documents
        self.__name__ = self._endpoint.route.strip("/").rpartition("/")[2] or "service"

    def __repr__(self) -> str:
        return f"<service at {self._endpoint.route}>"

    def __getstate__(self) -> dict[str, Any]:
        """A worker process opens connections of its own."""
        return {name: value for name, value in vars(self).items() if name != "_endpoint"}

    @cached_property
    def _endpoint(self) -> "Endpoint":
        from opengrade.apps.service.sending import Endpoint

        target = self._target
        if isinstance(target, str) and not is_url(target):
            target = _named_app(target)
        return Endpoint(target, self._path, self._headers)

    def start(self) -> None:
        """Start an app that runs in this process, so that no item pays for its lifespan."""
        self._endpoint.start()

    def __call__(self, item: DatasetItemResponse) -> Any:
        run = current_step.get() or Step(RunRecord(discard), None, "CHAIN", self.__name__)
        body = self._body.for_item(item, session_id=session_id_of(run.record))
        request = run.child("CHAIN", f"POST {self._endpoint.route}")
        request.input = body
        token = current_step.set(request)
        try:
            reply = self._ask(request, body)
        except Exception as error:
            request.end(self._endpoint.without_secrets(str(error)))
            raise
        finally:
            current_step.reset(token)
        request.output = reply.output
        request.end()
        return reply.output

    def _ask(self, request: Step, body: Any) -> Reply:
        record = request.record
        deadline = None if record.time_limit is None else record.clock_start + record.time_limit
        headers = {"traceparent": _traceparent(request)} if is_url(self._target) else {}
        text, content_type = self._endpoint.post(body, headers, deadline)
        reply = read_reply(text, content_type, self._answer, self._documents)
        if reply.documents is not None and self._documents is not None:
            request.declare_documents(reply.documents)
        elif reply.documents is not None:
            _record_returned(request, reply.documents)
        return reply


def session_id_of(record: RunRecord) -> str:
    """The value of `{session_id}`, which only the turns of one conversation share."""
    if (conversation := current_conversation.get()) is not None:
        return conversation.session_id
    return str(uuid.UUID(int=record.trace_id, version=4))


def _named_app(reference: str) -> Any:
    if ":" not in reference or reference.rpartition(":")[2][:1] in tuple("/0123456789"):
        raise ValueError("A service's URL must start with http:// or https://.")
    return pkgutil.resolve_name(reference)


def _traceparent(request: Step) -> str:
    """The header that lets a service add its spans to this run's trace, where they are awaited."""
    request.attributes = {SERVICE_REQUEST: True}
    request.record.awaits_spans = True
    trace_id, span_id = request.ids()
    return f"00-{trace_id:032x}-{span_id:016x}-01"


def _record_returned(request: Step, documents: list[Document]) -> None:
    """Record the sources in a reply as a search, which came before any model call."""
    step = request.child("RETRIEVER", "reply")
    step.documents, step.attributes = documents, {RETURNED_LIST: True}
    step.end()
    step.start_ns = step.end_ns = request.start_ns
