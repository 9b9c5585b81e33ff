"""Columns that hold other columns: groups of fields, assertions, and answers with their offsets."""

import re
from dataclasses import replace
from typing import Any

from opengrade.datasets.cells import clean, is_blank, structure
from opengrade.datasets.columns import Chosen
from opengrade.datasets.names import GROUPS, meaning
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import CellError, Row, Table
from opengrade.models.plain import plain

_ASSERTION_COLUMN = re.compile(r"__expected\d*|assert")
_ASSERTION = re.compile(
    r"([a-z][a-z-]*)(?:\([\d.]+\))?:(?!//)(.*)|((?:not-)?(?:is|contains)-\w+)", re.S
)
_LISTED_VALUE = re.compile(r"""\s*+"((?:[^"\\]|""|\\.)*+)"\s*+(?=,|\Z)|[^,]+""", re.S)
_ESCAPED = re.compile(r"""(?:\\|"(?="))(["\\])""")
_STATES_ANSWER = ("equals", "similar", "factuality")
_STATES_PHRASE = ("contains", "icontains", "contains-all", "icontains-all")
_ALIASES = ("answer_aliases", "alt_ans", "alternative_answers")
_SENTENCE_END = re.compile(
    r"""(?<=[^\W\d_A-Z]{2}|\d\d|.[)"'”])[.!?]["'”)]*\s+|[。！？।؟][”」]?\s*|\n+"""
)


def spread(table: Table, chosen: Chosen) -> Table:
    """The table with what is nested as columns of their own, unless the user chose it whole."""
    for name in list(table.names()):
        if folded(name) in GROUPS and name not in chosen.values():
            table = _spread_group(table, name)
    if columns := [name for name in table.names() if _ASSERTION_COLUMN.fullmatch(name)]:
        table = _with_rows(table, [row | _asserted(row, columns) for row in table.rows])
    named = {folded(name): name for name in table.names()}
    context = named.get("context", "")
    if (answers := named.get("answers")) and any(_spans(row.get(answers)) for row in table.rows):
        table = _with_rows(table, [_with_sentence(row, answers, context) for row in table.rows])
    if facts := named.get("supporting_facts"):
        table = _with_rows(table, [_with_facts(row, facts, context) for row in table.rows])
    for aliases in (named[key] for key in _ALIASES if key in named and "answer" in named):
        table = _with_rows(table, [_with_aliases(r, named["answer"], aliases) for r in table.rows])
    return table


def _with_rows(table: Table, rows: list[Row], without: str | None = None) -> Table:
    names = dict.fromkeys(table.names()) | {key: None for row in rows for key in row}
    return replace(table, rows=rows, header=[name for name in names if name != without])


def _spread_group(table: Table, name: str) -> Table:
    groups = [structure(row.get(name)) for row in table.rows]
    if not all(isinstance(group, dict) or is_blank(group) for group in groups):
        return table
    groups = [group if isinstance(group, dict) else {} for group in groups]
    keys = {str(key) for group in groups for key in group}
    known = {found[0] for key in keys if (found := meaning(key))}
    pairs = zip(table.rows, groups, strict=True)
    if "input" in known or (known and folded(name) not in ("inputs", "vars")):
        rows = [
            {key: value for key, value in row.items() if key != name}
            | {f"{name}.{key}": value for key, value in group.items()}
            for row, group in pairs
        ]
        return _with_rows(table, rows, without=name)
    if len(keys) == 1:
        return _with_rows(table, [r | {name: next(iter(g.values()), None)} for r, g in pairs])
    return _with_rows(table, [row | {name: group or None} for row, group in pairs])


def _asserted(row: Row, columns: list[str]) -> Row:
    """The answers and phrases that promptfoo's assertions state. The others are only data."""
    stated = [pair for name in columns for pair in _assertions(row.get(name))]
    usable = [(kind, text) for kind, value in stated for text in _stated_texts(kind, value)]
    found = {
        "__expected.equals": [text for kind, text in usable if kind in _STATES_ANSWER],
        "__expected.contains": [text for kind, text in usable if kind in _STATES_PHRASE],
    }
    return {name: texts for name, texts in found.items() if texts}


