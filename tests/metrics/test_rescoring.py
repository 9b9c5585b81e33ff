import inspect
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from textwrap import dedent

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate

import opengrade
from opengrade import BaseMetric, Opengrade, ScoreResult, metric, set_retrieval_documents, span
from tests.judge.endpoint import Endpoint, grade
from tests.metrics.helpers import with_ids
from tests.store.servers import server_process

ROWS = [
    {"id": "a", "question": "France?", "ground_truth": "Paris", "topic": "west"},
    {"id": "b", "question": "Italy?", "ground_truth": "Rome", "topic": "south"},
    {"id": "c", "question": "Spain?", "ground_truth": "Madrid", "topic": "south"},
]
DATASET = [row | {"expected_doc_ids": ["gold"]} for row in ROWS]
ANSWERS = {"a": "Paris", "b": "Rome", "c": "Seville"}


def app(item):
    with span("search", kind="RETRIEVER", input=item.input):
        set_retrieval_documents(with_ids("other", "gold"))
    with span("model", kind="LLM", attributes={"llm.token_count.total": 7}):
        return ANSWERS[item.id]


def run(og, task=app, metrics=("hit@5",), **options):
    return og.evaluate(dataset=DATASET, task=task, name="capitals", metrics=metrics, **options)


def rescore(og, *metrics, **options):
    return og.evaluate_experiment("capitals", list(metrics), **{"verbose": 0} | options)


def stored(og, name):
    return [item.scores.get(name) for item in og.get_experiment("capitals").items]


def in_new_process(folder, script):
    """Runs a script that prints JSON, against the test's store."""
    (path := folder / "script.py").write_text("import json\n" + dedent(script))
    return json.loads(subprocess.check_output([sys.executable, path], text=True))


class Same(BaseMetric):
    def score(self, output: str, reference: str, **ignored):
        return ScoreResult(self.name, float(output == reference), reason=f"Wanted {reference}.")


def test_the_signature_is_opiks():
    parameters = inspect.signature(opengrade.evaluate_experiment).parameters.values()
    assert [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY] == [
        ("experiment_name", inspect.Parameter.empty),
        ("scoring_metrics", inspect.Parameter.empty),
        ("scoring_functions", None),
        ("scoring_threads", 16),
        ("verbose", 1),
        ("scoring_key_mapping", None),
        ("experiment_id", None),
        ("experiment_scoring_functions", None),
        ("project_name", None),
    ]


def test_a_new_process_scores_the_stored_outputs_and_documents(og, tmp_path):
    run(og)
    script = """
        from opengrade import BaseMetric, ScoreResult, evaluate_experiment

        class Texts(BaseMetric):
            def score(self, context, **ignored):
                return ScoreResult("texts", len(context), reason=context[1])

        result = evaluate_experiment("capitals", [Texts(), "mrr@10", "exact_match"], verbose=0)
        print(json.dumps([score.reason for score in result.test_results[0].score_results]))
    """
    assert in_new_process(tmp_path, script)[0] == "The text of gold."
    assert og.get_experiment("capitals").metrics == pytest.approx(
        {"hit@5": 1, "texts": 2, "mrr@10": 0.5, "exact_match": 2 / 3}
    )


def test_an_unchanged_metric_gives_the_same_scores_and_an_edited_one_new_ones(og, tmp_path):
    run(og)
    script = """
        from opengrade import Score, evaluate_experiment, get_experiment

        def long(sample):
            return Score(len(sample.output) > LIMIT, explanation=f"{sample.output} against LIMIT")

        evaluate_experiment("capitals", [long], verbose=0)
        scores = [run.results["long"] for run in get_experiment("capitals").items]
        print(json.dumps([[score.value, score.explanation] for score in scores]))
    """
    first, again, edited = (in_new_process(tmp_path, script.replace("LIMIT", n)) for n in "445")
    assert (
        first == again == [[1, "Paris against 4"], [0, "Rome against 4"], [1, "Seville against 4"]]
    )
    assert edited == [[0, "Paris against 5"], [0, "Rome against 5"], [1, "Seville against 5"]]


