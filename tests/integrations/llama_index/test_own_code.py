"""Apps with code of their own around the stock parts: what is read from it, and where runs stop."""

import logging
from contextlib import nullcontext

import pytest
from llama_index.core import PromptTemplate, Response, SummaryIndex, VectorStoreIndex
from llama_index.core.base.llms.types import ChatMessage, LLMMetadata
from llama_index.core.callbacks import CBEventType
from llama_index.core.memory import VectorMemory
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.postprocessor import PrevNextNodePostprocessor
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import (
    CitationQueryEngine,
    CustomQueryEngine,
    RetrieverQueryEngine,
)
from llama_index.core.response_synthesizers import CompactAndRefine, Generation, SimpleSummarize
from llama_index.core.retrievers import RecursiveRetriever
from llama_index.core.schema import IndexNode, NodeRelationship, NodeWithScore, TextNode
from llama_index.core.tools import QueryEngineTool
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llama_index_apps import BagOfWords, FakeLLM, KeywordRetriever, engine_over
from zoo_common import CORPUS, LOG, Q_REFUND, Q_SHIP, REFUND, SHIP, answer_for, ids_in

from opengrade import adapt, trace
from tests.integrations.llama_index.test_targets import ONE, ids_of
from tests.integrations.llama_index.tutorial_engines import Scripted

LLM, RETRIEVER = FakeLLM(), KeywordRetriever()


def context(nodes):
    return "\n".join(node.text for node in nodes)


def both_ways(og, app, dataset=ONE):
    """The ids of a full run and of a retrieval run, and the answer calls of the latter."""
    full = ids_of(og.evaluate(dataset=dataset, task=app))
    LOG.clear()
    found = ids_of(og.evaluate_retrieval(dataset=dataset, retriever=app))
    return full, found, len(LOG.answer_prompts)


class Tidies(CustomQueryEngine):
    def custom_query(self, query_str):
        nodes = RETRIEVER.retrieve(query_str)[:2]
        with self.callback_manager.event(CBEventType.QUERY) as event:
            text = LLM.complete(context(nodes)).text.strip()
            event.on_end()
        logging.getLogger(__name__).debug("Answered %s", query_str)
        if not text:
            return "No answer."
        return Response(text, nodes, {"files": [node.metadata.get("file") for node in nodes]})


class OnlyAsync(CustomQueryEngine):
    def custom_query(self, query_str):
        raise NotImplementedError

    async def acustom_query(self, query_str):
        nodes = await RETRIEVER.aretrieve(query_str)
        return str(await LLM.acomplete(context(nodes[:2])))


class TriesAgain(CustomQueryEngine):
    def custom_query(self, query_str):
        text = LLM.complete(context(RETRIEVER.retrieve(query_str))).text
        return text if "ship" in text else self.get(Q_SHIP)

    def get(self, query_str):
        return LLM.complete(context(RETRIEVER.retrieve(query_str))).text


class EachInTurn(CustomQueryEngine):
    def custom_query(self, query_str):
        texts = [node.text for node in RETRIEVER.retrieve(query_str)]
        return " ".join(map(str, map(LLM.complete, texts)))


class ChecksItsAnswer(CustomQueryEngine):
    def custom_query(self, query_str):
        nodes = RETRIEVER.retrieve(query_str)
        text = LLM.complete(context(nodes[:2])).text
        return text if LLM.complete(f"GRADE {context(nodes)}").text == "yes" else "Unsure."


class PassesTwoNodes(CompactAndRefine):
    def synthesize(self, query, nodes, **kwargs):
        return super().synthesize(query, nodes[:2], **kwargs)


class PassesTwoChunks(CompactAndRefine):
    def get_response(self, query_str, text_chunks, **kwargs):
        return super().get_response(query_str, text_chunks[:2], **kwargs)


@pytest.mark.parametrize(
    ("app", "ids", "paid"),
    [
        (Tidies(), REFUND[:2], 1),
        (OnlyAsync(), REFUND[:2], 1),
        (TriesAgain(), SHIP, 2),
        (EachInTurn(), REFUND, 3),
        (ChecksItsAnswer(), REFUND[:2], 1),
        (RetrieverQueryEngine(RETRIEVER, PassesTwoNodes(llm=LLM)), REFUND[:2], 1),
        (RetrieverQueryEngine(RETRIEVER, PassesTwoChunks(llm=LLM)), REFUND[:2], 1),
    ],
)
def test_an_app_with_code_of_its_own_runs_in_full_and_says_so(og, app, ids, paid):
    assert both_ways(og, app) == (ids, ids, paid)
    assert "in full" in str(og.evaluate_retrieval(dataset=ONE, retriever=app).summary())


class Plain(CustomQueryEngine):
    def custom_query(self, query_str):
        return LLM.complete(context(RETRIEVER.retrieve(query_str))).text


class Guarded(CustomQueryEngine):
    def custom_query(self, query_str):
        with nullcontext():
            return LLM.complete(context(RETRIEVER.retrieve(query_str))).text


