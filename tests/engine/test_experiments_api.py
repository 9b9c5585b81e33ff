import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import opengrade
from opengrade import Client, Experiment, Opengrade, OpengradeAPIError
from tests.engine.apps import answer, right_on, rows

EXACT = ["exact_match"]
SHARED = (
    "evaluate aevaluate evaluate_retrieval aevaluate_retrieval sweep asweep start_experiment "
    "evaluate_experiment get_experiment compare calibrate log_params log_metrics flush traces trace"
)


@pytest.mark.parametrize("name", SHARED.split())
def test_a_method_has_the_signature_of_its_function(og, name):
    assert inspect.signature(getattr(og, name)) == inspect.signature(getattr(opengrade, name))


def test_every_public_name_can_be_imported():
    assert [name for name in opengrade.__all__ if getattr(opengrade, name) is None] == []


def test_a_type_checker_sees_the_methods_parameters(tmp_path):
    (tmp_path / "use.py").write_text(
        "import opengrade\n"
        "og = opengrade.Opengrade()\n"
        "reveal_type(og.evaluate(dataset='a.csv', task=print).id)\n"
        "og.evaluate(dataset='a.csv', task=print, repeats='3')\n"
        "opengrade.sweep(dataset='a.csv', grids={})\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    checkout = Path(__file__).parents[2]  # where mypy keeps its cache
    lines = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    assert 'Revealed type is "str"' in lines.replace("builtins.", "")
    assert 'Argument "repeats"' in lines
    assert 'Unexpected keyword argument "grids"' in lines


def test_instances_keep_apart_and_functions_use_the_active_one():
    first, second = Opengrade("first"), Opengrade("second")
    with first.activate():
        opengrade.evaluate(dataset=rows(1), task=answer, name="a")
        with second.activate():
            assert opengrade.current() is second
        seen = second.evaluate(dataset=rows(1), task=lambda item: opengrade.current(), name="b")
        assert opengrade.current() is first
    opengrade.evaluate(dataset=rows(1), task=answer, name="c")
    opengrade.evaluate(dataset=rows(1), task=answer, name="d", og=first)
    first.evaluate(dataset=rows(1), task=answer, name="e", project="second")
    assert seen.items[0].output is second
    names = [[e.name for e in og.client.experiments.list()] for og in (first, second, Opengrade())]
    assert names == [["d", "a"], ["e", "b"], ["c"]]


def test_arguments_win_over_variables(monkeypatch):
    monkeypatch.setenv("OPENGRADE_PROJECT", "from-env")
    monkeypatch.setenv("OPENGRADE_CAPTURE_CONTENT", "0")
    assert Opengrade().get_project().name == "from-env"
    assert Opengrade().settings.capture_content is False
    assert Opengrade("default").get_project().name == "default"


def test_a_client_decides_where_the_experiment_goes(og, tmp_path):
    with Client(f"sqlite:///{tmp_path}/other.db") as client:
        result = og.evaluate(dataset=rows(1), task=answer, client=client)
        assert [found.id for found in client.experiments.list()] == [result.id]
    assert og.client.experiments.list() == []


def test_a_new_process_reads_the_experiment_back(og):
    og.evaluate(dataset=rows(4), task=right_on({0}), metrics=EXACT, name="x")
    code = "import opengrade; r = opengrade.get_experiment('x'); print(r.metrics, len(r.items))"
    assert (
        subprocess.check_output([sys.executable, "-c", code]).strip() == b"{'exact_match': 0.25} 4"
    )


def test_the_manual_loop_finishes_on_a_clean_exit(og):
    dataset = rows(3, expected_doc_ids=["a"])
    with og.start_experiment("m", dataset=dataset, metrics=[*EXACT, "hit@1", "latency"]) as exp:
        first, second, _ = exp.items()
        with exp.run(first) as run:
            run.log("wrong")
        with exp.run(first.id) as run:
            run.log(answer(first), documents=[{"id": "a"}], context={"latency_ms": 9000})
            opengrade.set_output("captured")
            opengrade.set_retrieval_documents([{"id": "b"}])
        with exp.run(second):
            opengrade.set_output(answer(second))
        assert [each.output for each in exp.runs()] == ["answer 0", "answer 1"]
        with pytest.raises(RuntimeError, match="has ended"):
            run.log("late")
    assert exp.result.metrics == {"exact_match": 2 / 3, "hit@1": 1 / 2, "latency": 1 / 3}
    assert exp.result.experiment_metrics["opengrade.error_rate"] == 1 / 3
    assert exp.finish() is exp.result
    assert exp.result.items[0] is run
    assert run.url.startswith(exp.url)
    assert run.trace_id in run.trace_url
    assert og.get_experiment("m").metrics == exp.result.metrics


def test_an_exception_skips_finishing_and_keeps_the_runs(og):
    def loop():
        with og.start_experiment("m", dataset=rows(2)) as exp:
            for item in exp.items():
                with exp.run(item) as run:
                    run.log(1 / (item.id == "q0"))

    with pytest.raises(ZeroDivisionError):
        loop()
    stored = og.get_experiment("m")
    assert stored.status == "failed"
    assert [run.error is None for run in stored.items] == [True, False]


def test_the_manual_loop_refuses_misuse(og):
    exp = og.start_experiment(dataset=rows(1), repeats=2)
    with pytest.raises(RuntimeError, match="No item was run"):
        exp.finish()
    with pytest.raises(ValueError, match="not in this experiment"), exp.run("other"):
        pass
    with pytest.raises(ValueError, match="repeats is 2"), exp.run("q0", repeat=2):
        pass
    exp.run_task(answer)
    assert [run.repeat for run in exp.finish().items] == [0, 1]
    with pytest.raises(RuntimeError, match="is finished"):
        exp.run_task(answer)


def test_an_experiment_can_be_put_together_from_the_client(og):
    client = og.client
    dataset = client.datasets.create_with_items(name="d", items=rows(2))
    exact = client.metrics_sets.create(name="exact", entries=[{"kind": "exact_match"}])
    exp = Experiment(
        client=client,
        experiment=client.experiments.create(name="x", dataset_id=dataset.id),
        items=dataset.items,
        metrics_set_id=exact.id,
        score_on_server=True,
        local_metrics=[],
        baseline_id=None,
    )
    exp.run_task(right_on({1}))
    assert exp.finish().metrics == {"exact_match": 0.5}


def test_params_can_be_logged_until_scoring_and_metrics_at_any_time(og):
    with og.start_experiment(dataset=rows(1), params={"a": 1}) as exp:
        assert opengrade.log_params(b=2, api_key="k") == {"a": 1, "b": 2, "api_key": "[hidden]"}
        opengrade.log_metrics({"cost_usd": 1})
        assert exp.log_metrics({"cost_usd": 2, "n/docs": 3}) == {"cost_usd": 2, "n/docs": 3}
        exp.run_task(answer)
    with pytest.raises(OpengradeAPIError) as conflict:
        exp.log_params(c=3)
    assert conflict.value.status == 409
    exp.log_metrics({"late": 1})
    assert exp.result.experiment_metrics.keys() >= {"cost_usd", "late", "opengrade.latency_p50_ms"}
    with pytest.raises(RuntimeError, match="active experiment"):
        opengrade.log_metrics({"a": 1})


@pytest.mark.parametrize("metrics", [{}, {"a b": 1}, {"a": True}, {"a": float("nan")}, {"a": "1"}])
def test_scalars_are_checked(og, metrics):
    with pytest.raises(ValueError, match=r"log_metrics|key|finite"):
        og.start_experiment(dataset=rows(1)).log_metrics(metrics)


def test_a_baseline_is_an_id_a_name_an_alias_or_a_result(og):
    def run(**arguments):
        return og.evaluate(**{"dataset": rows(8), "task": answer, "metrics": EXACT} | arguments)

    run(name="base")
    base = run(name="base", task=right_on({0, 1}))
    run(name="base", dataset=rows(3))
    og.start_experiment("base", dataset=rows(8))
    og.client.experiments.set_alias("prod", base.id, note="first")
    for baseline in (base.id, "base", "alias:prod", base, base.experiment):
        result = run(baseline=baseline)
        assert (result.baseline_id, result.comparison.metrics[0].delta) == (base.id, 0.75)
    assert run(name="base", baseline="base").baseline_id == base.id
    assert og.get_experiment(result).comparison.metrics[0].status == "improved"


def test_an_alias_moves_and_keeps_its_history(og):
    experiments = og.client.experiments
    with pytest.raises(OpengradeAPIError) as unset:
        experiments.get_alias("prod")
    assert unset.value.status == 404
    ids = [og.evaluate(dataset=rows(1), task=answer).id for _ in range(2)]
    for id_ in ids:
        experiments.set_alias("prod", id_)
    assert experiments.get_alias("prod").experiment_id == ids[1]
    assert [entry.experiment_id for entry in experiments.alias_history("prod")] == ids[::-1]


def test_metrics_sets_are_shared_reused_and_can_be_the_default(og):
    sets = og.client.metrics_sets
    assert [(found.name, found.is_project_default) for found in sets.list()] == [("Default", True)]
    first, second = (og.evaluate(dataset=rows(1), task=answer, metrics=EXACT) for _ in range(2))
    set_id = first.experiment.metrics_set_id
    assert set_id == second.experiment.metrics_set_id
    again = og.evaluate(dataset=rows(1), task=answer, metrics_set_id=set_id, metrics=[lambda s: 0])
    assert again.metrics == {"metric_0": 0, "exact_match": 1}
    assert again.local_metrics == {"metric_0": 0}
    with pytest.raises(ValueError, match="already chooses"):
        og.evaluate(dataset=rows(1), task=answer, metrics_set_id=set_id, metrics=["contains"])
    sets.create(name="Ours", entries=["token_f1"], is_project_default=True)
    assert og.evaluate(dataset=rows(1), task=answer).metrics == {"token_f1": 1}


def test_an_app_config_is_versioned_and_replaces_the_params(og):
    configs, project = og.client.app_configs, og.get_project().id
    configs.create_app_config(project, "bot", prompt={"system": "one"})
    second = configs.create_app_config(project, "bot", prompt={"system": "two"})
    assert [config.version for config in configs.list_app_configs(project, latest=True)] == [2]
    configs.set_alias(project, "prod", second.id)
    exp = og.start_experiment(dataset=rows(1), params={"a": 1}, app_config_alias="prod")
    assert exp.params == {
        "app_config_id": second.id,
        "name": "bot",
        "version": 2,
        "content_hash": second.content_hash,
        "prompt": {"system": "two"},
        "model": None,
        "retrieval": None,
    }
    with pytest.raises(OpengradeAPIError, match="409"):
        exp.log_params(a=2)
    with pytest.raises(ValueError, match="not both"):
        og.start_experiment(dataset=rows(1), app_config_id=second.id, app_config_alias="prod")


def test_a_stored_dataset_runs_by_name_id_or_object_and_freezes_once_used(og):
    datasets = og.client.datasets
    dataset = datasets.create(name="faq")
    datasets.add_item(dataset.id, input="question 1", expected_output="answer 1")
    for source in ("faq", dataset.id, dataset):
        assert og.evaluate(dataset=source, task=answer, metrics=EXACT).metrics["exact_match"] == 1
    added = datasets.add_item(dataset.id, input="question 2")
    assert datasets.get(added.dataset_id).version == 2
    assert (len(datasets.get(dataset.id).items), len(opengrade.load_dataset("faq"))) == (1, 2)


@pytest.mark.parametrize(("given", "stored"), [(None, "generic"), ("agent_tools", "agent_tools")])
def test_the_task_type_is_stored_with_the_dataset(og, given, stored):
    og.evaluate(dataset=rows(1), task=answer)
    result = og.evaluate(dataset=rows(1), task=answer, task_type=given)
    assert og.client.datasets.get(result.experiment.dataset_id).task_type == stored


def test_groups_follow_a_dotted_path(og):
    dataset = [row | {"meta": {"lang": "de" if n else "en"}} for n, row in enumerate(rows(3))]
    result = og.evaluate(dataset=dataset, task=right_on({1}), metrics=EXACT, group_by="meta.lang")
    assert result.groups == {"en": {"exact_match": 0}, "de": {"exact_match": 0.5}}


def test_the_commit_comes_from_the_checkout_without_credentials(og, tmp_path, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=n", "-c", "user.email=n@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    monkeypatch.chdir(tmp_path)
    git("init", "-qb", "trunk")
    (tmp_path / "app.py").write_text("1")
    git("add", "app.py")
    git("commit", "-qm", "first")
    git("remote", "add", "origin", "https://me:p@ss@example.org/app.git")
    (tmp_path / "app.py").write_text("2")
    commit, experiment = git("rev-parse", "HEAD"), og.start_experiment(dataset=rows(1)).experiment
    remote = "https://example.org/app.git"
    assert experiment.git == {"commit": commit, "branch": "trunk", "dirty": True, "remote": remote}
    assert experiment.version == commit[:7]
    plain = og.start_experiment(dataset=rows(1), git=False, version="v2").experiment
    assert (plain.git, plain.version) == (None, "v2")


def test_the_commit_comes_from_ci_variables_outside_a_checkout(og, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_SHA", "c" * 40)
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    experiment = og.start_experiment(dataset=rows(1)).experiment
    assert (experiment.version, experiment.git["branch"]) == ("ccccccc", "main")