def test_a_judge_is_asked_again_only_after_its_rubric_or_model_changed(og, tmp_path):
    script = """
        from opengrade import Judge, LlmJudge, Opengrade

        og = Opengrade(judge=Judge({model!r}, base_url={url!r}))
        og.evaluate_experiment("capitals", [LlmJudge("polite", {rubric!r})], verbose=0)
        runs = og.get_experiment("capitals").items
        print(json.dumps([run.results["polite"].explanation for run in runs]))
    """
    run(og)
    reasons = []
    with Endpoint() as endpoint:
        for turn, (model, rubric) in enumerate(["ax", "ax", "ay", "by"]):
            endpoint.script = [grade(1, f"Turn {turn}.")]
            filled = script.format(model=model, rubric=rubric, url=endpoint.url)
            reasons.append(set(in_new_process(tmp_path, filled)))

    assert reasons == [{"Turn 0."}, {"Turn 0."}, {"Turn 2."}, {"Turn 3."}]
    usage = og.get_experiment("capitals").experiment.judge_usage
    assert (len(endpoint.calls), usage.calls, usage.cached) == (9, 9, 3)


def test_the_reference_may_come_from_the_task_or_be_absent_from_some_items(og):
    dataset = [{"input": "a", "wanted": "x"}, {"input": "b", "wanted": "y"}]
    options = {"name": "capitals", "metrics": []}

    og.evaluate(dataset=dataset, task=lambda item: "x", **options)
    with pytest.raises(ValueError, match=r"needs \['reference'\].*'wanted'"):
        rescore(og, Same())

    og.evaluate(
        dataset=dataset,
        task=lambda item: {"output": "x", "reference": item.metadata["wanted"]},
        **options,
    )
    rescore(og, Same())
    assert stored(og, "Same") == [1, 0]

    dataset[0]["expected_output"] = ["w", "x"]
    og.evaluate(dataset=dataset, task=lambda item: "x", **options)
    rescore(og, Same())
    assert stored(og, "Same") == [1, None]


def test_a_metric_whose_inputs_were_not_recorded_is_reported(og):
    run(og, task=lambda item: "Paris", metrics=[])
    with pytest.warns(UserWarning, match="mrr scored no run. No retrieval was seen"):
        rescore(og, "mrr")
    assert og.get_experiment("capitals").metrics == {"mrr": None}


def test_text_that_was_not_stored_is_never_scored_as_empty():
    with Opengrade(capture_content=False) as og:
        run(og)
        for unfed in ("exact_match", Same(), lambda sample: 1):
            with pytest.raises(ValueError, match="were not stored"):
                rescore(og, "mrr", unfed)
        rescore(og, "mrr", "latency")
        assert og.get_experiment("capitals").metrics == {"hit@5": 1, "mrr": 0.5, "latency": 1}


def test_hidden_quotes_are_not_swapped_for_ids():
    dataset = [row | {"expected_passages": ["The text of other."]} for row in DATASET]
    with Opengrade(capture_content=False) as og:
        og.evaluate(dataset=dataset, task=app, name="capitals", metrics=["mrr"])
        with pytest.raises(ValueError, match="were not stored"):
            rescore(og, "mrr")


def test_the_result_and_its_views(og):
    experiment = run(og, repeats=2)
    result = rescore(og, Same("same"))

    assert (result.experiment_id, result.experiment_url) == (experiment.id, experiment.url)
    assert [(r.test_case.dataset_item_id, r.trial_id) for r in result.test_results] == [
        (id_, repeat) for id_ in "abc" for repeat in (0, 1)
    ]
    assert result.test_results[0].score_results == [ScoreResult("same", 1.0, "Wanted Paris.")]
    assert result.test_results[1].test_case.trace_id == experiment.items[1].trace_id
    same = result.aggregate_evaluation_scores().aggregated_scores["same"]
    assert (same.mean, same.min, same.max, same.std) == pytest.approx(
        (2 / 3, 0, 1, (4 / 15) ** 0.5)
    )
    assert result.group_by_dataset_item_view().dataset_items["c"].scores["same"].values == [0, 0]


