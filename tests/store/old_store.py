"""Filling a store of format 0001 with traces, as the first release wrote them."""

import random
import string

import orjson
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData

from opengrade.models.base import now
from opengrade.models.plain import dumps
from opengrade.models.traces import Span
from opengrade.store.sql.database import Database
from opengrade.store.sql.engines import read_url
from opengrade.store.sql.upgrade import MIGRATIONS

PROJECT = "old"
_LETTERS = bytes((string.ascii_letters + " " * 12).encode()[n % 64] for n in range(256))


def prose(seed, length):
    """Text that repeats nothing."""
    return random.Random(seed).randbytes(length).translate(_LETTERS).decode()


def spans_of(n):
    """A trace of 25 KB, which holds one context eight times."""
    id_, context = f"{n:032x}", prose(n, 3000)
    root = {"input.value": f"Question {n}?", "output.value": "Yes.", "user.id": f"user {n % 10}"}
    inner = [
        Span(id_, f"{at}", "root", "step", n * 100 + at, n * 100 + 50, {"context": context})
        for at in range(1, 9)
    ]
    return [Span(id_, "root", None, "chain", n * 100, n * 100 + 99, root), *inner]


def write_old_store(uri, n_traces):
    """Each trace's root came apart from its other spans. One in ten has a thumb down."""
    database = Database(read_url(uri), 30)
    with database.write("test") as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, "0001")
        schema = MetaData()
        schema.reflect(connection)

        def insert(table, **values):
            connection.execute(schema.tables[table].insert(), values)

        names = dict.fromkeys(("id", "name", "slug"), PROJECT)
        insert("projects", **names, body=dumps(names | {"created_at": now()}))
        for n in range(n_traces):
            root, *inner = spans_of(n)
            line = {"start_ns": root.start_ns, "end_ns": root.end_ns, "has_parent": 0, "words": ""}
            insert("traces", project_key=1, id=root.trace_id, **line, body=b"[]")
            for spans in (inner, [root]):
                insert("spans", trace_id=root.trace_id, body=dumps(spans))
            if n % 10 == 0:
                key = {"trace_id": root.trace_id, "name": "user_feedback"}
                insert("trace_scores", **key, user_id="", body=orjson.dumps(key | {"value": 0.0}))
    database.close()
