"""Everything that a store holds as bytes, for tests that a text is or is not in it."""

import re
from contextlib import closing, suppress

import zstandard
from sqlalchemy import MetaData

from opengrade.store.sql.database import Database
from opengrade.store.sql.engines import read_url


def bytes_in_folder(folder):
    """Every file, free pages and logs included, and every row of a store among them."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    rows = [bytes_in_tables(f"sqlite:///{path}") for path in files if path.suffix == ".db"]
    return b"\n".join([*(inflated(path.read_bytes()) for path in files if path.exists()), *rows])


def bytes_in_tables(uri):
    with closing(Database(read_url(uri), 5)) as database, database.read() as connection:
        tables = MetaData()
        tables.reflect(connection)
        rows = [row for table in tables.sorted_tables for row in connection.execute(table.select())]
    values = [v if isinstance(v, bytes) else str(v).encode() for row in rows for v in row]
    return b"\n".join(map(inflated, values))


def inflated(data):
    """The data, and what each compressed frame in it holds."""
    found = [data]
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        with suppress(zstandard.ZstdError):
            reader = zstandard.ZstdDecompressor().decompressobj()
            found.append(reader.decompress(memoryview(data)[frame.start() :]))
    return b"\n".join(found)
