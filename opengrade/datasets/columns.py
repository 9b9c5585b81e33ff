"""Deciding which column is read as what, once for the whole dataset."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from opengrade.datasets import gold, log_names, names
from opengrade.datasets.cells import clean, filled_values, structure
from opengrade.datasets.names import CLEAR, EXACT, LIKELY
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import CellError, DatasetError, Table
from opengrade.models.documents import id_text
from opengrade.models.errors import DatasetColumnError
from opengrade.models.items import header_key
from opengrade.models.plain import plain

Chosen = Mapping[str, str | None]
Ranked = dict[str, dict[str, int]]
"""For each of our names, the columns that could be it and their ranks."""
MISSING_INPUT = ["input (or question)"]
_ADDRESS = re.compile(r"://|\w\.[A-Za-z]\w{1,4}\b")
_CITATION = re.compile(
    r"https?://\S+|[\w ./\\-]{1,80}\.(pdf|docx?|md|txt|html?|pptx?|xlsx?)\b.{0,20}", re.I
)
_SENTENCE = re.compile(r"(?:\s\S++){8}(?<=[.!?])|。")
_ANSWER = re.compile("answer|output")
_SAMPLE = 200


@dataclass
class Plan:
    sources: dict[str, str] = field(default_factory=dict)
    """Our name to the source's."""
    seconds: dict[str, str] = field(default_factory=dict)
    """The column to read where a row leaves the first one empty."""
    keys: dict[str, str] = field(default_factory=dict)
    """For each column that stays in the metadata, its key there."""
    logged: Mapping[str, str] = field(default_factory=dict)
    """In a log, the columns that are read as the app's run, and so are no part of an item."""
    notes: list[str] = field(default_factory=list)

    def respelled(self) -> dict[str, str]:
        """A metadata key to its heading, where the two differ."""
        return {
            key: name
            for name, key in self.keys.items()
            if key != name and key == header_key(name) and key not in names.OURS
        }


def check_choice(chosen: Chosen) -> None:
    for ours, theirs in chosen.items():
        if ours not in names.OURS or not isinstance(theirs, str | None):
            raise DatasetError(
                f"columns= maps our names to the source's, as in columns={{'input': 'Frage'}}; "
                f"got {ours!r}: {theirs!r}. Our names are {', '.join(names.OURS)}."
            )


def plan_columns(table: Table, chosen: Chosen, logged: Mapping[str, str]) -> Plan:
    """Read the user's choices, then the ranked names. Raises rather than pick between equals."""
    plan = Plan({ours: find_column(table, ours, name) for ours, name in chosen.items() if name})
    plan.logged = logged
    taken = {*plan.sources.values(), *logged.values()}
    free = [name for name in table.names() if name not in taken]
    ranked = _ranked(table, free)
    earlier = _earlier_output(table, ranked, plan)
    for ours in names.OURS:
        rivals = {name: rank for name, rank in ranked[ours].items() if name not in earlier}
        if ours not in chosen and (best := _best(table, ours, rivals)):
            plan.sources[ours] = best
    if "input" not in plan.sources:
        raise _no_questions(table)
    _settle_gold(table, plan, chosen, ranked)
    plan.seconds = {
        ours: name
        for ours, second in names.SECOND_NAMES.items()
        for name in ranked[ours]
        if folded(name) == second and ours not in chosen and name != plan.sources.get(ours)
    }
    plan.keys = _metadata_keys(table, plan)
    if unread := [name for name in earlier if _filled(table, name)]:
        plan.notes.append(
            f"Taken for an app's earlier output, not for gold: {_listed(unread)}. "
            "columns= overrides this."
        )
    return plan


