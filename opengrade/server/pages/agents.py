"""What an item's page shows of an agent's tool calls, and of the conversation around a turn."""

from itertools import zip_longest
from typing import NamedTuple

from opengrade.analysis.sheet import ScoreSheet
from opengrade.metrics.texts import as_text
from opengrade.models.answers import answer_text
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.items import DatasetItemResponse
from opengrade.models.runs import Run
from opengrade.models.tools import ToolCall, describe_call, expected_calls, pair_calls
from opengrade.server.pages.visit import Visit

_SHOWN_TURNS = 100


class CallRow(NamedTuple):
    """An expected call beside one that was made, each written as code. Either may be absent."""

    expected: str | None
    made: str | None
    call: ToolCall
    is_met: bool | None
    """None where the item expects nothing in particular."""


class TurnRow(NamedTuple):
    """One turn, as one repeat of its conversation went."""

    item: DatasetItemResponse
    run: Run | None
    answer: str


def compared_calls(
    item: DatasetItemResponse, run: Run | None, experiment: ExperimentResponse
) -> list[CallRow]:
    """The calls in their order, each beside the expected one that it meets or stands in for."""
    logged = run.context.get("tool_calls") if run else None
    made = [call for call in logged if isinstance(call, dict)] if isinstance(logged, list) else []
    if (expected := expected_calls(item)) is None:
        return [CallRow(None, describe_call(call), call, None) for call in made]
    ordered = any(s.kind == "tool_match" and s.config["ordered"] for s in experiment.metrics)
    met = {at: wanted for wanted, at in pair_calls(expected, made, ordered=ordered)}
    missing = (call for wanted, call in enumerate(expected) if wanted not in met.values())
    beside = [expected[met[at]] if at in met else next(missing, None) for at in range(len(made))]
    return [
        CallRow(_written(wanted), _written(call), call or {}, at in met)
        for at, (wanted, call) in enumerate(zip_longest([*beside, *missing], made))
    ]


def _written(call: ToolCall | None) -> str | None:
    return None if call is None else describe_call(call)


def conversation_around(
    visit: Visit,
    experiment: ExperimentResponse,
    sheet: ScoreSheet | None,
    item_id: str,
    repeat: int,
) -> list[TurnRow]:
    """Each turn of the item's conversation with its run. Empty if the item stands alone."""
    if sheet is None or sheet.conversations is None:
        return []
    ids = sheet.ids.take(sheet.conversations.turns_with(sheet.ids.index(item_id)))
    if len(ids) < 2:
        return []
    start = max(0, ids.index(item_id) - _SHOWN_TURNS // 2)
    ids = ids[start : start + _SHOWN_TURNS]
    items = {item.id: item for item in visit.store.get_items(experiment.dataset_id, ids)}
    stored = visit.store.get_runs(experiment.id, ids)
    runs = {run.item_id: run for run in stored if run.repeat == repeat}
    return [TurnRow(items[id_], runs.get(id_), _answer(runs.get(id_))) for id_ in ids]


def _answer(run: Run | None) -> str:
    if run is None or run.output is None:
        return ""
    return answer_text(run.output) or as_text(run.output)
