"""A run on its way through scoring, and the `Case` that its scorers see."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from opengrade.metrics.paths import why_ambiguous
from opengrade.metrics.scorer import Case, Scorer
from opengrade.models.conversations import as_asked
from opengrade.models.documents import why_textless
from opengrade.models.evidence import why_unknown
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.runs import Run
from opengrade.models.scrubbed import altered_parts
from opengrade.models.traces import Span

DOC_ID_ERROR = "doc_id_error"
"""Key in a run's context: what `doc_id=` raised on one of its documents."""


@dataclass(slots=True, eq=False)
class RunToScore:
    """A run with its item, wherever it came from: a task, the store, a log or a trace."""

    item: DatasetItemResponse
    run: Run
    output: Any = None
    """The object that the app returned while it lives, else `run.output`, its stored form."""
    has_content: bool = field(default=True, kw_only=True)
    """False if it was read from a store that keeps no text."""
    has_lost_output: bool = field(default=False, kw_only=True)
    """Whether users' metrics saw the other runs' own objects, and this one's is gone."""
    pending_scorers: Sequence[Scorer] = field(default=(), kw_only=True)
    """The slow scorers that have not been started on it."""
    already_scored: Collection[str] = field(default=(), kw_only=True)
    """The slow scorers whose scores it came with, and which are not run on it as it stands."""
    case: Case | None = field(default=None, kw_only=True)
    """What the pending scorers will see, if that is already made."""
    scoring_seconds: float = field(default=0.0, kw_only=True)
    """The time that slow scorers have spent on it."""

    def __post_init__(self) -> None:
        self.item = as_asked(self.item, self.run.context)

    def can_feed(self, scorer: Scorer) -> bool:
        """Whether it still has all that this slow scorer would have seen of the live run."""
        if self.run.altered or not self.has_content:
            return False
        return not (scorer.spec.kind == "custom" and self.has_lost_output)


def is_retrieval_only(experiment: ExperimentResponse) -> bool:
    return experiment.retrieval_k is not None


def case_of(
    item: DatasetItemResponse,
    run: Run,
    output: Any,
    experiment: ExperimentResponse,
    spans: Callable[[], list[Span]] = list,
) -> Case:
    """Make what scorers see of a run. `output` is the app's own object, else `run.output`."""
    documents = documents_of(run, experiment)
    stored = run.output
    if is_retrieval_only(experiment):
        output = stored = documents  # what the retriever returned is not stored in its own shape
    conflict = _id_conflict(item, run, experiment)
    context = context_of(run, documents)
    case = Case(item, stored, documents, context, run.trace_id, run.repeat, conflict, spans, output)
    case.contested_ids, case.documents_source = experiment.contested_ids, run.documents_source
    if run.documents:
        case.unknown_text = why_textless(run.documents)
    if run.altered or item.hidden_gold:
        case.altered = altered_parts(item, run)
    if run.evidence is not None:
        case.prompts, case.drafts = run.prompts, run.evidence.drafts
    if documents is None and experiment.retrieval_seen:
        case.unknown_documents = f"The documents are unknown: {why_unknown(run.documents_source)}"
    return case


def documents_of(run: Run, experiment: ExperimentResponse) -> list[dict[str, Any]] | None:
    """Return the run's documents as dicts, with the experiment's id field as their `id`."""
    if run.documents is None:
        return None
    id_field = experiment.id_field
    return [document.as_dict(id_field) for document in run.documents]


def context_of(run: Run, documents: list[dict[str, Any]] | None) -> dict[str, Any]:
    """Return a copy of the run's context, with the documents in it."""
    return dict(run.context) if documents is None else {"documents": documents, **run.context}


def matchable_field(
    item: DatasetItemResponse, run: Run, experiment: ExperimentResponse
) -> str | None:
    """Return the id field, or None if the run's documents can't be matched with gold ids."""
    usable = experiment.retrieval_seen and not _id_conflict(item, run, experiment)
    return experiment.id_field if usable else None


def _id_conflict(item: DatasetItemResponse, run: Run, experiment: ExperimentResponse) -> str | None:
    """Say why the run's documents can't be matched with the item's gold ids, if they can't."""
    conflict: str | None = run.context.get(DOC_ID_ERROR) or experiment.id_conflict
    if conflict or not experiment.contested_ids:
        return conflict
    return why_ambiguous(gold_grades(item), experiment.contested_ids)
