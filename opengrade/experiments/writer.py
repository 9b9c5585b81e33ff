"""Writing finished runs and their spans to the store, in batches, within a second."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from opengrade.experiments.live_run import LiveRun
from opengrade.metrics.paths import GoldIds
from opengrade.models.errors import OpengradeConnectionError
from opengrade.models.items import gold_grades
from opengrade.models.privacy import hide_run, hide_scores
from opengrade.models.runs import NO_STAGES, Run, RunScores
from opengrade.models.traces import Span
from opengrade.runtime.instance import Runtime
from opengrade.store.retrying import TryLaterError, caller_retries, going_on_since
from opengrade.tracing.tracer import Tracer

_INTERVAL_SECONDS = 0.2
_BATCH = 1024
_New = dict[tuple[str, int], LiveRun]
_Rescored = dict[tuple[str, int], Run]


class RunWriter:
    """Collects what changed, and writes it on a timer.

    A batch that fails stays pending, and the caller gets the error when it next has to write.
    """

    def __init__(
        self, runtime: Runtime, experiment_id: str, id_fields: Callable[[], Collection[str]]
    ) -> None:
        self._runtime, self._experiment_id, self._id_fields = runtime, experiment_id, id_fields
        self._new: _New = {}
        self._rescored: _Rescored = {}
        self._in_outbox: tuple[_New, _Rescored] = {}, {}
        """What `save` left there in this outage."""
        self._changes: dict[str, Any] = {}
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None
        self._oldest = self._unsaved_since = 0.0
        self._confirming = threading.Event()

    def add(self, live: LiveRun) -> None:
        """Queue a finished run, with its trace."""
        key = live.key
        with self._lock:
            self._new[key] = live
            self._rescored.pop(key, None)
            self._set_timer()

    def rescore(self, run: Run) -> None:
        """Queue a run whose scores or diagnosis changed."""
        key = run.item_id, run.repeat
        with self._lock:
            if key not in self._new:
                self._rescored[key] = run
                self._set_timer()

    def update(self, changes: dict[str, Any]) -> None:
        """Queue changes to the experiment's own fields."""
        with self._lock:
            self._changes |= changes
            self._set_timer()

    def is_behind(self) -> bool:
        """Whether the caller should `save`, which also bounds memory."""
        waited = time.monotonic() - self._oldest if self._oldest else 0.0
        return waited > 3 * _INTERVAL_SECONDS or len(self._new) >= _BATCH

    def stop_waiting(self) -> None:
        """From now on, what a store that is away does not get goes to the outbox at once."""
        self._confirming.set()

    def confirm(self, patience: float, pause: float) -> None:
        """Write all that is pending, trying an unreachable store for up to `patience` seconds."""
        deadline = time.monotonic() + patience
        self.stop_waiting()
        while True:
            try:
                return self.flush()
            except OpengradeConnectionError:
                if time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)

    def save(self) -> None:
        """Write what is new. In a short outage it goes to the outbox, and the job goes on."""
        self._unsaved_since = self._unsaved_since or time.monotonic()
        token = going_on_since.set(self._unsaved_since)
        try:
            self.flush()
        except OpengradeConnectionError:
            going_on_since.set(None)
            self.flush()
        finally:
            going_on_since.reset(token)

    def flush(self) -> None:
        """Write all that is pending, and wait for a store that is away."""
        with self._writing:
            if going_on_since.get() is None:
                self._take_back_from_outbox()
            new, rescored, changes, oldest = self._take_pending()
            for key in new if any(self._in_outbox) else ():  # these replace what waits
                self._in_outbox[0].pop(key, None)
                self._in_outbox[1].pop(key, None)
            token = caller_retries.set(self._confirming)
            try:
                self._write_runs(list(new.values()))
                new = {}  # their stages are let go, so a second write would erase them
                self._write_changes(list(rescored.values()), changes)
            except BaseException as error:
                if new:  # the scores were not tried yet, and so are not in the outbox
                    with contextlib.suppress(Exception):
                        self._write_changes(list(rescored.values()), {})
                if not isinstance(error, TryLaterError):
                    self._put_back(new, rescored, changes, oldest)
                    raise
                self._in_outbox = self._in_outbox[0] | new, self._in_outbox[1] | rescored
                self._put_back({}, {}, changes, 0.0)
            else:
                self._unsaved_since = 0.0
                self._take_back_from_outbox()
            finally:
                caller_retries.reset(token)

    def _take_pending(self) -> tuple[_New, _Rescored, dict[str, Any], float]:
        with self._lock:
            pending = self._new, self._rescored, self._changes, self._oldest
            self._new, self._rescored, self._changes, self._oldest = {}, {}, {}, 0.0
            if self._timer is not None:
                self._timer.cancel()
            self._timer = None
        return pending

    def _put_back(
        self, new: _New, rescored: _Rescored, changes: dict[str, Any], oldest: float
    ) -> None:
        """Make these pending again, unless something later has replaced them."""
        with self._lock:
            self._new = new | self._new
            pending = (rescored | self._rescored).items()
            self._rescored = {key: run for key, run in pending if key not in self._new}
            self._changes, self._oldest = changes | self._changes, oldest or self._oldest

    def _take_back_from_outbox(self) -> None:
        """Have what waited there written from memory too, since the outbox may refuse or drop."""
        (new, rescored), self._in_outbox = self._in_outbox, ({}, {})
        if new or rescored:
            self._put_back(new, rescored, {}, 0.0)

    def _set_timer(self) -> None:
        self._oldest = self._oldest or time.monotonic()
        if self._timer is None:
            self._timer = threading.Timer(_INTERVAL_SECONDS, self._flush_in_background)
            self._timer.daemon = False  # a process that exits still writes its last runs
            with contextlib.suppress(RuntimeError):  # no thread starts during shutdown
                self._timer.start()

    def _flush_in_background(self) -> None:
        with contextlib.suppress(Exception):  # still pending: the caller's next flush will raise
            self.save()

    def _write_runs(self, new: list[LiveRun]) -> None:
        store, private = self._runtime.store, not self._runtime.settings.capture_content
        if new:
            runs = [live.run for live in new]
            fields = self._id_fields()
            stored = [_without_text(live, fields) for live in new] if private else runs
            try:
                store.write_runs(self._experiment_id, stored)
            except BaseException:
                # With the store down, each write that fails is kept on disk for later.
                with contextlib.suppress(Exception):
                    self._write_spans(new)
                raise
            self._write_spans(new)
            for run in runs:
                run.stages = NO_STAGES

    def _write_changes(self, rescored: list[Run], changes: dict[str, Any]) -> None:
        store, private = self._runtime.store, not self._runtime.settings.capture_content
        if rescored:
            updates = [
                RunScores(
                    run.item_id,
                    run.repeat,
                    hide_scores(run.scores) if private else run.scores,
                    run.diagnosis,
                    run.dropped_by,
                )
                for run in rescored
            ]
            store.write_scores(self._experiment_id, updates)
        if changes:
            store.update_experiment(self._experiment_id, changes)

    def _write_spans(self, new: list[LiveRun]) -> None:
        runtime, tracer = self._runtime, self._runtime.tracer
        spans = [span for live in new for span in finished_spans(live, tracer)]
        if spans:
            runtime.store.write_spans(runtime.project.id, spans)
            tracer.export(spans)
        for live in new:
            live.spans = ()


def _without_text(live: LiveRun, id_fields: Collection[str]) -> Run:
    return hide_run(live.run, id_fields, GoldIds(gold_grades(live.item)).meant_by)


def finished_spans(live: LiveRun, tracer: Tracer) -> Sequence[Span]:
    """Turn a run's steps into spans, if that is not done yet, and free the steps."""
    if live.record is not None:
        spans = tracer.spans_of(live.record)
        live.release_trace()
        live.spans = spans
    return live.spans
