"""The store as a team server's client. Its methods are made from the protocol's.

Runs and traces travel a few megabytes at a time, so neither side holds a whole experiment's JSON.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, cast

import httpx
import orjson

from opengrade.models.deletion import Deletion, Selection
from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.models.plain import dumps
from opengrade.models.runs import Run
from opengrade.models.traces import Span, Trace, TraceScore
from opengrade.store.home_cleaning import clean_home
from opengrade.store.protocol import Store
from opengrade.store.remote.link import Link
from opengrade.store.remote.outbox import Outbox
from opengrade.store.remote.wire import METHODS, Method

_RUNS = "write_runs"
_REFUSED_FOR_GOOD = (400, 404, 409, 422)
_BATCH_BYTES = 4 * 2**20
_FIRST_PAGE = 16
_PAGE_GROWTH = 16


def open_http_store(
    url: str,
    *,
    home: Path,
    api_key: str | None,
    timeout: float,
    transport: httpx.BaseTransport | None,
) -> Store:
    link = Link(url, api_key, timeout, transport)
    return cast(Store, HttpStore(link, home))


class _Reply(NamedTuple):
    value: Any
    size: int

    def next_page(self, asked: int) -> int:
        """How many records to ask for next, if this was the reply to asking for `asked`."""
        return max(1, min(asked * _BATCH_BYTES // self.size, asked * _PAGE_GROWTH))


class HttpStore:
    def __init__(self, link: Link, home: Path) -> None:
        self._link = link
        self._home = home
        self._outbox = Outbox(home, link.url)

    def close(self) -> None:
        self._link.close()

    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        self._write(METHODS[_RUNS], experiment_id, runs)

    def write_spans(self, project_id: str, spans: Sequence[Span]) -> None:
        self._write(METHODS["write_spans"], project_id, spans)

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        self._write(METHODS["write_trace_scores"], project_id, scores)

    def get_runs(
        self, experiment_id: str, item_ids: Sequence[str] | None = None, stages: bool = False
    ) -> list[Run]:
        if item_ids is not None:
            return list(self._call("get_runs", experiment_id, item_ids, stages).value)
        runs: list[Run] = []
        limit = _FIRST_PAGE
        while True:
            after = (runs[-1].item_id, runs[-1].repeat) if runs else None
            reply = self._call("get_run_page", experiment_id, after, limit, stages)
            runs += reply.value
            if len(reply.value) < limit:
                return runs
            limit = reply.next_page(limit)

    def get_traces(self, trace_ids: Sequence[str]) -> list[Trace]:
        traces: list[Trace] = []
        start, limit = 0, _FIRST_PAGE
        while start < len(trace_ids):
            reply = self._call("get_traces", trace_ids[start : start + limit])
            traces += reply.value
            start, limit = start + limit, reply.next_page(limit)
        return traces

    def delete(
        self, project_id: str, selection: Selection, dry_run: bool = False, compact: bool = True
    ) -> Deletion:
        result: Deletion = self._call("delete", project_id, selection, dry_run, compact).value
        clean_home(self._home, project_id, selection, result, is_shared=True)
        return result

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> _Reply:
        body = METHODS[name].write_call(*args, **kwargs)
        self._deliver_pending()
        return self._send(METHODS[name], body)

    def _write(self, method: Method, owner_id: str, records: Sequence[Any]) -> None:
        """What the server did not get waits in the outbox."""
        bodies = (method.write_call(owner_id, batch) for batch in _batches(records))
        for body in bodies:
            try:
                self._deliver_pending()
                self._send(method, body)
            except (OpengradeConnectionError, OpengradeAPIError, KeyboardInterrupt) as error:
                if _is_refused_for_good(error):
                    raise
                is_kept = self._keep(method, body) and all(self._keep(method, b) for b in bodies)
                if is_kept and isinstance(error, OpengradeConnectionError):
                    told = f"{error} {self._promise(method)}"
                    raise OpengradeConnectionError(told) from error.__cause__
                raise

    def _send(self, method: Method, body: bytes) -> _Reply:
        reply = self._link.post(method.path, body, is_slow=method.name == "delete")
        try:
            return _Reply(method.read_result(reply), len(reply))
        except ValueError as error:
            raise OpengradeConnectionError(
                f"The reply from {self._link.url} can't be read. Check that tracking_uri is the "
                "address of an Opengrade server of this version."
            ) from error

    def _keep(self, method: Method, body: bytes) -> bool:
        """Runs are always kept; traces up to a limit, since an app may make them for weeks."""
        if method.name == _RUNS or not self._outbox.is_full():
            with suppress(OSError):  # the caller's error then makes no promise
                self._outbox.keep(method.name, body)
                return True
        return False

    def _promise(self, method: Method) -> str:
        kept = f"are kept in {self._outbox.folder} and go to the server at the next contact."
        if method.name != _RUNS:
            return f"The traces {kept}"
        return f"The finished runs {kept} To continue the experiment, run it with resume=True."

    def _deliver_pending(self) -> None:
        for path, name, body in self._outbox.pending():
            try:
                if name == _RUNS:
                    self._refuse_if_completed(orjson.loads(body)["experiment_id"])
                self._send(METHODS[name], body)
                path.unlink(missing_ok=True)
            except (OpengradeAPIError, ValueError, LookupError) as error:
                # This raises if the fault lies with the key or a proxy, and the file then stays.
                self._send(METHODS["health"], b"{}")
                self._outbox.set_aside(path, error)

    def _refuse_if_completed(self, experiment_id: str) -> None:
        """Late runs must not change the numbers of an experiment that was finished elsewhere."""
        get = METHODS["get_experiment"]
        if self._send(get, get.write_call(experiment_id)).value.status == "completed":
            raise OpengradeAPIError(409, "The experiment was completed without these runs.")


def _is_refused_for_good(error: BaseException) -> bool:
    """By the server itself, whose replies are JSON. A proxy's 404 says only that it is away."""
    if not isinstance(error, OpengradeAPIError):
        return False
    return isinstance(error.body, dict) and error.status in _REFUSED_FOR_GOOD


def _batches(records: Sequence[Any]) -> Iterator[list[orjson.Fragment]]:
    batch: list[orjson.Fragment] = []
    size = 0
    for record in records:
        encoded = dumps(record)
        if batch and size + len(encoded) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(orjson.Fragment(encoded))
        size += len(encoded)
    yield batch


def _remote(name: str) -> Callable[..., Any]:
    @wraps(getattr(Store, name))
    def call(self: HttpStore, *args: Any, **kwargs: Any) -> Any:
        return self._call(name, *args, **kwargs).value

    return call


for _name in METHODS.keys() - vars(HttpStore).keys():
    setattr(HttpStore, _name, _remote(_name))
