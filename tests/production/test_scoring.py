"""`og.score` of traces."""

import pytest

import opengrade
from tests.production.support import POLICY, spans_of, traffic, write

pytestmark = pytest.mark.usefixtures("quiet")


@pytest.mark.parametrize("on_server", [False, True])
def test_scores_show_on_the_traces_and_make_no_new_ones(request, monkeypatch, on_server):
    if on_server:
        monkeypatch.setenv("OPENGRADE_TRACKING_URI", request.getfixturevalue("serve")())
    og = opengrade.Opengrade()
    _, bad, crashed = write(og, spans_of(), spans_of("Bananas fly."), spans_of(error="Timeout"))
    with og.span("health check"):
        pass
    result = og.score(og.traces(), metrics=["context_overlap"])
    assert sorted(run.scores["context_overlap"] for run in result.items) == [0, 0, 1]
    assert {trace.id for trace in og.traces(failed="context_overlap")} == {bad, crashed}
    assert "no question or no answer: 1" in result.summary()
    assert len(og.traces()) == 4


def test_a_sample_repeats_and_a_larger_one_holds_it(og):
    traffic(og, 100)

    def sampled(share):
        return {run.trace_id for run in og.score(og.traces(), sample=share).items}

    assert sampled(0.3) == sampled(0.3) < sampled(0.8)


def test_scoring_again_pays_nothing_until_a_trace_gets_more_spans(endpoint):
    og = opengrade.Opengrade(judge=opengrade.Judge("m", base_url=endpoint.url, cache=False))
    spans = spans_of()
    write(og, spans, spans_of())

    def calls():
        result = og.score(og.traces(), metrics=["groundedness"])
        assert [run.scores for run in result.items] == [{"groundedness": 1}] * 2
        return result.experiment.judge_usage.calls

    assert (calls(), calls()) == (2, 0)
    spans[1].span_id = "4" * 16
    write(og, [spans[1]])
    assert calls() == 1


def test_a_trace_is_read_alone(og):
    root, _, call = spans_of()
    write(og, spans_of(), [root, call])
    result = og.score(og.traces(), metrics=["context_overlap"])
    assert {run.trace_id: run.documents for run in result.items}[root.trace_id] is None


def test_deleting_a_user_takes_the_runs_that_scoring_made(og):
    kept, _ = write(og, spans_of(), spans_of(f"{POLICY} Bob.", user="bob"))
    result = og.score(og.traces(), metrics=["context_overlap"])
    assert not og.delete(user_id="bob").remaining
    assert [run.trace_id for run in og.runtime.store.get_runs(result.id)] == [kept]


def test_the_error_rate_is_that_of_the_runs_that_a_deletion_leaves(og):
    write(og, spans_of(), spans_of(user="bob"), spans_of(error="Timeout", user="bob"))
    result = og.score(og.traces(), metrics=["context_overlap"], name="all")
    og.client.experiments.set_alias("kept", result.id)
    og.delete(user_id="ann")
    assert og.get_experiment("all").experiment.experiment_metrics["opengrade.error_rate"] == 0.5
    og.delete(user_id="bob")
    assert og.get_experiment("all").experiment.experiment_metrics == {}


def test_an_answer_in_which_a_credential_was_hidden_is_not_scored(og):
    write(og, spans_of(f"{POLICY} Your key is [hidden]."))
    [run] = og.score(og.traces(), metrics=["context_overlap"]).items
    assert run.results["context_overlap"].label == "ERROR"


@pytest.mark.parametrize(("options", "n_calls"), [({}, 4), ({"version": "1"}, 2)])
def test_an_own_metric_with_a_version_is_not_run_again(og, options, n_calls):
    traffic(og, 2)
    calls = []
    paid = opengrade.metric(name="paid", **options)(lambda sample: calls.append(1) or 0.5)
    for _ in range(2):
        assert og.score(og.traces(), metrics=[paid]).metrics == {"paid": 0.5}
    assert len(calls) == n_calls


def test_scoring_again_keeps_all_of_a_metrics_results(og):
    traffic(og, 2)

    @opengrade.metric(version="1")
    def tone(dataset_item, task_outputs):
        return [opengrade.ScoreResult(name=name, value=0.5) for name in ("tone", "warmth")]

    for _ in range(2):
        assert og.score(og.traces(), metrics=[tone]).metrics == {"tone": 0.5, "warmth": 0.5}
