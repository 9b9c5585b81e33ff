"""Whether one metric got better or worse."""

from typing import Any

import numpy as np

from opengrade.analysis.conversations import caution
from opengrade.analysis.direction import how_to_declare
from opengrade.analysis.identifiers import derived_id
from opengrade.analysis.misread import may_hide_thoughts
from opengrade.analysis.pairing import Pairing
from opengrade.analysis.sheet import ScoreSheet
from opengrade.analysis.summary import floats, mean, per_unit
from opengrade.models.reports import Measure, MetricComparison
from opengrade.models.scores import MetricSpec
from opengrade.stats.intervals import Floats
from opengrade.stats.paired import PairedTest, differences, paired_test

MIN_PAIRS = 5
_NEW_MEANING = "its meaning differs between the versions of Opengrade that scored the two"
_THOUGHTS_UNKNOWN = (
    "it rose clearly, but Opengrade 0.1.0 graded <think> tags too, and the baseline has no answers "
    "to show whether they had any; remake the baseline"
)


def compare_metric(
    pairing: Pairing, name: str, measure: Measure = "mean_score", family: int = 1
) -> MetricComparison:
    """One row of a comparison, corrected for being one of `family` that are read together."""
    sheet = pairing.candidate if name in pairing.candidate.columns else pairing.baseline
    lower = measure == "mean_score" and sheet.spec(name).prefers_lower
    if refusal := _refusal(pairing, name):
        fields = refusal | _unpaired_means(pairing, name, measure)
    elif measure == "pass_rate" and pairing.is_open_count(name):
        reason = "it is a count with no threshold, so it has no pass rate"
        fields = {"status": "unavailable", "reason": reason, "candidate": None, "baseline": None}
    else:
        fields = _paired_fields(pairing, name, measure, family, lower)
    return MetricComparison(
        evaluator_id=derived_id(name),
        evaluator_name=name,
        metric=measure,
        lower_is_better=lower,
        unit=sheet.unit,
        is_quality=sheet.spec(name).is_quality,
        **fields,
    )


def _refusal(pairing: Pairing, name: str) -> dict[str, Any] | None:
    sides = {"candidate": pairing.candidate, "baseline": pairing.baseline}
    for side, sheet in sides.items():
        if name not in sheet.columns or sheet.columns[name].mean is None:
            return {"status": "unavailable", "reason": f"the {side} has no scores on it"}
    if pairing.comparable(name):
        return None
    if pairing.lacks_direction(name):
        return {"status": "unavailable", "reason": how_to_declare(name).removesuffix(".")}
    reason = _mismatch(pairing.candidate.spec(name), pairing.baseline.spec(name))
    if pairing.was_misread(name):
        reason = _NEW_MEANING
    if pairing.lost_sight_of_prompts(name):
        reason = "its documents come from a search, and the baseline's from the answer prompts"
    return {"status": "config_mismatch", "reason": reason}


def _paired_fields(
    pairing: Pairing, name: str, measure: Measure, family: int, lower: bool
) -> dict[str, Any]:
    columns = pairing.values(name) if measure == "mean_score" else pairing.passes(name)
    ours, theirs = pairing.per_unit(*columns)
    if len(ours) == 0:
        refusal = {"status": "insufficient_n", "reason": "no item was scored on both sides"}
        return refusal | _unpaired_means(pairing, name, measure)
    n_items = int((~np.isnan(columns[0]) & ~np.isnan(columns[1])).sum())
    fields: dict[str, Any] = _counts(ours, theirs, lower) | {"n_items_paired": n_items}
    if len(ours) < MIN_PAIRS:
        reason = f"a test needs {MIN_PAIRS} {pairing.candidate.unit}s scored on both sides"
        return fields | {"status": "insufficient_n", "reason": reason}
    sides = pairing.candidate.conversations, pairing.baseline.conversations
    test = paired_test(ours, theirs, family * caution(*sides))
    fields |= _verdict(test, len(ours), lower)
    if withheld := _why_withheld(pairing, name, fields["status"]):
        return fields | {"status": "unavailable", "reason": withheld}
    return fields


def _why_withheld(pairing: Pairing, name: str, status: str) -> str | None:
    """Say why a clear change is not called better or worse, if it is not."""
    spec = pairing.candidate.spec(name)
    if status != "unchanged" and (spec.is_budget or spec.only_informs):
        return "it moved clearly, but is no measure of quality"
    if status == "improved" and _crashes_flatter(pairing, name):
        return "the candidate had task errors, which make this metric look better"
    if status == "improved" and _old_reader_flatters(pairing, name):
        return _THOUGHTS_UNKNOWN
    return None


def _old_reader_flatters(pairing: Pairing, name: str) -> bool:
    """Whether the gain may be only that thoughts are no longer graded."""
    baseline, is_new = pairing.baseline, pairing.candidate.spec(name).named is not None
    return is_new and may_hide_thoughts(baseline.spec(name), baseline.answers)


def _counts(ours: Floats, theirs: Floats, lower: bool) -> dict[str, Any]:
    change = differences(ours, theirs)
    rose, fell = int((change > 0).sum()), int((change < 0).sum())
    return {
        "candidate": mean(ours),
        "baseline": mean(theirs),
        "delta": mean(change),
        "n_paired": len(ours),
        "n_worse": rose if lower else fell,
        "n_better": fell if lower else rose,
    }


def _verdict(test: PairedTest, n_paired: int, lower: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "delta": test.delta,
        "ci_low": test.ci_low,
        "ci_high": test.ci_high,
        "p_value": test.p_value,
        "min_detectable_delta": test.detectable,
    }
    if test.significant:
        return fields | {"status": "improved" if (test.delta < 0) == lower else "regression"}
    needed = test.items_needed and max(test.items_needed, n_paired + 1)
    return fields | {"status": "unchanged", "items_needed": needed}


def _crashes_flatter(pairing: Pairing, name: str) -> bool:
    """A crash has no value where lower is better, and its 0 beats a negative score."""
    ours, theirs = pairing.failed()
    crashed = ours > theirs
    if pairing.candidate.spec(name).prefers_lower:
        return bool(crashed.any())
    return bool((pairing.values(name)[1][crashed] < 0).any())


def _unpaired_means(pairing: Pairing, name: str, measure: Measure) -> dict[str, Any]:
    def whole(sheet: ScoreSheet) -> float | None:
        column = sheet.columns.get(name)
        if column is None or pairing.is_part:
            return None
        values = floats(column.values if measure == "mean_score" else column.passes)
        return mean(per_unit(sheet, values))

    return {"candidate": whole(pairing.candidate), "baseline": whole(pairing.baseline)}


def _mismatch(ours: MetricSpec, theirs: MetricSpec) -> str:
    if ours.kind == theirs.kind and ours.revision != theirs.revision:
        return _NEW_MEANING
    for key in sorted(ours.config.keys() | theirs.config.keys()):
        old, new = theirs.config.get(key), ours.config.get(key)
        if old != new:
            is_short = not any(isinstance(v, str | list | dict) for v in (old, new))
            return f"its {key} was {old} and is {new}" if is_short else f"its {key} differs"
    labels = {"kind": "kind", "threshold": "threshold", "judge": "judge"}
    labels |= {"lower_is_better": "direction"}
    changed = (text for key, text in labels.items() if getattr(ours, key) != getattr(theirs, key))
    return f"its {next(changed, 'code')} differs"
