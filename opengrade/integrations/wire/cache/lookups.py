"""Looking one request up in the cache: a model call as a whole, an embedding call text by text."""

import json
import time
from typing import Any, NamedTuple

import orjson

from opengrade.integrations.wire.cache import disk
from opengrade.integrations.wire.cache.disk import Entry, Timing, key_of
from opengrade.integrations.wire.cache.run import RunCache
from opengrade.integrations.wire.formats.embeddings import EmbeddingFormat, tokens_of
from opengrade.integrations.wire.formats.parts import Json, count, mapping
from opengrade.integrations.wire.requests import Request
from opengrade.models.errors import OpengradeError
from opengrade.pricing import stated_cost

_JSON = "application/json"
_OF_THE_WHOLE_BATCH = ("usage", "prompt_eval_count")


class Reply(NamedTuple):
    """A successful reply's body, not compressed."""

    content_type: str
    body: bytes


class Lookup:
    """What the cache has for one request. This class stands for no cache."""

    reply: Reply | None = None
    """The whole reply, if nothing needs to be sent."""
    shorter_body: bytes | None = None
    """What to send in place of the request's body, if a part of the reply is kept."""

    def completed(self, body: bytes) -> Reply:
        """The reply to the app's request, from the provider's reply to `shorter_body`."""
        raise NotImplementedError

    def keep(self, reply: Reply) -> None:
        """Take the complete, successful reply that the app was given."""

    def discard(self) -> None:
        """End a call that failed or was cut short."""


class _TimedLookup(Lookup):
    def __init__(self, cache: RunCache) -> None:
        self._cache, self._started = cache, time.perf_counter()

    def _timing(self) -> Timing:
        return Timing(self._cache.origin, self._started, time.perf_counter())


class ModelLookup(_TimedLookup):
    def __init__(self, cache: RunCache, request: Request) -> None:
        super().__init__(cache)
        self._key = cache.take_key(request.address, request.body)
        self._entry = disk.load(cache.folder, [self._key]).get(self._key)
        if self._entry is not None:
            self.reply = Reply(self._entry.content_type, self._entry.body)
        cache.count_call(is_sent=self._entry is None)

    def keep(self, reply: Reply) -> None:
        if self._entry is None:
            disk.save(self._cache.folder, {self._key: Entry(*reply, self._timing())})
        else:
            self._cache.note_replay(self._timing(), [self._entry.timing])

    def discard(self) -> None:
        if self._entry is None:
            self._cache.give_back(self._key)
        else:
            self._cache.note_replay(self._timing(), [self._entry.timing])


class EmbeddingLookup(_TimedLookup):
    """Each text's entry has its row, and an equal share of its batch's time, tokens and cost."""

    def __init__(self, cache: RunCache, request: Request, format_: EmbeddingFormat) -> None:
        super().__init__(cache)
        self._format = format_
        settings = {key: value for key, value in request.body.items() if key != format_.input_key}
        inputs = format_.inputs(request.body)
        # With Jina's late chunking, a text's embedding depends on the texts around it.
        batch = key_of(inputs).hex() if settings.get("late_chunking") else None
        self._keys = [key_of(request.address, settings, batch, given) for given in inputs]
        self._entries = disk.load(cache.folder, set(self._keys))
        self._sent = self._keys
        cache.count_call(is_sent=len(self._entries) < len(set(self._keys)))
        if self._entries:
            by_key = dict(zip(self._keys, inputs, strict=True))
            self._plan(settings, {k: by_key[k] for k in by_key if k not in self._entries})

    def _plan(self, settings: Json, missing: dict[bytes, Any]) -> None:
        self._sent = list(missing)
        self._cache.note_replay(self._timing(), [entry.timing for entry in self._entries.values()])
        if missing:
            body = settings | {self._format.input_key: list(missing.values())}
            self.shorter_body = json.dumps(body).encode()
        else:
            self.reply = self._assembled()

    def keep(self, reply: Reply) -> None:
        if self.reply is None and self.shorter_body is None:
            self._add_rows(reply.body)

    def completed(self, body: bytes) -> Reply:
        """Raises if a text has no row, since the others would go to the wrong texts."""
        if not self._add_rows(body):
            raise OpengradeError(
                f"The provider did not give one embedding for each of {len(self._sent)} texts, "
                "so they can't be joined with the cached ones. Run without cache=True."
            )
        return self._assembled()

    def _add_rows(self, body: bytes) -> bool:
        try:
            reply = mapping(orjson.loads(body))
        except ValueError:
            return False
        rows = self._rows(reply)
        if len(rows) != len(self._sent):
            return False
        origin, started, ended = self._timing()
        share, seconds = self._share(reply, len(rows)), (ended - started) / len(rows)
        entries = {}
        for place, (key, row) in enumerate(zip(self._sent, rows, strict=True)):
            timing = Timing(origin, started + place * seconds, started + (place + 1) * seconds)
            entries[key] = Entry(_JSON, orjson.dumps(share | {"row": row}), timing)
        disk.save(self._cache.folder, entries)
        self._entries |= entries
        return True

    def _rows(self, reply: Json) -> list[Any]:
        """The reply's rows, in the order of the texts."""
        rows = reply.get(self._format.rows_key)
        if not self._format.is_batch:
            return [rows] if rows else []
        if not isinstance(rows, list):
            return []
        return sorted(rows, key=lambda row: count(mapping(row).get("index")) or 0)

    def _share(self, reply: Json, texts: int) -> Json:
        """What each text's entry keeps of a reply, beside its row."""
        left_out = (self._format.rows_key, *_OF_THE_WHOLE_BATCH)
        tokens, cost = tokens_of(reply), stated_cost(mapping(reply.get("usage")))
        return {
            "rest": {key: value for key, value in reply.items() if key not in left_out},
            "is_ollama": "prompt_eval_count" in reply,
            "tokens": tokens and tokens / texts,
            "cost": cost and cost / texts,
        }

    def _assembled(self) -> Reply:
        shares = [orjson.loads(self._entries[key].body) for key in self._keys]
        rows = [share["row"] for share in shares]
        for place, row in enumerate(rows):
            if "index" in mapping(row):
                row["index"] = place
        reply = shares[0]["rest"] | _usage(shares)
        reply[self._format.rows_key] = rows if self._format.is_batch else rows[0]
        return Reply(_JSON, orjson.dumps(reply))


def _usage(shares: list[Json]) -> Json:
    """The usage of a reply that is made of these texts' shares."""
    tokens, costs = [share["tokens"] for share in shares], [share["cost"] for share in shares]
    if None in tokens:
        return {}
    total = round(sum(tokens))
    if shares[0]["is_ollama"]:
        return {"prompt_eval_count": total}
    cost = {} if None in costs else {"cost": sum(costs)}
    return {"usage": {"prompt_tokens": total, "total_tokens": total} | cost}


def look_up(cache: RunCache, request: Request) -> Lookup:
    format_ = request.route.format
    if isinstance(format_, EmbeddingFormat):
        return EmbeddingLookup(cache, request, format_)
    return ModelLookup(cache, request)
