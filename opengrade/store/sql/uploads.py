"""The parts of a call that is too large for one request. Kept here, they outlast a restart."""

import time

from sqlalchemy import func, select

from opengrade.models.errors import OpengradeAPIError
from opengrade.store.sql.inserts import REPLACE, insert_rows
from opengrade.store.sql.queries import Part
from opengrade.store.sql.schema import storable, uploads

_ABANDONED_AFTER_S = 24 * 3600


class Uploads(Part):
    def put_part(self, upload_id: str, part: int, body: bytes, *, max_total: int) -> None:
        now = int(time.time())
        size = select(func.sum(func.length(uploads.c.body)))
        others = size.where(uploads.c.id == upload_id, uploads.c.part != part)
        with self.database.write("uploads") as connection:
            if (connection.scalar(others) or 0) + len(body) > max_total:
                raise OpengradeAPIError(413, f"An upload may hold {max_total:,} bytes in all.")
            abandoned = uploads.c.created_s < now - _ABANDONED_AFTER_S
            connection.execute(uploads.delete().where(abandoned))
            row = (storable(upload_id), part, now, body)
            insert_rows(connection, uploads, [row], REPLACE)

    def read_upload(self, upload_id: str) -> bytes:
        query = select(uploads).where(uploads.c.id == upload_id).order_by(uploads.c.part)
        with self.database.read() as connection:
            rows = connection.execute(query).all()
        if not rows or [row.part for row in rows] != list(range(len(rows))):
            raise OpengradeAPIError(404, "The upload is unknown or lacks a part. Send it again.")
        return b"".join(row.body for row in rows)

    def delete_upload(self, upload_id: str) -> None:
        with self.database.write("uploads") as connection:
            connection.execute(uploads.delete().where(uploads.c.id == upload_id))
