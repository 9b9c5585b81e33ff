"""Turning a step into a span with OpenInference attributes.

The long lists come last, so that a destination with a limit on attributes loses only their tails.
"""

import time
from functools import lru_cache
from typing import Any

from opengrade.models import attributes as names
from opengrade.models.documents import Document
from opengrade.models.privacy import hide_error, is_name, numbers_of
from opengrade.models.secrets import HIDDEN, is_secret_name
from opengrade.models.traces import Span
from opengrade.tracing.record import UNSET, Message, ModelCall, Step
from opengrade.tracing.values import (
    CUT,
    MAX_PROMPT_BYTES,
    MAX_VALUE_BYTES,
    safe_attribute,
    safe_json,
    safe_text,
    text_and_type,
)

MAX_LIST_LENGTH = 1000

_NUMBERS = frozenset({bool, int, float})
_OWN_IDS = frozenset({names.EXPERIMENT_ID, names.DATASET_ITEM_ID, names.RUN_ID})
_NOT_CONTENT = frozenset(
    {names.KIND, names.USER_ID, names.SESSION_ID, names.TAGS, names.TOOL_NAME, names.PROVIDER}
    | {names.SYSTEM, names.MODEL, names.EMBEDDING_MODEL, names.RERANKER_MODEL}
)
_PROVIDERS = {
    "azure": ("azure", "openai"),
    "vertex": ("google", "vertexai"),
    "google": ("google", "google"),
    "gemini": ("google", "google"),
    "bedrock": ("aws", "amazon"),
    "aws": ("aws", "amazon"),
    "mistral": ("mistralai", "mistralai"),
}
"""By a word in a framework's name for the provider. Other names are the well-known ones already."""
_DOCUMENT_FIELDS = (
    names.DOCUMENT_ID,
    names.DOCUMENT_SCORE,
    names.DOCUMENT_CONTENT,
    names.DOCUMENT_METADATA,
)

_safe_name = lru_cache(maxsize=1024)(safe_text)

Attributes = dict[str, Any]


def to_span(step: Step, content: bool) -> Span:
    """With `content` false, the span holds ids, names and numbers only."""
    record = step.record
    parent_id = record.outer_span_id if step.parent is None else step.parent.span_id
    return Span(
        record.trace_id.to_bytes(16).hex(),
        step.span_id.to_bytes(8).hex(),
        None if parent_id is None else parent_id.to_bytes(8).hex(),
        HIDDEN if not content and _has_made_up_name(step) else _safe_name(step.name),
        step.start_ns,
        step.end_ns or time.time_ns(),
        attributes_of(step, content),
        None if step.error is None else error_text(step.error, content),
    )


def _has_made_up_name(step: Step) -> bool:
    """Whether this is a failed call to a tool whose name may be any text that a model wrote."""
    if step.error is None or step.kind != "TOOL":
        return False
    return not is_name(str((step.attributes or {}).get(names.TOOL_NAME, step.name)))


def error_text(error: str, content: bool) -> str:
    if content:
        return safe_text(error)
    return (":" in error and hide_error(error)) or "Error"


def attributes_of(step: Step, content: bool) -> Attributes:
    attributes: Attributes = {names.KIND: step.kind}
    if step.parent is None and step.record.outer_span_id is not None:
        attributes[names.IS_OUTERMOST] = True
    if step.inherited:
        _add_given(attributes, step.inherited, content)
    if step.attributes:
        _add_given(attributes, step.attributes, content)
    if step.answers or step.documents_declared_at or step.query_declared_at:
        _add_marks(attributes, step)
    if content:
        _add_texts(attributes, step)
    elif _has_made_up_name(step):
        attributes[names.TOOL_NAME] = HIDDEN
    if step.call is not None:
        _add_call(attributes, step.call, content)
    if step.documents is not None or step.input_documents is not None:
        _add_rankings(attributes, step, content)
    return attributes


def _add_given(attributes: Attributes, given: Attributes, content: bool) -> None:
    for name, value in given.copy().items():
        if name in _OWN_IDS:
            attributes[name] = value
        elif type(value) in _NUMBERS:
            if content or is_name(name):
                attributes[_safe_name(name)] = safe_attribute(value)
        elif value is not None and (content or name in _NOT_CONTENT):
            attributes[_safe_name(name)] = HIDDEN if is_secret_name(name) else safe_attribute(value)


def _add_marks(attributes: Attributes, step: Step) -> None:
    """Add what choosing a run's documents needs, and OpenInference has no attribute for."""
    if step.answers:
        attributes[names.ANSWERS] = True
    if step.documents_declared_at is not None:
        attributes[names.DOCUMENTS_DECLARED_AT] = step.documents_declared_at
    if step.query_declared_at is not None:
        attributes[names.QUERY_DECLARED_AT] = step.query_declared_at


def _add_texts(attributes: Attributes, step: Step) -> None:
    given = step.input
    if step.query is not None:
        query = attributes[names.RETRIEVAL_QUERY] = safe_text(step.query)
        if step.kind == "RERANKER":
            attributes[names.RERANKER_QUERY] = query
        if given is UNSET and step.kind in ("RETRIEVER", "RERANKER"):
            given = query
    if given is not UNSET:
        limit = MAX_PROMPT_BYTES if step.kind == "LLM" else MAX_VALUE_BYTES
        attributes[names.INPUT], attributes[names.INPUT_TYPE] = text_and_type(given, limit)
        if step.parent is None and step.kind != "LLM" and attributes[names.INPUT].endswith(CUT):
            _add_whole_input(attributes, given)
    if step.history:
        attributes[names.HISTORY] = safe_json(step.history, MAX_PROMPT_BYTES)
    if step.output is not UNSET:
        attributes[names.OUTPUT], attributes[names.OUTPUT_TYPE] = text_and_type(step.output)