def test_what_a_scoring_function_sees(og):
    run(og, task=lambda item: {"answer": app(item), "tokens": 3})
    seen = {}

    def look(dataset_item, task_outputs, task_span):
        seen[dataset_item["id"]] = dataset_item, task_outputs, task_span
        return [ScoreResult("one", 1), ScoreResult("two", 2)]

    rescore(og, scoring_functions=[look])

    row, outputs, root = seen["a"]
    assert row.items() >= (ROWS[0] | {"input": "France?", "expected_output": "Paris"}).items()
    texts = ["The text of other.", "The text of gold."]
    assert outputs == {"answer": "Paris", "tokens": 3, "context": texts}
    assert [(child.name, child.type, child.usage) for child in root.spans] == [
        ("search", "general", None),
        ("model", "llm", {"total_tokens": 7}),
    ]
    assert root.spans[0].input == {"input": "France?"}
    assert og.get_experiment("capitals").metrics == {"hit@5": 1, "one": 1, "two": 2}


def test_the_span_tree_of_a_chain_holds_the_models_messages(og):
    prompt = ChatPromptTemplate.from_template("Capital of {question}")
    run(og, task=prompt | FakeListChatModel(responses=["Paris"]), metrics=[])

    def exchange(task_span):
        model = task_span.spans[0].spans[-1]
        return ScoreResult("exchange", 1, metadata={"in": model.input, "out": model.output})

    result = rescore(og, scoring_functions=[exchange])
    assert result.test_results[0].score_results[0].metadata == {
        "in": {"messages": [{"role": "user", "content": "Capital of France?"}]},
        "out": {"messages": [{"role": "assistant", "content": "Paris"}]},
    }


def test_key_mapping_applies_in_order_and_takes_functions(og):
    class Echo(BaseMetric):
        def score(self, asked, loud, task_span):
            return ScoreResult("echo", len(task_span.spans), reason=f"{asked} {loud}")

    run(og)
    mapping = {"asked": "question", "loud": lambda values: values["asked"].upper()}
    result = rescore(og, Echo(), scoring_key_mapping=mapping)
    assert result.test_results[0].score_results == [ScoreResult("echo", 2, "France? FRANCE?")]


def test_a_missing_argument_stops_the_call_before_anything_is_scored(og):
    class Cited(BaseMetric):
        def score(self, citation):
            raise SystemExit("the metric ran")

    before = run(
        og, task=lambda item: {"output": "x"} | ({} if item.id == "c" else {"citation": 1})
    )
    with pytest.raises(ValueError, match=r"needs \['citation'\].*'c'.*available.*'ground_truth'"):
        rescore(og, "exact_match", Cited())
    assert og.get_experiment("capitals").experiment.revision == before.experiment.revision


def test_new_scores_join_groups_diagnosis_and_comparison(og):
    baseline = run(og)
    candidate = run(
        og, task=lambda item: app(item) and "Paris", group_by="topic", baseline=baseline
    )
    for experiment in (baseline, candidate):
        rescore(og, "exact_match", experiment_id=experiment.id)

    result = og.get_experiment(candidate.id)
    assert result.groups["south"] == {"hit@5": 1, "exact_match": 0}
    assert [item.diagnosis for item in result.items] == ["ok", "bad_answer", "bad_answer"]
    row = next(row for row in result.comparison.metrics if row.evaluator_name == "exact_match")
    assert row.delta == pytest.approx(-1 / 3)
    assert result.check({"exact_match": {"min": 0.3}})
    assert not result.check({"exact_match": {"min": 0.4}})


def test_failed_runs_count_as_zero_under_every_name(og):
    def both(dataset_item, task_outputs):
        if dataset_item["id"] == "b":
            raise KeyError("b")
        return [ScoreResult("one", 1), ScoreResult("two", 1)]

    run(og, task=lambda item: 1 / (item.id != "c"), metrics=[])
    result = rescore(og, scoring_functions=[both])

    assert og.get_experiment("capitals").metrics == {"one": 0.5, "two": 0.5}
    failed = result.test_results[1].score_results[0]
    assert (failed.scoring_failed, failed.metadata["error_info"]["exception_type"]) == (
        True,
        "KeyError",
    )
    assert result.aggregate_evaluation_scores().aggregated_scores["one"].failed_count == 1


