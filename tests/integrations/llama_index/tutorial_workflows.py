"""Workflows in the shapes that LlamaIndex's tutorials teach, with ground truth."""

from llama_index.core.postprocessor import LLMRerank
from llama_index.core.response_synthesizers import CompactAndRefine
from llama_index.core.schema import NodeWithScore
from llama_index.core.workflow import Context, Event, StartEvent, StopEvent, Workflow, step
from llama_index_apps import FakeLLM, KeywordRetriever
from zoo_common import Q_REFUND, App, ids_in

from tests.integrations.llama_index.tutorial_engines import Scripted, app, case, store_of


class Retrieved(Event):
    nodes: list[NodeWithScore]


class Reranked(Event):
    nodes: list[NodeWithScore]


class RerankFlow(Workflow):
    @step
    async def ingest(self, ctx: Context, ev: StartEvent) -> StopEvent | None:
        return StopEvent(result="indexed") if ev.get("dirname") else None

    @step
    async def retrieve(self, ctx: Context, ev: StartEvent) -> Retrieved | None:
        if not (query := ev.get("query")):
            return None
        await store_of(ctx).set("query", query)
        return Retrieved(nodes=await KeywordRetriever().aretrieve(query))

    @step
    async def rerank(self, ctx: Context, ev: Retrieved) -> Reranked:
        ranker = LLMRerank(llm=Scripted(script=lambda prompt: "Doc: 2, Relevance: 9"))
        query = await store_of(ctx).get("query")
        return Reranked(nodes=ranker.postprocess_nodes(ev.nodes, query_str=query))

    @step
    async def synthesize(self, ctx: Context, ev: Reranked) -> StopEvent:
        summarizer = CompactAndRefine(llm=FakeLLM(), streaming=True)
        query = await store_of(ctx).get("query")
        return StopEvent(result=await summarizer.asynthesize(query, nodes=ev.nodes))


@app
def plain_start_event_streaming():
    return App(RerankFlow(timeout=20), [case(Q_REFUND, ["refund-method"], paid=1)])


class Relevant(Event):
    topic: str
    text: str


class CorrectiveFlow(Workflow):
    """Grades each node with a model, and passes on only text."""

    @step
    async def grade(self, ev: StartEvent) -> Relevant:
        grader = Scripted(
            script=lambda prompt: "no" if "refund-method" in ids_in(prompt) else "yes"
        )
        nodes = KeywordRetriever().retrieve(ev.topic)
        kept = [node.text for node in nodes if grader.complete(node.text).text == "yes"]
        return Relevant(topic=ev.topic, text="\n".join(kept))

    @step
    async def answer(self, ev: Relevant) -> StopEvent:
        response = await FakeLLM().acomplete(f"{ev.text}\n{ev.topic}")
        return StopEvent(result={"response": response, "topic": ev.topic})


@app
def corrective_workflow():
    ids = ["refund-window", "refund-sale"]
    return App(CorrectiveFlow(timeout=20), [case(Q_REFUND, ids, paid=1)])
