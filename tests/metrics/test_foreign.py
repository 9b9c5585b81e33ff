"""Real metric objects of five libraries. `make test-foreign` installs them and runs these."""

import asyncio
import inspect
import json
import os
import random
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

import pytest

from opengrade import DatasetColumnError, metric, set_retrieval_documents
from opengrade.metrics.foreign.describe import high_is_bad

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TELEMETRY_OFF = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "RAGAS_DO_NOT_TRACK": "true",
    "OPIK_TRACK_DISABLE": "true",
    "OPIK_SENTRY_ENABLE": "false",
    "OPIK_ANALYTICS_ENABLE": "false",
    "OPIK_URL_OVERRIDE": "http://127.0.0.1:9/api",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DO_NOT_TRACK": "1",
}
_rng = random.Random(7)
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]


def phrase():
    return " ".join(_rng.choices(WORDS, k=_rng.randint(1, 2)))


CASES = [
    {"question": f"question {n}", "reference": (gold := phrase()), "texts": [phrase(), phrase()]}
    | {"answer": gold if n % 3 == 0 else phrase(), "gold_ids": [f"d{n % 3}"]}
    for n in range(48)
]
DATASET = [
    {
        "input": case["question"],
        "expected_output": case["reference"],
        "expected_doc_ids": case["gold_ids"],
        "expected_passages": [case["reference"]],
    }
    for case in CASES
]


def app(item):
    case = CASES[int(item.input.split()[1])]
    set_retrieval_documents({"id": f"d{n}", "text": text} for n, text in enumerate(case["texts"]))
    return case["answer"]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Imports a module with its telemetry off, away from the checkout, or skips the test."""
    monkeypatch.chdir(tmp_path)
    os.environ.update(TELEMETRY_OFF)  # for good: some of them report as the process exits
    return import_module if os.environ.get("REQUIRE_FOREIGN_METRICS") else pytest.importorskip


def through_us(og, scorer):
    """Its results at concurrency 16, which are the same live and when re-scored."""
    live = og.evaluate(dataset=DATASET, task=app, metrics=[scorer], max_concurrency=16)
    bare = og.evaluate(dataset=DATASET, task=app, metrics=[])
    og.evaluate_experiment("", [scorer], experiment_id=bare.id, verbose=0)
    results = [run.results for run in live.items]
    assert [run.metric_errors for run in live.items] == [{}] * len(CASES)
    assert [run.results for run in og.get_experiment(bare.id).items] == results
    scores = [score for by_name in results for score in by_name.values()]
    assert len({score.value for score in scores}) > 1
    return scores, live.experiment.metrics[0]


def assert_same_values(og, scorer, direct):
    scores, spec = through_us(og, scorer)
    assert [score.value for score in scores] == [direct(case) for case in CASES]
    return spec


def slowly(prompt):
    """The fake models' view of a prompt, after a pause in which other threads get their turn."""
    time.sleep(0.002)
    return sum(len(re.findall(word, str(prompt))) for word in WORDS[:3]) % 2 == 1


@pytest.mark.parametrize("name", ["Equals", "Contains", "LevenshteinRatio", "JSDistance"])
def test_opik_heuristics(og, library, name):
    scorer = getattr(library("opik.evaluation.metrics"), name)()
    spec = assert_same_values(
        og, scorer, lambda c: scorer.score(output=c["answer"], reference=c["reference"]).value
    )
    assert (spec.name, spec.lower_is_better) == (scorer.name, name == "JSDistance")


def test_opik_hallucination_is_known_to_be_bad_when_high(og, library):
    class Model(library("opik.evaluation.models").OpikBaseModel):
        def generate_string(self, input, **options):
            return json.dumps({"score": float(slowly(input)), "reason": ["because"]})

        def generate_chat_completion(self, messages, **options):
            return {"role": "assistant", "content": self.generate_string(messages)}

        def generate_provider_response(self, **options):
            raise NotImplementedError

    scorer = library("opik.evaluation.metrics").Hallucination(model=Model("fake"), track=False)
    scores, spec = through_us(og, scorer)

    direct = [scorer.score(c["question"], c["answer"], c["texts"]) for c in CASES]
    assert [(s.value, s.explanation) for s in scores] == [(d.value, d.reason) for d in direct]
    assert {(s.value, s.label) for s in scores} == {(0, "PASS"), (1, "FAIL")}
    assert (spec.lower_is_better, spec.config["model"]) == (True, "fake")


def test_opiks_degeneration_metric_is_lower_is_better(og, library):
    def app(*replies):
        turns = [{"role": "assistant", "content": reply} for reply in replies]
        return lambda item: {"output": replies[-1], "conversation": turns}

    metrics = [library("opik.evaluation.metrics").ConversationDegenerationMetric(track=False)]
    setup = {"dataset": [{"input": f"Question {n}?"} for n in range(12)], "metrics": metrics}
    sound = app("Refunds take thirty days.", "Shipping to Norway needs about one week.")
    baseline = og.evaluate(task=sound, **setup)
    babble = "I'm sorry sorry sorry sorry sorry sorry sorry sorry"
    result = og.evaluate(task=app(babble, babble), baseline=baseline, **setup)
    assert not result.comparison.improved
    assert not result.check({"regression": {}}).passed