def test_an_error_replaces_a_score_only_when_the_settings_changed(og):
    values = {"a": 0.1, "b": 0.2, "c": 0.3}

    def looked_up(sample):
        return values[sample.item_id]

    run(og, metrics=[looked_up])
    values = {"a": 0.9, "c": float("nan")}
    rescore(og, looked_up)
    assert stored(og, "looked_up") == [0.9, 0.2, 0.3]
    rescore(og, metric(looked_up, threshold=0.5))
    assert stored(og, "looked_up") == [0.9, None, None]


def test_a_result_that_is_no_longer_given_leaves_no_old_score(og):
    def some(wanted):
        def scorer(dataset_item, task_outputs):
            return [ScoreResult("some", 1)] if dataset_item["id"] in wanted else []

        return scorer

    run(og)
    for wanted in ("abc", "b"):
        rescore(og, scoring_functions=[some(wanted)])
    assert stored(og, "some") == [None, 1, None]


def test_an_interrupted_attempt_never_mixes_old_scores_with_new(og):
    def interrupted(sample):
        if sample.item_id == "c":
            raise KeyboardInterrupt
        return 0

    run(og, metrics=[metric(lambda sample: 1, name="interrupted")])
    with pytest.raises(KeyboardInterrupt):
        rescore(og, "exact_match", interrupted, scoring_threads=1)
    result = og.get_experiment("capitals")
    assert stored(og, "interrupted") == [0, 0, None]
    assert "has not reached" in result.items[2].metric_errors["interrupted"]
    assert "Re-scoring with interrupted has not finished" in str(result.summary())

    rescore(og, metric(lambda sample: 0.5, name="interrupted"))
    assert stored(og, "interrupted") == [0.5] * 3
    assert "not finished" not in str(og.get_experiment("capitals").summary())


def test_a_metric_that_gave_no_score_before_the_interruption_replaces_nothing(og):
    def broken(sample):
        raise KeyboardInterrupt if sample.item_id == "c" else ValueError

    run(og, metrics=[metric(lambda sample: 1, name="broken")])
    with pytest.raises(KeyboardInterrupt):
        rescore(og, "exact_match", broken, scoring_threads=1)
    assert og.get_experiment("capitals").metrics == {"broken": 1}


def test_scores_are_in_the_store_while_a_later_call_is_still_under_way(og):
    def patient(sample):
        """Scores the last run 1 only if it sees the first run's score arrive."""
        for _ in range(200 if sample.item_id == "c" else 0):
            if og.get_experiment("capitals").items[0].scores.get("patient") == 0.5:
                return 1
            time.sleep(0.05)
        return 0.5

    run(og)
    rescore(og, patient, scoring_threads=1)
    assert stored(og, "patient") == [0.5, 0.5, 1]


def test_interrupted_re_scoring_keeps_the_scores_that_were_paid_for(og):
    """They are in the store at once, or the next call does not pay for them again."""
    calls = []

    def faithfulness(sample):
        calls.append(sample.item_id)
        if len(calls) == 90:
            raise KeyboardInterrupt
        return 1.0

    rows = [{"id": str(n), "input": f"Question {n}?"} for n in range(100)]
    og.evaluate(dataset=rows, task=lambda item: "Yes.", metrics=[], name="nightly")
    with suppress(KeyboardInterrupt):
        og.evaluate_experiment("nightly", [faithfulness], scoring_threads=1, verbose=0)
    kept = sum(run.scores.get("faithfulness") == 1 for run in og.get_experiment("nightly").items)
    og.evaluate_experiment("nightly", [faithfulness], scoring_threads=1, verbose=0)
    assert kept >= 85 or len(calls) <= 105


def test_metrics_run_on_as_many_threads_as_asked(og):
    together = threading.Barrier(3, timeout=10)
    run(og)
    rescore(og, metric(lambda sample: together.wait() + 1, name="turn"), scoring_threads=3)
    assert sorted(stored(og, "turn")) == [1, 2, 3]


