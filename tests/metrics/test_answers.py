import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from opengrade.metrics.tokens import tokenize
from tests.metrics.helpers import one_score


def kind(name, **config):
    return {"kind": name, "config": config}


class Answer(BaseModel):
    answer: str
    confidence: float


@pytest.mark.parametrize(
    ("metric", "output", "expected", "value"),
    [
        ("exact_match", "Paris", "Paris", 1),
        ("exact_match", "Paris ", "Paris", 0),
        ("exact_match", "paris", "Paris", 0),
        (kind("exact_match", case_sensitive=False), "STRASSE", "Straße", 1),
        ("exact_match", {"answer": "Paris", "sources": []}, "Paris", 1),
        ("exact_match", AIMessage("Paris"), "Paris", 1),
        ("exact_match", 42, "42", 1),
        ("exact_match", 42.0, 42, 1),
        ("exact_match", 0, 0, 1),
        ("exact_match", {"b": 1, "a": [2]}, {"a": [2], "b": 1}, 1),
        ("exact_match", '{"b": 1, "a": 2}', {"a": 2, "b": 1}, 1),
        ("exact_match", {"a": 2}, '{"a": 2}', 1),
        ("exact_match", {"answer": "x", "n": 1}, {"answer": "x", "n": 2}, 0),
        ("exact_match", {"answer": "x", "n": 1}, '{"n": 1, "answer": "x"}', 1),
        ("exact_match", ["a", "b"], ["a", "b"], 1),
        ("exact_match", "NYC", ["New York", "NYC"], 1),
        ("exact_match", "NYC", "New York <OR> NYC", 1),
        ("exact_match", None, "Paris", 0),
        ("exact_match", {"answer": None}, "Paris", 0),
        ("contains", "It is Paris.", "Paris", 1),
        ("contains", "It is paris.", "Paris", 0),
        ("contains", "It is NYC.", ["New York", "NYC"], 1),
        ("contains", "It is Rome.", ["New York", " "], 0),
        ("contains", {"answer": "Rome", "context": ["Paris"]}, "Paris", 0),
        (kind("contains", substring="SORRY", case_sensitive=False), "I'm sorry", None, 1),
        (kind("regex", pattern=r"\d{4}"), "in 1984", None, 1),
        (kind("regex", pattern="^yes"), "Yes", None, 0),
        (kind("regex", pattern="^yes", ignore_case=True), "Yes", None, 1),
        ("token_f1", "The Eiffel Tower!", "eiffel tower", 1),
        ("token_f1", "red red blue", "red green", 2 / 5),
        ("token_f1", "in Paris", ["France", "Paris"], 2 / 3),
        ("token_f1", "", "Paris", 0),
        ("token_f1", "A", "A", 1),
        ("token_f1", "the", "A", 0),
        ("token_f1", "5.3", "3.5", 0),
        ("token_f1", "?", "+", 0),
        ("token_f1", "长江是最长的河。", "长江", 4 / 9),
        ("token_f1", "東京タワー", "東京", 4 / 7),
    ],
)
def test_answer_metrics(og, metric, output, expected, value):
    assert one_score(og, metric, output, expected_output=expected).value == pytest.approx(value)


def test_an_output_with_no_known_answer_is_not_searched_whole(og):
    output = {"city": "Rome", "sources": ["Paris"]}
    score = one_score(og, "contains", output, expected_output="Paris")
    assert (score.value, score.label) == (None, "ERROR")
    assert "city, sources" in score.explanation


def test_must_contain_lists_what_is_missing(og):
    score = one_score(og, "must_contain", "Within 30 DAYS.", must_contain="30 days|receipt")
    assert (score.value, score.label, score.metadata) == (0, "FAIL", {"missing": ["receipt"]})


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ('{"answer": "a", "confidence": 1}', 1),
        ({"answer": "a", "confidence": 1}, 1),
        (Answer(answer="42", confidence=0.5), 1),
        (AIMessage('{"answer": "a", "confidence": 1}'), 1),
        ({"result": '{"answer": "a", "confidence": 1}'}, 1),
        ('{"answer": "a", "confidence": NaN}', 0),
        ({"answer": "a"}, 0),
        ("Sure! Here it is", 0),
        (None, 0),
    ],
)
def test_json_schema(og, output, value):
    metric = kind("json_schema", schema=Answer.model_json_schema())
    assert one_score(og, metric, output).value == value


def test_a_message_is_not_mistaken_for_a_json_object(og):
    assert one_score(og, kind("json_schema", schema={"type": "object"}), AIMessage("hi")).value == 0


@pytest.mark.parametrize(
    ("metric", "context", "value"),
    [
        ("latency", {}, 1),
        (kind("latency", max_ms=10), {"latency_ms": 10}, 1),
        (kind("latency", max_ms=10), {"latency_ms": 10.5}, 0),
        (kind("token_usage", max_tokens=100), {"total_tokens": 101}, 0),
        (kind("token_usage", max_tokens=100), {}, None),
        (kind("cost", max_usd=0.01), {"cost_usd": 0}, 1),
        (kind("cost", max_usd=0.01), {}, None),
        ("tool_call_success", {"tool_calls": []}, 1),
        ("tool_call_success", {"tool_calls": [{"success": True}, {"success": False}]}, 0),
        ("tool_call_success", {}, None),
    ],
)
def test_budgets(og, metric, context, value):
    with og.start_experiment(dataset=[{"input": "q"}], metrics=[metric]) as experiment:
        (item,) = experiment.items()
        with experiment.run(item) as run:
            run.log("answer", context=context)
    assert list(experiment.result.metrics.values()) == [value]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It costs $1,000.50, i.e. 3.5%.", ["it", "costs", "1000.5", "i", "e", "3.5"]),
        ("Ko\u0308ln ＡＢＣ hy\u00adphen", ["köln", "abc", "hyphen"]),
        ("GPT模型4个", ["gpt", "模", "型", "4", "个"]),
        ("भारत की राजधानी।", ["भारत", "की", "राजधानी"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("서울 특별시", ["서울", "특별시"]),
        ("… 👍", []),
    ],
)
def test_tokenize(text, tokens):
    assert tokenize(text) == tokens
