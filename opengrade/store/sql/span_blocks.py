"""The rows that hold each trace's stream of spans. `store.packing` has the format."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat

from sqlalchemy import Connection, Text, bindparam, case, null, select

from opengrade.models.traces import Span
from opengrade.store.packing import (
    BLOCK_BYTES,
    compress_each,
    decompress_each,
    seal,
    to_stream,
    unseal,
)
from opengrade.store.sql.inserts import REPLACE, insert_rows
from opengrade.store.sql.queries import in_chunks, rows_among
from opengrade.store.sql.schema import span_blocks, storable

_OPEN = 0
# Built once, since it runs with every batch of spans.
_TAILS = select(
    span_blocks.c.trace_id, case((span_blocks.c.number == _OPEN, span_blocks.c.body), else_=null())
).where(
    span_blocks.c.project_key == bindparam("key"),
    span_blocks.c.trace_id.in_(bindparam("ids", type_=Text, expanding=True)),
)


@dataclass(slots=True)
class Tail:
    """The open end of a trace's stream, and how many sealed blocks come before it."""

    text: bytes = b""
    n_sealed: int = 0


def read_tails(connection: Connection, project_key: int, ids: Iterable[str]) -> dict[str, Tail]:
    """The tails of those of the traces that are stored. All ids are in `storable` form."""
    tails: defaultdict[str, Tail] = defaultdict(Tail)
    wanted = ({"key": project_key, "ids": chunk} for chunk in in_chunks(connection, ids))
    for id_, body in (row for values in wanted for row in connection.execute(_TAILS, values)):
        if body is None:
            tails[storable(id_)].n_sealed += 1
        else:
            tails[storable(id_)].text = body
    texts = decompress_each([tail.text for tail in tails.values()])
    for tail, text in zip(tails.values(), texts, strict=True):
        tail.text = text
    return dict(tails)


def append_to_streams(
    connection: Connection, project_key: int, groups: dict[str, list[Span]], tails: dict[str, Tail]
) -> None:
    """Add each group of spans to its trace's stream, and to its text in `tails` if it has one."""
    sealed_rows: list[tuple[str, int, int, bytes]] = []

    def open_text(id_: str) -> bytes:
        text, n_sealed = to_stream(groups[id_]), 0
        if (tail := tails.get(id_)) is not None:
            tail.text += text
            text, n_sealed = tail.text, tail.n_sealed
        if len(text) > BLOCK_BYTES:
            sealed, text = seal(text)
            numbered = enumerate(sealed, n_sealed + 1)
            sealed_rows.extend((id_, project_key, number, block) for number, block in numbered)
        return text

    blocks = compress_each(map(open_text, groups))
    open_rows = zip(groups, repeat(project_key), repeat(_OPEN), blocks)
    insert_rows(connection, span_blocks, chain(sealed_rows, open_rows), REPLACE)


def read_streams(
    connection: Connection, ids: Iterable[str], project_key: int | None = None
) -> dict[str, bytes]:
    """Each trace's whole stream. One that crossed services may have a part in several projects."""
    query = select(span_blocks).order_by(*span_blocks.primary_key)
    if project_key is not None:
        query = query.filter_by(project_key=project_key)
    parts: defaultdict[tuple[str, int], list[bytes]] = defaultdict(list)
    for id_, key, _, body in rows_among(connection, query, span_blocks.c.trace_id, ids):
        parts[id_, key].append(body)
    texts = decompress_each([blocks[_OPEN] for blocks in parts.values()])
    streams: dict[str, bytes] = {}
    for ((id_, _), blocks), text in zip(parts.items(), texts, strict=True):
        streams[id_] = streams.get(id_, b"") + unseal(blocks[1:], text)
    return streams