def test_experiment_scores_are_stored_and_a_failing_function_is_left_out(og):
    def worst(results):
        return ScoreResult("worst", min(r.score_results[0].value for r in results) + 0.5)

    run(og)
    with pytest.warns(UserWarning, match="ZeroDivisionError"):
        result = rescore(og, Same(), experiment_scoring_functions=[lambda results: 1 / 0, worst])
    assert result.experiment_scores == [ScoreResult("worst", 0.5)]
    assert og.get_experiment("capitals").experiment_metrics["worst"] == 0.5


def test_a_shared_name_means_the_latest_finished_experiment_and_says_so(og, capsys):
    _, latest = run(og), run(og)
    og.start_experiment("capitals", dataset=DATASET)
    capsys.readouterr()

    assert rescore(og, "exact_match").experiment_id == latest.id
    assert capsys.readouterr() == ("", "")
    rescore(og, "exact_match", verbose=2)
    printed = capsys.readouterr().out
    assert all(text in printed for text in (latest.id, "exact_match", "deviation"))


def test_a_bare_kind_keeps_the_cutoff_of_a_retrieval_run(og):
    og.evaluate_retrieval(
        dataset=DATASET, retriever=lambda query: with_ids("x", "gold"), k=1, name="capitals"
    )
    rescore(og, "mrr", "ndcg", "hit@2")
    means = og.get_experiment("capitals").metrics
    assert (means["mrr"], means["ndcg"], means["hit@2"]) == (0, 0, 1)


def test_an_experiment_on_a_team_server(tmp_path):
    def steps(task_span):
        return ScoreResult("steps", len(task_span.spans))

    with server_process(tmp_path / "server") as url, Opengrade(tracking_uri=url) as og:
        run(og)
        rescore(og, "mrr", scoring_functions=[steps])
        assert og.get_experiment("capitals").metrics == {"hit@5": 1, "mrr": 0.5, "steps": 2}


def test_another_project(og):
    experiment = run(og, project="other")
    assert rescore(og, "exact_match", project_name="other").experiment_id == experiment.id


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"experiment_id": "capitals"}, ValueError, "no experiment's id"),
        ({"project_name": "empty"}, ValueError, "no experiment 'capitals'"),
        ({"scoring_threads": 0}, ValueError, "scoring_threads"),
        ({"scoring_functions": [lambda dataset_item: 1]}, ValueError, "must take both"),
        ({"scoring_functions": [lambda task_span, x: 1]}, ValueError, r"asks for \['x'\]"),
        ({"scoring_key_mapping": ["reference"]}, TypeError, "takes a dict"),
        ({"scoring_key_mapping": {"reference": 3}}, TypeError, "a key or a function"),
        ({"scoring_key_mapping": {"reference": "typo"}}, ValueError, r"needs \['reference'\]"),
    ],
)
def test_a_wrong_request_is_refused(og, options, error, message):
    run(og)
    with pytest.raises(error, match=message):
        rescore(og, Same(), **options)


def test_an_experiment_with_no_output_is_refused(og):
    run(og, task=lambda item: 1 / 0)
    with pytest.raises(ValueError, match="no output to score"):
        rescore(og, "exact_match")


def test_our_own_metrics_follow_the_key_mapping(og):
    async def length(sample):
        return len(sample.output) + len(sample.expected)

    run(og, task=lambda item: {"answer": app(item), "area": "south"})
    mapping = {"output": "area", "expected_output": "topic"}
    rescore(og, "exact_match", "mrr", length, scoring_key_mapping=mapping)
    assert [stored(og, name) for name in ("exact_match", "mrr", "length")] == [
        [0, 1, 1],
        [0.5] * 3,
        [9, 10, 10],
    ]
    with pytest.raises(ValueError, match=r"needs \['output'\]"):
        rescore(og, "exact_match", scoring_key_mapping={"output": "typo"})


def test_a_mapping_that_raises_does_so_before_any_scoring(og):
    def costly(dataset_item, task_outputs):
        raise SystemExit("the metric ran")

    run(og)
    with pytest.raises(KeyError, match="typo"):
        rescore(og, costly, scoring_key_mapping={"city": lambda values: values["typo"]})


