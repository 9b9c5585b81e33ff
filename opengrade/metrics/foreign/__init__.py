"""Metric objects of other libraries, recognised by their methods. None of them is a dependency."""

from opengrade.metrics.custom import LocalMetric, is_scoring_function
from opengrade.metrics.foreign import autoevals, deepeval, llama, opik, ragas
from opengrade.metrics.foreign.arguments import Binding
from opengrade.metrics.scorer import Scorer

# Order matters: autoevals' scorers are callable, and Ragas and Opik both have `score`.
_ADAPTERS = (
    (("measure", "is_successful"), deepeval.scorer),
    (("single_turn_score",), ragas.classic_scorer),
    (("multi_turn_score",), ragas.classic_tool_scorer),
    (("ascore", "allowed_values"), ragas.scorer),
    (("eval", "eval_async"), autoevals.scorer),
    (("evaluate", "aevaluate"), llama.scorer),
)


def foreign_scorer(local: LocalMetric, fallback_name: str, binding: Binding) -> Scorer | None:
    """None for what is neither such an object nor a scoring function in Opik's style."""
    for marks, adapter in _ADAPTERS:
        if all(hasattr(local.fn, mark) for mark in marks):
            return adapter(local.fn, local.name, binding)
    if callable(getattr(local.fn, "score", None)):
        return opik.metric_scorer(local.fn, local.name, binding)
    if is_scoring_function(local.fn):
        return opik.function_scorer(local.fn, local.name or fallback_name, binding)
    return None