@pytest.mark.parametrize(("answer_step", "paid"), [(None, 1), ("complete", 0)])
def test_a_with_block_does_not_change_what_a_retrieval_run_pays_for(og, answer_step, paid):
    guarded, plain = (adapt(engine(), answer_step=answer_step) for engine in (Guarded, Plain))

    assert both_ways(og, guarded) == both_ways(og, plain) == (REFUND, REFUND, paid)


class AwaitsAStream(CustomQueryEngine):
    def custom_query(self, query_str):
        raise NotImplementedError

    async def acustom_query(self, query_str):
        return await LLM.astream_complete(context(await RETRIEVER.aretrieve(query_str)))


def test_answer_step_names_a_model_call_in_any_of_its_forms(og):
    assert both_ways(og, adapt(AwaitsAStream(), answer_step="complete")) == (REFUND, REFUND, 0)


def test_an_answer_step_that_could_not_be_cut_short_says_so(og):
    app = adapt(Tidies(), answer_step="complete")

    assert both_ways(og, app) == (REFUND[:2], REFUND[:2], 1)
    assert "ran in full" in str(og.evaluate_retrieval(dataset=ONE, retriever=app).summary())


class Rewords(CustomQueryEngine):
    """Its output is no model's reply, and a later call sees other documents."""

    def custom_query(self, query_str):
        text = self.write(RETRIEVER.retrieve(query_str))
        LLM.complete(f"GRADE {context(RETRIEVER.retrieve(Q_SHIP))}")
        return text[::-1]

    @trace
    def write(self, nodes):
        return LLM.complete(context(nodes)).text


class RewordingFlow(Workflow):
    @step
    async def write(self, ev: StartEvent) -> StopEvent:
        return StopEvent(result=LLM.complete(context(RETRIEVER.retrieve(ev.query))).text[::-1])


@pytest.mark.parametrize("app", [Rewords, RewordingFlow])
def test_an_output_that_no_model_wrote_needs_a_declaration_and_is_then_right(og, app):
    result = og.evaluate(dataset=ONE, task=app(), metrics=["hit@3"])

    assert (result.items[0].documents, result.metrics["hit@3"]) == (None, None)
    assert "answer_step=" in str(result.summary())
    assert both_ways(og, adapt(app(), answer_step="write")) == (REFUND, REFUND, 0)


def test_a_synthesizer_that_ignores_its_nodes_earns_nothing_in_either_kind_of_run(og):
    app = RetrieverQueryEngine(RETRIEVER, Generation(llm=LLM))

    assert both_ways(og, app) == ([], [], 0)


def test_a_subclass_that_asks_another_engine_first_is_not_stopped_there(og):
    class AsksFirst(RetrieverQueryEngine):
        def retrieve(self, query_bundle):
            engine_over(RETRIEVER).query(Q_SHIP)
            return super().retrieve(query_bundle)

    assert both_ways(og, AsksFirst.from_args(RETRIEVER, llm=LLM)) == (REFUND, REFUND, 2)


def test_documents_cut_off_to_fit_the_window_do_not_count_in_either_kind_of_run(og):
    class Narrow(FakeLLM):
        @property
        def metadata(self):
            return LLMMetadata(context_window=45, num_output=1)

    template = PromptTemplate("{context_str} {query_str}")
    app = RetrieverQueryEngine(RETRIEVER, SimpleSummarize(Narrow(), text_qa_template=template))
    LOG.clear()
    app.query(Q_REFUND)
    shown = ids_in(LOG.answer_prompts[0])

    assert shown in (REFUND[:1], REFUND[:2])
    assert both_ways(og, app) == (shown, shown, 0)


def test_examples_fetched_for_the_prompt_are_not_documents(og):
    examples = SummaryIndex([TextNode(text="Q: Do you sell hats? A: We sell every kind of hat.")])
    template = PromptTemplate(
        "{examples}\n{context_str}\n{query_str}",
        function_mappings={"examples": lambda **_: context(examples.as_retriever().retrieve("x"))},
    )

    app = engine_over(RETRIEVER, text_qa_template=template)

    assert both_ways(og, app) == (REFUND, REFUND, 0)


def test_turns_recalled_from_a_vector_memory_are_not_documents(og):
    memory = VectorMemory.from_defaults(embed_model=BagOfWords())
    memory.put(ChatMessage(content="Last week I asked you about a refund for my lamp."))

    def task(item):
        turns = memory.get(item.input)
        return LLM.chat([*turns, ChatMessage(content=context(RETRIEVER.retrieve(item.input)))])

    assert ids_of(og.evaluate(dataset=ONE, task=task)) == REFUND


def test_stored_nodes_keep_their_random_ids_when_another_node_leads_to_them(og):
    first, second = (TextNode(text=CORPUS[id_]) for id_ in REFUND[:2])
    first.relationships[NodeRelationship.NEXT] = second.as_related_node_info()
    opening = SummaryIndex([IndexNode(text=first.text[:45], index_id=first.node_id)])
    parents = RecursiveRetriever("", {"": opening.as_retriever()}, node_dict={first.node_id: first})
    store = VectorStoreIndex([first, second], embed_model=BagOfWords()).docstore
    app = engine_over(parents, node_postprocessors=[PrevNextNodePostprocessor(docstore=store)])
    ids = [first.node_id, second.node_id]

    assert both_ways(og, app, [{"input": Q_REFUND, "expected_doc_ids": ids}]) == (ids, ids, 0)


