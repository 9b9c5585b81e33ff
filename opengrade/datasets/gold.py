"""The one form that each kind of gold takes, however it was written."""

import re
from collections.abc import Callable
from typing import Any

from opengrade.datasets.cells import excerpt, flag, piped, strict_structure, structure
from opengrade.datasets.table import CellError
from opengrade.models.documents import id_text
from opengrade.models.tools import read_call

_ID_KEYS = ("id", "doc_id", "document_id", "doc_uri")
_TEXT_KEYS = ("content", "text", "page_content", "evidence_text", "fact")
_PIPES = re.compile(r"[|\n]")
_PIPES_OR_COMMAS = re.compile(r"[|,\n]")
_SEMICOLON = re.compile(r";(?!\w+=)")  # not that of a URL's parameter
_PIPES_OR_SEMICOLONS = re.compile(rf"[|\n]|{_SEMICOLON.pattern}")
_WORD_OR_FILE_NAME = re.compile(r"\S*|.{1,250}\.[A-Za-z]\w{1,4}")
_PLACEHOLDERS = frozenset(
    {"none", "(none)", "null", "nil", "nan", "na", "n/a", "n.a.", "#n/a", "<na>", "not applicable"}
    | {"-", "--", "---", "–", "—", "?", "tbd"}
)
_BARE_NUMBERS = re.compile(r"[\d\s]+")
_HOP_MARK = re.compile(r"<\d+-hop>\s*")  # Ragas numbers the contexts of a multi-hop question
_DOCUMENT_MARK = re.compile(r"(?:^|\n\n)Document [\w-]+: ")  # Giskard joins its contexts so
_ANSWERABILITY = {
    "answerable": True,
    "partial": True,
    "unanswerable": False,
    "underspecified": None,
    "conversational": None,
}


def is_placeholder(value: Any) -> bool:
    """Whether a cell says that it has no value, as `none`, `N/A` and `-` do."""
    return type(value) is str and value.strip().lower() in _PLACEHOLDERS


def doc_ids(value: Any, separators: re.Pattern[str] = _PIPES_OR_COMMAS) -> Any:
    """A list of ids as text or of groups of them, or a map of id to grade. None for no gold."""
    if type(value) is str:
        if is_placeholder(value):
            return None
        if ";" in value and _lists_with_semicolons(value, separators):
            separators = _PIPES_OR_SEMICOLONS
        value = strict_structure(value)
        if type(value) is str:
            value = [part.strip() for part in _split_ids(value.strip(), separators)]
    if isinstance(value, dict):
        return {id_: _grade(grade) for id_, grade in value.items() if grade is not None}
    members = value if isinstance(value, list) else [value]
    if members and type(members[0]) is list and all(type(member) is list for member in members):
        return _alternatives(members)
    if len(members) == 1 and is_placeholder(members[0]):
        return None
    if members and type(members[0]) is dict and (key := _grade_key(members[0])):
        return {_doc_id(m): _grade(_member(m, (key,))) for m in members}
    return [m if type(m) is str else _doc_id(m) for m in members if m is not None and m != ""]


def doc_id_or_ids(value: Any) -> Any:
    """For a column named in the singular, where a comma is part of a title or an address."""
    return doc_ids(value, _PIPES)


def _alternatives(members: list[list[Any]]) -> list[Any]:
    """Read AutoRAG's groups of ids, of which any one will do. Groups of one are plain ids."""
    read = (tuple(dict.fromkeys(map(_doc_id, group))) for group in members if group)
    groups = [list(group) for group in dict.fromkeys(read)]
    return groups if any(len(group) > 1 for group in groups) else [id_ for (id_,) in groups]


def _lists_with_semicolons(text: str, separators: re.Pattern[str]) -> bool:
    """Where a comma separates nothing, a semicolon too may be part of a title."""
    parts = [part.strip() for part in _SEMICOLON.split(text)]
    may_be_title = separators is _PIPES and not all(map(_WORD_OR_FILE_NAME.fullmatch, parts))
    return len(parts) > 1 and not may_be_title


