"""Have Ragas or DeepEval judge the items of `judge_prompts`, with its own five like metrics.

Each prompt goes to the counting mock as the library wrote it. The reply that the library gets is
scripted, with one claim for each sentence, since later prompts quote earlier replies.
"""

import asyncio
import os
import sys
import typing

os.environ |= {"RAGAS_DO_NOT_TRACK": "true", "DEEPEVAL_TELEMETRY_OPT_OUT": "YES"}
os.environ |= {"DEEPEVAL_FILE_SYSTEM": "READ_ONLY", "DEEPEVAL_DISABLE_DOTENV": "1"}

import httpx
from pydantic import BaseModel

from benchmarks.judge_prompts import ANSWER_SENTENCES, items

LIBRARY, URL = sys.argv[1:]
SENTENCE = items(1)[0]["input"]


def ask(prompt: str, form: type[BaseModel]) -> BaseModel:
    """Send a prompt to be counted. A schema is left out, which favours the peer."""
    body = {"messages": [{"role": "user", "content": prompt}]}
    httpx.post(URL, json=body, trust_env=False, verify=False).raise_for_status()
    return filled(form)


def filled(kind, name=""):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return [filled(arguments[0], name) for _ in range(ANSWER_SENTENCES)]
    if origin is typing.Literal:
        return arguments[0]
    if arguments:
        return filled(arguments[0], name)
    if issubclass(kind, BaseModel):
        return kind(**{key: filled(one.annotation, key) for key, one in kind.model_fields.items()})
    if kind is str:
        return {"verdict": "yes", "reason": "Fine."}.get(name, SENTENCE)
    return next(iter(kind)) if hasattr(kind, "__members__") else kind(1)


def with_ragas() -> None:
    from ragas.embeddings.base import BaseRagasEmbedding
    from ragas.llms.base import InstructorBaseRagasLLM
    from ragas.metrics import collections as metrics

    class Model(InstructorBaseRagasLLM):
        def generate(self, prompt, response_model):
            return ask(prompt, response_model)

        async def agenerate(self, prompt, response_model):
            return ask(prompt, response_model)

    class Embedder(BaseRagasEmbedding):
        def embed_text(self, text, **options):
            return [1.0, 0.0]

        async def aembed_text(self, text, **options):
            return [1.0, 0.0]

    async def judge(row):
        question, found = row["input"], row["documents"]
        answer, reference, llm = row["answer"], row["reference"], Model()
        gold = {"user_input": question, "retrieved_contexts": found, "reference": reference}
        await metrics.ContextPrecision(llm=llm).ascore(**gold)
        await metrics.ContextRecall(llm=llm).ascore(**gold)
        await metrics.Faithfulness(llm=llm).ascore(question, answer, found)
        await metrics.AnswerCorrectness(llm, Embedder()).ascore(question, answer, reference)
        await metrics.AnswerRelevancy(llm, Embedder()).ascore(question, answer)

    for row in items():
        asyncio.run(judge(row))


def with_deepeval() -> None:
    from deepeval import metrics
    from deepeval.models import DeepEvalBaseLLM
    from deepeval.test_case import LLMTestCase, SingleTurnParams

    class Model(DeepEvalBaseLLM):
        def load_model(self):
            return self

        def get_model_name(self):
            return "mock"

        def generate(self, prompt, schema):
            return ask(prompt, schema)

        async def a_generate(self, prompt, schema):
            return ask(prompt, schema)

    settings = {"model": Model(), "async_mode": False}
    compared = [SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.EXPECTED_OUTPUT]
    steps = ["Check that the actual output has the facts of the expected output."]
    five = [
        metrics.ContextualPrecisionMetric(**settings),
        metrics.ContextualRecallMetric(**settings),
        metrics.FaithfulnessMetric(**settings),
        metrics.GEval("Correctness", compared, evaluation_steps=steps, **settings),
        metrics.AnswerRelevancyMetric(**settings),
    ]
    for row in items():
        case = LLMTestCase(
            input=row["input"],
            actual_output=row["answer"],
            expected_output=row["reference"],
            retrieval_context=row["documents"],
        )
        for metric in five:
            metric.measure(case, _show_indicator=False)


if __name__ == "__main__":
    {"Ragas": with_ragas, "DeepEval": with_deepeval}[LIBRARY]()