class Numbers(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        made = (TextNode(text=f"[{i}] {n.text}", metadata={"n": i}) for i, n in enumerate(nodes))
        return [NodeWithScore(node=node) for node in made][1:]


class Summarises(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        model = Scripted(script=lambda prompt: f"In brief, this is about {ids_in(prompt)[0]}.")
        return [NodeWithScore(node=TextNode(text=model.complete(n.text).text)) for n in nodes[1:]]


@pytest.mark.parametrize("postprocessor", [Numbers, Summarises])
def test_new_nodes_take_the_ids_of_those_that_they_were_made_from(og, postprocessor):
    app = engine_over(RETRIEVER, node_postprocessors=[postprocessor()])

    assert both_ways(og, app) == (REFUND[1:], REFUND[1:], 0)


@pytest.mark.parametrize("kept", [0, 2])
def test_nodes_from_outside_any_retriever_count_where_the_synthesizer_got_them(og, kept):
    class AddsTheWeb(CustomQueryEngine):
        def custom_query(self, query_str):
            web = NodeWithScore(node=TextNode(text="A blog says that returns are easy."))
            nodes = [web, *RETRIEVER.retrieve(query_str)[:kept]]
            return CompactAndRefine(llm=LLM).synthesize(query_str, nodes)

    ids = [None, *REFUND[:kept]]
    assert both_ways(og, AddsTheWeb()) == (ids, ids, 1)


def test_nodes_that_are_reworded_on_their_way_to_the_synthesizer_keep_their_ids(og):
    class Translates(RetrieverQueryEngine):
        def retrieve(self, query_bundle):
            nodes = super().retrieve(query_bundle)[:2]
            for hit in nodes:
                hit.node.text = hit.node.text[::-1]
            return nodes

    app = Translates.from_args(RETRIEVER, llm=LLM)

    assert both_ways(og, app) == (REFUND[:2], REFUND[:2], 1)


def test_a_document_cut_into_several_citations_counts_once(og):
    splitter = TokenTextSplitter(chunk_size=8, chunk_overlap=0)
    app = CitationQueryEngine(RETRIEVER, llm=LLM, text_splitter=splitter)

    assert both_ways(og, app) == (REFUND, REFUND, 0)


def test_the_answer_that_a_retriever_function_returns_shows_which_engine_counted(og):
    engine, picker = engine_over(RETRIEVER), Scripted(script=lambda prompt: "0")

    def best_of_two(item):
        answers = [str(engine.query(query)) for query in (item.input, Q_SHIP)]
        return answers[int(picker.complete(f"Pick one: {answers}").text)]

    assert both_ways(og, best_of_two) == (REFUND, REFUND, 2)


async def answer_to(question, k=3):
    nodes = (await RETRIEVER.aretrieve(question))[:k]
    return LLM.complete(context(nodes)).text, nodes


class ReadsWithGetattr(Workflow):
    @step
    async def go(self, ev: StartEvent) -> StopEvent:
        return StopEvent(result=await answer_to(getattr(ev, "query", None)))


class ReadsInAHelper(Workflow):
    def parse(self, event):
        return event.get("question")

    @step
    async def go(self, ev: StartEvent) -> StopEvent:
        text, nodes = await answer_to(question := self.parse(ev))
        return StopEvent(result={"asked": question, "written": text, "sources": nodes})


class ReadsASetting(Workflow):
    @step
    async def go(self, ev: StartEvent) -> StopEvent:
        text, _ = await answer_to(ev.topic, ev.get("top_k", 3))
        return StopEvent(result={"route": "search", "final_answer": text})


@pytest.mark.parametrize("flow", [ReadsWithGetattr, ReadsInAHelper, ReadsASetting])
def test_a_workflow_s_question_and_answer_are_found_among_its_other_values(og, flow):
    result = og.evaluate(dataset=ONE, task=flow())

    assert (ids_of(result), result.items[0].output) == (REFUND, answer_for(REFUND))


def test_a_text_that_no_model_wrote_is_not_guessed_to_be_the_answer(og):
    class Reports(Workflow):
        @step
        async def go(self, ev: StartEvent) -> StopEvent:
            return StopEvent(result=("done", (await answer_to(ev.query))[1]))

    assert "adapt(app, output=" in og.evaluate(dataset=ONE, task=Reports()).items[0].error


def test_a_tool_is_not_searched_with_the_whole_item(og):
    tool = QueryEngineTool.from_defaults(engine_over(RETRIEVER))

    with pytest.raises(TypeError, match=r"is a tool.*adapt\(tool, input="):
        og.evaluate(dataset=ONE, task=tool)
    assert ids_of(og.evaluate(dataset=ONE, task=adapt(tool, input=lambda i: i.input))) == REFUND
