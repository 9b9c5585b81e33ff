"""Telling an app which trace its call became, so that feedback can be put on it."""

import threading
from uuid import UUID

from opengrade.models.attributes import RUN_ID
from opengrade.tracing.record import Step
from opengrade.tracing.setters import trace_id_of

_MOST_REMEMBERED = 10_000
_traces_of_runs: dict[int, int] = {}
"""The latest run ids of this process, with their traces' ids. Each change is one dict operation."""


def name_for_run(step: Step, run_id: UUID) -> None:
    """Make a framework's id for a call lead to the trace of the call's first step.

    A new trace takes it as its own id, which then holds in any process.
    """
    record = step.record
    if record.mirror_of is not None or record.steps is not None:
        return
    if step.parent is None and record.outer_span_id is None and run_id.int:
        record.trace_id = run_id.int
    else:
        step.attributes = {**(step.attributes or {}), RUN_ID: run_id.hex}
    if len(_traces_of_runs) >= _MOST_REMEMBERED:
        for oldest in list(_traces_of_runs)[: _MOST_REMEMBERED // 10]:
            _traces_of_runs.pop(oldest, None)
    _traces_of_runs[run_id.int] = record.trace_id


def trace_of_run(run_id: UUID) -> str | None:
    """The trace's id, if this process made that call lately."""
    trace_id = _traces_of_runs.get(run_id.int)
    return None if trace_id is None else f"{trace_id:032x}"


class LastCall:
    """The last call that a handler heard of, which is never taken for another caller's."""

    def __init__(self) -> None:
        self._of_thread = threading.local()
        self._only: Step | None = None
        self._is_used = False

    def note(self, step: Step) -> None:
        """Take note of a call's first step, on the thread that makes the call."""
        local = vars(self._of_thread)
        still_open = [one for one in local.get("open", ()) if one.end_ns is None]
        overlaps = any(one.record.trace_id != step.record.trace_id for one in still_open)
        local["open"], local["last"] = [*still_open[-100:], step], None if overlaps else step
        self._only, self._is_used = None if self._is_used else step, True

    def trace_id(self) -> str | None:
        """Of the handler's only call, or this thread's last. None if that overlapped another."""
        step = vars(self._of_thread).get("last", self._only)
        return None if step is None else trace_id_of(step)