def find_column(table: Table, ours: str, wanted: str) -> str:
    """Find the column that the user named, whatever its case and spaces."""
    if wanted in table.names():
        return wanted
    alike = [name for name in table.names() if folded(name) == folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    remedy = f"Give columns= one of these for {ours!r}."
    raise DatasetColumnError(missing=[wanted], found=table.names(), path=table.path, remedy=remedy)


def _ranked(table: Table, free: list[str]) -> Ranked:
    ranked: Ranked = {ours: {} for ours in names.OURS}
    lettered = any(folded(name) == "b" for name in free)
    for name in free:
        if (found := names.meaning(name)) is None or (lettered and folded(name) == "a"):
            continue  # A beside B is one of several choices, not the answer
        ours, rank = found
        if _holds_quotes(table, name, ours, rank):
            ours = "expected_passages"
        ranked[ours][name] = rank
    answers = ranked["expected_output"]
    for name in [name for name in answers if folded(name) in ("reference", "references")]:
        if len(answers) > 1 and _all(table, name, _CITATION.fullmatch):
            del answers[name]  # it says where the answer is from
    return ranked


def _holds_quotes(table: Table, name: str, ours: str, rank: int) -> bool:
    """Whether `references` or `relevant_docs` are text from the corpus, not answers or ids."""
    if folded(name) == "references":
        return "start_index" in str(next(filled_values(table, name), ""))
    may_be_text = (ours, rank) == ("expected_doc_ids", CLEAR) and "_id" not in folded(name)
    return may_be_text and _all(table, name, _SENTENCE.search)


def _all(table: Table, name: str, test: Callable[[str], object]) -> bool:
    """Whether the first cells hold texts, alone or in lists, and each passes the test."""
    cells = [plain(structure(cell)) for cell in _sample(table, name)]
    texts = [text for cell in cells for text in (cell if isinstance(cell, list) else [cell])]
    return bool(texts) and all(isinstance(text, str) and test(text[:2000]) for text in texts)


def _sample(table: Table, name: str) -> Iterator[Any]:
    return islice(filled_values(table, name), _SAMPLE)


def _earlier_output(table: Table, ranked: Ranked, plan: Plan) -> list[str]:
    """The columns that an app filled in: its answers and, beside one, `contexts` and `sources`."""
    taken = {*plan.sources.values(), *plan.logged.values()}
    free = {name: folded(name) for name in table.names() if name not in taken}
    answers = [name for name, key in free.items() if key in log_names.EARLIER_ANSWERS]
    retrieved = [name for name, key in free.items() if key in log_names.EARLIER_RETRIEVALS]
    references = ranked["expected_output"]
    likely = [n for n in references if references[n] == LIKELY and _ANSWER.search(free[n])]
    has_gold = "expected_output" in plan.sources or any(
        rank < LIKELY or free[name] in names.TRUTHS for name, rank in references.items()
    )
    if has_gold:
        answers += likely
    elif plan.logged:
        answers += _other_answers_of_a_log(plan.logged["answer"], likely)
    elif retrieved and not answers:
        answers += likely
    elif any(log_names.shows_a_run(n) or n.startswith(names.STATED_GOLD) for n in free):
        outputs = [name for name in likely if free[name].startswith("output")]
        answers += outputs if outputs or answers else likely
    if not plan.logged and not any(_filled(table, name) for name in answers):
        return answers + [name for name in retrieved if free[name] != "contexts"]
    found = ranked["expected_passages"] | ranked["expected_doc_ids"]
    cited = [name for name in found if found[name] == LIKELY and free[name].endswith("s")]
    returned = [name for name in found if plan.logged and log_names.is_among_outputs(name)]
    return list(dict.fromkeys(answers + retrieved + cited + returned))


def _other_answers_of_a_log(logged: str, likely: list[str]) -> list[str]:
    """An `answer` is the reference only beside a column that is clearly the app's."""
    is_clear = folded(logged) in log_names.EARLIER_ANSWERS or logged.startswith("outputs")
    return [name for name in likely if not is_clear or folded(name).startswith("output")]


def _best(table: Table, ours: str, rivals: dict[str, int]) -> str | None:
    usable = {name: rank for name, rank in rivals.items() if _fits(table, ours, name, rank)}
    filled = {name: rank for name, rank in usable.items() if _filled(table, name)}
    if not filled:
        return next(iter(usable), None) if ours == "input" else None
    rank = min(filled.values())
    first, *others = [name for name in filled if filled[name] == rank]
    if not others:
        return first
    if rank == LIKELY and ours in ("id", "expected_doc_ids"):
        return None
    raise DatasetError(
        f"{table.label} has more than one column that could be {ours!r}: "
        f"{_listed([first, *others])}. Say which: "
        f"load_dataset(source, columns={{{ours!r}: {first!r}}})."
    )


def _fits(table: Table, ours: str, name: str, rank: int) -> bool:
    """Whether the values bear out a name that could mean something else."""
    if rank == EXACT and (ours != "id" or folded(name) == name.strip().lower()):
        return True
    if ours == "id":
        ids = [id_text(value) for value in filled_values(table, name)]
        return len(set(ids)) == len(ids)
    if ours == "expected_doc_ids" and rank == LIKELY and folded(name).startswith("source"):
        # A source is as often "synthetic" or "support team" as it is a document.
        cells = [cell for cell in _sample(table, name) if not gold.is_placeholder(cell)]
        return bool(cells) and all(_ADDRESS.search(str(cell)[:2000]) for cell in cells)
    if ours == "expected_passages" and rank == LIKELY:
        return any(map(_is_quotes, _sample(table, name)))
    return True


def _is_quotes(value: Any) -> bool:
    try:
        return bool(gold.quotes(clean(value)))
    except CellError:
        return False


def _settle_gold(table: Table, plan: Plan, chosen: Chosen, ranked: Ranked) -> None:
    sources = plan.sources
    is_ideal = "context" in sources and any(folded(n) in names.OF_DEEPEVAL for n in table.names())
    if is_ideal and "expected_passages" not in chosen:
        sources.setdefault("expected_passages", sources["context"])
    id_rank = ranked["expected_doc_ids"].get(sources.get("expected_doc_ids", ""), CLEAR)
    if id_rank == LIKELY and "expected_passages" in sources:
        del sources["expected_doc_ids"]


def _metadata_keys(table: Table, plan: Plan) -> dict[str, str]:
    used = {name for ours, name in plan.sources.items() if not _stays(ours, name)}
    used |= set(plan.logged.values())
    keys: dict[str, str] = {}
    taken = set(table.names())
    for name in [name for name in table.names() if name not in used]:
        key = clean(name).removeprefix("__metadata:")  # as promptfoo marks its own
        key = header_key(key) if table.headed else key
        key = clean(name) if key in taken else key
        taken.add(key)
        # A column that was passed over must not come back as gold through the metadata.
        keys[name] = f"{key} (not read)" if key in gold.READERS else key
    return keys


def _stays(ours: str, name: str) -> bool:
    """Whether a column is also a label to group by, and so stays in the metadata."""
    is_label = ours in ("answerable", "expected_doc_ids", "id") and not folded(name).endswith("s")
    return is_label and names.meaning(name) == (ours, LIKELY)


def _no_questions(table: Table) -> DatasetColumnError:
    remedy = (
        "It holds no questions under a name that Opengrade knows. If a column has them, name it "
        "'input' or say which it is: load_dataset(source, columns={'input': 'your column'})."
    )
    return DatasetColumnError(
        missing=MISSING_INPUT,
        found=table.names()[:_SAMPLE],
        path=table.path,
        row_index=None if table.path else 0,
        remedy=remedy,
    )


def _filled(table: Table, name: str) -> bool:
    return any(True for _ in filled_values(table, name))


def _listed(columns: list[str]) -> str:
    return " and ".join(map(repr, columns))
