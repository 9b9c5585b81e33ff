"""A stored run as users see it, with the experiment's id field applied."""

from dataclasses import replace
from typing import Any

from opengrade.models.experiments import ExperimentResponse
from opengrade.models.runs import ItemRun, Run
from opengrade.models.scores import ERROR, Score
from opengrade.results.links import Links
from opengrade.scoring.cases import context_of, documents_of, is_retrieval_only


def fill_view(
    view: ItemRun, run: Run, output: Any, experiment: ExperimentResponse, links: Links
) -> ItemRun:
    documents = documents_of(run, experiment)
    view.output = documents if output is None and is_retrieval_only(experiment) else output
    view.has_output, view.error, view.latency_ms = run.has_output, run.error, run.latency_ms
    view.documents, view.context = documents, context_of(run, documents)
    view.diagnosis = run.diagnosis
    view.url = links.item(experiment.id, run.item_id, run.repeat)
    view.trace_id, view.trace_url = run.trace_id, run.trace_id and links.trace(run.trace_id)
    view._ended = True
    for spec in experiment.metrics:
        name = spec.name
        if (score := run.scores.get(name)) is not None:
            if name not in view.results or not _is_copy(view.results[name], score):
                view.results[name] = _own_copy(score)
            view.scores[name] = score.value
            if score.label == ERROR:
                view.metric_errors[name] = score.explanation or ERROR
            else:
                view.metric_errors.pop(name, None)
    return view


def _own_copy(score: Score) -> Score:
    """Copy a score and the keys of its metadata, since runs share equal scores."""
    return Score(score.value, score.label, score.explanation, score.metadata.copy())


def _is_copy(held: Score, score: Score) -> bool:
    """Whether a view holds this score already, apart from what its user added to the metadata."""
    is_same = replace(held, metadata=score.metadata) == score
    return is_same and score.metadata.items() <= held.metadata.items()
