"""Making a scorer of a user's function or metric object."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opengrade.metrics.custom import LocalMetric
from opengrade.metrics.scorer import Case, Scorer
from opengrade.metrics.source import fingerprint
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.plain import plain
from opengrade.models.scores import SKIPPED, MetricSpec, Sample, Score
from opengrade.models.secrets import scrub
from opengrade.models.signatures import read_signature


def apply_settings(scorer: Scorer, local: LocalMetric) -> Scorer:
    """Give a scorer the threshold, direction, config and requirements that `metric()` was given."""
    spec = scorer.spec
    spec.config |= scrub(plain(local.config))
    if local.threshold is not None:
        spec.threshold = float(local.threshold)
    if local.lower_is_better is not None:
        spec.lower_is_better = bool(local.lower_is_better)
    if "version" in local.config:
        spec.code = None
    return _with_requirements(scorer, local) if local.requires else scorer


def function_scorer(local: LocalMetric, fallback_name: str) -> Scorer:
    """Make a scorer of a function of a `Sample`, or of `(item, output)`."""
    function = local.fn
    if not callable(function):
        raise TypeError(
            f"A {type(function).__name__} is not a metric. Give a built-in's name, a dict with "
            "'kind', a function, or a metric object of Opik, Ragas, DeepEval, autoevals or "
            "LlamaIndex."
        )
    name = local.name or _object_name(function) or fallback_name
    takes_sample = _arity(function, name) == 1

    def score(case: Case) -> Any:
        if not takes_sample:
            return function(private_copy(case.item), case.returned)
        return function(_sample(_unshared(case.item), case))

    spec = MetricSpec(name=name, kind="custom", code=fingerprint(function))
    return Scorer(spec, score, "blocking", reads_documents=takes_sample)


def _object_name(function: Callable[..., Any]) -> str | None:
    if inspect.isroutine(function) or type(function).__module__ == "functools":
        return None
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _arity(function: Callable[..., Any], name: str) -> int:
    signature = read_signature(function)
    for arity in (1, 2):
        try:
            signature.bind(*[None] * arity)
        except TypeError:
            continue
        return arity
    raise TypeError(
        f"The metric {name!r} takes {signature}. Give it one parameter, for a Sample, "
        "or two, for (item, output)."
    )


def _unshared(item: DatasetItemResponse) -> DatasetItemResponse:
    """Copy an item that holds lists or dicts, through which a `Sample` could change the gold."""
    is_flat = type(item.input) is str and type(item.expected_output) not in (list, dict)
    return item if is_flat and not item.metadata and not item.context else private_copy(item)


def _sample(item: DatasetItemResponse, case: Case) -> Sample:
    """Make one call's `Sample`, with its own copies of the documents and the context."""
    documents = case.documents
    kind = Sample if case.fields_read is None else _watched_sample(case.fields_read)
    return kind(
        item.input,
        case.returned,
        item.expected_output,
        None if documents is None else list(map(dict, documents)),
        dict(case.context),
        item.metadata or {},
        case.trace_id,
        item.id,
    )


def _watched_sample(fields_read: set[str]) -> type[Sample]:
    """A kind of `Sample` that notes what is read of it."""
    fields_read.add("__init__")  # so that reading nothing differs from getting no Sample

    class WatchedSample(Sample):
        def __getattribute__(self, name: str) -> Any:
            fields_read.add(name)
            return super().__getattribute__(name)

    return WatchedSample


def _with_requirements(scorer: Scorer, local: LocalMetric) -> Scorer:
    of_the_run = [need for need in local.requires if need != "expected"]

    def lacks(item: DatasetItemResponse) -> str | None:
        if "expected" in local.requires and _is_empty(item.expected_output):
            return "expected_output"
        return scorer.lacks(item)

    def score(case: Case) -> Any:
        for need in of_the_run:
            if _is_empty(getattr(case, need)):
                return Score(None, SKIPPED, f"The run has no {need}.")
        return scorer.score(case)

    return replace(
        scorer,
        score=score,
        lacks=lacks,
        reads_documents=scorer.reads_documents or "documents" in of_the_run,
    )


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple | dict) and not value)
