"""Query and chat engines in the shapes that LlamaIndex's tutorials teach, with ground truth."""

from llama_index.core import (
    Document,
    SummaryIndex,
    VectorStoreIndex,
    get_response_synthesizer,
)
from llama_index.core.base.llms.types import CompletionResponse, LLMMetadata
from llama_index.core.evaluation import RelevancyEvaluator
from llama_index.core.indices.query.query_transform.base import StepDecomposeQueryTransform
from llama_index.core.llms import CustomLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.node_parser import SentenceWindowNodeParser, TokenTextSplitter
from llama_index.core.postprocessor import (
    LLMRerank,
    LongContextReorder,
    MetadataReplacementPostProcessor,
    SimilarityPostprocessor,
)
from llama_index.core.query_engine import (
    CustomQueryEngine,
    MultiStepQueryEngine,
    RetrieverQueryEngine,
    RetryQueryEngine,
    RouterQueryEngine,
)
from llama_index.core.response_synthesizers import BaseSynthesizer, TreeSummarize
from llama_index.core.response_synthesizers.no_text import NoText
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.selectors import LLMMultiSelector
from llama_index.core.tools import QueryEngineTool
from llama_index_apps import BagOfWords, FakeLLM, KeywordRetriever, engine_over
from zoo_common import (
    CORPUS,
    LOG,
    Q_BOTH,
    Q_REFUND,
    Q_SHIP,
    REFUND,
    SHIP,
    SUB_QUESTIONS,
    App,
    Case,
    answer_for,
    follow_up,
    ids_in,
    sentences,
)

APPS = {}
ANY = object()


def app(builder):
    APPS[builder.__name__] = builder
    return builder


def app_if(is_possible):
    """Like `app`, for a shape that only some versions of LlamaIndex allow."""
    return app if is_possible else lambda builder: builder


def store_of(context):
    """Where a workflow keeps its values, which early on was the context itself."""
    return getattr(context, "store", context)


def case(question, doc_ids, paid=0, **fields):
    """`paid` is how many answer calls a retrieval-only run may make."""
    return Case(question, doc_ids, retrieval_only_answer_calls=paid, **fields)


class Scripted(CustomLLM):
    """Replies with `script(prompt)`. It does not log, so it serves for calls other than answers."""

    script: object
    window: int = 8000

    @property
    def metadata(self):
        return LLMMetadata(context_window=self.window, num_output=16, model_name="scripted")

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=self.script(prompt))

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        text = self.script(prompt)
        return (CompletionResponse(text=text, delta=text) for _ in range(1))


class Fixed(BaseRetriever):
    def __init__(self, nodes):
        super().__init__()
        self.nodes = nodes

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=node.model_copy(), score=1.0) for node in self.nodes]


def documents():
    return [Document(id_=id_, text=text) for id_, text in CORPUS.items()]


@app
def sentence_window():
    """Both sentences of one document are hits, so their windows are the same text."""
    parser = SentenceWindowNodeParser.from_defaults(
        window_size=1, sentence_splitter=lambda text: sentences(ids_in(text)[0])
    )
    nodes = parser.get_nodes_from_documents(documents())
    engine = engine_over(
        Fixed([nodes[1], nodes[0], nodes[3]]),
        node_postprocessors=[MetadataReplacementPostProcessor(target_metadata_key="window")],
    )
    ids = ["refund-window", "refund-window", "refund-method"]
    return App(engine, [case(Q_REFUND, ids, answer=answer_for(REFUND[:2]))])


@app
def llm_rerank():
    ranker = Scripted(script=lambda prompt: "Doc: 3, Relevance: 9\nDoc: 1, Relevance: 4")
    engine = engine_over(KeywordRetriever(), node_postprocessors=[LLMRerank(llm=ranker, top_n=2)])
    return App(engine, [case(Q_REFUND, ["refund-sale", "refund-window"])])


@app
def cutoff_then_reorder():
    steps = [SimilarityPostprocessor(similarity_cutoff=2), LongContextReorder()]
    engine = engine_over(KeywordRetriever(), node_postprocessors=steps)
    return App(engine, [case(Q_SHIP, ["ship-abroad", "ship-express"])])


def in_mode(mode):
    engine = engine_over(KeywordRetriever(), response_mode=mode)
    return App(engine, [case(Q_REFUND, REFUND, answer=ANY), case(Q_SHIP, SHIP, answer=ANY)])


for _mode in ("refine", "tree_summarize", "accumulate"):
    APPS[f"mode_{_mode}"] = lambda mode=_mode: in_mode(mode)


@app
def mode_no_text():
    engine = engine_over(KeywordRetriever(), response_synthesizer=NoText(llm=FakeLLM()))
    return App(engine, [case(Q_REFUND, REFUND, answer="")])


