"""Reading what an app logged in a cell: its answer, its documents, its latency and its usage."""

import ast
import re
import warnings
from typing import Any

from opengrade.datasets import gold
from opengrade.datasets.cells import MAX_PYTHON, clean, excerpt, piped, strict_structure, structure
from opengrade.datasets.table import CellError
from opengrade.models.documents import Document, to_document

_PRINTED_OBJECTS = re.compile(r"\s*(\{.*)?\[Document\(", re.S)
_AMOUNT = re.compile(r"\$?\s*(\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+|\d+,\d+)\s*([a-z]*)")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:[,.'\s]\d{3})+")
_MILLISECONDS = {"ms": 1, "s": 1000, "sec": 1000, "secs": 1000, "seconds": 1000}


def written_object(cell: Any) -> Any:
    """The object or list that a cell spells, with printed LangChain documents as dicts."""
    if not (isinstance(cell, str) and len(cell) <= MAX_PYTHON and _PRINTED_OBJECTS.match(cell)):
        return structure(cell)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(cell.strip(), mode="eval")
        return clean(ast.literal_eval(_CallsAsDicts().visit(tree)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell


class _CallsAsDicts(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Dict:
        self.generic_visit(node)
        return ast.Dict(
            [ast.Constant(k.arg) for k in node.keywords], [k.value for k in node.keywords]
        )


def documents(cell: Any, *, is_one_text: bool) -> list[Document]:
    """Read retrieved documents: a list of texts or of objects, or texts between pipes."""
    found = written_object(cell)
    if isinstance(found, str) and _PRINTED_OBJECTS.match(found):
        raise CellError(f"holds documents that can't be read: {excerpt(found)}. Write it as JSON.")
    if isinstance(found, str) and not is_one_text:
        found = piped(strict_structure(found) if found.lstrip().startswith("[") else found)
    members = found if isinstance(found, list) else [found]
    return [_document(member) for member in members if member is not None and member != ""]


def _document(member: Any) -> Document:
    if isinstance(member, dict) and isinstance(member.get("kwargs"), dict):
        member = member["kwargs"]  # as LangChain serialises one
    if isinstance(member, list) and len(member) == 2:
        member = tuple(member)  # with its score
    try:
        document = to_document(member)
    except (TypeError, OverflowError):
        raise CellError(f"holds {excerpt(member)}, which is no document. Give texts.") from None
    return document


def documents_by_id(cell: Any) -> list[Document]:
    """Read the ids of retrieved documents, best first. A placeholder says that there were none."""
    found = written_object(cell)
    if isinstance(found, list) and any(isinstance(member, dict) for member in found):
        return documents(found, is_one_text=False)
    return [to_document({"id": id_}) for id_ in gold.doc_ids(cell) or ()]


def with_ids(texts: list[Document], ids: list[Document]) -> list[Document]:
    """Give each document the id at its position."""
    if len(texts) != len(ids):
        raise CellError(
            f"has {len(ids)} ids for {len(texts)} documents. Log one id for each, or leave a "
            "column unread: columns={'document_ids': None} or columns={'documents': None}."
        )
    for document, named in zip(texts, ids, strict=True):
        document.id = named.id
    return texts


def count(cell: Any) -> float | None:
    """Read a whole number, in which a comma or a point before three digits groups them."""
    is_grouped = isinstance(cell, str) and _GROUPED_DIGITS.fullmatch(cell.strip())
    return amount(re.sub(r"\D", "", cell) if is_grouped else cell)


def amount(cell: Any) -> float | None:
    """Read a number that is not negative. None for a placeholder."""
    return None if gold.is_placeholder(cell) else _amount_and_unit(cell)[0]


def milliseconds(cell: Any, unit: str) -> float | None:
    """Read a duration in its own unit, else in `unit`. None if neither is stated."""
    if gold.is_placeholder(cell):
        return None
    number, own_unit = _amount_and_unit(cell)
    factor = _MILLISECONDS.get(own_unit or unit)
    return None if factor is None else float(number * factor)


def _amount_and_unit(cell: Any) -> tuple[float, str]:
    match = _AMOUNT.fullmatch(str(cell).strip().lower())
    if match is None or _THOUSANDS_OR_DECIMAL.fullmatch(match[1]):
        raise _no_number(cell)
    if (number := float(match[1].replace(",", "."))) > 2**53:
        raise _no_number(cell)
    return int(number) if number.is_integer() else number, match[2]


def _no_number(cell: Any) -> CellError:
    return CellError(f"holds {excerpt(cell)}. Write a plain number, such as 1234.5.")
