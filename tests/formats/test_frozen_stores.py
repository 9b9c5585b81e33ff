"""A store in any released format opens whole."""

import shutil

import orjson
import pytest

from opengrade import Opengrade
from opengrade.analysis.sheet import ScoreSheet
from opengrade.store import open_store
from opengrade.store.sql.schema import REVISION
from tests.formats.store.write import FOLDER, contents
from tests.formats.write import evaluate

FORMATS = sorted({REVISION, *(path.stem for path in FOLDER.glob("*.db"))})


def known_then(now, then):
    """`now` without the fields that were added since."""
    if isinstance(then, dict):
        return {name: known_then(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [known_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.fixture(params=FORMATS)
def frozen(request, home):
    home.mkdir()
    shutil.copy(FOLDER / f"{request.param}.db", home / "opengrade.db")
    records = orjson.loads((FOLDER / f"{request.param}.json").read_bytes())
    for line in records["traces"]:
        if "input" in line:
            line["question"] = line.pop("input")
    return records


def test_every_record_reads_as_it_did(frozen, home):
    assert all(frozen.values())
    assert known_then(contents(open_store(None, home=home)), frozen) == frozen


def test_the_experiment_still_has_its_numbers(frozen):
    result = Opengrade().get_experiment("alias:production")
    assert result.metrics == {"hit@2": 2 / 4, "mrr@2": (1 + 1 / 2) / 4, "contains": 1 / 4}
    diagnoses = [run.diagnosis for run in result.items]
    assert diagnoses == ["ok", "bad_answer", "not_retrieved", "task_error"]
    assert "no such river" in result.summary()


def test_a_sheet_cached_in_an_older_layout_is_rebuilt_from_the_runs(home):
    home.mkdir()
    shutil.copy(FOLDER / "0001.db", home / "opengrade.db")
    og = Opengrade()
    result = og.get_experiment("alias:production")
    cached = og.runtime.store.get_sheet(result.experiment.id)
    assert cached.startswith(b"sheet 4")
    assert ScoreSheet.load(result.experiment, cached) is None
    assert og.client.experiments.summary(result.experiment.id) == result.server_summary
    comparison = evaluate(og, baseline="alias:production").comparison
    # The meaning of `contains` has changed since, so its old scores are not compared.
    assert {row.evaluator_name for row in comparison.config_mismatches} == {"contains"}
    others = [row for row in comparison.metrics if row.evaluator_name != "contains"]
    assert {(row.n_paired, row.delta) for row in others} == {(4, 0)}
