"""Taking deleted text out of the home folder's caches and outbox."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import orjson

from opengrade.models.base import new_id
from opengrade.models.deletion import Deletion, Selection
from opengrade.models.plain import dumps
from opengrade.models.traces import Span
from opengrade.store.home import CACHES, CALL_CACHE, OUTBOX
from opengrade.store.marks import mark_of, marks_of

_CLOCK_SLACK_NS = 2 * 10**9
"""A file's time is coarser than the clock."""
_RECORD_LISTS = ("spans", "scores", "runs", "updates")


def clean_home(
    home: Path, project_id: str, selection: Selection, result: Deletion, *, is_shared: bool
) -> None:
    """Clean the folder, and add to `result`. Other machines use a store that `is_shared`."""
    try:
        _clean_caches(home, result)
        if selection.experiment_id is not None or selection.experiments:
            _clean_call_cache(home, result)
        for path in sorted((home / OUTBOX).glob("*/*")):
            with suppress(FileNotFoundError):  # another process delivered it
                _clean_unsent(path, project_id, selection, result)
    except (OSError, sqlite3.Error) as error:
        result.keep(f"caches or unsent data in {home}", f"{error}. Delete them by hand.")
    if is_shared and result.was_judged:
        result.keep(
            "the judge's cache on other machines",
            "If one judged this text, its reasons may quote it. Delete judge-cache there.",
        )


def _clean_caches(home: Path, result: Deletion) -> None:
    """An entry is named by a hash, so all go that were written while the text was worked on."""
    for entry in _cache_entries(home) if result.cache_periods else ():
        with suppress(FileNotFoundError):
            written = entry.stat().st_mtime_ns
            slack = _CLOCK_SLACK_NS
            if any(start - slack <= written <= end + slack for start, end in result.cache_periods):
                if not result.dry_run:
                    entry.unlink()
                result.count("cache files", 1)


def _clean_call_cache(home: Path, result: Deletion) -> None:
    """Delete the replies that `cache=True` kept while the deleted experiments ran."""
    periods = result.cache_periods
    for file in (home / CALL_CACHE).glob("*.db") if periods else ():
        with closing(sqlite3.connect(file)) as cache:
            delete = "DELETE FROM entries WHERE saved_ns BETWEEN ? AND ?"
            n_gone = cache.executemany(delete, periods).rowcount
            result.count("cached calls", n_gone)
            if n_gone and not result.dry_run:
                cache.commit()
                cache.execute("VACUUM")


def _cache_entries(home: Path) -> Iterator[Path]:
    paths = (path for name in CACHES for path in (home / name).rglob("*"))
    return (path for path in paths if path.is_file() and path.name != ".gitignore")


def _clean_unsent(path: Path, project_id: str, selection: Selection, result: Deletion) -> None:
    """Rewrite one call that waits in the outbox, or was refused, without the deleted records."""
    try:
        call = orjson.loads(path.read_bytes())
        [name] = [name for name in _RECORD_LISTS if name in call]
        if call.get("project_id", project_id) != project_id:
            return
        gone = {*result.trace_ids, *_selected_traces(call, name, selection)}
        kept = [each for each in call[name] if not _is_selected(each, call, gone, selection)]
    except (ValueError, TypeError, KeyError):
        return  # a draft that another process is writing
    n_gone = len(call[name]) - len(kept)
    result.count("unsent records", n_gone)
    if n_gone and not result.dry_run:
        draft = path.with_name(f"{new_id()}.draft")
        draft.write_bytes(dumps(call | {name: kept}))
        draft.replace(path)


def _selected_traces(call: dict[str, Any], name: str, selection: Selection) -> Iterator[str]:
    named = {"user": selection.user_id, "session": selection.session_id}
    marks = {mark_of(kind, id_) for kind, id_ in named.items() if id_ is not None}
    for span in (Span(**fields) for fields in call[name] if name == "spans"):
        is_old = selection.before_ns is not None and span.start_ns < selection.before_ns
        if is_old or not marks.isdisjoint(marks_of(span)):
            yield span.trace_id


def _is_selected(
    record: dict[str, Any], call: dict[str, Any], trace_ids: set[str], selection: Selection
) -> bool:
    by_user = selection.user_id is not None and record.get("user_id") == selection.user_id
    of_experiment = call.get("experiment_id", "") == selection.experiment_id
    # A scored trace's item has the trace's id.
    of_trace = record.get("trace_id") in trace_ids or record.get("item_id") in trace_ids
    return by_user or of_experiment or of_trace