def _add_whole_input(attributes: Attributes, given: Any) -> None:
    if not (whole := safe_json(given, MAX_PROMPT_BYTES)).endswith(CUT):
        attributes[names.WHOLE_INPUT] = whole


def _add_call(attributes: Attributes, call: ModelCall, content: bool) -> None:
    if call.model:
        attributes[names.MODEL] = safe_attribute(call.model)
    if call.provider:
        attributes[names.PROVIDER], attributes[names.SYSTEM] = _well_known(str(call.provider))
    for field, name in names.TOKEN_COUNTS.items():
        if (count := getattr(call, field)) is not None:
            attributes[name] = safe_attribute(count)
    if call.cost_usd is not None:
        attributes[names.COST] = call.cost_usd
    if call.is_redacted or len(call.messages) > MAX_LIST_LENGTH:
        attributes[names.REDACTED] = True
    if call.parameters:
        parameters = call.parameters if content else numbers_of(call.parameters)
        attributes[names.PARAMETERS] = safe_json(parameters)
    if call.reply is not None:
        _add_message(attributes, f"{names.OUTPUT_MESSAGES}.0.", call.reply, content)
        if content and call.reply.reasoning:
            attributes[names.REASONING] = safe_text(call.reply.reasoning)
    for index, message in enumerate(call.messages[:MAX_LIST_LENGTH]):
        _add_message(attributes, f"{names.INPUT_MESSAGES}.{index}.", message, content)


@lru_cache(maxsize=64)
def _well_known(provider: str) -> tuple[str, str]:
    """Return the names that OpenInference demands for who hosts a model, and for its product."""
    words = provider.lower()
    known = (pair for word, pair in _PROVIDERS.items() if word in words)
    return next(known, (safe_text(provider),) * 2)


def _add_message(attributes: Attributes, prefix: str, message: Message, content: bool) -> None:
    attributes[prefix + names.MESSAGE_ROLE] = _safe_name(message.role)
    if content and message.content:
        attributes[prefix + names.MESSAGE_CONTENT] = safe_text(message.content, MAX_PROMPT_BYTES)
    if message.tool_call_id:
        attributes[prefix + names.TOOL_RESULT_ID] = safe_text(message.tool_call_id)
    if message.is_error:
        attributes[prefix + names.TOOL_RESULT_FAILED] = True
    for index, id_ in enumerate(message.tool_call_ids or ()):
        if id_:
            attributes[f"{prefix}{names.TOOL_CALLS}.{index}.{names.TOOL_CALL_ID}"] = safe_text(id_)
    for index, (name, arguments) in enumerate(message.tool_calls or ()):
        call = f"{prefix}{names.TOOL_CALLS}.{index}."
        is_kept = content or is_name(str(name))  # a model may write anything in a name's place
        attributes[call + names.TOOL_CALL_NAME] = safe_attribute(name) if is_kept else HIDDEN
        if content:
            attributes[call + names.TOOL_CALL_ARGUMENTS] = text_and_type(arguments)[0]


def _add_rankings(attributes: Attributes, step: Step, content: bool) -> None:
    if step.documents == []:
        attributes[names.NO_DOCUMENTS] = True
    if step.input_documents == []:
        attributes[names.NO_INPUT_DOCUMENTS] = True
    is_reranker = step.kind == "RERANKER"
    if step.given_documents is not None:
        named = [document for document in step.given_documents if document.id is not None]
        _add_documents(attributes, names.DOCUMENTS, named, content)
        if len(named) < len(step.given_documents):
            _add_documents(attributes, names.ALL_DOCUMENTS, step.given_documents, content)
    elif step.documents:
        name = names.RERANKER_OUTPUT if is_reranker else names.DOCUMENTS
        _add_documents(attributes, name, step.documents, content)
    # An answer step's prompt shows what it was given, unless it stopped before its call.
    if step.input_documents and (is_reranker or step.output is UNSET):
        name = names.RERANKER_INPUT if is_reranker else names.INPUT_DOCUMENTS
        _add_documents(attributes, name, step.input_documents, content)


def _add_documents(
    attributes: Attributes, name: str, documents: list[Document], content: bool
) -> None:
    for index, document in enumerate(documents[:MAX_LIST_LENGTH]):
        id_name, score_name, content_name, metadata_name = _document_names(name, index)
        if document.id is not None:
            attributes[id_name] = safe_text(document.id)
        if document.score is not None:
            attributes[score_name] = document.score
        if content:
            attributes[content_name] = safe_text(document.text)
        if metadata := _metadata_of(document, content):
            attributes[metadata_name] = safe_json(metadata)


@lru_cache(maxsize=1024)
def _document_names(name: str, index: int) -> tuple[str, ...]:
    return tuple(f"{name}.{index}.{field}" for field in _DOCUMENT_FIELDS)


def _metadata_of(document: Document, content: bool) -> dict[str, Any]:
    metadata = document.metadata if content else {}
    if document.source_id is None or document.source_id == document.text:
        return metadata
    return {"source_id": document.source_id, **metadata}
