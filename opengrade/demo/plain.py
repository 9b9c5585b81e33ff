"""An app with no framework: its pages, a search, and a stand-in for a model."""

import opengrade
from opengrade.demo.search import PROMPT, Index, extract_answer

_index = Index()

PAGES = [{"id": passage.topic, "text": passage.text} for passage in _index.passages]
"""What the search looks through. Each passage has the id of its help topic."""


def search(query: str, k: int) -> str:
    """The `k` best passages, as one text. Opengrade is told nothing of this search."""
    return "\n".join(passage.text for passage, _ in _index.search(query, k))


@opengrade.trace(kind="LLM")  # A call to a real provider is seen without this.
def model(prompt: str) -> str:
    """Answer with the sentences of the prompt that are closest to its question."""
    return extract_answer(prompt)


def ask(question: str) -> str:
    """Answer a question from the three best passages."""
    return model(PROMPT.format(context=search(question, 3), question=question))
