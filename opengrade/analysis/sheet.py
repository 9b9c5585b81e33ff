"""An experiment's scores as columns: all that summaries, comparisons, gates and pages read.

Every column has one entry an item, in dataset order, with repeats already averaged. A sheet is
built at the end of each run, so this module loads neither NumPy nor SciPy. Of the users' text it
holds only error messages and group values.
"""

import math
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from functools import cached_property
from itertools import filterfalse
from typing import Any, Self, get_args

import msgpack

from opengrade.analysis.causes import Cause, by_cause
from opengrade.analysis.columns import NAN, Column, Layout, Numbers, build_column
from opengrade.analysis.conversations import Conversations, conversations_in
from opengrade.analysis.groups import Groups, group_items
from opengrade.analysis.misread import AnswerFacts, answer_facts
from opengrade.analysis.texts import Texts
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Diagnosis, Run
from opengrade.models.scores import MetricSpec

DIAGNOSES: tuple[Diagnosis | None, ...] = (*get_args(Diagnosis)[:-1], None, "ok")
"""Earliest first; an unknown stage is not `ok`. `ScoreSheet.diagnoses` holds positions in this."""
_DIAGNOSIS_CODES = {stage: code for code, stage in enumerate(DIAGNOSES)}
_USAGE = ("latency_ms", "total_tokens", "cost_usd", "documents")
_ANY_TEXT = "surrogatepass"
_FORMAT = f"sheet 11 {sys.byteorder}\n".encode()


@dataclass
class ScoreSheet:
    experiment: ExperimentResponse
    ids: Texts
    gold: Texts
    columns: dict[str, Column]
    failed: Numbers
    """The share of each item's runs that raised, timed out or were never made."""
    empty: list[int]
    """The positions of the items with a run whose answer is empty."""
    has_outputs: bool
    """Whether any run is known to have returned something."""
    diagnoses: bytes
    """The earliest stage at which any repeat of the item failed."""
    dropped_by: dict[str, str]
    """Item id to the step that lost its gold."""
    usage: dict[str, Numbers]
    """A successful run's `latency_ms`, `total_tokens`, `cost_usd` and `documents`, if any told."""
    totals: dict[str, float]
    """The same, summed over every run, failed ones too."""
    errors: list[Cause]
    n_runs: int
    groups: Groups | None
    answers: AnswerFacts
    conversations: Conversations | None = None
    """None if no item is a turn."""

    @property
    def unit(self) -> str:
        """What counts once in the statistics."""
        return "item" if self.conversations is None else "conversation"

    def means(self) -> dict[str, float | None]:
        return {name: column.mean for name, column in self.columns.items()}

    def spec(self, name: str) -> MetricSpec:
        specs = (spec for spec in self.experiment.metrics if spec.name == name)
        return next(specs, None) or MetricSpec(name=name, kind="custom")

    @cached_property
    def pass_or_fail(self) -> set[str]:
        """The metrics whose mean is their pass rate, item by item."""
        return {
            name for name, c in self.columns.items() if c.values.tobytes() == c.passes.tobytes()
        }

    def is_open_count(self, name: str) -> bool:
        """Whether it is a count to keep low with no threshold, so that no pass can be told."""
        spec, column = self.spec(name), self.columns[name]
        if not spec.prefers_lower or spec.threshold is not None or spec.gives_labels:
            return False
        scores = zip(column.values, column.passes, strict=True)
        return name not in self.pass_or_fail and any(v >= 1 and p == 1 for v, p in scores)

    def why_unfinished(self) -> str | None:
        """Say why the experiment is not whole, if it was stopped or lacks some items' runs."""
        if self.experiment.status != "completed":
            return "stopped" if self.experiment.is_abandoned else self.experiment.status
        n_missing = sum(map(math.isnan, self.failed))
        return f"{n_missing:,} of {len(self.ids):,} items have no run" if n_missing else None

    def diagnosis_at(self, position: int) -> Diagnosis | None:
        return DIAGNOSES[self.diagnoses[position]]

    def diagnosis(self) -> Counter[str]:
        """Items by stage, earliest first, without those that can't be told."""
        counts: dict[str, int] = {
            stage: self.diagnoses.count(code) for code, stage in enumerate(DIAGNOSES) if stage
        }
        return +Counter(counts)

    def flaky(self) -> dict[str, int]:
        """For each metric, the items that passed on some repeats and failed on others."""
        return {
            name: sum(0 < share < 1 for share in column.passes)
            for name, column in self.columns.items()
        }

    def dump(self) -> bytes:
        """Return the sheet as MessagePack, after a line that names the version of its layout."""
        stored = {
            "ids": _pack_texts(self.ids),
            "gold": _pack_texts(self.gold),
            "columns": {name: _pack_column(column) for name, column in self.columns.items()},
            "failed": self.failed,
            "empty": self.empty,
            "has_outputs": self.has_outputs,
            "diagnoses": self.diagnoses,
            "dropped_by": self.dropped_by,
            "usage": self.usage,
            "totals": self.totals,
            "errors": self.errors,
            "n_runs": self.n_runs,
            "groups": self.groups and (self.groups.path, self.groups.members),
            "answers": astuple(self.answers),
            "conversations": self.conversations and astuple(self.conversations),
        }
        packed: bytes = msgpack.packb(stored, default=_pack_other, unicode_errors=_ANY_TEXT)
        return _FORMAT + packed

    @classmethod
    def load(cls, experiment: ExperimentResponse, data: bytes) -> Self | None:
        """Read what `dump` wrote. None if another version wrote it: the sheet must be rebuilt."""
        if not data.startswith(_FORMAT):
            return None
        packed = memoryview(data)[len(_FORMAT) :]
        stored = msgpack.unpackb(packed, ext_hook=_unpack_array, unicode_errors=_ANY_TEXT)
        stored.update(
            ids=Texts(*stored["ids"]),
            gold=Texts(*stored["gold"]),
            columns={name: _unpack_column(column) for name, column in stored["columns"].items()},
            errors=[Cause(*cause) for cause in stored["errors"]],
            groups=stored["groups"] and Groups(*stored["groups"]),
            answers=AnswerFacts(*stored["answers"]),
            conversations=stored["conversations"] and Conversations(*stored["conversations"]),
        )
        return cls(experiment, **stored)


