"""The kinds of record that came with store format 0002 and export version 2."""

import time

import opengrade
from opengrade.models.traces import Alert
from opengrade.monitoring.check import run_check
from opengrade.monitoring.scoring import Watch

CORPUS = {
    "north.md": "The ferry to Åland takes 120 minutes in calm weather, and leaves at eight.",
    "south.md": "The ferry to Capri takes 50 minutes in calm weather, and leaves at nine.",
}
BOOKING = [{"name": "book", "arguments": {"seats": 2}}]
CHATS = [
    {
        "id": island,
        "written_by_model": "scripted",
        "turns": [
            {"input": f"How far is {island}?", "expected_doc_ids": [file], "expected_tools": []},
            {"input": "Book two seats.", "expected_tools": BOOKING},
        ],
    }
    for island, file in [("Åland", "north.md"), ("Capri", "south.md")]
]


@opengrade.trace("book", kind="TOOL")
def book(seats):
    return "Booked."


@opengrade.trace("model", kind="LLM")
def model(prompt):
    usage = {"llm.token_count.prompt": 40, "llm.token_count.completion": 10, "llm.cost": 0.25}
    opengrade.set_attributes(usage)
    return prompt.partition(",")[0]


def ask(question, history=()):
    """Searches well only for Åland. For Capri it books too many seats, and then says nothing."""
    if not history:
        return model(f"{CORPUS['north.md']}\n\nQuestion: {question}")
    if "Åland" in history[0]["content"]:
        return book(2)
    book(3)
    return ""


def evaluate_chats(og, chats=CHATS, **options):
    metrics = ["hit@1", "tool_match"]
    return og.evaluate(
        dataset=chats, task=ask, corpus=CORPUS, metrics=metrics, name="chats", git=False, **options
    )


def add_sweep(og):
    """One configuration wins, one is stopped early and one can't be built."""

    def build(params):
        if params["answer"] is None:
            raise ValueError("no index")
        return lambda question: params["answer"]

    og.sweep(
        name="answers",
        dataset=[{"input": f"Is line {n} open?", "expected_output": "yes"} for n in range(30)],
        task=build,
        grid={"answer": ["yes", "no", None]},
        metrics=["exact_match"],
        early_stop=True,
        git=False,
    )


def add_production(og):
    """Users' traces with scores, a case made of one, a deleted user, a monitor and an alert."""
    for user in ("ann", "gone"):
        with og.span("ask", input="How far is Capri?") as span:
            og.set_user(user)
            og.set_session(f"chat of {user}")
            span.set_output(ask("How far is Capri?"))
        og.log_feedback(False, trace_id=span.trace_id, user_id=user, comment="Wrong island")
    og.flush()
    og.delete(user_id="gone")
    [trace] = og.traces(user_id="ann")
    og.score([trace], metrics=["context_overlap"], corpus=CORPUS, name="scored", git=False)
    og.client.datasets.add_trace(og.client.datasets.create(name="seen").id, trace)
    run_check(og.runtime, Watch(metrics=["latency"]), print)
    now = time.time_ns()
    alert = Alert("a1", "errors", "Errors rose.", now, now, 0.15, 0.02, [trace.id])
    og.runtime.store.add_alert(og.runtime.project.id, alert)
