"""Production traces, written straight into a store."""

import json
import time

from opengrade.models.traces import FEEDBACK, Alert, Span, TraceScore

HOUR = 3600 * 10**9
NOW = time.time_ns()
POLICY = "Refunds are paid within thirty days of the return."


def turn(id_, question, answer=None, *, ago=1, history=(), error=None, cost=None, **who):
    """A chain's spans. `ago` is in hours, and `who` has `user` or `session`."""
    start = NOW - int(ago * HOUR)
    asked = {"question": question, "chat_history": list(history)}
    chain = {"openinference.span.kind": "CHAIN", "input.value": json.dumps(asked)}
    chain |= {"input.mime_type": "application/json", "output.mime_type": "application/json"}
    chain |= {f"{kind}.id": name for kind, name in who.items()}
    if answer is not None:
        chain["output.value"] = json.dumps({"answer": answer})
    search = {"openinference.span.kind": "RETRIEVER"}
    search |= {"retrieval.documents.0.document.id": "refunds.md"}
    search |= {"retrieval.documents.0.document.content": POLICY}
    model = {"openinference.span.kind": "LLM"}
    messages = [("system", POLICY), *history, ("user", question)]
    for n, (role, text) in enumerate(messages):
        model[f"llm.input_messages.{n}.message.role"] = role
        model[f"llm.input_messages.{n}.message.content"] = text
    if answer is not None:
        model["llm.output_messages.0.message.role"] = "assistant"
        model["llm.output_messages.0.message.content"] = answer
    if cost is not None:
        model["llm.cost.total"] = cost
    return [
        Span(id_, "a", None, "chain", start, start + 10**9, chain, error),
        Span(id_, "b", "a", "search", start + 1, start + 10**8, search),
        Span(id_, "c", "a", "model", start + 10**8, start + 10**9, model),
    ]


def write(store):
    """Ann's chat, which ends in a thumbs down; Bob's error; and an old trace. Gives the project."""
    project = store.ensure_project("default").id
    ann = {"user": "ann", "session": "chat/1"}
    earlier = [("user", "How do refunds work?"), ("assistant", "We pay you back.")]
    spans = [
        *turn("first", earlier[0][1], earlier[1][1], ago=3, cost=0.02, **ann),
        *turn(
            "second", "How soon?", "Well, " * 60 + "in a fortnight.", ago=2, history=earlier, **ann
        ),
        *turn("broken", "Do you ship to Oslo?", error="TimeoutError: no reply", user="bob"),
        *turn("old", "Are you open?", "Yes.", ago=24 * 90),
    ]
    store.write_spans(project, spans)
    scores = [
        TraceScore("first", "groundedness", 1, "PASS", metric="g"),
        TraceScore("second", "groundedness", 0.25, "FAIL", "No fortnight is named.", metric="g"),
        TraceScore("second", FEEDBACK, 0, None, "That is wrong", "ann"),
        TraceScore("broken", "groundedness", None, "SKIPPED", metric="g"),
    ]
    store.write_trace_scores(project, scores)
    rise = "groundedness fails more often."
    alert = Alert("rise", "groundedness", rise, NOW - 2 * HOUR, NOW - HOUR, trace_ids=["second"])
    store.add_alert(project, alert)
    return project
