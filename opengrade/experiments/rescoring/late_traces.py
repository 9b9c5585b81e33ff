"""Taking in the bound traces that reached the store after their experiment had ended."""

from opengrade.analysis.diagnosis import find_sightings
from opengrade.metrics.ids import IdField
from opengrade.metrics.paths import GoldIds
from opengrade.models.documents import OWN_ID
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import gold_grades
from opengrade.models.privacy import CONTENT_NOTE, hide_run
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, Score
from opengrade.results.stored import Records, load_records
from opengrade.scoring.bound import read_bound_traces
from opengrade.scoring.cases import DOC_ID_ERROR, is_retrieval_only
from opengrade.scoring.settling import saw_retrieval, were_prompts_seen
from opengrade.store.protocol import Store

_OUTDATED = Score(None, ERROR, "A bound trace changed the documents since. Re-score this metric.")
_NO_FUNCTION = (
    "This item's trace came after the experiment had ended, too late for doc_id=. Call og.flush() "
    "in the service, or name a metadata key as doc_id=."
)
_READ_DOCUMENTS = ("context_overlap", "groundedness", "citation_accuracy")
"""The kinds of answer metric that a run's documents decide."""


def load_records_with_late_traces(store: Store, experiment: ExperimentResponse) -> Records:
    """Load an experiment, having first stored what its late traces add to its runs."""
    records = load_records(store, experiment)
    late = list(read_bound_traces(store, experiment.id, records.runs))
    if not late:
        return records
    runs = {(run.item_id, run.repeat): run for run in records.runs}
    for run, _ in late:
        if run.documents != runs[run.item_id, run.repeat].documents:
            _withdraw_scores(run, experiment)
            if experiment.started_with.get("doc_id") == OWN_ID:
                run.context[DOC_ID_ERROR] = _NO_FUNCTION
        runs[run.item_id, run.repeat] = run
    ids = _id_field(records, list(runs.values()))
    items = {item.id: item for item in records.items}
    for run, final_step in late:
        run.sightings = find_sightings(items[run.item_id], run.stages, final_step, ids)
    is_private = CONTENT_NOTE in experiment.notes
    fields = ids.matching | {ids.name}
    is_gold = GoldIds({id_ for item in records.items for id_ in gold_grades(item)}).meant_by
    stored = [hide_run(run, fields, is_gold) if is_private else run for run, _ in late]
    store.write_runs(experiment.id, stored)
    if any(map(saw_retrieval, runs.values())):
        facts = {
            "id_field": ids.name,
            "id_conflict": ids.conflict,
            "contested_ids": ids.contested,
            "retrieval_seen": True,
            "prompts_seen": were_prompts_seen(list(runs.values()), is_retrieval_only(experiment)),
            "notes": {"documents": None},
        }
        store.update_experiment(experiment.id, facts)
    return load_records(store, store.get_experiment(experiment.id))


def _withdraw_scores(run: Run, experiment: ExperimentResponse) -> None:
    """Replace the scores that were made from the run's earlier documents."""
    specs = experiment.metrics
    names = [s.name for s in specs if s.aspect == "retrieval" or s.kind in _READ_DOCUMENTS]
    run.scores = run.scores | dict.fromkeys(names, _OUTDATED)


def _id_field(records: Records, runs: list[Run]) -> IdField:
    """Match documents with the gold again, keeping a field that was chosen before."""
    chosen = records.experiment.id_field
    gold = {id_ for item in records.items for id_ in gold_grades(item)}
    ids = IdField(gold, None if chosen == OWN_ID else chosen)
    for run in runs:
        ids.watch(run.documents or ())
        for stage in run.stages:
            ids.watch(stage.documents)
    return ids
