"""A policy is read as it was meant, or refused with the remedy."""

import pytest

from opengrade.analysis.gate.reading import read_policy
from tests.analysis.scripted import rows_for, run

FLOOR = "# Qualität\nscore:\n  min: 0.8\n"


@pytest.fixture
def result(og):
    return run(og, [0.9] * 6, rows=rows_for(range(6), topic=lambda id_: "a"))


@pytest.fixture
def written(tmp_path):
    def write(text):
        path = tmp_path / "gate.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


REFUSED = {
    "scor: {min: 1}": "Did you mean 'score'",
    "score: {minimum: 1}": "Did you mean 'min'",
    "regresion: {max_delta: -0.1}": "Did you mean 'regression'",
    "regresion:": "Did you mean 'regression'",
    "regression: {max_dleta: -0.1}": "Did you mean 'max_delta'",
    "regression: {metrics: [scores]}": "Did you mean 'score'",
    "regression: {max_new_failures: {scores: 1}}": "Did you mean 'score'",
    "regression: {max_new_failures: 1.5}": "max_new_failures is 1.5",
    "regression: {non_inferiority_margin: -0.1}": "greater than or equal to 0",
    "regression: false": "takes keys",
    "regression: {metrics: []}": "at least 1",
    "latency: {max: 200}": "latency has no key 'max'",
    "latency:": "has no rule",
    "experiment_metrics: {opengrade.eror_rate: {max: 0}}": "Did you mean 'opengrade.error_rate'",
    "experiment_metrics: {x: {most: 0}}": "x has no key 'most'",
    "experiment_metrics: {index_mb: {max: 1}}": "was not logged",
    "score: 0.8": "Give it any of: min, max",
    "score:": "has no rule",
    "score: {min: }": "'min' has no value",
    "score: {min: yes}": "must be a number",
    "score: {min: .nan}": "finite",
    "score: {min: 80%}": "valid number",
    "score: {min: '0,8'}": "valid number",
    "score: {min: 0.9}\nscore: {min: 0.1}": "'score' twice, on lines 1 and 2",
    "score: {min: 0.9, min: 0.1}": "'min' twice",
    "score: {min: 0.9}\n---\nregression: {}": "line 2, is not valid YAML",
    "score: {min: 0.9}\nallow: [task_error]": "'task_errors'",
    "score: {min: 0.9}\nevaluate: {datset: a.csv}": "Did you mean 'dataset'",
    "score: {min: 0.9}\ngroups: {by: topics}": "found: 'topic'",
    "score: {min: 0.9}\ngroups: {min_items: 1}": "needs the key 'by'",
    "groups: {by: topic}": "no rule to repeat",
    "1: {min: 1}": "1",
    "": "has no rule",
    "allow: [task_errors]\nproject: x": "has no rule",
    "- score": "must map names to rules",
    "score: !!python/name:os.getcwd": "not valid YAML",
    "a: &a [*a]": "expands to over",
    "[" * 5000: "nested too deeply",
    "#" * 300_000: "over 256 KB",
}


def test_a_mistake_is_refused_with_its_remedy(result, written):
    for text, remedy in REFUSED.items():
        with pytest.raises(ValueError, match=remedy):
            result.check(written(text))


def test_a_missing_file_is_named(result, tmp_path):
    with pytest.raises(ValueError, match=r"Can't read the policy .*gone\.yaml"):
        result.check(tmp_path / "gone.yaml")


def test_a_file_reads_the_same_however_it_was_saved(result, written):
    saved = [FLOOR.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")]
    for text in [
        *saved,
        FLOOR.replace("\n", "\r\n"),
        "score: {min: 8e-1}",
        '{"score":{"min":0.8}}',
    ]:
        checks = {check.metric: check for check in result.check(str(written(text))).checks}
        assert (checks["score.min"].threshold, checks["score.min"].status) == (0.8, "passed")


def test_a_limit_on_the_good_side_alone_is_refused(og):
    lower = run(og, [0.9], metric={"lower_is_better": True})
    with pytest.raises(ValueError, match="its limit is `max`"):
        lower.check({"score": {"min": 0.1}})
    rows = [{"input": "q", "expected_output": "a"}]
    higher = og.evaluate(dataset=rows, task=lambda item: "b", metrics=["exact_match"])
    with pytest.raises(ValueError, match="its limit is `min`"):
        higher.check({"exact_match": {"max": 0.8}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["hit@3:\n  min:_ 0.7", "hit@3:\n__min:_0.7_", "hit@3:_{min:_0.7}_#_the floor"]
)
@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
def test_a_no_break_space_in_a_policy_is_read_as_a_space(tmp_path, encoding, text, space):
    path = tmp_path / "gate.yaml"
    settings = "\nevaluate: {name: 'a:_b', dataset: my_file.csv}"
    path.write_text((text + settings).replace("_", space), encoding=encoding)
    policy = read_policy(path)
    assert policy.bounds["hit@3"].min == 0.7
    assert (policy.evaluate.name, policy.evaluate.dataset) == (f"a:{space}b", f"my{space}file.csv")
