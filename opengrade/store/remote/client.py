"""The store as a team server's client. Its methods are made from the protocol's.

Runs and traces travel a few megabytes at a time, so neither side holds a whole experiment's JSON.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

from opengrade.models.deletion import Deletion, Selection
from opengrade.models.errors import OpengradeConnectionError
from opengrade.models.runs import Run
from opengrade.models.traces import Span, Trace, TraceScore
from opengrade.store.home_cleaning import clean_home
from opengrade.store.protocol import Store
from opengrade.store.remote.link import Link
from opengrade.store.wire import BATCH_BYTES, METHODS, batches

_FIRST_PAGE = 16
_PAGE_GROWTH = 16


class _Reply(NamedTuple):
    value: Any
    size: int

    def next_page(self, asked: int) -> int:
        """How many records to ask for next, if this was the reply to asking for `asked`."""
        return max(1, min(asked * BATCH_BYTES // self.size, asked * _PAGE_GROWTH))


class HttpStore:
    def __init__(self, link: Link, home: Path) -> None:
        self._link = link
        self._home = home

    def close(self) -> None:
        self._link.close()

    def write_runs(self, experiment_id: str, runs: Sequence[Run]) -> None:
        self._write("write_runs", experiment_id, runs)

    def write_spans(self, project_id: str, spans: Sequence[Span]) -> None:
        self._write("write_spans", project_id, spans)

    def write_trace_scores(self, project_id: str, scores: Sequence[TraceScore]) -> None:
        self._write("write_trace_scores", project_id, scores)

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
        method = METHODS[name]
        reply = self._link.post(
            method.path, method.write_call(*args, **kwargs), is_slow=name == "delete"
        )
        try:
            return _Reply(method.read_result(reply), len(reply))
        except ValueError as error:
            raise OpengradeConnectionError(
                f"The reply from {self._link.url} can't be read. Check that tracking_uri is the "
                "address of an Opengrade server of this version."
            ) from error

    def _write(self, name: str, owner_id: str, records: Sequence[Any]) -> None:
        for batch in batches(records):
            self._call(name, owner_id, batch)


def _remote(name: str) -> Callable[..., Any]:
    @wraps(getattr(Store, name))
    def call(self: HttpStore, *args: Any, **kwargs: Any) -> Any:
        return self._call(name, *args, **kwargs).value

    return call


for _name in METHODS.keys() - vars(HttpStore).keys():
    setattr(HttpStore, _name, _remote(_name))
