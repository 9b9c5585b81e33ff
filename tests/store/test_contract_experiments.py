"""Experiments and their runs, on every kind of store."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from datetime import timedelta

import pytest

from opengrade import OpengradeAPIError
from opengrade.models import MetricSpec, Score
from opengrade.models.base import now
from opengrade.models.documents import Document
from opengrade.models.evidence import RunEvidence
from opengrade.models.runs import Run, RunScores
from tests.store.records import add_experiment, dataset, full_run, item


@pytest.fixture
def id_(store, project):
    return add_experiment(store, project).id


def test_a_heartbeat_is_stamped_by_the_store(store, project):
    experiment = add_experiment(store, project)
    assert experiment.alive_at is None
    store.update_experiment(experiment.id, {"runs_done": 3})
    beaten = store.get_experiment(experiment.id)
    assert beaten.runs_done == 3
    assert beaten.alive_at >= experiment.created_at


def test_an_experiment_comes_back_whole_and_is_created_once(store, project):
    metrics = [MetricSpec(name="hit@3", kind="hit_at_k", config={"k": 3})]
    made = add_experiment(store, project, model_config={"k": 3}, metrics=metrics, means={"m": None})
    store.create_experiment(made.model_copy(update={"name": "other"}))
    assert store.list_experiments(project.id) == [made] == [store.get_experiment(made.id)]


def test_updates_merge_params_metrics_and_notes(store, project):
    made = add_experiment(store, project, model_config={"a": 1}, notes={"x": "1", "y": "2"})
    store.update_experiment(made.id, {"experiment_metrics": {"cost": 2}, "means": {"old": 1}})
    finished = now()
    changes = {
        "experiment_model_config": {"b": None},
        "experiment_metrics": {"p95": 7.5},
        "notes": {"x": None},
        "means": {"new": 0.5},
        "status": "completed",
        "finished_at": finished.isoformat(),
    }
    after = store.update_experiment(made.id, changes)
    assert after == store.get_experiment(made.id)
    assert after.experiment_model_config == {"a": 1, "b": None}
    assert after.experiment_metrics == {"cost": 2, "p95": 7.5}
    assert (after.notes, after.means, after.finished_at) == ({"y": "2"}, {"new": 0.5}, finished)
    assert store.update_experiment(made.id, changes).revision == after.revision + 1 == 3


@pytest.mark.parametrize("state", [{"status": "completed"}, {"app_config_id": "c"}])
def test_params_freeze(store, project, state):
    frozen = add_experiment(store, project, **state)
    with pytest.raises(OpengradeAPIError, match="409"):
        store.update_experiment(frozen.id, {"experiment_model_config": {"k": 1}})


@pytest.mark.parametrize("changes", [{"colour": 1}, {"id": "x"}, {"status": "odd"}, {"notes": 1}])
def test_a_bad_update_changes_nothing(store, id_, changes):
    before = store.get_experiment(id_)
    with pytest.raises(OpengradeAPIError, match=f"{next(iter(changes))}.*422"):
        store.update_experiment(id_, changes | {"name": "new"})
    assert store.get_experiment(id_) == before


def test_experiments_are_listed_newest_first_and_filtered(store, project):
    add_experiment(store, project, name="Köln 100%", version="abc123")
    add_experiment(store, project, name="old", created_at=now() - timedelta(days=1))
    add_experiment(store, project, name="b", model_config={"sweep": "grid", "model": "Gemma"})

    def names(**filters):
        return [each.name for each in store.list_experiments(project.id, **filters)]

    assert names() == ["b", "Köln 100%", "old"]
    assert names(offset=1, limit=1) == names(search="KÖLN") == ["Köln 100%"]
    assert names(search="%") == names(search="c12") == ["Köln 100%"]
    assert names(name="b") == names(sweep="grid") == names(search="gemma") == ["b"]
    assert names(search="_") == names(search="' OR 1=1 --") == names(name="köln") == []
    assert names(search="/") == names(search="\\") == []
    for bad in ({"limit": -1}, {"search": "x" * 100_000}):
        with pytest.raises(OpengradeAPIError, match="422"):
            names(**bad)


def test_a_run_comes_back_whole_with_its_stages_only_on_request(store, id_):
    run, bare = full_run(), Run("b", documents=[], error="ValueError: no")
    store.write_runs(id_, [run, bare])
    assert store.get_runs(id_, ["a"], stages=True) == [run]
    assert store.get_runs(id_, ["a"]) == [replace(run, stages=[])]
    assert store.get_runs(id_, ["b", "absent"]) == [bare]
    assert store.get_runs(id_, []) == []
    assert run.stages


@pytest.mark.parametrize("output", [None, 0, 0.0, False, "", [], {}], ids=repr)
def test_an_empty_value_does_not_come_back_as_a_default(store, id_, output):
    scores = {"zero": Score(0.0, "FAIL", ""), "none": Score(None), "one": Score(1.0, "PASS")}
    empty = {"error": "", "trace_id": "", "latency_ms": 0.0, "documents": [], "altered": []}
    run = Run("", 0, scores, output=output, ran=False, **empty)
    store.write_runs(id_, [run])
    store.write_scores(id_, [RunScores("", 0, scores)])
    assert repr(store.get_runs(id_)) == repr([run])  # to `==`, 0 is False


def test_each_field_of_a_run_is_kept_by_itself(store, id_):
    flags = {"is_empty": True, "is_converted": True, "ran": False}
    full = replace(full_run(), error="no", evidence=RunEvidence(), altered=["output"], **flags)
    runs = {f.name: replace(Run(f.name), **{f.name: getattr(full, f.name)}) for f in fields(Run)}
    assert [name for name, run in runs.items() if run == Run(name)] == []
    store.write_runs(id_, list(runs.values()))
    stored = {run.item_id: run for run in store.get_runs(id_, stages=True)}
    assert stored == {run.item_id: run for run in runs.values()}


def test_a_run_replaces_the_one_with_its_item_and_repeat(store, id_):
    store.write_runs(id_, [full_run(), Run("a", 0, output="kept")])
    store.write_runs(id_, [Run("a", 1, output="second"), Run("a", 1, output="third")])
    runs = store.get_runs(id_, stages=True)
    assert sorted((r.repeat, r.output, r.stages) for r in runs) == [
        (0, "kept", []),
        (1, "third", []),
    ]
    assert store.count_runs(id_) == 2


def test_threads_write_overlapping_batches_at_once(store, id_):
    def write(start):
        store.write_runs(id_, [Run(str(n), output=n) for n in range(start, start + 587)])
        store.update_experiment(id_, {"notes": {str(start): "done"}})

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(0, 1200, 100)))
    assert sorted(run.output for run in store.get_runs(id_)) == list(range(1687))
    assert len(store.get_experiment(id_).notes) == 12


def test_scores_and_metrics_merge_by_name(store, project):
    metrics = [MetricSpec(name=name, kind="custom") for name in ("judge", "hit@3")]
    id_, run = add_experiment(store, project, metrics=metrics).id, full_run()
    store.write_runs(id_, [run])
    scores = {"judge": Score(0.5, "PASS"), "new": Score(0.0, "FAIL")}
    added = [MetricSpec(name=name, kind="custom", code="2") for name in scores]
    store.write_scores(id_, [RunScores("a", 1, scores, "bad_answer")], added)
    merged = replace(run, scores=run.scores | scores, diagnosis="bad_answer", dropped_by=None)
    assert store.get_runs(id_, stages=True) == [merged]
    assert store.get_experiment(id_).metrics == [added[0], metrics[1], added[1]]


def test_scores_for_an_unknown_run_are_refused_together(store, id_):
    store.write_runs(id_, [Run("a")])
    with pytest.raises(OpengradeAPIError, match=r"'b'.*404"):
        store.write_scores(id_, [RunScores(name, 0, {"m": Score(1.0)}) for name in "ab"])
    assert store.get_runs(id_) == [Run("a")]


def test_a_sheet_lasts_until_runs_or_scores_change(store, id_):
    sheet = bytes(range(256))
    for write in (store.write_runs, store.write_scores):
        store.put_sheet(id_, sheet)
        revision = store.update_experiment(id_, {"name": "renamed"}).revision
        assert store.get_sheet(id_) == sheet
        write(id_, [Run("a")])
        store.put_sheet(id_, b"made before that write", revision)
        assert store.get_sheet(id_) is None
    store.put_sheet(id_, sheet, store.get_experiment(id_).revision)
    assert store.get_sheet(id_) == sheet


def test_a_label_goes_when_the_answer_that_it_judged_is_replaced(store, id_):
    store.write_runs(id_, [Run("a", error="Timeout"), Run("b", output="Yes")])
    for item_id in "ab":
        store.set_label(id_, item_id, 0)
    store.write_runs(id_, [Run("a", output="Yes"), Run("b", output="Yes")])
    assert store.get_labels(id_) == {"b": 0}


def test_labels_are_set_changed_and_taken_back(store, id_):
    for item_id, label in [("a", 1), ("b", 1), ("a", 0), ("b", None)]:
        store.set_label(id_, item_id, label)
    with pytest.raises(OpengradeAPIError, match="422"):
        store.set_label(id_, "a", 2)
    assert store.get_labels(id_) == {"a": 0}


@pytest.mark.parametrize(("odd", "kept"), [("a\0b", "a\0b"), ("a\ud800b", "a?b"), ("%s ?", "%s ?")])
def test_odd_characters_lose_nothing(store, odd, kept):
    project = store.ensure_project(odd)
    saved = store.save_dataset(dataset(project, name=odd), [item(odd, input={odd: odd}), item("a")])
    id_ = add_experiment(store, project, name=odd, dataset_id=saved.id).id
    document = Document(odd, odd, _original="the app's own object")
    store.write_runs(id_, [Run(odd, output=odd, documents=[document]), Run("a")])
    store.write_scores(id_, [RunScores(odd, 0, {odd: Score(1.0)})])
    store.set_label(id_, odd, 1)
    assert store.get_items(saved.id, [odd])[0].input == {kept: kept}
    [run] = store.get_runs(id_, [odd])
    assert (run.item_id, run.output, list(run.scores)) == (kept, kept, [kept])
    assert (run.documents[0].text, run.documents[0]._original) == (kept, None)
    assert (store.count_runs(id_), store.get_labels(id_)) == (2, {kept: 1})
    assert store.list_experiments(project.id, name=odd, search=odd)[0].name == kept


def test_values_that_json_lacks_get_stand_ins(store, id_):
    deep = []
    for _ in range(2000):
        deep = [deep]
    store.write_runs(id_, [Run("a", output={1: float("nan"), "big": 2**70}), Run("b", output=deep)])
    assert store.get_runs(id_, ["a"])[0].output == {"1": None, "big": str(2**70)}
    assert "nested too deeply" in str(store.get_runs(id_, ["b"])[0].output)


def test_a_number_that_no_column_holds_is_refused_not_retried(store, id_):
    with pytest.raises(OpengradeAPIError, match="422"):
        store.write_runs(id_, [Run("a", 2**63)])


def test_pages_of_runs_hold_each_run_once(store, project):
    id_ = add_experiment(store, project).id
    keys = {(name, repeat) for name in ("a", "B", "a\0", "长", "10", "9") for repeat in (0, 2, 10)}
    store.write_runs(id_, [Run(*key) for key in keys])
    seen = []
    while runs := store.get_run_page(id_, seen[-1] if seen else None, 4):
        seen += [(run.item_id, run.repeat) for run in runs]
    assert sorted(seen) == sorted(keys)