def test_opiks_presets_and_wrappers_have_the_direction_of_what_they_ask(library):
    class Model(library("opik.evaluation.models").OpikBaseModel):
        generate_string = generate_chat_completion = generate_provider_response = None

    metrics, settings = library("opik.evaluation.metrics"), {"model": Model("a"), "track": False}
    for name in library("opik.evaluation.metrics.llm_judges.g_eval.presets").GEVAL_PRESETS:
        is_fault = name.startswith(("bias", "compliance", "prompt_uncertainty"))
        assert high_is_bad(metrics.GEvalPreset(name, **settings)) == is_fault, name
    assert high_is_bad(metrics.UserFrustrationMetric(**settings))
    assert high_is_bad(metrics.LLMJuriesJudge([metrics.Hallucination(**settings)], track=False))
    assert not high_is_bad(metrics.LLMJuriesJudge([metrics.Usefulness(**settings)], track=False))


def test_opik_is_called_without_its_tracking_wrapper(og, library):
    class Tracked(library("opik.evaluation.metrics").BaseMetric):
        def score(self, output):
            return float(
                "opik" in inspect.currentframe().f_back.f_globals["__name__"].split(".")[0]
            )

    assert Tracked().score(output="") == 1
    assert og.evaluate(dataset=DATASET, task=app, metrics=[Tracked()]).metrics == {"Tracked": 0}


def test_opik_contains_keeps_the_reference_that_it_was_made_with(og, library):
    scorer = library("opik.evaluation.metrics").Contains(reference="amber")
    assert_same_values(og, scorer, lambda case: float("amber" in case["answer"]))


@pytest.mark.parametrize(
    "name",
    ["ExactMatch", "NonLLMStringSimilarity", "NonLLMContextRecall", "IDBasedContextPrecision"],
)
def test_ragas_classic(og, library, name):
    scorer = getattr(library("ragas.metrics"), name)()

    def direct(case):
        sample = library("ragas").SingleTurnSample(
            response=case["answer"],
            reference=case["reference"],
            retrieved_contexts=case["texts"],
            reference_contexts=[case["reference"]],
            retrieved_context_ids=["d0", "d1"],
            reference_context_ids=case["gold_ids"],
        )
        return asyncio.run(scorer.single_turn_ascore(sample))

    assert assert_same_values(og, scorer, direct).name == scorer.name


@pytest.mark.parametrize("name", ["ExactMatch", "StringPresence", "NonLLMStringSimilarity"])
def test_ragas_collections(og, library, name):
    scorer = getattr(library("ragas.metrics.collections"), name)()
    assert_same_values(
        og, scorer, lambda c: scorer.score(response=c["answer"], reference=c["reference"]).value
    )


def test_ragas_metrics_that_give_labels(og, library):
    ragas = library("ragas.metrics")

    @ragas.discrete_metric(name="short", allowed_values=["pass", "fail"])
    def short(response: str):
        return "fail" if " " in response else "pass"

    class Model:
        async def agenerate(self, prompt, response_model):
            return response_model(value="fail" if " " in prompt else "pass", reason="because")

    prompted = ragas.DiscreteMetric(name="short", prompt="{response}")
    with pytest.raises(ValueError, match=r"\.llm = "):
        og.evaluate(dataset=DATASET, task=app, metrics=[prompted])
    prompted.llm = Model()
    for scorer in (short, prompted):
        assert_same_values(og, scorer, lambda case: float(" " not in case["answer"]))


def measured_directly(library, scorer):
    for case in CASES:
        test_case = library("deepeval.test_case").LLMTestCase(
            input=case["question"],
            actual_output=case["answer"],
            expected_output=case["reference"],
            retrieval_context=case["texts"],
            context=case["texts"],
        )
        value = scorer.measure(test_case, _show_indicator=False)
        yield value, "PASS" if scorer.is_successful() else "FAIL", scorer.reason


@pytest.mark.parametrize("name", ["ExactMatchMetric", "PatternMatchMetric", "HallucinationMetric"])
def test_deepeval(og, library, name):
    class Model(library("deepeval.models").DeepEvalBaseLLM):
        def load_model(self):
            return self

        def get_model_name(self):
            return "fake"

        def generate(self, prompt, schema=None):
            verdict = {"verdict": "yes" if slowly(prompt) else "no", "reason": "because"}
            return json.dumps({"verdicts": [verdict], "reason": f"{len(prompt)} characters"})

        async def a_generate(self, prompt, schema=None):
            return self.generate(prompt)

    settings = {"Pat": {"pattern": "[a-c].*"}, "Hal": {"model": Model()}}.get(name[:3], {})
    scorer = getattr(library("deepeval.metrics"), name)(**settings)
    scores, spec = through_us(og, scorer)

    assert scorer.score is None
    direct = list(measured_directly(library, scorer))
    assert [(s.value, s.label, s.explanation) for s in scores] == direct
    assert {value for value, label, _ in direct if label == "PASS"} == {1 - spec.lower_is_better}


