"""Making a span that the user opened count like a framework's step of the same kind."""

from opengrade.models.attributes import REDACTED
from opengrade.tracing import strays
from opengrade.tracing.reading.calls import count_calls_once, read_call
from opengrade.tracing.reading.documents import documents_returned, query_in
from opengrade.tracing.reading.fields import Fields
from opengrade.tracing.record import Step, suppressed


def read_finished(step: Step) -> None:
    """Fill in a search's documents and query, or a model's call, from what the span recorded.

    In production a model's call is left to be read from the stored span, by the same code.
    """
    is_redacted = REDACTED in (step.attributes or ())
    if step.kind in ("RETRIEVER", "RERANKER") and step.documents is None and not is_redacted:
        step.documents = documents_returned(step.output)
    is_search = step.kind == "RETRIEVER" or (step.kind == "TOOL" and step.documents is not None)
    if is_search and step.query is None:
        step.query = query_in(step.input)
    if step.kind == "LLM" and step.record.steps is not None:
        step.call = read_call(step, Fields(step.attributes or {}))
        count_calls_once(_with_descendants(step, step.record.steps))
    elif step.kind == "LLM" and not suppressed.get():
        strays.note_call()


def _with_descendants(step: Step, steps: list[Step]) -> list[Step]:
    inside = {step: None}
    for later in steps[steps.index(step) + 1 :]:
        if later.parent in inside:
            inside[later] = None
    return list(inside)
