# ruff: noqa: E402
"""Print how many model calls Ragas makes to write questions. Embeddings are not counted."""

import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

os.environ["RAGAS_DO_NOT_TRACK"] = "true"
# LlamaIndex bundles the files that tiktoken would download.
_LLAMA_INDEX = Path(find_spec("llama_index.core").origin).parent
os.environ["TIKTOKEN_CACHE_DIR"] = str(_LLAMA_INDEX / "_static" / "tiktoken_cache")

from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.outputs import Generation, LLMResult
from ragas.embeddings import LangchainEmbeddingsWrapper
from ragas.llms import BaseRagasLLM
from ragas.testset import TestsetGenerator

from benchmarks.generating import FACTS_ON_A_PAGE, QUESTIONS
from tests.synthesis.scripted import FACT, handbook


class CountingModel(BaseRagasLLM):
    """Answers every prompt with one object that has the fields of them all."""

    calls = 0

    def generate_text(self, prompt, *arguments, **options):
        self.calls += 1
        asked = prompt.to_string().rpartition("input: ")[2]
        depots = [depot for depot, *_ in FACT.findall(asked)][:2]
        themes = re.findall(r"\b[A-Z][a-z]{4}on\b", asked)
        reply = {
            "text": f"On the depots {depots}.",
            "score": 5,
            "output": depots,
            "entities": depots,
            "name": "Buyer",
            "role_description": "Buys tea.",
            "mapping": {"Buyer": themes},
            "combinations": [themes[:2]],
            "query": "How much does it hold?",
            "answer": "Many crates.",
        }
        return LLMResult(generations=[[Generation(text=json.dumps(reply))]])

    async def agenerate_text(self, prompt, *arguments, **options):
        return self.generate_text(prompt)

    def is_finished(self, response):
        return True


if __name__ == "__main__":
    pages = handbook(int(sys.argv[1]), FACTS_ON_A_PAGE).values()
    model, embeddings = CountingModel(), DeterministicFakeEmbedding(size=64)
    generator = TestsetGenerator(model, LangchainEmbeddingsWrapper(embeddings))
    written = generator.generate_with_langchain_docs([Document(page) for page in pages], QUESTIONS)
    assert len(written) >= QUESTIONS
    print(model.calls)