def _stated_texts(kind: Any, value: Any) -> list[str]:
    if isinstance(value, str) and str(kind).endswith("-all"):
        value = _comma_separated(value)
    members = value if isinstance(value, list) and kind != "equals" else [value]
    texts = [str(member).strip() for member in members if type(member) in (str, int, float)]
    return [text for text in texts if not text.startswith(("file://", "{{"))]


def _comma_separated(text: str) -> list[str]:
    """Split at commas, but not within double quotes, where `""` and `\\"` stand for one."""
    return [
        _ESCAPED.sub(r"\1", match[1]) if match[1] else match[0]
        for match in _LISTED_VALUE.finditer(text)
    ]


def _assertions(value: Any) -> list[tuple[Any, Any]]:
    entries = plain(structure(value))
    if isinstance(entries, list) and not (isinstance(value, str) and _lacks_types(entries)):
        return [(e.get("type"), e.get("value")) for e in entries if isinstance(e, dict)]
    if is_blank(value):
        return []
    match = _ASSERTION.fullmatch(text := str(value).strip())
    return [(match[1], (match[2] or "").strip())] if match else [("equals", text)]


def _lacks_types(entries: list[Any]) -> bool:
    return not all(isinstance(entry, dict) and "type" in entry for entry in entries)


def _spans(answers: Any) -> list[tuple[Any, Any]] | None:
    """The text and offset of each answer, from SQuAD's files or Hugging Face's copies."""
    try:
        answers = clean(structure(answers))
        if isinstance(answers, dict):
            return list(zip(answers["text"], answers["answer_start"], strict=True))
        return [(answer["text"], answer.get("answer_start")) for answer in answers]
    except (CellError, KeyError, TypeError, ValueError):
        return None


def _with_aliases(row: Row, answer: str, aliases: str) -> Row:
    first, others = row.get(answer), plain(structure(row.get(aliases)))
    if not (isinstance(first, str) and isinstance(others, list) and others):
        return row
    return row | {answer: list(dict.fromkeys([first, *map(str, others)]))}


def _with_facts(row: Row, facts_name: str, context_name: str) -> Row:
    """HotpotQA names its evidence by a paragraph's title and a sentence's number."""
    try:
        facts, context = (clean(structure(row[name])) for name in (facts_name, context_name))
        if isinstance(facts, dict):  # Hugging Face's copy turns the pairs into parallel lists
            facts = zip(facts["title"], facts["sent_id"], strict=True)
            context = zip(context["title"], context["sentences"], strict=True)
        paragraphs = dict(context)
        quotes = [s.strip() for title, n in facts for s in paragraphs.get(title, [])[n : n + 1]]
    except (AttributeError, KeyError, TypeError, ValueError):
        return row
    return {"expected_passages": quotes or None} | row


def _with_sentence(row: Row, answers: str, context_name: str) -> Row:
    """The answers as texts, and as a quote the sentence that holds the first of them."""
    if (spans := _spans(row.get(answers))) is None:
        return row
    if not spans:
        return {"answerable": False} | row | {answers: None} if context_name in row else row
    row = row | {answers: list(dict.fromkeys(str(text) for text, _ in spans))}
    context, (text, start) = row.get(context_name), spans[0]
    if not isinstance(context, str) or str(text) not in context:
        return row
    if not (isinstance(start, int) and start >= 0 and context.startswith(str(text), start)):
        start = context.index(str(text))
    ends = [match.end() for match in _SENTENCE_END.finditer(context)]
    first = max((end for end in ends if end <= start), default=0)
    last = min((end for end in ends if end >= start + len(str(text))), default=len(context))
    return {"expected_passages": [context[first:last].strip()]} | row