def build_sheet(
    experiment: ExperimentResponse,
    items: Sequence[DatasetItemResponse],
    runs: Sequence[Run],
    pause: Callable[[], None] = lambda: None,
) -> ScoreSheet:
    """Runs may come in any order. An unfinished experiment may lack some, or some scores.

    `pause` is called between passes over the items, for a thread that must give way to others.
    """
    ids = [item.id for item in items]
    layout = Layout(ids, runs, pause)
    runs = layout.runs
    diagnoses = layout.lowest(
        [_DIAGNOSIS_CODES[run.diagnosis] for run in runs], _DIAGNOSIS_CODES[None]
    )
    used = dict(_usage(runs))
    errors = [(run.item_id, run.error) for run in runs if run.error is not None]
    guessed = {s.name for s in experiment.metrics if s.lower_is_better is None and s.prefers_lower}
    columns = {
        name: build_column(name, layout, guessed_lower=name in guessed)
        for name in _metric_names(experiment, runs)
    }
    if conversations := conversations_in(items):
        for column in columns.values():
            column.mean = conversations.mean(column.values)
    return ScoreSheet(
        experiment,
        Texts.of(ids),
        gold=Texts.of(list(map(gold_fingerprint, items))),
        columns=columns,
        failed=layout.means([0.0 if run.error is None else 1.0 for run in runs]),
        empty=_positions_of_empty(ids, runs),
        has_outputs=any(run.has_output for run in runs),
        diagnoses=diagnoses,
        dropped_by={run.item_id: run.dropped_by for run in reversed(runs) if run.dropped_by},
        usage={
            name: layout.means(_of_successes(values, runs) if errors else values)
            for name, values in used.items()
        },
        totals={name: sum(filterfalse(math.isnan, values)) for name, values in used.items()},
        errors=by_cause(errors),
        n_runs=len(runs),
        groups=group_items(items, experiment.group_by) if experiment.group_by else None,
        answers=answer_facts(experiment, runs),
        conversations=conversations,
    )


def _positions_of_empty(ids: Sequence[str], runs: Sequence[Run]) -> list[int]:
    empty = {run.item_id for run in runs if run.is_empty}
    return [at for at, id_ in enumerate(ids) if id_ in empty] if empty else []


def _metric_names(experiment: ExperimentResponse, runs: Sequence[Run]) -> list[str]:
    declared = [spec.name for spec in experiment.metrics]
    if declared and experiment.status == "completed":
        return declared
    # A metric that names its own results is declared only at the end.
    found = set[str]().union(*[run.scores for run in runs])
    return declared + sorted(found.difference(declared))


def _usage(runs: Sequence[Run]) -> Iterator[tuple[str, list[float]]]:
    told = set[str]().union(*[run.context for run in runs])
    for name in _USAGE:
        if name == "latency_ms":
            values: list[Any] = [run.latency_ms for run in runs]
        elif name == "documents":
            values = [None if run.documents is None else len(run.documents) for run in runs]
        elif name in told:
            values = [run.context.get(name) for run in runs]
        else:
            continue
        # `ItemRun.log` lets users put anything in the context.
        numbers = [v if type(v) in (float, int) and math.isfinite(v) else NAN for v in values]
        if not all(map(math.isnan, numbers)):
            yield name, numbers


def _of_successes(values: list[float], runs: Sequence[Run]) -> list[float]:
    return [value if run.error is None else NAN for value, run in zip(values, runs, strict=True)]


def _pack_texts(texts: Texts) -> tuple[str, "array[int]"]:
    return texts.joined, texts.bounds


def _pack_column(column: Column) -> dict[str, Any]:
    return {field.name: getattr(column, field.name) for field in fields(column)}


def _unpack_column(stored: dict[str, Any]) -> Column:
    stored["errors"] = [Cause(*cause) for cause in stored["errors"]]
    stored["gaps"] = [tuple(gap) for gap in stored["gaps"]]
    return Column(**stored)


def _pack_other(value: "array[Any] | int") -> Any:
    """Convert what MessagePack has no type for: an array, or a total of more than 64 bits."""
    if isinstance(value, array):
        return msgpack.ExtType(ord(value.typecode), value.tobytes())
    return float(value)


def _unpack_array(code: int, data: bytes) -> "array[Any]":
    return array(chr(code), data)
