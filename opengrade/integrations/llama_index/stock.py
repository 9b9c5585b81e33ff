"""What is known of LlamaIndex's own engines and synthesizers.

Only the classes themselves count. A subclass may do anything, so nothing is assumed of it.
"""

from collections.abc import Iterator
from typing import Any

from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.query_engine import (
    CitationQueryEngine,
    RetrieverQueryEngine,
    RetrieverRouterQueryEngine,
    RouterQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.response_synthesizers import (
    Accumulate,
    CompactAndRefine,
    Generation,
    Refine,
    SimpleSummarize,
    TreeSummarize,
)
from llama_index.core.response_synthesizers.compact_and_accumulate import CompactAndAccumulate
from llama_index.core.response_synthesizers.context_only import ContextOnly
from llama_index.core.response_synthesizers.no_text import NoText
from llama_index.core.selectors import (
    EmbeddingSingleSelector,
    LLMSingleSelector,
    PydanticSingleSelector,
)

_ONE_PASS_ENGINES = (
    RetrieverQueryEngine,
    CitationQueryEngine,
    TransformQueryEngine,
    RetrieverRouterQueryEngine,
    CondenseQuestionChatEngine,
    CondensePlusContextChatEngine,
    ContextChatEngine,
)
_SINGLE_SELECTORS = (LLMSingleSelector, PydanticSingleSelector, EmbeddingSingleSelector)

SHOWS_EVERY_NODE = (Refine, CompactAndRefine, TreeSummarize, Accumulate, CompactAndAccumulate)
"""The synthesizers whose model sees all the nodes that they are given."""
CALLS_ONCE = (SimpleSummarize, Generation)
"""The synthesizers with one prompt, which may leave nodes out."""
_KNOWN_SYNTHESIZERS = (*SHOWS_EVERY_NODE, *CALLS_ONCE, NoText, ContextOnly)


def answers_once(engine: Any) -> bool:
    """Whether the engine returns the first answer that it gets, and searches no more after it."""
    if type(engine) is RouterQueryEngine:
        return type(engine._selector) in _SINGLE_SELECTORS
    return type(engine) in _ONE_PASS_ENGINES


def answering_engines(engine: Any) -> Iterator[Any]:
    """The engines that this one leaves the whole answer to, or else the engine itself."""
    parts = vars(engine)
    inner = [parts["_query_engine"]] if "_query_engine" in parts else parts.get("_query_engines")
    if inner and answers_once(engine):
        for part in inner:
            yield from answering_engines(part)
    else:
        yield engine


def stops_before_answering(engine: Any) -> bool:
    """Whether a retrieval-only run of the engine makes no answer call, with nothing declared."""
    return all(answers_once(e) and _has_stock_synthesizer(e) for e in answering_engines(engine))


def _has_stock_synthesizer(engine: Any) -> bool:
    synthesizer = vars(engine).get("_response_synthesizer")
    return synthesizer is None or type(synthesizer) in _KNOWN_SYNTHESIZERS  # Chat engines make one.
