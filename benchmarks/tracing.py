"""The CPU that tracing adds to one call of a LangChain chain and of a LlamaIndex query engine.

Each tracer gets a fresh process, which times the app untraced and then traced. Opengrade writes
its spans to SQLite. The peers get the cheapest destination that there is: OpenTelemetry's batch
processor with an exporter that only counts.
"""

import random
import resource
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from benchmarks.harness import Row, in_fresh_process, show

PASSES = 2
ROUNDS = 6
CALLS = 150
WARM_UP = 30
TOP_K = 5
NOISE = 0.1
PEERS = {
    "OpenLLMetry": {
        "LangChain": "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
        "LlamaIndex": "opentelemetry.instrumentation.llamaindex:LlamaIndexInstrumentor",
    },
    "OpenInference": {
        "LangChain": "openinference.instrumentation.langchain:LangChainInstrumentor",
        "LlamaIndex": "openinference.instrumentation.llama_index:LlamaIndexInstrumentor",
    },
}
WORDS = "refund order within 30 days, shipping is well-known for: the a of warranty (online). Items"
ANSWER = "Refund requests are accepted for 30 days, and the money goes back to the original card."

App = Callable[[str], object]


def corpus() -> list[tuple[str, str, dict[str, Any]]]:
    """Chunks of about 600 characters."""
    rng, words = random.Random(0), WORDS.split()
    return [
        (f"chunk-{n}", " ".join(rng.choices(words, k=100)), {"source": f"{n // 9}.pdf", "page": n})
        for n in range(2000)
    ]


def _chain() -> App:
    from langchain_core.documents import Document
    from langchain_core.language_models import FakeListChatModel
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough

    documents = [Document(text, id=id_, metadata=metadata) for id_, text, metadata in corpus()]

    class Retriever(BaseRetriever):
        def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
            return random.sample(documents, TOP_K)

    def join(found: list[Document]) -> str:
        return "\n\n".join(document.page_content for document in found)

    prompt = ChatPromptTemplate.from_template("Use this:\n{context}\n\nQuestion: {question}")
    inputs = {"context": Retriever() | join, "question": RunnablePassthrough()}
    return (inputs | prompt | FakeListChatModel(responses=[ANSWER]) | StrOutputParser()).invoke


def _query_engine() -> App:
    from llama_index.core import Settings
    from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
    from llama_index.core.llms.callbacks import llm_completion_callback
    from llama_index.core.query_engine import RetrieverQueryEngine
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode

    # A real tokenizer would only add its own noise to both timings.
    Settings.tokenizer = str.split
    nodes = [TextNode(id_=id_, text=text, metadata=metadata) for id_, text, metadata in corpus()]

    class Retriever(BaseRetriever):
        def _retrieve(self, query_bundle: Any) -> list[NodeWithScore]:
            return [NodeWithScore(node=node, score=0.5) for node in random.sample(nodes, TOP_K)]

    class Model(CustomLLM):
        @property
        def metadata(self) -> LLMMetadata:
            return LLMMetadata(context_window=8000, model_name="scripted")

        @llm_completion_callback()
        def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> Any:
            return CompletionResponse(text=ANSWER)

        def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> Any:
            raise NotImplementedError

    return RetrieverQueryEngine.from_args(Retriever(), llm=Model()).query


APPS = {"LangChain": _chain, "LlamaIndex": _query_engine}


class _Ours:
    def __init__(self) -> None:
        from opengrade import Opengrade

        self._og = Opengrade()
        self._og.instrument()

    def flush(self) -> None:
        assert self._og.flush(timeout_millis=60_000)

    def delivered(self) -> int:
        return sum(len(trace.spans) for trace in self._og.traces(limit=None))


def _no_integrations() -> ModuleType:
    import llama_index

    package = llama_index.llms = ModuleType("llama_index.llms")
    package.__path__ = []
    return package


class _Peer:
    def __init__(self, instrumentor: str) -> None:
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import (
            BatchSpanProcessor,
            SpanExporter,
            SpanExportResult,
        )

        batches = self._batches = []

        class Counter(SpanExporter):
            def export(self, spans: Any) -> SpanExportResult:
                batches.append(len(spans))
                return SpanExportResult.SUCCESS

        self._provider = TracerProvider()
        self._provider.add_span_processor(BatchSpanProcessor(Counter(), max_queue_size=100_000))
        # OpenLLMetry lists the installed LLM integrations, and fails where there are none.
        sys.modules.setdefault("llama_index.llms", _no_integrations())
        module, name = instrumentor.split(":")
        getattr(import_module(module), name)().instrument(tracer_provider=self._provider)

    def flush(self) -> None:
        assert self._provider.force_flush()

    def delivered(self) -> int:
        return sum(self._batches)


