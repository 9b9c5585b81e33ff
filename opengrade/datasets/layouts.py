"""Finding the rows in a JSON document that is not simply a list of them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opengrade.datasets.names import CLEAR, LIKELY, meaning
from opengrade.datasets.table import DatasetError, Row

_WRAPPERS = ("examples", "data", "tests", "goldens", "test_cases", "items", "rows", "samples")


def rows_of(document: Any, label: str) -> list[Any]:
    if not isinstance(document, Mapping):
        return document if isinstance(document, list) else [document]
    if any(hasattr(split, "features") for split in document.values()):
        raise DatasetError(f"{label} has the splits {list(document)}. Pass one of them.")
    if isinstance(document.get("testRunData"), Mapping):  # DeepEval's latest test run
        document = document["testRunData"]
    if isinstance(chats := document.get("conversationalTestCases"), list) and chats:
        return [*(document.get("testCases") or ()), *chats]
    if isinstance(document.get("turns"), list) and not _are_lists(document["turns"]):
        return [dict(document)]  # one conversation
    if isinstance(document.get("queries"), Mapping):
        return list(_retrieval_rows(document, label))
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _split_rows(document, label)
    if (rows := _wrapped(document, label)) is not None:
        is_squad = all(isinstance(row, dict) and "paragraphs" in row for row in rows)
        return _squad_rows(rows, label) if is_squad else rows
    values = list(document.values())
    if values and all(isinstance(value, Mapping) for value in values):
        return _indexed_rows(document)
    if values and all(isinstance(value, list | tuple) for value in values):
        return _parallel_rows(document, label)
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    is_row = any(meaning(str(key)) for key in document.keys() - lists.keys() - {"metadata"})
    if _questions(lists) and not is_row and "messages" not in lists:
        return _parallel_rows(lists, label)  # beside a title or a version
    return [dict(document)] if values else []


def with_bare_questions(rows: list[Any]) -> list[Any]:
    """Make rows of a list that holds nothing but questions. Any other list stays as it is."""
    return [{"input": row} for row in rows] if all(isinstance(r, str) for r in rows) else rows


def _are_lists(values: list[Any]) -> bool:
    return all(isinstance(value, list) for value in values)


def _questions(keys: Iterable[Any], worst_rank: int = LIKELY) -> bool:
    """Whether one of the keys names a column of questions."""
    meanings = (meaning(str(key)) for key in keys)
    return any(found and found[0] == "input" and found[1] <= worst_rank for found in meanings)


def _wrapped(document: Mapping[str, Any], label: str) -> list[Any] | None:
    """The list of rows in an object that holds one, perhaps beside a title or a version."""
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], Mapping)
    }
    with_questions = [key for key, rows in lists.items() if _questions(rows[0])]
    # Beside a list of questions, a `prompt` is a setting of the whole file.
    if _questions(document.keys() - with_questions, CLEAR if with_questions else LIKELY):
        return None
    if len(with_questions) > 1:
        raise DatasetError(f"{label} holds several lists of questions, {with_questions}. Keep one.")
    keys = with_questions or [key for key in _WRAPPERS if key in lists] or list(lists)
    return lists[keys[0]] if keys else None


def _parallel_rows(columns: Mapping[str, Any], label: str) -> list[Row]:
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise DatasetError(f"{label} holds lists of different lengths, {lengths}. Even them out.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _split_rows(document: Mapping[str, Any], label: str) -> list[Row]:
    try:
        return [dict(zip(map(str, document["columns"]), r, strict=True)) for r in document["data"]]
    except (TypeError, ValueError):
        raise DatasetError(f"{label} needs a value for each of 'columns' in each row.") from None


def _indexed_rows(document: Mapping[str, Mapping[Any, Any]]) -> list[Row]:
    """Columns that each map an index to a value, as pandas writes them; or rows by their id."""
    if document.keys() & {"inputs", "vars"}:
        return [dict(document)]
    if any(map(_questions, document.values())) and not _questions(document):
        counted = list(map(str, document)) == list(map(str, range(len(document))))
        return [dict(row) if counted else {"id": key, **row} for key, row in document.items()]
    if any(map(_questions, document.values())):
        return [dict(document)]
    rows: dict[Any, Row] = {}
    for name, values in document.items():
        for index, value in values.items():
            rows.setdefault(index, {})[name] = value
    return list(rows.values())


def _retrieval_rows(document: Mapping[str, Any], label: str) -> Iterator[Row]:
    """Queries, a corpus and relevant documents, as three maps by id."""
    maps = [document.get(key) or {} for key in ("corpus", "relevant_docs", "responses")]
    corpus, relevant, responses = maps
    if not all(isinstance(by_id, Mapping) for by_id in maps):
        raise DatasetError(f"{label} must hold 'corpus' and 'relevant_docs' as maps by id.")
    for id_, query in document["queries"].items():
        ids = relevant.get(id_)
        texts = [corpus[str(i)] for i in ids if str(i) in corpus] if isinstance(ids, list) else []
        row = {"id": id_, "query": query, "reference_answer": responses.get(id_)}
        yield row | {"relevant_docs": ids, "expected_passages": texts or None}


def _squad_rows(articles: list[Any], label: str) -> list[Row]:
    try:
        return [
            {"title": article.get("title"), "context": paragraph["context"], **question}
            for article in articles
            for paragraph in article["paragraphs"]
            for question in paragraph["qas"]
        ]
    except (KeyError, TypeError):
        raise DatasetError(
            f"{label} needs 'context' and 'qas' in each of its paragraphs."
        ) from None
