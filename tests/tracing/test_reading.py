"""Spans of each convention, read back into steps."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opengrade.evidence.spans import observe_spans
from opengrade.models import attributes as names
from opengrade.models.traces import Span
from opengrade.tracing.reading import record_of, step_of, unread_attributes
from opengrade.tracing.record import Message
from tests.tracing.support import KIND

REFUNDS = "We refund any order within thirty days of delivery."
SHIPPING = "Standard parcels reach most addresses in five working days."
ANSWER = "You have thirty days to ask for your money back."


def span(attributes, id_="a", parent=None, start=0):
    return Span("t", id_, parent, f"step-{id_}", start, start + 1, attributes)


def turn(role, *parts):
    return {"role": role, "parts": list(parts)}


def text(content):
    return {"type": "text", "content": content}


@pytest.mark.parametrize("encode", [json.dumps, list], ids=["as JSON", "structured"])
def test_a_gen_ai_call_has_its_messages_tools_and_tokens(encode):
    asks = {"type": "tool_call", "id": "1", "name": "search", "arguments": {"query": "refund"}}
    found = {"type": "tool_call_response", "id": "1", "response": [{"text": REFUNDS}]}
    thinks = {"type": "reasoning", "content": "Let me see."}
    history = [turn("user", text("Refunds?")), turn("assistant", asks), turn("tool", found)]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "small",
        "gen_ai.system_instructions": encode([text("Be brief.")]),
        "gen_ai.input.messages": encode(history),
        "gen_ai.output.messages": encode([turn("assistant", thinks, text(ANSWER))]),
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 347,
        "server.address": "localhost",
    }
    call = step_of(span(attributes)).call
    assert call.messages == [
        Message("system", "Be brief."),
        Message("user", "Refunds?"),
        Message("assistant", "", [("search", {"query": "refund"})]),
        Message("tool", REFUNDS),
    ]
    assert call.reply == Message("assistant", ANSWER)
    assert (call.provider, call.model) == ("openai", "small")
    assert (call.prompt_tokens, call.completion_tokens) == (1000, 347)
    assert observe_spans([span(attributes)]).answer == ANSWER
    assert unread_attributes(span(attributes)) == {"server.address": "localhost"}


def test_the_older_indexed_gen_ai_attributes_are_read_in_order():
    attributes = {
        "llm.request.type": "chat",
        "gen_ai.prompt.10.role": "user",
        "gen_ai.prompt.10.content": json.dumps([{"type": "text", "text": "Refunds?"}]),
        "gen_ai.prompt.2.role": "system",
        "gen_ai.prompt.2.content": "[1] Be brief.",
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.tool_calls.0.name": "search",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"query": "refund"}',
        "gen_ai.usage.prompt_tokens": 12,
        "llm.usage.total_tokens": 15,
    }
    call = step_of(span(attributes)).call
    assert call.messages == [Message("system", "[1] Be brief."), Message("user", "Refunds?")]
    assert call.reply.tool_calls == [("search", {"query": "refund"})]
    assert (call.prompt_tokens, call.total_tokens) == (12, 15)


def test_a_gen_ai_trace_gives_the_documents_in_its_prompt():
    found = [{"id": "shipping", "content": SHIPPING}, {"id": "refunds", "content": REFUNDS}]
    search = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": "refund",
        "gen_ai.retrieval.documents": json.dumps(found),
    }
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([turn("user", text(f"{REFUNDS}\nRefunds?"))]),
        "gen_ai.output.messages": json.dumps([turn("assistant", text(ANSWER))]),
    }
    embedding = {"gen_ai.operation.name": "embeddings", "gen_ai.prompt.0.content": "refund"}
    spans = [
        span({"input.value": "Refunds?", "output.value": ANSWER}),
        span(search, "b", "a", 10),
        span(chat, "c", "a", 20),
        span(embedding, "d", "a", 30),
    ]
    seen = observe_spans(spans)
    assert ([d.id for d in seen.documents], seen.search_query) == (["refunds"], "refund")
    assert step_of(spans[-1]).call is None


def test_manual_spans_that_hold_only_an_input_and_an_output_are_read():
    """This is all that version 0.1.0 stored of them."""

    def stored(kind, given, returned):
        values = {"input.value": json.dumps(given), "output.value": json.dumps(returned)}
        types = dict.fromkeys(["input.mime_type", "output.mime_type"], "application/json")
        return {KIND: kind} | values | types

    found = [{"id": "shipping", "text": SHIPPING}, {"id": "refunds", "text": REFUNDS}]
    seen = observe_spans(
        [
            span(stored("CHAIN", {"question": "Refunds?"}, ANSWER)),
            span(stored("RETRIEVER", {"k": 2, "words": "refund"}, found), "b", "a", 10),
            span(stored("LLM", {"prompt": REFUNDS}, ANSWER), "c", "a", 20),
        ]
    )
    assert ([d.id for d in seen.documents], seen.search_query) == (["refunds"], "refund")


def test_a_span_around_one_call_lends_it_its_tokens_and_is_no_call_itself():
    outer = {KIND: "LLM", "input.value": "template", "llm.token_count.total": 9}
    inner = {KIND: "LLM", "llm.prompts": ["the real prompt"]}
    wrapper, real = record_of([span(outer), span(inner, "b", "a")]).steps
    assert wrapper.call is None
    assert (real.call.messages[0].content, real.call.total_tokens) == ("the real prompt", 9)


def test_a_prompt_that_was_cut_or_hidden_is_not_known():
    content = "llm.input_messages.0.message.content"
    assert step_of(span({KIND: "LLM", content: "Whole."})).call.prompt_is_known
    for hidden in ("Use this: … [cut]", "__REDACTED__", None):
        assert not step_of(span({KIND: "LLM", content: hidden})).call.prompt_is_known


def test_spans_with_lost_or_circular_parents_hang_under_one_root():
    spans = [span({}, "a", "b"), span({}, "b", "a"), span({}, "c", "lost"), span({}, "d", "d")]
    root, *others = record_of(spans + spans).steps
    assert (root.name, root.parent, len(others)) == ("step-c", None, 3)
    assert all(root in (step.parent, step.parent.parent) for step in others)


KEYS = ["role", "parts", "type", "content", "text", "id", "score", "metadata", "page_content"]
KEYS += ["documents", "choices", "generations", "message", "node", "name", "arguments"]
WORDS = ["LLM", "RETRIEVER", "TOOL", "chat", "tool_call", "text", "application/json", REFUNDS]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)
NAMES = [name for name in vars(names).values() if isinstance(name, str) and "." in name]
NAMES += [*names.TOKEN_COUNTS.values(), "gen_ai.prompt.0.content", "gen_ai.retrieval.documents"]
NAMES += ["gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"]
NAMES += [f"{names.DOCUMENTS}.0.document.{key}" for key in ("id", "content", "score", "metadata")]
NAMES += [f"{names.INPUT_MESSAGES}.0.message.{key}" for key in ("role", "content")]
ATTRIBUTES = st.builds(
    lambda kind, output, others: {KIND: kind, "output.value": output} | others,
    st.sampled_from(["LLM", "RETRIEVER", "RERANKER", "TOOL", "CHAIN", "EMBEDDING", None]),
    VALUES,
    st.dictionaries(st.sampled_from(NAMES), VALUES | VALUES.map(json.dumps), max_size=6),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(st.tuples(ATTRIBUTES, st.sampled_from([None, "0", "1", "9"])), max_size=4))
def test_malformed_attributes_never_raise(rows):
    spans = [span(attributes, str(n), parent, n) for n, (attributes, parent) in enumerate(rows)]
    assert len(record_of(spans).steps) == len(spans)
    seen = observe_spans(spans)
    assert all(isinstance(document.text, str) for document in seen.documents or ())
