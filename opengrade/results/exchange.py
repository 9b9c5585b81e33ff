"""An experiment as one file that can be committed: its format, written and read.

It is JSON with one line an item. What differs between any two runs (ids, times, latencies) is kept
off those lines, so a diff of two exports shows the items whose results changed.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter

from opengrade.metrics.paths import GoldIds
from opengrade.models.experiments import RESUMED_NOTE, ExperimentResponse
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.plain import digest, dumps, plain
from opengrade.models.privacy import hide_item, hide_run
from opengrade.models.runs import Run
from opengrade.models.scores import Score
from opengrade.models.scrubbed import scrub_items, scrub_runs
from opengrade.models.secrets import without_secrets

FORMAT = "opengrade.experiment"
VERSION = 2
"""Version 1 has no fingerprints of the gold's parts, and doesn't say which runs answered."""
_LOCAL = {"id", "project_id", "dataset_id"}
_SETTINGS = {
    *("name", "version", "git", "created_at", "finished_at", "experiment_model_config", "repeats"),
    *("group_by", "metrics", "means", "experiment_metrics", "retrieval_seen", "judge_usage"),
    "prompts_seen",
}
_ITEM = ("id", "input", "expected_output", "context", "metadata", "hidden_gold")
_RUN = (
    *("diagnosis", "dropped_by", "error", "output", "has_output", "is_empty", "ran", "context"),
    "altered",
)
_SCORE = ("value", "label", "explanation", "metadata")
_USUAL_ITEM, _USUAL_RUN = DatasetItemResponse.model_construct(id=""), Run("")


class ExportError(ValueError):
    """A file is not an export that this version can read."""


@dataclass
class Export:
    experiment: ExperimentResponse
    """Its ids are blank: the store that takes it in gives its own."""
    items: list[DatasetItemResponse]
    runs: list[Run]
    checksum: str


def write_export(
    experiment: ExperimentResponse,
    runs_by_item: Iterable[tuple[DatasetItemResponse, list[Run]]],
    *,
    include_content: bool,
) -> bytes:
    """Equal experiments give equal bytes."""
    lines, latencies = [], []
    for item, runs in runs_by_item:
        line = _item(item, experiment, include_content)
        line["runs"] = [_run(run, item, experiment, include_content) for run in scrub_runs(runs)]
        lines.append(dumps(line))
        latencies += [run.latency_ms and round(run.latency_ms, 3) for run in runs]
    settings = without_secrets(experiment.model_dump(mode="json", include=_SETTINGS))
    if resumes := {k: v for k, v in experiment.notes.items() if k.startswith(RESUMED_NOTE)}:
        settings["notes"] = resumes
    body = b"".join(
        [
            b'"experiment": ' + orjson.dumps(settings, option=orjson.OPT_INDENT_2) + b",\n",
            b'"latency_ms": ' + dumps(latencies) + b",\n",
            b'"items": [\n' + b",\n".join(lines) + b"\n]}\n",
        ]
    )
    head = (
        f'{{"format": "{FORMAT}", "version": {VERSION},\n"checksum": "{_checksum(b"{" + body)}",\n'
    )
    return head.encode() + body


def read_export(path: Path) -> Export:
    try:
        data = path.read_bytes()
        checksum = _checksum(data)  # first, so that the two readings are never held at once
        content = json.loads(data)
    except OSError as error:
        raise ExportError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ExportError(f"{path} is not an exported experiment. `opengrade export` writes one.")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise ExportError(
            f"{path} was written by a newer version of Opengrade (format {version}; this one reads "
            f"up to {VERSION}). Upgrade Opengrade."
        )
    if version not in range(1, VERSION + 1) or content.get("checksum") != checksum:
        raise _damaged(path, "it was edited or merged after it was written")
    try:
        return _parse(content)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise _damaged(path, f"its records can't be read ({type(error).__name__})") from None


def _damaged(path: Path, why: str) -> ExportError:
    return ExportError(f"{path} is damaged: {why}. Restore it, or run `opengrade export` again.")


def _checksum(data: bytes) -> str:
    """Of the values, so that line ends, a BOM or a formatter that writes 1.0 as 1 don't matter."""
    content = json.loads(data, parse_int=float)
    parts = content if isinstance(content, dict) else {}
    return digest([parts.get(key) for key in ("experiment", "latency_ms", "items")])


def _item(item: DatasetItemResponse, experiment: ExperimentResponse, full: bool) -> dict[str, Any]:
    kept = item if full else hide_item(item, [experiment.group_by] if experiment.group_by else [])
    return {"id": item.id} | _unusual(scrub_items([kept])[0], _USUAL_ITEM, _ITEM)


def _run(
    run: Run, item: DatasetItemResponse, experiment: ExperimentResponse, full: bool
) -> dict[str, Any]:
    field, scores, found = experiment.id_field, run.scores, run.documents
    if not full:  # only ids, values and labels are written of the parts left out here
        unscored = {name: score for name, score in scores.items() if score.value is None}
        is_gold = GoldIds(gold_grades(item)).meant_by
        run = hide_run(replace(run, scores=unscored, stages=[], evidence=None), [field], is_gold)
        scores, found = scores | run.scores, run.documents
    context = {key: value for key, value in run.context.items() if key != "latency_ms"}
    fields: dict[str, Any] = {"repeat": run.repeat} if run.repeat else {}
    fields["scores"] = {name: _score(scores[name], full) for name in sorted(scores)}
    fields |= _unusual(replace(run, context=context), _USUAL_RUN, _RUN)
    if found is not None:
        fields["documents"] = [d.as_dict(field) if full else d.id_at(field) for d in found]
    return fields


def _score(score: Score, full: bool) -> list[Any]:
    """The fields of `Score`, in order. Of a hidden one's metadata, analysis reads only `lacks`."""
    if full or (score.value is None and score.metadata):
        return [score.value, score.label, score.explanation, score.metadata]
    return [score.value, score.label]


def _unusual(record: object, usual: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {n: getattr(record, n) for n in names if getattr(record, n) != getattr(usual, n)}


def _parse(content: dict[str, Any]) -> Export:
    lines = content["items"]
    facts = dict.fromkeys(_LOCAL, "") | {"status": "completed", "n_items": len(lines)}
    experiment = ExperimentResponse.model_validate(content["experiment"] | facts)
    runs = [_parse_run(line["id"], **run) for line in lines for run in line.get("runs", ())]
    for run, latency in zip(runs, content["latency_ms"], strict=True):
        run.latency_ms = None if latency is None else float(latency)
    items = list(map(DatasetItemResponse.model_validate, lines))
    for item in items:
        gold_fingerprint(item)  # raises if its gold ids are neither a list nor grades
    return Export(experiment, items, runs, content["checksum"])


def _parse_run(item_id: str, scores: Any, documents: Any = None, **fields: Any) -> Run:
    fields["scores"] = {name: dict(zip(_SCORE, s, strict=False)) for name, s in scores.items()}
    if documents is not None:
        fields["documents"] = [d if type(d) is dict else {"id": d, "text": ""} for d in documents]
    fields["context"] = plain(fields.get("context", {}))
    return _run_reader().validate_python(fields | {"item_id": item_id})


@cache
def _run_reader() -> TypeAdapter[Run]:
    return TypeAdapter(Run)