def test_a_deepeval_metric_with_state_of_its_own_is_safe_under_threads(og, library):
    metrics = library("deepeval.metrics")

    class Wordiness(metrics.BaseMetric):
        def __init__(self):
            self.threshold, self.words, self.inner = 1, [], metrics.ExactMatchMetric()

        def measure(self, test_case, _show_indicator=True):
            self.words.clear()
            self.words += test_case.actual_output.split()
            self.inner.measure(test_case, _show_indicator=False)
            time.sleep(0.005)
            self.score, self.reason = len(self.words), self.inner.reason
            return self.score

        def is_successful(self):
            return self.score <= self.threshold

    scores, spec = through_us(og, Wordiness())

    direct = list(measured_directly(library, Wordiness()))
    assert [(s.value, s.label, s.explanation) for s in scores] == direct
    assert (spec.name, spec.lower_is_better) == ("Wordiness", True)


@pytest.mark.parametrize("name", ["Levenshtein", "ExactMatch", "JSONDiff"])
def test_autoevals(og, library, name):
    scorer = getattr(library("autoevals"), name)()
    spec = assert_same_values(og, scorer, lambda c: scorer.eval(c["answer"], c["reference"]).score)
    assert spec.name == name


@pytest.fixture
def fake_openai():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            choice = {"choice": "C" if slowly(request["messages"]) else "D", "reasons": "because"}
            call = {"name": "select_choice", "arguments": json.dumps(choice)}
            message = {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
            body = json.dumps({"choices": [{"message": message}]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_an_autoevals_judge(og, library, fake_openai):
    autoevals = library("autoevals")
    client = library("openai").OpenAI(base_url=fake_openai, api_key="none")
    scorer = autoevals.Factuality(client=client, model="fake")
    scores, _ = through_us(og, scorer)

    direct = [scorer.eval(c["answer"], c["reference"], input=c["question"]) for c in CASES]
    assert [(s.value, s.explanation) for s in scores] == [(d.score, "because") for d in direct]
    with pytest.raises(DatasetColumnError, match="'Factuality' needs it"):
        og.evaluate(dataset=[{"input": "q"}], task=app, metrics=[scorer])


def test_autoevals_takes_structures_as_they_are(og, library):
    autoevals = library("autoevals")
    rows = {
        autoevals.NumericDiff: (9, 10),
        autoevals.JSONDiff: ({"answer": "a", "n": 1}, {"answer": "a", "n": 2}),
        autoevals.ListContains: (["a", "b"], ["b", "c"]),
    }
    for scorer, (output, expected) in rows.items():
        result = og.evaluate(
            dataset=[{"input": "q", "expected_output": expected}],
            task=lambda item, output=output: output,
            metrics=[scorer()],
        )
        assert result.metrics == {scorer.__name__: scorer().eval(output, expected).score}


@pytest.mark.parametrize(
    "name", ["FaithfulnessEvaluator", "CorrectnessEvaluator", "SemanticSimilarityEvaluator"]
)
def test_llama_index(og, library, name):
    llms = library("llama_index.core.llms")

    class Model(llms.MockLLM):
        def complete(self, prompt, formatted=False, **options):
            good, bad = ("YES", "NO") if name[0] == "F" else ("4.5\nGood.", "3.0\nSo-so.")
            return llms.CompletionResponse(text=good if slowly(prompt) else bad)

    class Embedding(library("llama_index.core.embeddings").MockEmbedding):
        async def _aget_text_embedding(self, text):
            return [float(word in text) for word in WORDS]

    settings = {"embed_model": Embedding(embed_dim=6)} if name[0] == "S" else {"llm": Model()}
    scorer = getattr(library("llama_index.core.evaluation"), name)(**settings)
    scores, spec = through_us(og, scorer)

    direct = [
        scorer.evaluate(c["question"], c["answer"], c["texts"], reference=c["reference"])
        for c in CASES
    ]
    assert [(s.value, s.label == "PASS", s.explanation) for s in scores] == [
        (d.score, d.passing, d.feedback) for d in direct
    ]
    assert spec.name == name


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("opik.evaluation.metrics", "Equals"),
        ("opik.evaluation.metrics", "Contains"),
        ("ragas.metrics", "ExactMatch"),
        ("ragas.metrics.collections", "ExactMatch"),
        ("deepeval.metrics", "ExactMatchMetric"),
        ("autoevals", "ExactMatch"),
    ],
)
def test_the_best_of_several_answers_counts_and_no_answer_skips(og, library, module, name):
    dataset = [{"input": "a", "expected_output": ["New York", "NYC"]}, {"input": "b"}]
    scorer = metric(getattr(library(module), name)(), name="same")
    result = og.evaluate(dataset=dataset, task=lambda item: {"answer": "NYC"}, metrics=[scorer])
    assert [run.results["same"].label for run in result.items] == ["PASS", "SKIPPED"]