def _split_ids(text: str, separators: re.Pattern[str]) -> list[str]:
    if not (text.startswith("[") and text.endswith("]")):
        return separators.split(text)
    # Split, not parsed, so that [007, 1.10] keeps its zeros.
    inner = text[1:-1]
    if "'" in inner or '"' in inner:
        return doc_ids(strict_structure('["",' + text[1:]))  # type: ignore[no-any-return]
    return inner.split() if _BARE_NUMBERS.fullmatch(inner) else inner.split(",")


def _grade_key(member: dict[str, Any]) -> str | None:
    return next((key for key in ("grade", "relevance", "score") if key in member), None)


def _doc_id(member: Any) -> str:
    if (text := id_text(_member(member, _ID_KEYS))) is None:
        raise CellError(f"holds {excerpt(member)}, which is no id. Give a list of ids.")
    return text


def _grade(grade: Any) -> float:
    if isinstance(grade, str) and re.fullmatch(r"-?\d{1,9}(\.\d+)?", grade.strip()):
        return float(grade) if "." in grade else int(grade)
    if not isinstance(grade, int | float):
        raise CellError(f"gives an id the grade {excerpt(grade)}. A grade is a number.")
    return grade


def quotes(value: Any) -> list[str]:
    value = _listed(value)
    if isinstance(value, str):
        value = _DOCUMENT_MARK.split(value) if _DOCUMENT_MARK.match(value) else piped(value)
    texts = _texts(value)
    return [text[mark.end() :] if (mark := _HOP_MARK.match(text)) else text for text in texts]


def phrases(value: Any) -> list[str]:
    if isinstance(value := _listed(value), str):
        is_bare_list = value.startswith("[") and value.endswith("]") and "," in value
        parts = _split_ids(value, _PIPES) if is_bare_list else value.split("|")
        value = [part.strip() for part in parts]
    return _texts(value)


def _listed(value: Any) -> Any:
    """A text that opens with anything but a square bracket is prose, or code."""
    is_list = isinstance(value, str) and value.lstrip().startswith("[")
    return strict_structure(value) if is_list else value


def _texts(value: Any) -> list[str]:
    members = [_member(m, _TEXT_KEYS) for m in (value if isinstance(value, list) else [value])]
    for member in members:
        if isinstance(member, list | dict | bool):
            raise CellError(f"holds {excerpt(member)}, which is no text. Give a list of texts.")
    return [text for member in members if (text := id_text(member)) and not text.isspace()]


def _member(value: Any, keys: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return next((value[key] for key in keys if key in value), value)
    return value


def answerable(value: Any) -> bool | None:
    """None for a label that says neither, such as 'underspecified'."""
    value = structure(value)
    if isinstance(value, list) and len(value) <= 1:
        return answerable(value[0]) if value else None
    label = str(value).strip().lower()
    return _ANSWERABILITY[label] if label in _ANSWERABILITY else flag(value)


def tool_calls(value: Any) -> list[Any] | None:
    """A list of tools' names, or of calls as they were written. None for a placeholder."""
    if is_placeholder(value):
        return None
    if isinstance(value := strict_structure(value), str):
        value = [name.strip() for name in _split_ids(value.strip(), _PIPES_OR_COMMAS)]
        value = list(filter(None, value))
    calls = value if isinstance(value, list) else [value]
    for call in calls:
        try:
            read_call(call)
        except ValueError as problem:
            raise CellError(
                f"holds {excerpt(call)}, and {problem}. Give a list of names, or of calls like "
                '{"name": "search", "arguments": {"query": "refunds"}}.'
            ) from None
    return calls


READERS: dict[str, Callable[[Any], Any]] = {
    "expected_doc_ids": doc_ids,
    "expected_passages": quotes,
    "must_contain": phrases,
    "expected_tools": tool_calls,
    "answerable": answerable,
    "expected_refusal": flag,
}
"""By the key that the gold has in an item's metadata."""