@app
def long_nodes_rechunked():
    """Each node is longer than the model's window, so no prompt holds a whole one."""
    nodes = [
        TextNode(id_=name, text=" ".join(f"{name}{n} item" for n in range(500)))
        for name in ("alpha", "beta", "gamma")
    ]

    def answer(prompt):
        LOG.answer_prompts.append(prompt)
        return "Read."

    engine = RetrieverQueryEngine.from_args(Fixed(nodes), llm=Scripted(script=answer, window=1200))
    return App(engine, [case(Q_REFUND, ["alpha", "beta", "gamma"], answer="Read.")])


@app
def summary_index():
    index = SummaryIndex.from_documents(documents()[:3], transformations=[TokenTextSplitter()])
    engine = index.as_query_engine(llm=FakeLLM(), response_mode="tree_summarize")
    return App(engine, [case(Q_REFUND, REFUND)])


class SynthesizerEngine(CustomQueryEngine):
    retriever: BaseRetriever
    response_synthesizer: BaseSynthesizer

    def custom_query(self, query_str):
        nodes = self.retriever.retrieve(query_str)
        response_obj = self.response_synthesizer.synthesize(query_str, nodes[:2])
        return response_obj  # noqa: RET504


@app
def custom_with_synthesizer():
    synthesizer = get_response_synthesizer(llm=FakeLLM())
    engine = SynthesizerEngine(retriever=KeywordRetriever(), response_synthesizer=synthesizer)
    return App(engine, [case(Q_REFUND, REFUND[:2], paid=1), case(Q_SHIP, SHIP[:2], paid=1)])


class StringEngine(CustomQueryEngine):
    retriever: BaseRetriever
    llm: FakeLLM

    def custom_query(self, query_str):
        nodes = self.retriever.retrieve(query_str)
        context = "\n\n".join(n.node.get_content() for n in reversed(nodes))
        response = self.llm.complete(f"{context}\nQuery: {query_str}")
        return str(response)


@app
def custom_with_prompt():
    engine = StringEngine(retriever=KeywordRetriever(), llm=FakeLLM())
    return App(engine, [case(Q_REFUND, REFUND[::-1], paid=1)])


class FallbackEngine(CustomQueryEngine):
    first: RetrieverQueryEngine
    second: RetrieverQueryEngine

    def custom_query(self, query_str):
        return self.unless_vague(self.first.query(query_str))

    def unless_vague(self, response):
        return response if "refund" in str(response) else self.second.query("original card")


@app
def custom_with_fallback():
    """The first answer is thrown away, for some questions only."""
    engine = FallbackEngine(
        first=engine_over(KeywordRetriever(1)), second=engine_over(KeywordRetriever(1))
    )
    again = case(Q_SHIP, ["refund-method"], paid=2, search_query="original card")
    return App(engine, [case(Q_REFUND, REFUND[:1], paid=1), again])


@app
def retry_with_evaluator():
    """The evaluator indexes the contexts again, under new ids, and queries them."""
    evaluator = RelevancyEvaluator(llm=Scripted(script=lambda prompt: "YES"))
    engine = RetryQueryEngine(engine_over(KeywordRetriever()), evaluator)
    return App(engine, [case(Q_REFUND, REFUND, paid=1)])


@app
def multi_step():
    def next_question(prompt):
        done = sum(f"- {question}" in prompt for question in SUB_QUESTIONS)
        return [*SUB_QUESTIONS, "None"][done]

    engine = MultiStepQueryEngine(
        engine_over(KeywordRetriever(2)),
        StepDecomposeQueryTransform(Scripted(script=next_question)),
        get_response_synthesizer(llm=FakeLLM()),
    )
    ids = REFUND[:2] + SHIP[:2]
    return App(engine, [case(Q_BOTH, ids, paid=3, answer=ANY, searches=SUB_QUESTIONS)])


@app
def router_to_several():
    def over(ids):
        return engine_over(Fixed([TextNode(id_=id_, text=CORPUS[id_]) for id_ in ids]))

    tools = [QueryEngineTool.from_defaults(over(ids), ids[0], ids[0]) for ids in (REFUND, SHIP)]
    both = '[{"choice": 1, "reason": "a"}, {"choice": 2, "reason": "b"}]'
    selector = LLMMultiSelector.from_defaults(Scripted(script=lambda prompt: both))
    engine = RouterQueryEngine(selector, tools, FakeLLM(), TreeSummarize(llm=FakeLLM()))
    return App(engine, [case(Q_BOTH, REFUND + SHIP, paid=3, answer=ANY)])


@app
def index_as_chat_engine():
    index = VectorStoreIndex.from_documents(documents(), embed_model=BagOfWords())
    engine = index.as_chat_engine(
        chat_mode="condense_question", llm=FakeLLM(), streaming=True, similarity_top_k=3
    )
    return App(engine, [follow_up(), case(Q_REFUND, REFUND)])
