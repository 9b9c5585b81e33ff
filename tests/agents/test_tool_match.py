"""`tool_match`, its gold, and what else reads tool calls."""

import itertools
import random

import pytest

import opengrade
from opengrade import Opengrade
from opengrade.models.tools import pair_calls


def calling(*calls):
    """A task that makes these calls, each a name or a name and arguments."""

    def task(item):
        for call in calls:
            name, arguments = (call, {}) if isinstance(call, str) else call
            with opengrade.span(name, kind="TOOL", input=arguments) as span:
                span.set_output("Nordpost has the parcel.")
        return "Nordpost has the parcel [a]."

    return task


def a_with(**arguments):
    return {"name": "a", "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "made", "config", "score"),
    [
        (["a", "b"], ["b", "a"], {}, 1),
        (["a", "b"], ["b", "a"], {"ordered": True}, 0.5),
        (["a", "b"], ["a"], {}, 2 / 3),
        (["a"], ["a", "a"], {}, 2 / 3),
        (["a"], ["b", "a"], {"allow_extra": True}, 1),
        (["a"], ["b"], {"allow_extra": True}, 0),
        ([], [], {}, 1),
        ([], ["a"], {"allow_extra": True}, 0),
        ([a_with(n=3)], [("a", {"n": 3.0, "more": 1})], {}, 1),
        ([a_with(n="3")], [("a", {"n": 3})], {}, 1),
        ([a_with(n="007")], [("a", {"n": 7})], {}, 0),
        ([a_with(n=1)], [("a", {"n": True})], {}, 0),
        ([a_with(n=None)], [("a", {})], {}, 0),
        ([a_with(f={"x": 1, "y": 2})], [("a", {"f": {"y": 2, "x": 1}})], {}, 1),
        (["a", a_with(n=1)], [("a", {"n": 1}), ("a", {"n": 2})], {}, 1),
        ([{"name": "a", "input_parameters": {"n": 1}}], [("a", {"n": 2})], {}, 0),
        ("a | b", ["a", "b"], {}, 1),
    ],
)
def test_tool_match_is_the_f1_of_the_calls(og, expected, made, config, score):
    rows = [{"input": "Where is it?", "expected_tools": expected}]
    metrics = [{"kind": "tool_match", "config": config}]
    (run,) = og.evaluate(dataset=rows, task=calling(*made), metrics=metrics).items
    assert run.scores["tool_match"] == pytest.approx(score)
    assert run.results["tool_match"].label == ("PASS" if score == 1 else "FAIL")


@pytest.mark.parametrize("ordered", [False, True])
def test_pairing_finds_as_many_pairs_as_trying_every_way(ordered):
    rng = random.Random(0)

    def call():
        return {"name": rng.choice("ab"), "arguments": {k: 1 for k in "xy" if rng.random() < 0.5}}

    def meets(one, wanted):
        return one["name"] == wanted["name"] and wanted["arguments"].keys() <= {*one["arguments"]}

    arrange = itertools.combinations if ordered else itertools.permutations
    for _ in range(300):
        expected, made = ([call() for _ in range(rng.randrange(5))] for _ in range(2))
        most = max(
            n
            for n in range(5)
            for wanted in itertools.combinations(expected, n)
            for given in arrange(made, n)
            if all(map(meets, given, wanted))
        )
        assert len(pair_calls(expected, made, ordered=ordered)) == most


def test_it_is_a_default_where_the_column_is_and_skips_rows_without(og):
    rows = [{"input": "One?", "expected_tools": ["a"]}, {"input": "Two?"}]
    labels = [
        r.results["tool_match"].label for r in og.evaluate(dataset=rows, task=calling("a")).items
    ]
    assert labels == ["PASS", "SKIPPED"]
    assert "tool_match" not in og.evaluate(dataset=rows[1:], task=calling("a")).metrics


def test_an_agent_that_acts_and_says_nothing_still_called_the_right_tool(og):
    rows = [{"input": "Cancel it.", "expected_tools": ["a"]}]
    result = og.evaluate(dataset=rows, task=lambda item: calling("a")(item)[:0])
    assert result.metrics["tool_match"] == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "yaml"])
