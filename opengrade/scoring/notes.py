"""What the summary says of how an experiment's documents were seen and matched with the gold."""

from collections.abc import Iterable

from opengrade.metrics.ids import IdField
from opengrade.metrics.retrieval import goes_by_quotes, lacks_gold
from opengrade.models.answers import answer_text
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.runs import Run

_NO_RETRIEVAL = (
    "No retrieval was seen, so retrieval metrics have no score. Retrieve through a LangChain or "
    "LlamaIndex retriever, or call opengrade.set_retrieval_documents(documents) in the task."
)
_GUESSES = {
    "unverified": "the answer prompt held none of the retrieved texts, so the last list was scored",
    "inferred": "they were inferred from a model's bare verdict or the app's fixed reply",
    "last_list": "no answer prompt was seen, so the last list was scored",
}


def retrieval_notes(
    experiment: ExperimentResponse,
    items: Iterable[DatasetItemResponse],
    runs: Iterable[tuple[DatasetItemResponse, Run]],
    ids: IdField,
) -> dict[str, str | None]:
    """By topic. None takes back a note of an earlier attempt."""
    unseen = (
        experiment.retrieval_seen is False
        and any(spec.aspect == "retrieval" for spec in experiment.metrics)
        and not all(map(lacks_gold, items))
    )
    runs = list(runs)
    by_ids = any(_goes_by_ids(item, run, experiment.id_field) for item, run in runs)
    return {
        "documents": _NO_RETRIEVAL if unseen else None,
        "guessed documents": _guesses([run for _, run in runs]),
        "id_field": ids.describe() if by_ids else None,
    }


def _guesses(runs: list[Run]) -> str | None:
    guessed = [run for run in runs if _is_guess(run)]
    if not guessed:
        return None
    sizes = {
        why: len({run.item_id for run in guessed if run.documents_source == source})
        for source, why in _GUESSES.items()
    }
    total = len({run.item_id for run in runs})
    causes = "; ".join(f"on {size:,}, {why}" for why, size in sizes.items() if size)
    return (
        f"The documents are a guess on {len({run.item_id for run in guessed}):,} of {total:,} "
        f"items: {causes}. To be sure, call opengrade.set_retrieval_documents(documents)."
    )


def _is_guess(run: Run) -> bool:
    """A bare search has no answer, and its last list is its result."""
    if run.documents_source == "last_list":
        return bool(run.documents) and answer_text(run.output) is not None
    return run.documents_source in _GUESSES and run.error is None


def _goes_by_ids(item: DatasetItemResponse, run: Run, id_field: str) -> bool:
    if not run.documents or not gold_grades(item):
        return False
    return not goes_by_quotes(item, ((d.id_at(id_field), d.text) for d in run.documents))
