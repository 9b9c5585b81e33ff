"""A BEIR folder: `queries.jsonl`, and judgments under `qrels/`."""

import math
from pathlib import Path

from opengrade.datasets.cells import excerpt
from opengrade.datasets.grid import HEADER_WITHIN, Record
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import MAX_COLUMNS, DatasetError, Row, Table
from opengrade.datasets.text import read_json, read_records, read_text
from opengrade.models.conversations import STANDALONE_QUESTION, TURN, TURN_OF
from opengrade.models.documents import id_text

QUERIES = "queries.jsonl"
_HEADER = (
    ("query_id", "qid", "query"),
    ("corpus_id", "doc_id", "docid", "document_id", "docno", "pid"),
    ("score", "relevance", "rel", "grade", "label"),
)
_PREVIEW = 2_000
Qrels = dict[str, dict[str, float]]


def read_beir(folder: Path, split: Path | None = None) -> Table:
    """The queries of one split, which is `test` unless given. Unjudged queries stay."""
    splits = sorted((folder / "qrels").glob("*.tsv"))
    split = split or _default_split(folder, splits)
    text, notes = read_text(folder / QUERIES)
    table = read_json(folder / QUERIES, text)
    judged = _read_qrels(split) if split else {}
    rows = [_row(query, judged) for query in table.rows]
    ids = [id_text(row["id"]) for row in rows]
    if split and rows and judged.keys().isdisjoint(ids):
        raise DatasetError(
            f"{split} judges no query of {QUERIES}, such as {ids[0]!r}. Check its ids."
        )
    if unknown := judged.keys() - set(ids):
        notes.append(f"{len(unknown)} of the judged queries are not in {QUERIES}.")
    # One file holds the queries of every split.
    others = {id_ for other in splits if other != split for id_ in _read_qrels(other)}
    kept = [index for index, id_ in enumerate(ids) if id_ in judged or id_ not in others]
    if split and len(splits) > 1:
        notes.append(f"The queries are those of the split {split.stem!r}.")
    numbers = [table.numbers[index] for index in kept] if table.numbers else []
    return Table([rows[index] for index in kept], table.path, numbers=numbers, notes=notes)


def _default_split(folder: Path, splits: list[Path]) -> Path | None:
    if (test := folder / "qrels" / "test.tsv") in splits:
        return test
    if len(splits) > 1:
        raise DatasetError(f"{folder} has no test split. Pass the one to use, like {splits[0]}.")
    return next(iter(splits), None)


def _row(query: Row, judged: Qrels) -> Row:
    row = dict(query)
    if isinstance(row.get("metadata"), dict):
        row = row.pop("metadata") | row
    row["id"] = row.pop("_id", row.get("id"))
    if "text" in row:
        row["input"] = row.pop("text")
    if "conversation" in row and type(row.get(TURN)) is int and "history" not in row:
        row[TURN_OF] = row["conversation"]
        row.setdefault(STANDALONE_QUESTION, row.pop("manual_rewrite", None))
    if grades := judged.get(id_text(row["id"]) or ""):
        row["expected_doc_ids"] = grades
    return row


def _read_qrels(path: Path) -> Qrels:
    text = read_text(path)[0]
    separator = next((mark for mark in "\t;," if mark in text[:_PREVIEW]), " ")
    options = {"delimiter": separator, "skipinitialspace": True}
    records = [record for record in read_records(path, text, 1, options) if any(record[1])]
    headers = (
        (n, found) for n, r in enumerate(records[:HEADER_WITHIN], 1) if (found := _places(r))
    )
    skip, places = next(headers, (0, None))
    judged: Qrels = {}
    for number, cells in records[skip:]:
        try:
            query, document, grade = _judgment(cells, places)
        except (ValueError, IndexError):
            raise DatasetError(
                f"{path}, line {number} holds {excerpt(cells)}. Write a query's id, a document's "
                "id and a grade, under the header query-id, corpus-id, score."
            ) from None
        judged.setdefault(query, {})[document] = grade
    return judged


def _places(record: Record) -> list[int] | None:
    """Where a header has the query, the document and the grade; None if it is no header."""
    names = [folded(cell) for cell in record[1][:MAX_COLUMNS]]
    places = [next((n for n, name in enumerate(names) if name in kind), -1) for kind in _HEADER]
    return None if -1 in places else places


def _judgment(cells: list[str], places: list[int] | None) -> tuple[str, str, float]:
    """With no header, three columns, or TREC's four of which the second means nothing."""
    if places is None and len(cells := [cell for cell in cells if cell.strip()]) == 4:
        places = [0, 2, 3]
    query, document, text = map(str.strip, [cells[n] for n in places] if places else cells)
    grade = float(text)
    if not (query and document and math.isfinite(grade)):
        raise ValueError(text)
    return query, document, int(grade) if grade.is_integer() else grade
