"""Projects, datasets, aliases, metrics sets and app configs, on every kind of store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from opengrade import OpengradeAPIError
from opengrade.models import AppConfigResponse, MetricsSetEntry, MetricsSetResponse
from opengrade.models.base import new_id, now
from tests.store.records import add_experiment, dataset, item


def ids(records):
    return [record.id for record in records]


def test_a_store_reports_its_health(store):
    assert store.health() == {"status": "ok"}


def test_a_project_is_created_once_however_many_ask_at_a_time(store):
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(store.ensure_project, ["Help Desk"] * 8))
    assert [p for p in store.list_projects() if p.name == "Help Desk"] * 8 == made
    assert made[0].slug == "help-desk"
    assert store.ensure_project("help desk!").slug == "help-desk-2"
    with pytest.raises(OpengradeAPIError, match=r"slug.*409"):
        store.ensure_project("Another", slug="help-desk")


@pytest.mark.parametrize(
    "method",
    [
        *("get_dataset", "list_datasets", "get_items", "get_experiment", "list_experiments"),
        *("get_runs", "count_runs", "get_sheet", "get_labels", "list_aliases", "list_traces"),
        *("list_metrics_sets", "list_app_configs", "list_app_config_aliases"),
    ],
)
def test_an_unknown_id_is_404(store, method):
    with pytest.raises(OpengradeAPIError, match=r"no .* with the id 'nothing'") as raised:
        getattr(store, method)("nothing")
    assert raised.value.status == 404


def test_equal_content_is_one_version_and_other_content_the_next(store, project):
    first = store.save_dataset(dataset(project, content_hash="1"), [item("a")])
    assert store.save_dataset(dataset(project, content_hash="1"), [item("a")]) == first
    second = store.save_dataset(dataset(project), [item("a"), item("b")])
    seventh = store.save_dataset(dataset(project, version=7), [])
    other = store.save_dataset(dataset(project, name="other", content_hash="1"), [item("a")])
    assert [(d.version, d.n_items) for d in (first, second, seventh)] == [(1, 1), (2, 2), (7, 0)]
    assert store.list_datasets(project.id) == [other, seventh, second, first]
    assert store.list_datasets(project.id, "other") == [store.get_dataset(other.id)]


def test_datasets_without_a_hash_are_the_same_only_by_id(store, project):
    draft = dataset(project, content_hash="")
    assert store.save_dataset(draft, [item("a")]) == store.save_dataset(draft, [item("a")])
    assert store.save_dataset(dataset(project, content_hash=""), [item("b")]).version == 2


def test_items_come_back_whole_and_in_order(store, project):
    items = [item(str(n), metadata={"n": [n]}, dataset_id="ignored") for n in range(6000, 0, -1)]
    id_ = store.save_dataset(dataset(project), items).id
    assert store.get_items(id_) == [each.model_copy(update={"dataset_id": id_}) for each in items]
    assert ids(store.get_items(id_, offset=5998, limit=5)) == ["2", "1"]
    assert ids(store.get_items(id_, ["3", "absent", "70", "3"])) == ["70", "3"]
    assert ids(store.get_items(id_, ["1", "2", "3"], offset=1, limit=1)) == ["2"]
    assert ids(store.get_items(id_, sorted(ids(items)))) == ids(items)
    assert store.get_items(id_, []) == store.get_items(id_, limit=0) == []


def test_a_dataset_with_a_repeated_id_leaves_nothing_behind(store, project):
    with pytest.raises(OpengradeAPIError, match=r"'a'.*409"):
        store.save_dataset(dataset(project), [item("a"), item("b"), item("a", input="other")])
    assert store.list_datasets(project.id) == []


def test_an_unused_dataset_grows_in_place(store, project):
    before = store.save_dataset(dataset(project), [item("a")])
    after = store.append_items(before.id, [item("a"), item("b"), item("b")])
    assert (after.id, after.n_items) == (before.id, 2)
    assert after.content_hash != before.content_hash
    assert store.append_items(before.id, [item("b")]) == after
    with pytest.raises(OpengradeAPIError, match="409"):
        store.append_items(before.id, [item("c"), item("b", input="other")])
    assert ids(store.get_items(before.id)) == ["a", "b"]


def test_added_items_can_be_changed_and_follow_a_new_version(store, project):
    first = store.save_dataset(dataset(project), [item("a")])
    store.append_items(first.id, [item("b"), item("c")])
    store.replace_item(first.id, "b", item("b", input="corrected"))
    without_c = store.replace_item(first.id, "c", None)
    assert store.replace_item(first.id, "c", None) == without_c
    with pytest.raises(OpengradeAPIError, match="404"):
        store.replace_item(first.id, "c", item("c"))
    edited = store.save_dataset(dataset(project, content_hash="edited"), [item("z")])
    latest = store.get_items(store.list_datasets(project.id)[0].id)
    assert (ids(store.get_items(edited.id)), ids(latest)) == (["z"], ["z", "b"])
    assert latest[1].input == "corrected"


def test_a_used_dataset_stays_as_it_was_and_its_next_version_grows(store, project):
    used = add_experiment(store, project).dataset_id
    assert store.append_items(used, [item("a")]).id == used
    second = store.append_items(used, [item("c")])
    assert store.append_items(used, [item("c")]) == second
    assert store.append_items(used, [item("d")]).id == second.id
    assert second.version == 2
    assert ids(store.get_items(used)) == ["a", "b"]
    assert ids(store.get_items(second.id)) == ["a", "b", "c", "d"]


def test_an_alias_keeps_its_history_and_a_retry_adds_nothing(store, project):
    old, new = (add_experiment(store, project, status="completed") for _ in range(2))
    first = store.set_alias(project.id, "production", old.id)
    second = store.set_alias(project.id, "production", new.id, note="faster")
    assert store.set_alias(project.id, "production", new.id, note="faster") == second
    assert store.alias_history(project.id, "production") == [second, first]
    assert store.list_aliases(project.id) == [second]
    assert store.alias_history(project.id, "staging") == []


def test_an_alias_points_only_to_a_completed_experiment_of_its_project(store, project):
    with pytest.raises(OpengradeAPIError, match=r"running.*409"):
        store.set_alias(project.id, "production", add_experiment(store, project).id)
    foreign = add_experiment(store, store.ensure_project(new_id()), status="completed")
    with pytest.raises(OpengradeAPIError, match="404"):
        store.set_alias(project.id, "production", foreign.id)


def test_metrics_sets_are_versioned_and_one_is_the_default(store, project):
    def save(name, kind, default=False):
        fields = {"name": name, "is_project_default": default, "project_id": project.id}
        entries = [MetricsSetEntry(kind=kind, config={"k": 3})]
        return store.save_metrics_set(MetricsSetResponse(id=new_id(), entries=entries, **fields))

    first = save("core", "mrr", default=True)
    assert save("core", "mrr") == first
    assert save("core", "ndcg").version == 2
    assert save("other", "mrr", default=True).is_project_default
    assert [s.is_project_default for s in store.list_metrics_sets(project.id)] == [1, 0, 0]


def test_app_configs_are_versioned_and_an_alias_moves(store, project):
    fields = {"project_id": project.id, "name": "bot", "content_hash": "h", "created_at": now()}
    first, second = (
        store.save_app_config(AppConfigResponse(id=new_id(), prompt={"n": n}, **fields))
        for n in range(2)
    )
    assert store.save_app_config(first) == first
    assert store.list_app_configs(project.id) == [second, first]
    assert (first.version, second.version) == (1, 2)
    store.set_app_config_alias(project.id, "live", first.id)
    moved = store.set_app_config_alias(project.id, "live", second.id)
    assert store.list_app_config_aliases(project.id) == [moved]
    with pytest.raises(OpengradeAPIError, match="404"):
        store.set_app_config_alias(project.id, "live", "nothing")
