"""Calling a metric whose library has fixed names for the question, the answer and the rest."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from opengrade.concurrency.loops import resolved
from opengrade.metrics.foreign.arguments import Binding, require, task_outputs
from opengrade.metrics.scorer import Case, Scorer
from opengrade.metrics.texts import as_text, text_to_grade
from opengrade.metrics.tools import calls_made
from opengrade.models.answers import acceptable_answers, answer_text
from opengrade.models.chat import question_of
from opengrade.models.items import DatasetItemResponse, gold_grades, gold_quotes
from opengrade.models.scores import SKIPPED, MetricSpec, Score
from opengrade.models.tools import expected_calls, lacks_expected_tools

Role = Literal[
    "question",
    "answer",
    "reference",
    "texts",
    "background",
    "ids",
    "gold_ids",
    "quotes",
    "calls",
    "gold_calls",
]
_NO_RETRIEVAL = Score(None, SKIPPED, "No retrieval was seen.")


@dataclass(frozen=True)
class Fields:
    binding: Binding
    roles: Mapping[str, Role | None]
    """The library's names. One with no role is looked up among the run's flat values."""
    required: Collection[str]
    structured: bool = False
    """Whether the metric takes numbers, lists and dicts as they are."""

    def scorer(self, spec: MetricSpec, call: Callable[[dict[str, Any]], Any]) -> Scorer:
        """`call` gives the Score for one set of fields. It runs once for each reference."""

        def score(case: Case) -> Score:
            return best([resolved(call(fields)) for fields in self._calls(spec.name, case)], spec)

        if any(self.roles[name] == "gold_calls" for name in self.required):
            spec.aspect = "tools"
        return Scorer(
            spec,
            score,
            "blocking",
            self._lacks,
            reads_documents=bool({"texts", "ids", "background"} & set(self.roles.values())),
            check=lambda case: self._check(spec.name, self._read(case), case),
        )

    def _lacks(self, item: DatasetItemResponse) -> str | None:
        for name in self.required:
            role = self.roles[name]
            if role == "reference" and (column := self.binding.lacks_gold(item, name)):
                return column
            if name in self.binding.key_mapping:
                continue
            if role == "gold_ids" and not gold_grades(item):
                return "expected_doc_ids"
            if role == "gold_calls" and (column := lacks_expected_tools(item)):
                return column
            if role == "quotes" and not gold_quotes(item):
                return "expected_passages"
        return None

    def _calls(self, metric: str, case: Case) -> list[dict[str, Any]]:
        fields = self._read(case)
        absent = {self.roles[name] for name in self.required if name not in fields}
        if absent and absent <= {"texts", "ids", "background"}:
            return []
        self._check(metric, fields, case)
        name = next((name for name in fields if self.roles[name] == "reference"), None)
        if name is None or (self.structured and isinstance(fields.get("output"), list)):
            return [fields]
        answers = acceptable_answers(fields[name])
        return [fields | {name: one if self.structured else as_text(one)} for one in answers]

    def _check(self, metric: str, fields: dict[str, Any], case: Case) -> None:
        if any(name not in fields for name in self.required):
            missing = [name for name in self.required if name not in fields]
            require(metric, missing, self.binding.values(case).keys() - missing, case)

    def _read(self, case: Case) -> dict[str, Any]:
        values = self.binding.values(case)
        fields = {}
        for name, role in self.roles.items():
            own = role is None or name in self.binding.key_mapping
            value = values.get(name) if own else self._value(role, values, case)
            if value is not None:
                fields[name] = value
        return fields

    def _value(self, role: Role | None, values: dict[str, Any], case: Case) -> Any:
        mapping = self.binding.key_mapping
        match role:
            case "question" if "input" in values:
                return question_of(values["input"]) or as_text(values["input"])
            case "answer" if "output" in mapping and "output" not in values:
                return None
            case "answer":
                output = values.get("output") if "output" in mapping else case.output
                keep = self.structured and _is_data(output, values.get("reference"))
                return output if keep else text_to_grade(output)
            case "reference":
                return None if values.get("reference") in ("", []) else values.get("reference")
            case "texts" | "background" if "context" in mapping:
                return _texts(values.get("context"))
            case "background" if case.item.context:
                return _texts(case.item.context)
            case "texts" | "background" if case.documents is not None:
                return [document["text"] for document in case.documents]
            case "texts" | "background":
                return _texts(task_outputs(case).get("context"))
            case "ids" if case.id_conflict:
                raise ValueError(case.id_conflict)
            case "ids" if case.documents is not None:
                return [document["id"] or "" for document in case.documents]
            case "gold_ids":
                return list(gold_grades(case.item)) or None
            case "quotes":
                return gold_quotes(case.item) or None
            case "calls":
                return calls_made(case)
            case "gold_calls":
                return expected_calls(case.item)
        return None


def _is_data(output: Any, reference: Any) -> bool:
    """Whether to compare the output whole: the reference is a structure, or there is no text."""
    is_text = isinstance(reference, str | list | None) and answer_text(output) is not None
    return output is not None and not is_text


def _texts(context: Any) -> list[str] | None:
    if context is None:
        return None
    return [as_text(text) for text in (context if isinstance(context, list | tuple) else [context])]


def best(scores: Sequence[Score], spec: MetricSpec) -> Score:
    """The best of the scores against each reference. One with no value makes the best unknown."""
    if len(scores) < 2:
        return scores[0] if scores else _NO_RETRIEVAL
    for score in scores:
        if score.value is None or score.value != score.value:
            return score
    pick = min if spec.prefers_lower else max
    return pick(scores, key=lambda score: score.value or 0.0)
