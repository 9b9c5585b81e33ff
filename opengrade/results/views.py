"""A stored run as scorers and users see it, with the experiment's id field applied."""

from collections.abc import Callable
from typing import Any

from opengrade.metrics.scorer import Case
from opengrade.models.evidence import why_unknown
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import ItemRun, Run
from opengrade.models.scores import ERROR
from opengrade.models.traces import Span
from opengrade.results.links import Links

DOC_ID_ERROR = "doc_id_error"
"""Key in a run's context: what `doc_id=` raised on one of its documents."""


def is_retrieval_only(experiment: ExperimentResponse) -> bool:
    return experiment.retrieval_k is not None


def case_of(
    item: DatasetItemResponse,
    run: Run,
    output: Any,
    experiment: ExperimentResponse,
    spans: Callable[[], list[Span]] = list,
) -> Case:
    """`output` is the live object where there is one, else `run.output`."""
    documents = _documents(run, experiment)
    stored = run.output
    if is_retrieval_only(experiment):
        output = stored = documents  # what the retriever returned is not stored in its own shape
    conflict = run.context.get(DOC_ID_ERROR) or experiment.id_conflict
    context = _context(run, documents)
    case = Case(item, stored, documents, context, run.trace_id, run.repeat, conflict, spans, output)
    if run.evidence is not None:
        case.prompts = run.prompts
    if documents is None and experiment.retrieval_seen:
        case.unknown_documents = f"The documents are unknown: {why_unknown(run.documents_source)}"
    return case


def fill_view(
    view: ItemRun, run: Run, output: Any, experiment: ExperimentResponse, links: Links
) -> ItemRun:
    documents = _documents(run, experiment)
    view.output = documents if output is None and is_retrieval_only(experiment) else output
    view.has_output, view.error, view.latency_ms = run.has_output, run.error, run.latency_ms
    view.documents, view.context, view.diagnosis = (
        documents,
        _context(run, documents),
        run.diagnosis,
    )
    view.url = links.item(experiment.id, run.item_id, run.repeat)
    view.trace_id, view.trace_url = run.trace_id, run.trace_id and links.trace(run.trace_id)
    view._ended = True
    for spec in experiment.metrics:
        if (score := run.scores.get(spec.name)) is not None:
            view.results[spec.name] = score
            view.scores[spec.name] = score.value
            if score.label == ERROR:
                view.metric_errors[spec.name] = score.explanation or ERROR
            else:
                view.metric_errors.pop(spec.name, None)
    return view


def _documents(run: Run, experiment: ExperimentResponse) -> list[dict[str, Any]] | None:
    if run.documents is None:
        return None
    id_field = experiment.id_field
    return [document.as_dict(id_field) for document in run.documents]


def _context(run: Run, documents: list[dict[str, Any]] | None) -> dict[str, Any]:
    return dict(run.context) if documents is None else {"documents": documents, **run.context}