def _background_cpu() -> float:
    """CPU of the tracers' own threads. The rest, a framework's pools too, delays the caller."""
    own = [t for t in threading.enumerate() if t.name.lower().startswith(("opengrade", "otel"))]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in own)


def _cpu_per_call(app: App, flush: Callable[[], None]) -> tuple[float, float]:
    """Microseconds in all and on the caller's side, each from the least disturbed round."""
    rounds = []
    for calls in [WARM_UP] + [CALLS] * ROUNDS:
        started, background = time.process_time(), _background_cpu()
        for n in range(calls):
            app(f"How long do I have to return order {n}?")
        flush()
        total = time.process_time() - started
        rounds.append((total / calls, (total - _background_cpu() + background) / calls))
    total, caller = map(min, zip(*rounds[1:], strict=True))
    return total * 1e6, caller * 1e6


def time_calls(framework: str, tracer: str) -> dict[str, float]:
    return time_app(APPS[framework](), PEERS[tracer][framework] if tracer in PEERS else None)


def time_app(app: App, instrumentor: str | None) -> dict[str, float]:
    """Time an app untraced, then traced by a peer's instrumentor or, with None, by Opengrade."""
    untraced, _ = _cpu_per_call(app, lambda: None)
    tracing = _Ours() if instrumentor is None else _Peer(instrumentor)
    app("How many spans does one call make?")
    tracing.flush()
    spans = tracing.delivered()
    total, caller = _cpu_per_call(app, tracing.flush)
    assert tracing.delivered() == spans * (1 + WARM_UP + CALLS * ROUNDS) > 0, "spans were lost"
    return {"untraced": untraced, "total": total, "caller": caller, "spans": spans}


def row(work: str, results: dict[str, dict[str, float]], side: str, target: float) -> Row:
    ratio = results["Opengrade"][side] / min(results[peer][side] for peer in PEERS)
    measured = ", ".join(
        f"{name} {r[side]:.0f} µs ({r['spans']} spans)" for name, r in results.items()
    )
    return Row(
        work, measured, f"{ratio:.2f} of the best peer's", f"{target} or less", ratio <= target
    )


def burst(spans: int) -> dict[str, float]:
    """An app that does nothing but make spans, four to a trace, as fast as it can."""
    from opengrade import Opengrade

    og = Opengrade()
    og.traces()  # opens the store
    step = og.trace(str.upper)
    started = time.process_time()
    for n in range(spans // 4):
        with og.span("request", input=f"question {n}"):
            step("a"), step("b"), step("c")
    og.flush(timeout_millis=120_000)
    return {
        "cpu": (time.process_time() - started) / spans * 1e6,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "lost": og.runtime.tracer.lost_spans,
    }


def _scale_row() -> Row:
    small, large = (in_fresh_process("tracing", "burst", n) for n in (100_000, 1_000_000))
    ratio = large["cpu"] / small["cpu"]
    measured = " against ".join(
        f"{r['cpu']:.1f} µs a span, {r['peak_mb']:.0f} MB, {r['lost']} lost" for r in (large, small)
    )
    met = ratio <= 1 + NOISE and not large["lost"]
    work = "A million spans in one burst, against 100,000"
    return Row(work, measured, f"{ratio:.2f}x the CPU a span", f"no worse, within {NOISE:.0%}", met)


def added_cpu(module: str, app: str) -> tuple[float, dict[str, dict[str, float]]]:
    """The untraced call, and what each tracer adds. Taking turns spreads a busy spell over all."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ("Opengrade", *PEERS)}
    for name in list(runs) * PASSES:
        runs[name].append(in_fresh_process(module, "time_calls", app, name))
    untraced = min(result["untraced"] for results in runs.values() for result in results)
    return untraced, {
        name: {side: min(r[side] for r in results) - untraced for side in ("total", "caller")}
        | {"spans": results[0]["spans"]}
        for name, results in runs.items()
    }


def run() -> list[Row]:
    rows = []
    for framework in APPS:
        untraced, results = added_cpu("tracing", framework)
        work = f"CPU added to a {framework} call of {untraced:.0f} µs"
        rows.append(row(f"{work}, flush included", results, "total", 0.25))
        rows.append(row(f"{work}, on the caller's side", results, "caller", 0.2))
    return [*rows, _scale_row()]


if __name__ == "__main__":
    show(run())
