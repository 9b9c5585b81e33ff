"""Deciding which columns of a log the app filled in. The others are read as any test set's."""

from dataclasses import replace

from opengrade.datasets import names
from opengrade.datasets.cells import filled_values, is_blank, structure
from opengrade.datasets.chat import last_reply
from opengrade.datasets.columns import Chosen, find_column
from opengrade.datasets.log_cells import written_object
from opengrade.datasets.log_names import LOGGED, is_among_outputs, logged_meaning
from opengrade.datasets.spelling import folded
from opengrade.datasets.table import DatasetError, Table
from opengrade.models.errors import DatasetColumnError

_LATENCIES = ("latency_ms", "latency_s", "latency")
_LAST_REPLY = "outputs.content"
_OF_DEEPEVAL = {"actual_output", *names.OF_DEEPEVAL}


def split_choice(columns: Chosen) -> tuple[Chosen, Chosen]:
    """Split `columns=` into the choices for the test set and those for what the app logged."""
    of_items, of_app = {}, {}
    for ours, theirs in columns.items():
        found = (ours,) if ours in LOGGED else logged_meaning(str(ours))
        if not isinstance(theirs, str | None) or not (ours in names.OURS or found):
            raise DatasetError(
                "columns= maps our names to the log's, as in columns={'answer': 'Antwort'}; got "
                f"{ours!r}: {theirs!r}. Our names are {', '.join((*LOGGED, *names.OURS))}."
            )
        if found and ours not in names.OURS:
            of_app[found[0]] = theirs
        else:
            of_items[ours] = theirs
    return of_items, of_app


def with_outputs_spread(table: Table, chosen: Chosen) -> Table:
    """Give columns of their own to the members of what the app returned, such as its documents."""
    for name in ("outputs", "outputs.output", "output"):
        if name in table.names() and name not in chosen.values():
            table = _with_members(table, name)
    return _with_last_reply(table) if "messages" in table.names() else table


def _with_last_reply(table: Table) -> Table:
    """Take the answer off conversations that all end with it."""
    chats = [structure(row.get("messages")) for row in table.rows]
    if not all(isinstance(chat, list) and last_reply(chat) is not None for chat in chats):
        return table
    rows = [
        row | {"messages": chat[:-1], _LAST_REPLY: last_reply(chat)}
        for row, chat in zip(table.rows, chats, strict=True)
    ]
    return replace(table, rows=rows, header=[*table.names(), _LAST_REPLY])


def _with_members(table: Table, name: str) -> Table:
    objects = [written_object(row.get(name)) for row in table.rows]
    if not all(isinstance(found, dict) or is_blank(found) for found in objects):
        return table
    members = [
        {f"{name}.{key}": value for key, value in found.items()} if isinstance(found, dict) else {}
        for found in objects
    ]
    added = {key: None for row in members for key in row}
    if not any((found := logged_meaning(key)) and found[0] == "answer" for key in added):
        return table
    rows = [row | more for row, more in zip(table.rows, members, strict=True)]
    header = [other for other in dict.fromkeys(table.names()) | added if other != name]
    return replace(table, rows=rows, header=header)


def logged_columns(table: Table, of_items: Chosen, of_app: Chosen) -> dict[str, str]:
    """Map our names for what an app logs to the table's. Raises if it has no answers."""
    found = {ours: find_column(table, ours, name) for ours, name in of_app.items() if name}
    taken = {*found.values(), *(find_column(table, o, n) for o, n in of_items.items() if n)}
    if not _OF_DEEPEVAL.isdisjoint(map(folded, table.names())):
        taken.add("context")  # which is there the one that should have been retrieved
    settled = {*of_app, *(_LATENCIES if of_app.keys() & _LATENCIES else ())}
    free = [name for name in table.names() if name not in taken]
    for ours in LOGGED:
        if ours not in settled and (best := _best(table, ours, free)):
            found[ours] = best
    if "answer" not in found:
        raise _no_answers(table)
    is_cited = folded(found.get("document_ids", "")).rpartition("outputs_")[2] == "sources"
    if is_cited and "documents" in found and "document_ids" not in of_app:
        del found["document_ids"]  # the sources that an answer cites are not one for each text
    return found


def _best(table: Table, ours: str, free: list[str]) -> str | None:
    ranks = {
        name: found[1]
        for name in free
        if (found := logged_meaning(name)) and found[0] == ours and _is_filled(table, name)
    }
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    if len(best) > 1:
        raise DatasetError(
            f"{table.label} has more than one column that could be the app's {ours}: "
            f"{' and '.join(map(repr, best))}. Say which: columns={{{ours!r}: {best[0]!r}}}, "
            f"or --column {ours}={best[0]} on the command line."
        )
    if ours == "answer" and _has_empty_answers(table, free, best):
        return None
    return best[0] if best else None


def _has_empty_answers(table: Table, free: list[str], best: list[str]) -> bool:
    """Whether the app's own column is empty, so that an `answer` beside it is the reference."""
    clear = [name for name in free if logged_meaning(name) == ("answer", (True, 0))]
    is_output = any(map(is_among_outputs, best))
    return bool(clear) and not is_output and not any(_is_filled(table, name) for name in clear)


def _is_filled(table: Table, name: str) -> bool:
    return any(True for _ in filled_values(table, name))


def _no_answers(table: Table) -> DatasetColumnError:
    remedy = (
        "It holds no logged answers under a name that Opengrade knows. If a column has them, say "
        "which: columns={'answer': 'your column'}, or --column answer=NAME on the command line. "
        "To have an app answer these questions, use evaluate."
    )
    return DatasetColumnError(
        missing=["answer"], found=table.names()[:200], path=table.path, remedy=remedy
    )
