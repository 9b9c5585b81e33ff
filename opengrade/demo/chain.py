"""The demo's LangChain app."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import LLM
from langchain_core.prompts import PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnablePassthrough

from opengrade.demo.search import PROMPT, Index, extract_answer


class HelpRetriever(BaseRetriever):
    """Searches the help pages and returns the top `k`."""

    index: Index
    k: int

    def _get_relevant_documents(self, query: str, **_: Any) -> list[Document]:
        return [
            Document(passage.text, id=passage.id, metadata={"topic": passage.topic, "score": score})
            for passage, score in self.index.search(query, self.k)
        ]


class Extractor(LLM):
    """Stands in for a model: answers with text from its prompt."""

    @property
    def _llm_type(self) -> str:
        return "extractive"

    def _call(self, prompt: str, *_: Any, **__: Any) -> str:
        return extract_answer(prompt)


def shortest_first(documents: list[Document]) -> list[Document]:
    """Keep the three shortest documents: a bad reranker, meant to save tokens."""
    return sorted(documents, key=lambda document: len(document.page_content))[:3]


def join(documents: list[Document]) -> str:
    return "\n".join(document.page_content for document in documents)


def build_chain(rerank: bool = False) -> Runnable[str, str]:
    """Build the app, with or without the bad reranker."""
    search: Runnable[str, list[Document]] = HelpRetriever(index=Index(), k=12 if rerank else 3)
    if rerank:
        search = search | shortest_first
    inputs: dict[str, Any] = {"context": search | join, "question": RunnablePassthrough()}
    return inputs | PromptTemplate.from_template(PROMPT) | Extractor()