def test_expected_tools_are_saved_and_read_back(tmp_path, suffix):
    golds = [[], ["a", "b"], [a_with(n=1.5, id="007")]]
    items = opengrade.load_dataset([{"input": f"{g}?", "expected_tools": g} for g in golds])
    opengrade.save_dataset(items, tmp_path / f"set.{suffix}")
    assert opengrade.load_dataset(tmp_path / f"set.{suffix}") == items


def test_gold_that_names_no_tool_is_refused():
    with pytest.raises(ValueError, match=r"expected_tools.*names no tool"):
        opengrade.load_dataset([{"input": "One?", "expected_tools": [{"tool": "a"}]}])


def test_a_change_of_expected_tools_unpairs_only_tool_match(og):
    def run(tool, **options):
        rows = [{"input": "One?", "expected_tools": [tool], "must_contain": "parcel"}]
        metrics = ["tool_match", "must_contain"]
        return og.evaluate(dataset=rows, task=calling("a"), metrics=metrics, **options)

    run("a", name="before")
    rows = run("b", baseline="before").comparison.metrics
    assert {r.evaluator_name: r.n_paired for r in rows} == {"tool_match": 0, "must_contain": 1}


def test_a_log_is_scored_by_its_calls_and_unknown_without_them(og):
    row = {"input": "One?", "actual_output": "Yes.", "expected_tools": ["a"]}
    rows = [row | {"id": 1, "tools_called": [{"name": "a"}]}, row | {"id": 2}]
    runs = og.score(rows, metrics=["tool_match"]).items
    assert [run.results["tool_match"].label for run in runs] == ["PASS", "ERROR"]


def test_without_content_no_argument_or_result_is_stored(home):
    rows = [{"input": "One?", "expected_tools": [a_with(order="ZEBRA-1")]}]
    with Opengrade(capture_content=False) as og:
        result = og.evaluate(dataset=rows, task=calling(("a", {"order": "ZEBRA-2"})))
        assert result.metrics["tool_match"] == 0
        og.flush()
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"ZEBRA" not in stored
    assert b"Nordpost" not in stored


def test_a_tools_result_can_be_cited_by_the_tools_name(endpoint):
    og = Opengrade(judge=endpoint.judge())
    result = og.evaluate(dataset=[{"input": "?"}], task=calling("a"), metrics=["citation_accuracy"])
    assert result.metrics["citation_accuracy"] == 1


def test_the_rest_of_the_prompt_is_context_but_the_models_own_draft_is_not(og):
    fake = pytest.importorskip("langchain_core.language_models").FakeListChatModel
    fact, draft = "Support opens at nine on weekdays.", "Pigeons deliver parcels overnight."

    def ask(question):
        model = fake(responses=[draft, fact if "open" in question else draft])
        return model.invoke(f"{fact}\nImprove: {model.invoke(question).content}").content

    rows = [{"input": "When do you open?"}, {"input": "Who brings it?"}]
    result = og.evaluate(dataset=rows, task=ask, metrics=[], name="drafted")
    assert [run.output for run in result.items] == [fact, draft]
    og.evaluate_experiment("drafted", scoring_metrics=["context_overlap"])
    assert [run.scores["context_overlap"] for run in og.get_experiment("drafted").items] == [1, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("module", ["ragas.metrics", "ragas.metrics.collections"])
def test_ragas_tool_metrics_are_given_the_calls(og, module):
    metric = pytest.importorskip(module).ToolCallF1()
    rows = [{"input": f"{n}?", "expected_tools": [a_with(n=n)]} for n in (1, 2)]
    runs = og.evaluate(dataset=rows, task=calling(("a", {"n": 1})), metrics=[metric]).items
    assert [list(run.scores.values()) for run in runs] == [[1], [0]]
    assert runs[1].diagnosis == "wrong_tool"


def test_a_traced_tool_with_no_name_goes_by_its_functions_own(og):
    class Shop:
        @opengrade.trace(kind="TOOL")
        def order_status(self, order_id):
            return "Sent."

    rows = [{"input": "A-7", "expected_tools": ["order_status"]}]
    result = og.evaluate(dataset=rows, task=lambda question: Shop().order_status(question))
    assert result.metrics["tool_match"] == 1
