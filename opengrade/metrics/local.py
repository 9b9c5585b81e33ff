"""Making a scorer of a user's function or metric object."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opengrade.metrics.custom import LocalMetric, is_scoring_function
from opengrade.metrics.entries import DEFAULT_JUDGED
from opengrade.metrics.kinds import KINDS
from opengrade.metrics.scorer import Case, Scorer
from opengrade.metrics.source import fingerprint
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.plain import plain
from opengrade.models.scores import SKIPPED, MetricSpec, Sample, Score
from opengrade.models.secrets import scrub
from opengrade.models.signatures import read_signature

if TYPE_CHECKING:
    from opengrade.metrics.plan import MetricPlan


class NameTakenError(OpengradeAPIError, ValueError):
    """A conflict to the store, and a bad argument to the caller."""


def local_scorer(local: LocalMetric, fallback_name: str, plan: "MetricPlan") -> Scorer:
    if isinstance(local.fn, type):
        raise TypeError(f"{local.fn.__name__} is a class. Pass an object: {local.fn.__name__}().")
    scorer = None
    if not inspect.isroutine(local.fn) or is_scoring_function(local.fn):
        from opengrade.metrics.foreign import foreign_scorer

        scorer = foreign_scorer(local, fallback_name, plan.binding)
    scorer = scorer or plan.mapped(_function_scorer(local, fallback_name))
    spec = scorer.spec
    spec.config |= scrub(plain(local.config))
    if local.threshold is not None:
        spec.threshold = float(local.threshold)
    if local.lower_is_better is not None:
        spec.lower_is_better = bool(local.lower_is_better)
    if "version" in local.config:
        spec.code = None
    return _with_requirements(scorer, local) if local.requires else scorer


def _function_scorer(local: LocalMetric, fallback_name: str) -> Scorer:
    function = local.fn
    if not callable(function):
        raise TypeError(
            f"A {type(function).__name__} is not a metric. Give a built-in's name, a dict with "
            "'kind', a function, or a metric object of Opik, Ragas, DeepEval, autoevals or "
            "LlamaIndex."
        )
    name = local.name or _object_name(function) or fallback_name
    if name in KINDS or name in DEFAULT_JUDGED:
        raise NameTakenError(
            409,
            f"{name!r} is the name of a built-in metric. Rename the function, or write "
            f"metric(fn, name='my_{name}').",
        )
    takes_sample = _arity(function, name) == 1

    def score(case: Case) -> Any:
        item = _own_item(case.item)
        return function(_sample(item, case)) if takes_sample else function(item, case.returned)

    spec = MetricSpec(name=name, kind="custom", code=fingerprint(function))
    pace: Any = "async" if _is_async(function) else "blocking"
    return Scorer(spec, score, pace, reads_documents=takes_sample)


def _object_name(function: Callable[..., Any]) -> str | None:
    if inspect.isroutine(function) or type(function).__module__ == "functools":
        return None
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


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


def _own_item(item: DatasetItemResponse) -> DatasetItemResponse:
    """A copy if it holds lists or dicts, so that a metric that pops leaves the gold whole."""
    is_flat = type(item.input) is str and type(item.expected_output) not in (list, dict)
    return item if is_flat and not item.metadata and not item.context else private_copy(item)


def _sample(item: DatasetItemResponse, case: Case) -> Sample:
    """Its list and dicts are copies too."""
    documents = case.documents
    return Sample(
        item.input,
        case.returned,
        item.expected_output,
        None if documents is None else list(map(dict, documents)),
        dict(case.context),
        item.metadata or {},
        case.trace_id,
        item.id,
    )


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

    async def ascore(case: Case) -> Any:
        result = score(case)
        return await result if inspect.isawaitable(result) else result

    return replace(
        scorer,
        score=ascore if scorer.pace == "async" else score,
        lacks=lacks,
        reads_documents=scorer.reads_documents or "documents" in of_the_run,
    )


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple | dict) and not value)
