"""A made-up day of the plain app in production, near whose end a replica loses its index."""

import random
import time
from dataclasses import replace

import opengrade
from opengrade.demo.plain import model
from opengrade.demo.search import PROMPT, Index
from opengrade.models.attributes import SESSION_ID, USER_ID
from opengrade.models.traces import Span
from opengrade.runtime.instance import Runtime
from opengrade.tracing.record import RunRecord, Step, current_step

_REQUESTS = 240
_HOUR_NS = 3600 * 10**9
_FAULTY_HOURS = 3
_USERS = ("ada", "bo", "chidi", "dana", "emre", "farah")


def record_a_day(runtime: Runtime, questions: list[str]) -> list[str]:
    """Store a day's traces, with some users' feedback, and return their ids."""
    rng, index, now = random.Random(0), Index(), time.time_ns()
    spans: list[Span] = []
    is_answered: dict[str, bool] = {}
    for number in range(_REQUESTS):
        age = (_REQUESTS - number) * 23 * _HOUR_NS // _REQUESTS
        is_faulty = age < _FAULTY_HOURS * _HOUR_NS and rng.random() < 0.5
        root = Step(RunRecord(), None, "CHAIN", "ask")
        root.attributes = {USER_ID: _USERS[number // 3 % 6], SESSION_ID: f"chat-{number // 3}"}
        _answer(root, rng.choice(questions), index, k=0 if is_faulty else 3)
        shift = now - age - root.start_ns
        for span in runtime.tracer.spans_of(root.record):
            spans.append(replace(span, start_ns=span.start_ns + shift, end_ns=span.end_ns + shift))
            is_answered[span.trace_id] = not is_faulty
    runtime.store.write_spans(runtime.project.id, spans)
    for trace_id in rng.sample(list(is_answered), len(is_answered) // 3):
        opengrade.log_feedback(is_answered[trace_id], trace_id=trace_id)
    return list(is_answered)


def _answer(root: Step, question: str, index: Index, k: int) -> None:
    """Answer one request under a step that is kept in memory, so that its times can be moved."""
    token = current_step.set(root)
    try:
        with opengrade.span("search", kind="RETRIEVER", input=question):
            found = [passage for passage, _ in index.search(question, k)]
            opengrade.set_retrieval_documents([{"id": p.topic, "text": p.text} for p in found])
        context = "\n".join(passage.text for passage in found)
        root.input = question
        root.output = model(PROMPT.format(context=context, question=question))
    finally:
        current_step.reset(token)
        root.end()
