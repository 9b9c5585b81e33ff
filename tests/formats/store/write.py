"""Freeze a small store in today's format: `python -m tests.formats.store.write`.

Run it once for each new format, and never again for one that was released.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import orjson

import opengrade
from opengrade.models import AppConfigResponse, MetricsSetEntry, MetricsSetResponse
from opengrade.models.base import new_id, now
from opengrade.models.plain import plain
from opengrade.store import open_store
from opengrade.store.sql.schema import REVISION
from tests.formats.store import ferries
from tests.store.records import add_experiment, full_run

FOLDER = Path(__file__).parent
ROWS = [
    {
        "id": "rhine",
        "input": "Wo liegt Köln?",
        "expected_doc_ids": ["a"],
        "expected_output": "Rhein",
    },
    {
        "id": "yangtze",
        "input": "长江在哪里？",
        "expected_doc_ids": ["b"],
        "expected_output": "中国",
    },
    {"id": "nile", "input": "The Nile?", "expected_doc_ids": ["z"], "expected_output": "Egypt"},
    {"id": "crash", "input": "?", "expected_doc_ids": ["a"], "expected_output": "none"},
]


def answer(item):
    if item.id == "crash":
        raise ValueError("no such river")
    opengrade.set_retrieval_documents([{"id": "a", "text": "Rhein"}, {"id": "b", "text": "中国"}])
    return "Am Rhein"


def fill(uri):
    store = open_store(uri, home=FOLDER)
    with opengrade.Opengrade(tracking_uri=uri) as og:
        metrics = ["hit@2", "mrr@2", "contains"]
        result = og.evaluate(dataset=ROWS, task=answer, metrics=metrics, name="rivers", git=False)
        with og.span("request", input="Hello"):
            og.log_score("helpful", 0.5)
        ferries.evaluate_chats(og)
        ferries.add_sweep(og)
        ferries.add_production(og)
    [project] = store.list_projects()
    store.set_alias(project.id, "production", result.id, "first release")
    store.set_label(result.id, "rhine", 1)
    store.write_runs(add_experiment(store, project, name="unfinished").id, [full_run()])
    named = {"id": new_id(), "project_id": project.id, "name": "core"}
    store.save_metrics_set(MetricsSetResponse(**named, entries=[MetricsSetEntry(kind="mrr")]))
    store.save_app_config(AppConfigResponse(**named, content_hash="h", model="m", created_at=now()))
    store.set_app_config_alias(project.id, "live", named["id"])
    store.create_key("ann", may_delete=True)
    return store


def contents(store):
    """All that the store holds, as plain JSON."""
    [project] = store.list_projects()
    lists = ("datasets", "experiments", "aliases", "metrics_sets", "app_configs", "traces")
    found = {name: getattr(store, f"list_{name}")(project.id) for name in lists}
    experiment_ids = [experiment.id for experiment in found["experiments"]]
    runs = (store.get_runs(id_, stages=True) for id_ in experiment_ids)
    found |= {
        "project": project,
        "monitor": store.get_state(project.id, "monitor"),
        "alerts": store.list_alerts(project.id),
        "keys": store.list_keys(),
        "app_config_aliases": store.list_app_config_aliases(project.id),
        "items": [store.get_items(dataset.id) for dataset in found["datasets"]],
        "runs": [sorted(group, key=lambda run: run.item_id) for group in runs],
        "labels": list(map(store.get_labels, experiment_ids)),
        "bindings": list(map(store.list_bindings, experiment_ids)),
        "spans": store.get_traces([trace.id for trace in found["traces"]]),
    }
    return plain(found)


if __name__ == "__main__":
    path = FOLDER / f"{REVISION}.db"
    path.unlink(missing_ok=True)
    with closing(fill(f"sqlite:///{path}")) as store:
        path.with_suffix(".json").write_bytes(orjson.dumps(contents(store)) + b"\n")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")