def test_a_mapping_from_an_absent_key_warns(og):
    run(og)
    with pytest.warns(UserWarning, match=r"scoring_key_mapping\['hint'\]"):
        rescore(og, Same(), scoring_key_mapping={"hint": "typo"})


def test_a_repaired_scoring_function_leaves_no_failed_metric_behind(og):
    def scorer(dataset_item, task_outputs):
        return ScoreResult("length", len(task_outputs[key]))

    run(og)
    for key in ("typo", "output"):  # noqa: B007
        rescore(og, scoring_functions=[scorer])
    result = og.get_experiment("capitals")
    assert result.metrics == {"hit@5": 1, "length": pytest.approx(16 / 3)}
    assert result.experiment.means.keys() == {"hit@5", "length"}
    assert "KeyError" not in result.summary()


def test_scoring_functions_from_one_factory_stand_side_by_side(og):
    def mentions(word):
        def scorer(dataset_item, task_outputs):
            return ScoreResult(word, word in task_outputs["output"])

        return scorer

    run(og)
    rescore(og, scoring_functions=[mentions("Paris"), mentions("e")])
    assert (stored(og, "Paris"), stored(og, "e")) == ([1, 0, 0], [0, 1, 1])


def test_a_chat_rows_own_columns_hold_what_they_held(og):
    history = [{"role": "user", "content": "Hello"}]
    dataset = [{"question": "Why?", "chat_history": history}]
    og.evaluate(dataset=dataset, task=lambda item: "So.", metrics=[], name="chat")
    rows = []
    og.evaluate_experiment(
        "chat", [], [lambda dataset_item, task_outputs: rows.append(dataset_item) or 1], verbose=0
    )
    assert (rows[0]["question"], rows[0]["chat_history"]) == ("Why?", history)


def test_re_scoring_uses_the_cutoff_of_the_experiment(og):
    og.evaluate_retrieval(
        dataset=[{"input": f"Question {n}?", "expected_doc_ids": ["d8"]} for n in range(3)],
        retriever=lambda query: [f"d{n}" for n in range(1, 11)],
        k=10,
        metrics=["hit@3"],
        name="ten",
    )
    og.evaluate_experiment("ten", ["recall_at_k"], verbose=0)
    assert og.get_experiment("ten").metrics["recall_at_k"] == 1


def test_resuming_pays_only_for_the_runs_that_were_not_reached(og):
    """The metric's code is the same each time, so only the mark tells old scores from new."""
    calls, state = [], {"value": 1, "stops_at": None}

    def quality(sample):
        if sample.item_id == state["stops_at"]:
            raise KeyboardInterrupt
        calls.append(sample.item_id)
        return state["value"]

    run(og, metrics=[quality])
    state |= {"value": 0, "stops_at": "b"}
    with pytest.raises(KeyboardInterrupt):
        rescore(og, quality, scoring_threads=1)
    assert stored(og, "quality") == [0, 1, 1]
    state["stops_at"] = None
    result = rescore(og, quality, scoring_threads=1, resume=True)
    assert calls == list("abcabc")
    assert [each.score_results[0].value for each in result.test_results] == [0, 0, 0]
    after = og.get_experiment("capitals")
    assert [(run.scores["quality"], run.results["quality"].metadata) for run in after.items] == [
        (0, {})
    ] * 3
    assert "not finished" not in str(after.summary())


def test_an_interrupted_re_scoring_records_what_its_judge_used(endpoint):
    def interrupts(sample):
        while len(endpoint.requests) < 3:
            time.sleep(0.01)
        time.sleep(0.3)
        raise KeyboardInterrupt

    og = Opengrade(judge=endpoint.judge())
    run(og, metrics=[])
    with pytest.raises(KeyboardInterrupt):
        rescore(og, "correctness", interrupts)
    assert og.get_experiment("capitals").experiment.judge_usage.calls == 3
    rescore(og, "correctness", resume=True)
    assert og.get_experiment("capitals").experiment.judge_usage.calls == len(endpoint.requests)
