"""An experiment as one file that can be committed: its format, written and read.

It is JSON with one line an item. What differs between any two runs (ids, times, latencies) is kept
off those lines, so a diff of two exports shows the items whose results changed.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import orjson
from pydantic import TypeAdapter

from opengrade.metrics.paths import GoldIds
from opengrade.models.documents import Document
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
Record = TypeVar("Record")
Batch = tuple[list[DatasetItemResponse], list[Run]]
"""Some items in dataset order, and their runs in any."""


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
    experiment: ExperimentResponse, batches: Iterable[Batch], *, include_content: bool
) -> bytes:
    """Equal experiments give equal bytes. The runs are used up."""
    lines, latencies = [], []
    for batch in batches:
        for line, runs in _lines(*batch, experiment, include_content):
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
    content = json.loads(data, parse_int=float, object_hook=_packed_if_line)
    parts = content if isinstance(content, dict) else {}
    return digest([parts.get(key) for key in ("experiment", "latency_ms", "items")])


def _packed_if_line(fields: dict[str, Any]) -> Any:
    """Turn an item's line back into the JSON that `digest` would make of it, to save memory."""
    is_line = "runs" in fields and "items" not in fields
    return orjson.Fragment(dumps(fields, sort_keys=True)) if is_line else fields


def _lines(
    items: list[DatasetItemResponse], runs: list[Run], experiment: ExperimentResponse, full: bool
) -> Iterator[tuple[dict[str, Any], list[Run]]]:
    """Each item's line, and the runs that are on it."""
    by_item: dict[str, list[Run]] = {item.id: [] for item in items}
    for run in sorted(scrub_runs(runs), key=attrgetter("repeat")):
        by_item[run.item_id].append(run)
    groups = [experiment.group_by] if experiment.group_by else []
    kept = scrub_items(items if full else [hide_item(item, groups) for item in items])
    for item, shown in zip(items, kept, strict=True):
        line = {"id": item.id} | _unusual(shown, _USUAL_ITEM, _ITEM)
        line["runs"] = [_run(run, item, experiment, full) for run in by_item[item.id]]
        yield line, by_item[item.id]


def _run(
    run: Run, item: DatasetItemResponse, experiment: ExperimentResponse, full: bool
) -> dict[str, Any]:
    """A run as it is written. This changes `run`."""
    field, scores = experiment.id_field, run.scores
    if not full:  # only ids, values and labels are written of the parts left out here
        run.scores = {name: score for name, score in scores.items() if score.value is None}
        run.stages, run.evidence = [], None
        run = hide_run(run, [field], GoldIds(gold_grades(item)).meant_by)
        scores = scores | run.scores
    run.context.pop("latency_ms", None)
    fields: dict[str, Any] = {"repeat": run.repeat} if run.repeat else {}
    fields["scores"] = {name: _score(scores[name], full) for name in sorted(scores)}
    fields |= _unusual(run, _USUAL_RUN, _RUN)
    if run.documents is not None:
        fields["documents"] = [d.as_dict(field) if full else d.id_at(field) for d in run.documents]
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
    items, runs = [], []
    lines.reverse()
    while lines:  # each line is freed as it is read, so that both are never held
        line = lines.pop()
        runs += [_parse_run(line["id"], **run) for run in line.get("runs", ())]
        items.append(DatasetItemResponse.model_validate(line))
        gold_fingerprint(items[-1])  # raises if its gold ids are neither a list nor grades
    for run, latency in zip(runs, content["latency_ms"], strict=True):
        run.latency_ms = None if latency is None else float(latency)
    return Export(experiment, items, runs, content["checksum"])


def _parse_run(item_id: str, scores: Any, documents: Any = None, **fields: Any) -> Run:
    fields["scores"] = {name: _parse_score(*score) for name, score in scores.items()}
    if documents is not None:
        fields["documents"] = [d if type(d) is dict else _hidden_document(d) for d in documents]
    fields["context"] = plain(fields.get("context", {}))
    return _checked(Run, fields | {"item_id": item_id})


def _parse_score(*parts: Any) -> Score | dict[str, Any]:
    return _hidden_score(*parts) if len(parts) == 2 else dict(zip(_SCORE, parts, strict=False))


@lru_cache(maxsize=1024, typed=True)
def _hidden_score(value: Any, label: Any) -> Score:
    """Runs share those that are alike, which leaves the garbage collector less to go through."""
    return _checked(Score, {"value": value, "label": label})


@lru_cache(maxsize=4096, typed=True)
def _hidden_document(id_: Any) -> Document:
    return _checked(Document, {"id": id_, "text": ""})


def _checked(kind: type[Record], fields: dict[str, Any]) -> Record:
    record: Record = _reader(cast(type, kind)).validate_python(fields)
    return record


@cache
def _reader(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
