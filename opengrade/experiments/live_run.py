"""One run of one item, from when it is planned until its experiment ends."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from opengrade.evidence.observe import observe
from opengrade.evidence.replies import run_texts
from opengrade.experiments.options import RunOptions
from opengrade.models.answers import stored_output
from opengrade.models.attributes import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT
from opengrade.models.documents import to_documents
from opengrade.models.evidence import AWAITS_SPANS
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.plain import plain
from opengrade.models.runs import NO_STAGES, ItemRun, Run
from opengrade.models.secrets import describe_error
from opengrade.models.traces import RUN_SPAN_PREFIX, Span
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.doc_ids import detach_documents
from opengrade.scoring.settling import mark_missed_call
from opengrade.tracing import strays
from opengrade.tracing.costs import put_price
from opengrade.tracing.record import UNSET, RunRecord, Step, current_step, suppressed


@dataclass(slots=True, eq=False)
class LiveRun(RunToScore):
    """A `Run` in the making, with what can't be stored: the app's own objects, and work to do.

    A driver calls `begin`, `call` and `conclude`. The ledger then scores it and the writer stores
    it.
    """

    experiment_id: str = field(kw_only=True)
    exception: BaseException | None = None

    _root: Step | None = None
    """The first step of its trace, from `begin` until the trace is stored."""
    _seconds: float | None = None
    spans: Sequence[Span] = ()
    """Its trace, if it ran in another process."""
    final_step: str | None = None
    """The name of the step that was given its final documents."""
    note: str | None = None
    """A sentence for the experiment's summary."""

    view: ItemRun | None = None
    """What the user holds of it, after `with experiment.run(item)`."""

    @property
    def key(self) -> tuple[str, int]:
        return self.run.item_id, self.run.repeat

    @property
    def root(self) -> Step:
        if self._root is None:
            raise RuntimeError("This run has no trace in memory.")
        return self._root

    @property
    def record(self) -> RunRecord | None:
        """Its trace, while that is in memory."""
        return None if self._root is None else self._root.record

    @property
    def interruption(self) -> BaseException | None:
        """Ctrl-C, an exit and the like, which stop the experiment instead of failing the item."""
        error = self.exception
        if error is None or isinstance(error, Exception | asyncio.CancelledError):
            return None
        return error

    def afresh(self) -> Self:
        """The same item and repeat, not yet begun."""
        return type(self)(self.item, Run(*self.key), experiment_id=self.experiment_id)

    def begin(self, options: RunOptions) -> Step:
        """Open its trace, and return the first step."""
        record = RunRecord()
        record.time_limit, record.clock_start = options.item_timeout, time.perf_counter()
        if options.cache_folder is not None:
            from opengrade.integrations.wire.cache import RunCache

            record.cache = RunCache(options.cache_folder, self.run.repeat)
        self._root = root = Step(record, None, "CHAIN", f"{RUN_SPAN_PREFIX}{options.name}")
        root.input = self.item.input
        root.attributes = {EXPERIMENT_ID: self.experiment_id, DATASET_ITEM_ID: self.item.id}
        if self.run.repeat:
            root.attributes[REPEAT] = self.run.repeat
        self.run.trace_id = f"{record.trace_id:032x}"
        return root

    def call(self, task: Callable[[DatasetItemResponse], Any]) -> None:
        """Run a blocking task. The context must be this run's own."""
        try:
            self.stop(task(self._enter()))
        except BaseException as error:
            self.stop(exception=error)

    async def acall(self, task: Callable[[DatasetItemResponse], Any]) -> None:
        """Run an async task. The context must be this run's own."""
        try:
            self.stop(await task(self._enter()))
        except BaseException as error:
            self.stop(exception=error)

    def stop(self, returned: Any = None, exception: BaseException | None = None) -> None:
        """Note how the task ended. Only the first call counts: a task may return late."""
        if self._seconds is not None:
            return
        root = self.root
        record = root.record
        self._seconds = time.perf_counter() - record.clock_start
        if record.time_limit is not None and self._seconds >= record.time_limit:
            returned, exception = None, _timeout(record.time_limit)
        self.output = record.output if returned is None else returned
        self.exception = exception
        root.end(None if exception is None else describe_error(exception))

    def is_overdue(self, now: float) -> bool:
        """Whether its `item_timeout` has passed at `now`, a reading of `perf_counter`."""
        record = self.record
        if record is None or record.time_limit is None:
            return False
        return now - record.clock_start >= record.time_limit

    def time_out(self) -> None:
        self.stop(exception=_timeout(self.root.record.time_limit or 0))

    def take_log(self, view: ItemRun) -> None:
        """Take the output and documents that `ItemRun.log` recorded. They win over capture."""
        record = self.root.record
        if view.has_output or view.output is not None:
            record.output = view.output
        if view.documents is not None:
            record.documents = to_documents(view.documents)

    def conclude(self, options: RunOptions, logged: dict[str, Any] | None = None) -> Self:
        """Fill in `run` from the trace of the stopped task. `logged` is added to its context."""
        run, root = self.run, self.root
        record = root.record
        self._read_output(options.retrieval_only)
        for step in record.steps or ():
            put_price(step, options.prices)
        seen = observe(record)
        run.latency_ms = (self._seconds or 0.0) * 1000
        if (cache := record.cache) is not None:
            run.latency_ms += cache.seconds_saved(record.clock_start) * 1000
            run.context |= {"sent_calls": cache.sent_calls, "replayed_calls": cache.replayed_calls}
        run.context["latency_ms"] = run.latency_ms
        run.context.update(seen.context)
        run.documents, run.documents_source = seen.documents, seen.source
        run.stages, run.evidence = seen.stages or NO_STAGES, seen.evidence
        if seen.search_query is not None:
            run.context["search_query"] = seen.search_query
        if record.awaits_spans:
            run.context[AWAITS_SPANS] = True
        if strays.was_call_since(record.clock_start) and not record.awaits_spans:
            mark_missed_call(run)
        if logged:
            run.context |= plain(logged)
            if type(run.context["latency_ms"]) in (int, float):
                run.latency_ms = run.context["latency_ms"]
        if options.retrieval_only:
            root.documents = seen.documents
        if run.documents or run.stages:
            detach_documents(run, options.doc_id)
        self.final_step, self.note = seen.final_step, record.note
        return self

    def release_trace(self) -> None:
        """Free the trace now. Its steps and record form a cycle, which only a collection frees."""
        if self._root is not None:
            self._root.record.steps = []
        self._root, self.spans = None, ()

    def _enter(self) -> DatasetItemResponse:
        root, item = self.root, private_copy(self.item)
        current_step.set(root)
        suppressed.set(False)
        root.record.clock_start = time.perf_counter()
        return item

    def _read_output(self, retrieval_only: bool) -> None:
        run, root = self.run, self.root
        record = root.record
        run.error = None if self.exception is None else root.error
        run.has_output = self.output is not UNSET or (retrieval_only and self.exception is None)
        if self.output is UNSET:
            self.output = None
        if not retrieval_only:
            root.output = run.output = self._stored_output()
            run.is_converted = not _is_alike(self.output, run.output)
        elif self.output is not None and record.documents is None and record.output is UNSET:
            record.output = self._stored_output()  # An answer shows its documents.

    def _stored_output(self) -> Any:
        """The output as it is stored. One that is compared whole with a record is left whole."""
        if type(self.output) is str or isinstance(self.item.expected_output, dict):
            return stored_output(self.output)
        return stored_output(self.output, run_texts(list(self.root.record.steps or ())))


def _is_alike(returned: Any, stored: Any) -> bool:
    """Whether no function could tell the stored JSON from what the task returned."""
    if type(returned) is not type(stored):
        return False
    if type(stored) is dict:
        return _is_alike([*returned, *returned.values()], [*stored, *stored.values()])
    if type(stored) is list:
        return len(returned) == len(stored) and all(map(_is_alike, returned, stored))
    return bool(returned == stored)


def _timeout(limit: float) -> TimeoutError:
    return TimeoutError(f"the task took more than item_timeout={limit:g} seconds")
