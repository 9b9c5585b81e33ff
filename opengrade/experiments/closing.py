"""Finishing an experiment's scores, with what can only be told once its runs are all in."""

from collections.abc import Sequence

from opengrade.analysis.diagnosis import find_sightings
from opengrade.experiments.ledger import Ledger
from opengrade.experiments.live_run import LiveRun
from opengrade.models.documents import Stage
from opengrade.models.items import gold_grades
from opengrade.models.runs import Run
from opengrade.models.scores import ERROR, Score
from opengrade.scoring.bound import await_bound_traces, read_bound_traces
from opengrade.scoring.cases import is_retrieval_only
from opengrade.scoring.defaults import RECALL_AT_ALL, uncut_recall
from opengrade.scoring.served import await_service
from opengrade.scoring.settling import were_prompts_seen

_NEVER_RAN = "NotRun: the experiment finished without running this item"
_NOT_RESCORED = Score(None, ERROR, "Run again since this metric was added. Re-score it.")


def complete(ledger: Ledger) -> None:
    """Count the items that never ran as failures, and finish all scoring."""
    if ledger.has_replaced_runs:
        ledger.forget_replaced_runs()
    ran = {item_id for item_id, _ in ledger.runs}
    for item_id in ledger.items.keys() - ran:
        run = Run(item_id, error=_NEVER_RAN, ran=False)
        ledger.accept(LiveRun(ledger.items[item_id], run, experiment_id=ledger.experiment.id))
    settle(ledger)


def settle(ledger: Ledger, *, uncut: bool = False) -> None:
    """Finish scoring the runs so far. More may follow. `uncut` asks for `recall@all`."""
    ledger.scoring.background.drain()
    _take_in_bound_traces(ledger)
    _settle_documents(ledger)
    _settle_contested_ids(ledger)
    _add_uncut_recall(ledger, uncut)
    scored = ledger.scoring.finish(ledger.runs.values())
    specs = {spec.name: spec for spec in (*scored, *ledger.added_later)}
    ledger.experiment.metrics = list(specs.values())
    for live in ledger.runs.values() if ledger.added_later else ():
        if unscored := specs.keys() - live.run.scores.keys():
            ledger.scoring.add_scores(live, dict.fromkeys(unscored, _NOT_RESCORED))


def _add_uncut_recall(ledger: Ledger, is_asked_for: bool) -> None:
    """Score every run with `recall@all` too, where the default cutoff hid documents."""
    if RECALL_AT_ALL in ledger.scoring.names.specs:
        return
    had_it = any(spec.name == RECALL_AT_ALL for spec in ledger.added_later)
    # A sweep that stores no text could not add it to its earlier configurations.
    is_last_chance = ledger.plan.is_shared and not ledger.runtime.settings.capture_content
    runs, always = ledger.runs.values(), is_asked_for or had_it or is_last_chance
    if scorer := uncut_recall(ledger.plan.metrics, runs, always=always):
        ledger.scoring.add_scorer(scorer, runs)


def _take_in_bound_traces(ledger: Ledger) -> None:
    """Give runs the steps of the traces that were bound to them, and score those again."""
    store, id_ = ledger.runtime.store, ledger.experiment.id
    runs = [live.run for live in ledger.runs.values() if live.has_content]
    # Only a loop of the user's own is told the experiment's id, which a binding needs.
    lacks_documents = ledger.experiment.retrieval_seen is False and any(
        live.view is not None and gold_grades(live.item) for live in ledger.runs.values()
    )
    reads_documents = any(scorer.reads_documents for scorer in ledger.scoring.scorers)
    await_service(store, runs, needs_documents=reads_documents)
    if not await_bound_traces(store, id_, runs, lacks_documents=lacks_documents):
        return
    ledger.writer.flush()
    for run, final_step in read_bound_traces(store, id_, runs, ledger.doc_id):
        live = ledger.runs[run.item_id, run.repeat]
        with ledger.lock:
            live.run, live.final_step = run, final_step
            ledger.settling.take_in(live.item, run)
            ledger.learn_from(run)
            run.sightings = find_sightings(live.item, run.stages, final_step, ledger.ids)
            ledger.scoring.score_again(live, every_instant=True)
            ledger.writer.add(live)


def _settle_documents(ledger: Ledger) -> None:
    """Give each run the documents that the other runs show, and score it again."""
    if changed := {(r.item_id, r.repeat): r for r in ledger.settling.changes(ledger.runs.values())}:
        ledger.writer.flush()
        item_ids = list({item_id for item_id, _ in changed})
        for stored in ledger.runtime.store.get_runs(ledger.experiment.id, item_ids, stages=True):
            if settled := changed.get((stored.item_id, stored.repeat)):
                _replace_documents(ledger, settled, stored.stages)
    experiment, final = ledger.experiment, [live.run for live in ledger.runs.values()]
    experiment.prompts_seen = were_prompts_seen(final, is_retrieval_only(experiment))


def _settle_contested_ids(ledger: Ledger) -> None:
    """Score again the items whose gold names several of the sources that the runs showed."""
    before, contested = ledger.experiment.contested_ids, ledger.ids.contested
    if contested == before:
        return
    ledger.experiment.contested_ids = contested
    ledger.writer.update({"contested_ids": contested})
    changed = before.keys() | contested.keys()
    for live in ledger.runs.values():
        if not changed.isdisjoint(gold_grades(live.item)):
            ledger.scoring.score_again(live)


def _replace_documents(ledger: Ledger, settled: Run, stages: Sequence[Stage]) -> None:
    live = ledger.runs[settled.item_id, settled.repeat]
    settled.stages = stages
    if live.run.documents_source == "last_list" and live.run.documents:
        last = Stage(live.final_step or "search", "CHAIN", live.run.documents)
        settled.stages = [*stages, last]
        settled.sightings = find_sightings(live.item, settled.stages, None, ledger.ids)
    with ledger.lock:
        live.run = settled
        ledger.learn_from(settled)
        ledger.scoring.score_again(live)
        ledger.writer.add(live)
