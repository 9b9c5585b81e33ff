"""Writing many traces of a small RAG app at once."""

import time
import uuid

from opengrade.models.traces import Span

POLICY = "Refunds take thirty days at most."


def spans_of(answer=POLICY, error=None, user="ann"):
    """A root, a search and a model call. Each trace has a question of its own."""
    id_, now = uuid.uuid4().hex, time.time_ns()
    question = f"What about order {id_[:8]}?"
    root = {"openinference.span.kind": "CHAIN", "input.value": question, "user.id": user}
    search = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.id": "refunds",
        "retrieval.documents.0.document.content": POLICY,
    }
    call = {"openinference.span.kind": "LLM", "input.value": f"{POLICY}\n{question}"}
    said = {} if error else {"output.value": answer}
    return [
        Span(id_, "1" * 16, None, "ask", now, now + 9, root | said, error),
        Span(id_, "2" * 16, "1" * 16, "search", now + 1, now + 2, search),
        Span(id_, "3" * 16, "1" * 16, "model", now + 3, now + 4, call | said),
    ]


def write(og, *traces):
    og.runtime.store.write_spans(og.get_project().id, [span for one in traces for span in one])
    return [one[0].trace_id for one in traces]


def traffic(og, count, bad_every=None):
    """Write traces, of which every so-manieth has an answer that the documents don't hold."""
    is_bad = [bad_every and n % bad_every == bad_every - 1 for n in range(count)]
    return write(og, *(spans_of("Bananas fly." if bad else POLICY) for bad in is_bad))
