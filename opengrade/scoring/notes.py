"""What the summary says of how an experiment's documents were seen and matched with the gold."""

from collections.abc import Collection, Iterable

from opengrade.corpus import Corpus
from opengrade.evidence.unexplained import holds_unexplained_passages
from opengrade.metrics.ids import IdField
from opengrade.metrics.retrieval import goes_by_quotes, lacks_gold
from opengrade.models.evidence import FOLLOW_THREADS, MISSED_CALL, RunEvidence, why_unknown
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse, gold_grades, gold_quotes
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.runs import Run
from opengrade.scoring.cases import RunToScore

_SAMPLED_ITEMS = 50
_FROM_PROMPTS = ("hit@all", "recall@all")
_NO_RETRIEVAL = (
    "No retrieval was seen, nor any model call, so retrieval metrics have no score. Call "
    "opengrade.set_retrieval_documents(documents) in the task."
)
_NO_SEARCH = (
    "No retrieval was seen, only prompts, so ranks and ids have no score. Pass the documents that "
    'the app searches: evaluate(..., corpus="docs/").'
)
_QUOTES_DO = ' Quotes as gold score without them: metrics=["recall@all"].'
_NOT_THIS_CORPUS = (
    "No answer prompt holds text of the corpus, so ranks and ids have no score. Pass the texts "
    "as the app shows them to its model: evaluate(..., corpus={id: text, ...})."
)
_UNEXPLAINED = (
    "Answer prompts hold long passages that no search or corpus explains. To count them as "
    'documents, pass all that the app searches: evaluate(..., corpus="docs/").'
)
_NOT_IN_PROMPT = (
    "the answer prompt held none of the retrieved texts, so no documents count. If your code "
    "rewords them, call opengrade.set_retrieval_documents(documents) with those that it uses."
)
_MISSED = (
    "A model was called outside any item, so the items that were running have no token or cost "
    f"totals. {FOLLOW_THREADS}"
)
_NO_ANSWER_CALL = "the step that answers did not run, so no documents count."
_PROMPT_NOT_SEEN = (
    "The answer prompt was not seen, so the last list of documents was scored. These scores "
    "don't pair with a baseline whose prompts were seen. To say which documents the answer used, "
    "call opengrade.set_retrieval_documents(documents)."
)
_ONLY_LISTED = (
    "The answer prompt was not seen, so the sources that the service lists were scored. If it "
    "lists only those that it cites, the scores are of that part, and not of its search. Have it "
    "send its spans, or name the whole list: http(..., documents='path'). These scores don't pair "
    "with a baseline whose prompts were seen."
)


def retrieval_notes(
    experiment: ExperimentResponse,
    items: Iterable[DatasetItemResponse],
    runs: Collection[RunToScore],
    ids: IdField,
    corpus: Corpus | None,
) -> dict[str, str | None]:
    """The summary's sentences, by topic. None takes back a note of an earlier attempt."""
    all_runs = [one.run for one in runs]
    by_ids = any(_goes_by_ids(one.item, one.run, experiment.id_field) for one in runs)
    return {
        "documents": _why_unseen(experiment, items, runs, corpus),
        "corpus": " ".join(corpus.notes if corpus else ()) or None,
        "unexplained passages": _UNEXPLAINED if _has_unexplained(runs) else None,
        "unseen prompts": _unseen_prompts(all_runs),
        "missed calls": _MISSED if any(MISSED_CALL in run.context for run in all_runs) else None,
        "unclear documents": _caveats(all_runs) if experiment.retrieval_seen else None,
        "id_field": ids.describe(quote_metadata=CONTENT_NOTE not in experiment.notes)
        if by_ids
        else None,
    }


def _why_unseen(
    experiment: ExperimentResponse,
    items: Iterable[DatasetItemResponse],
    runs: Collection[RunToScore],
    corpus: Corpus | None,
) -> str | None:
    """Say what to pass, if retrieval metrics lack a score because no search was seen."""
    kinds = {spec.kind for spec in experiment.metrics if spec.aspect == "retrieval"}
    if experiment.retrieval_seen is not False or not kinds:
        return None
    if not (with_gold := [item for item in items if not lacks_gold(item)]):
        return None
    if not any(one.run.evidence and one.run.evidence.calls for one in runs):
        return _NO_RETRIEVAL
    if corpus is not None:
        return _NOT_THIS_CORPUS
    has_quotes = all(map(gold_quotes, with_gold))
    if has_quotes and kinds <= {*_FROM_PROMPTS, "evidence_share"}:
        return None
    return _NO_SEARCH + (_QUOTES_DO if has_quotes and kinds.isdisjoint(_FROM_PROMPTS) else "")


def _has_unexplained(runs: Collection[RunToScore]) -> bool:
    """Look at a sample of the items, one run of each, whose documents a prompt showed."""
    read = {one.item.id: one for one in runs if one.run.documents_source == "prompt"}
    sample = [read[id_] for id_ in sorted(read)[:_SAMPLED_ITEMS]]
    return holds_unexplained_passages([(one.item.input, one.run) for one in sample])


def _caveats(runs: list[Run]) -> str | None:
    """Count the items whose documents are unknown, or empty although a search may have worked."""
    items: dict[str, set[str]] = {}
    for run in runs:
        if run.error is None and (caveat := _caveat(run)):
            items.setdefault(caveat, set()).add(run.item_id)
    total = len({run.item_id for run in runs}) if items else 0
    sentences = (f"On {len(ids):,} of {total:,} items, {why}" for why, ids in sorted(items.items()))
    return " ".join(sentences) or None


def _caveat(run: Run) -> str | None:
    if run.documents is None:
        return f"the documents are unknown: {why_unknown(run.documents_source)}"
    if run.documents_source == "no_answer_call":
        return _NO_ANSWER_CALL
    return _NOT_IN_PROMPT if run.evidence is not None and _lost_all(run, run.evidence) else None


def _lost_all(run: Run, evidence: RunEvidence) -> bool:
    return evidence.had_documents and not run.documents and run.documents_source == "prompt"


def _unseen_prompts(runs: list[Run]) -> str | None:
    """Say what was scored in place of the answer prompts, if any was not seen."""
    if not (unseen := list(filter(_answered_unseen, runs))):
        return None
    is_listed = all(run.evidence and run.evidence.only_returned for run in unseen)
    return _ONLY_LISTED if is_listed else _PROMPT_NOT_SEEN


def _answered_unseen(run: Run) -> bool:
    """Whether a task was scored with no prompt. A retriever that only searches needs no caveat."""
    if run.documents_source == "last_list":
        return run.evidence is not None
    return run.documents_source == "returned" and run.output is not None


def _goes_by_ids(item: DatasetItemResponse, run: Run, id_field: str) -> bool:
    if not run.documents or not gold_grades(item):
        return False
    return not goes_by_quotes(item, ((d.id_at(id_field), d.text) for d in run.documents))
