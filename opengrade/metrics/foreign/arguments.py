"""A run as other libraries' metrics see it: flat values, found by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from opengrade.metrics.scorer import Case
from opengrade.models.answers import answer_text
from opengrade.models.errors import MissingArgumentsError
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import plain
from opengrade.models.signatures import read_signature

KeyMapping = Mapping[str, str | Callable[[dict[str, Any]], Any]]

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass(frozen=True)
class Binding:
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our column names to the dataset's own."""
    key_mapping: KeyMapping = field(default_factory=dict)
    output_keys: Collection[str] = ()
    """The keys of the task's dicts, where those are already known. One may be the reference."""

    def row(self, item: DatasetItemResponse) -> dict[str, Any]:
        """The item as a flat dict, under our column names and the dataset's own."""
        row = {"id": item.id, "input": item.input}
        for name in ("expected_output", "actual_output", "context"):
            if (value := getattr(item, name)) is not None:
                row[name] = value
        row = item.metadata | row
        if isinstance(chat := item.input, dict) and chat.keys() == {"history", "question"}:
            row.setdefault(self.columns.get("history", "history"), chat["history"])
            row.setdefault(self.columns.get("input", "question"), chat["question"])
        for ours, theirs in self.columns.items():
            if ours in row:
                row.setdefault(theirs, row[ours])
        if item.metadata:
            row.setdefault("metadata", item.metadata)
        return row

    def values(self, case: Case) -> dict[str, Any]:
        """The row, overlaid by the task's outputs, then mapped. Callers must not change it."""
        if case.flat is None:
            values = self.row(case.item) | task_outputs(case)
            if (calls := case.context.get("tool_calls")) is not None:
                values.setdefault("tool_calls", plain(calls))
            if not isinstance(case.output, str):
                _put_answer(values, case)
            self._map(values)
            # Opik's heuristics call the gold answer `reference`, and its judges `expected_output`.
            if "expected_output" in values and "reference" not in self.key_mapping:
                values.setdefault("reference", values["expected_output"])
            case.flat = values
        return case.flat

    def _map(self, values: dict[str, Any]) -> None:
        """Entries apply in order. An absent source leaves its name absent too."""
        for name, source in self.key_mapping.items():
            if callable(source):
                values[name] = source(values)
            elif source in values:
                values[name] = values[source]
            else:
                values.pop(name, None)

    def lacks_gold(self, item: DatasetItemResponse, name: str) -> str | None:
        """The column that should hold the reference, passed as `name`, if this item has none."""
        if item.expected_output not in (None, "", []):
            return None
        source = self.key_mapping.get(name) or self.key_mapping.get("expected_output")
        own_name = self.columns.get("expected_output")
        if source not in (None, "expected_output", own_name):
            return None
        if any(
            key in self.output_keys for key in ([source] if source else [name, "expected_output"])
        ):
            return None
        if source is None and item.metadata.get(name) is not None:
            return None
        return "expected_output"


def task_outputs(case: Case) -> dict[str, Any]:
    """The task's dict, else its output under `output`, with the retrieved texts as `context`."""
    output = plain(case.output)  # a copy, which a scorer may change
    outputs = output if isinstance(output, dict) else {"output": output}
    if case.documents is not None and "context" not in outputs:
        outputs["context"] = [document["text"] for document in case.documents]
    return outputs


def _put_answer(values: dict[str, Any], case: Case) -> None:
    """Let `output` be the answer, where the task gave a message or named it otherwise."""
    output = case.output
    if isinstance(output, dict):
        output = output.get("output", output)
    if isinstance(case.item.expected_output, Mapping):
        values["output"] = plain(output)
    elif isinstance(output, str | dict | list) and (text := answer_text(output)) is not None:
        values["output"] = text


@dataclass(frozen=True)
class Parameters:
    names: list[str]
    required: list[str]
    takes_any: bool

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Parameters":
        parameters = read_signature(function).parameters.values()
        named = [parameter for parameter in parameters if parameter.kind in _BY_NAME]
        return cls(
            [parameter.name for parameter in named],
            [parameter.name for parameter in named if parameter.default is parameter.empty],
            any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters),
        )

    def pick(self, values: dict[str, Any]) -> dict[str, Any]:
        """Lists and dicts are copies, so that a metric that sorts or pops misleads no other."""
        return {
            name: value.copy() if type(value) in (list, dict) else value
            for name, value in values.items()
            if self.takes_any or name in self.names
        }


def require(metric: str, names: Collection[str], values: Collection[str], case: Case) -> None:
    if missing := [name for name in names if name not in values]:
        raise MissingArgumentsError(metric, missing, sorted(map(str, values)), case.item.id)
