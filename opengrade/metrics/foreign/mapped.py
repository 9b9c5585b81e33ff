"""`scoring_key_mapping` applied to our own metrics, which read an item and an output."""

from dataclasses import replace
from typing import Any

from opengrade.metrics.foreign.arguments import Binding, require
from opengrade.metrics.kinds import KINDS
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.items import DatasetItemResponse

_GOLD = "expected_output"


def with_mapping(scorer: Scorer, binding: Binding) -> Scorer:
    """The scorer, with the `input`, `output` and `expected_output` that the mapping names."""
    spec = scorer.spec
    names = [name for name in ("input", "output", _GOLD) if name in binding.key_mapping]
    if not names or (spec.kind in KINDS and spec.aspect != "answer"):
        return scorer

    def mapped(case: Case) -> Case:
        values = binding.values(case)
        require(spec.name, [name for name in names if name != _GOLD], values, case)
        changes = {name: values.get(name) for name in names}
        output = changes.pop("output", case.output)
        return replace(
            case, item=case.item.model_copy(update=changes), output=output, returned=output
        )

    def lacks(item: DatasetItemResponse) -> str | None:
        column = scorer.lacks(item)
        if _GOLD not in names or column != _GOLD:
            return column
        return binding.lacks_gold(item, _GOLD)

    def score(case: Case) -> Any:
        case = mapped(case)
        return None if scorer.lacks(case.item) else scorer.score(case)

    return replace(scorer, score=score, lacks=lacks, check=mapped)
