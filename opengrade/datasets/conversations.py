"""Rows that hold whole conversations, made into one row for each turn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opengrade.datasets import gold
from opengrade.datasets.cells import clean, excerpt, is_blank, strict_structure, structure
from opengrade.datasets.columns import Chosen
from opengrade.datasets.identity import hashed_id
from opengrade.datasets.names import meaning
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import MAX_ROWS, CellError, DatasetError, Row, Table, check_limit
from opengrade.models.chat import question_of
from opengrade.models.conversations import STANDALONE_QUESTION, TURN, TURN_OF, conversation_of
from opengrade.models.documents import id_text
from opengrade.models.items import DatasetItemResponse
from opengrade.models.messages import role_of
from opengrade.models.turns import read_turn

_ID_COLUMNS = ("id", "conversation_id", "number")
_OF_ONE_TURN = ("input", "expected_output", "id", "history", *gold.READERS)
_SCENARIOS_ALONE = (
    "has a scenario and no turns. Opengrade plays no user: write the user's turns out, or have "
    "DeepEval's simulator write them, and save the result."
)


def with_turns_as_rows(table: Table, chosen: Chosen) -> Table:
    """Replace each row that has a list of `turns` by a row for each. Others stay as they are."""
    if (column := _turns_column(table, chosen)) is None:
        return table
    rows: list[Row] = []
    origins: list[int] = []
    copies: Counter[str] = Counter()
    for index, row in enumerate(table.rows):
        try:
            rows += _rows_of(row, column, chosen, copies)
        except CellError as problem:
            raise table.fault(index, column, problem) from None
        origins += [table.numbers[index] if table.numbers else index + 1] * (
            len(rows) - len(origins)
        )
        check_limit(len(rows), MAX_ROWS, "turns", table.path)
    unit = table.unit if table.numbers else "conversation"
    return replace(table, rows=rows, header=None, numbers=origins, unit=unit)


def _turns_column(table: Table, chosen: Chosen) -> str | None:
    """The column of conversations. Beside a question, a `turns` is only a count or a label."""
    names = [name for name in table.names() if name not in chosen.values()]
    asking = [name for name in table.names() if _role(name, chosen) == "input"]
    for name in (name for name in names if folded(name) in ("turns", "turn")):
        cells = (row.get(name) for row in table.rows if all(is_blank(row.get(n)) for n in asking))
        if any(folded(name) == "turns" or isinstance(structure(cell), list) for cell in cells):
            return name
    return None


def _role(name: str, chosen: Chosen) -> str | None:
    """Which of our names a column stands for."""
    picked = next((ours for ours, theirs in chosen.items() if theirs == name), None)
    return picked or (found[0] if (found := meaning(name)) else None)


def _rows_of(row: Row, column: str, chosen: Chosen, copies: Counter[str]) -> list[Row]:
    shared = {name: cell for name, cell in row.items() if name != column and not is_blank(cell)}
    if is_blank(row.get(column)):
        if "scenario" in shared:
            raise CellError(_SCENARIOS_ALONE)
        return [shared]
    turns = _turns_in(clean(strict_structure(row[column])))
    id_column = next((n for key in _ID_COLUMNS for n in shared if folded(n) == key), None)
    id_ = id_text(shared.pop(id_column)) if id_column else None
    if id_ is None:
        asked = [cell for turn in turns for n, cell in turn.items() if _role(n, chosen) == "input"]
        copies[id_ := hashed_id(asked)] += 1
        id_ = id_ if copies[id_] == 1 else hashed_id([id_, copies[id_]])
    opening = {name: shared.pop(name) for name in [*shared] if _role(name, chosen) == "history"}
    if misplaced := [name for name in shared if _role(name, chosen) in _OF_ONE_TURN]:
        raise CellError(f"has {misplaced[0]!r} beside it. Put that in the turn that it is for.")
    turns[0] = opening | turns[0]
    return [
        {"id": f"{id_}_{number}"} | shared | turn | {TURN_OF: id_, TURN: number}
        for number, turn in enumerate(turns, 1)
    ]


def _turns_in(cell: Any) -> list[Row]:
    """Read a list of rows, of questions, or of messages."""
    if not isinstance(cell, list) or not cell:
        raise CellError(
            f"holds {excerpt(cell)}. Give a list with a row for each turn, like "
            '[{"input": "Where is my order?"}, {"input": "And the other one?"}].'
        )
    if all(isinstance(entry, dict) and role_of(entry) for entry in cell):
        return _from_messages(cell)
    return [_from_cast(entry) if isinstance(entry, dict) else {"input": entry} for entry in cell]


def _from_messages(messages: list[Row]) -> list[Row]:
    """The user's messages. The replies are an earlier app's, and no gold."""
    rows: list[Row] = []
    opening = []
    for message in messages:
        if (turn := read_turn(message)) is None:
            continue
        if turn["role"] == "user":
            stated = {name: cell for name, cell in message.items() if _is_gold(name)}
            rows.append({"input": turn["content"]} | stated)
        elif not rows:
            opening.append(turn)
    if not rows:
        raise CellError("has no message from the user. Add one, or remove the row.")
    return [rows[0] | {"history": opening}, *rows[1:]] if opening else rows


def _is_gold(name: str) -> bool:
    return name in ("expected_output", STANDALONE_QUESTION, *gold.READERS)


def _from_cast(turn: Row) -> Row:
    """Give our names to a turn of TREC CAsT's topics. Any other row stays as it is."""
    if "raw_utterance" not in turn:
        return turn
    document, passage = turn.get("canonical_result_id"), turn.get("passage_id")
    return {
        "input": turn["raw_utterance"],
        STANDALONE_QUESTION: turn.get("manual_rewritten_utterance"),
        "expected_doc_ids": document and [document if passage is None else f"{document}-{passage}"],
        "expected_passages": [turn["passage"]] if turn.get("passage") else None,
    }


def check_turns(items: Sequence[DatasetItemResponse], table: Table) -> None:
    """Make each turn's number a number, and refuse turns that can't be put in order or asked."""
    seen: set[tuple[str, int]] = set()
    for index, item in enumerate(items):
        if (conversation := conversation_of(item)) is None:
            continue
        number = _whole_number(item.metadata.get(TURN))
        if number is None or (conversation, number) in seen:
            problem = f"needs a whole number of its own within the conversation {conversation!r}."
            raise table.fault(index, TURN, problem)
        if question_of(item.input) is None and not item.hidden_gold:
            raise DatasetError(
                f"{table.label}, {table.position(index)}: turn {number} has no question in text. "
                "Give it one, alone or under 'question'."
            )
        item.metadata |= {TURN_OF: conversation, TURN: number}
        seen.add((conversation, number))


def _whole_number(cell: Any) -> int | None:
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return int(number) if number.is_integer() and 0 <= number <= MAX_ROWS else None
