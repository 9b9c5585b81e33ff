"""The team server's API keys. They are no part of the protocol, so no client can reach them."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, exists, func, select

from opengrade.models.errors import OpengradeAPIError
from opengrade.store.sql.queries import Part
from opengrade.store.sql.schema import api_keys

_MOST_SESSIONS = 64
"""Of one key. Its `cookie_hash` lists the hashes of their cookies, oldest first."""


@dataclass(frozen=True)
class ApiKey:
    id: str
    """How the key begins. It is not secret."""
    name: str
    created_at: datetime
    may_delete: bool = False


class Keys(Part):
    def create_key(self, name: str, *, may_delete: bool = False) -> str:
        """A new key. Only its hash is kept, so it can't be shown again."""
        id_ = f"og_{secrets.token_hex(4)}"
        key = f"{id_}_{secrets.token_urlsafe(32)}"
        hashes = {"hash": _hash(key), "cookie_hash": ""}
        with self.database.write("keys") as connection:
            if connection.scalar(select(exists().where(api_keys.c.name == name))):
                raise OpengradeAPIError(409, f"There is a key named {name!r}. Choose another name.")
            row = api_keys.insert().values(id=id_, name=name, created_s=int(time.time()), **hashes)
            connection.execute(row.values(may_delete=int(may_delete)))
        return key

    def list_keys(self) -> list[ApiKey]:
        with self.database.read() as connection:
            rows = connection.execute(select(api_keys).order_by(api_keys.c.key))
            return [
                ApiKey(r.id, r.name, datetime.fromtimestamp(r.created_s, UTC), bool(r.may_delete))
                for r in rows
            ]

    def revoke_key(self, name_or_id: str) -> None:
        """Takes effect at once, also for browsers that signed in with the key."""
        named = (api_keys.c.name == name_or_id) | (api_keys.c.id == name_or_id)
        with self.database.write("keys") as connection:
            if not connection.execute(api_keys.delete().where(named)).rowcount:
                raise OpengradeAPIError(
                    404, "No key has that name or id. `opengrade keys list` shows them."
                )

    def accepts(self, secret: str, *, cookie: bool = False, to_delete: bool = False) -> bool:
        """Whether it is a key, or a key's cookie. With `to_delete`, of one that may delete."""
        is_it = _has_session(secret) if cookie else api_keys.c.hash == _hash(secret)
        if to_delete:
            is_it &= api_keys.c.may_delete == 1
        with self.database.read() as connection:
            return bool(connection.scalar(select(exists().where(is_it))))

    def start_session(self, key: str) -> str | None:
        """Return a new cookie for a browser to hold in the key's place. None if it is no key."""
        cookie, is_it = secrets.token_urlsafe(32), api_keys.c.hash == _hash(key)
        with self.database.write("keys") as connection:
            if (listed := connection.scalar(select(api_keys.c.cookie_hash).where(is_it))) is None:
                return None
            sessions = [*listed.split(), _hash(cookie)][-_MOST_SESSIONS:]
            change = api_keys.update().values(cookie_hash=" ".join(sessions))
            connection.execute(change.where(is_it))
        return cookie

    def end_session(self, cookie: str) -> None:
        """Make a cookie worthless. Other browsers with the same key stay signed in."""
        rest = func.replace(api_keys.c.cookie_hash, _hash(cookie), "")
        with self.database.write("keys") as connection:
            connection.execute(
                api_keys.update().where(_has_session(cookie)).values(cookie_hash=rest)
            )


def _has_session(cookie: str) -> ColumnElement[bool]:
    return api_keys.c.cookie_hash.contains(_hash(cookie))


def _hash(secret: str) -> str:
    # A key has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
