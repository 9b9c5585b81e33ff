"""Running one item once, and reading its record into a `Run`."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opengrade.evidence.observe import observe
from opengrade.models.answers import stored_output
from opengrade.models.documents import Document, id_text, to_document
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.models.plain import plain
from opengrade.models.runs import ItemRun, Run
from opengrade.models.secrets import describe_error
from opengrade.models.traces import DATASET_ITEM_ID, EXPERIMENT_ID, REPEAT, Span
from opengrade.results.views import DOC_ID_ERROR
from opengrade.tracing.record import UNSET, RunRecord, Step, current_step, suppressed

Job = tuple[DatasetItemResponse, int]
"""An item and a repeat."""


@dataclass(frozen=True)
class Conditions:
    """What all of an experiment's trials share. It travels to worker processes."""

    experiment_id: str
    experiment_name: str
    retrieval_only: bool = False
    item_timeout: float | None = None
    doc_id: Callable[[Any], Any] | None = None
    stop_on_error: bool = False


@dataclass(slots=True)
class Attempt:
    """A finished trial, not yet scored."""

    run: Run
    output: Any
    """The object that the task returned, of which `run.output` is the stand-in."""
    final_step: str | None = None
    exception: BaseException | None = None
    record: "Trial | None" = None
    spans: list[Span] = field(default_factory=list)
    """Made from `record` where the trial ran in another process."""
    note: str | None = None


class Trial(RunRecord):
    def __init__(self, item: DatasetItemResponse, repeat: int, conditions: Conditions) -> None:
        super().__init__()
        self.item, self.repeat, self.conditions = item, repeat, conditions
        self.time_limit = conditions.item_timeout
        self.root = Step(self, None, "CHAIN", f"opengrade.eval {conditions.experiment_name}")
        self.root.input = item.input
        self.root.attributes = {EXPERIMENT_ID: conditions.experiment_id, DATASET_ITEM_ID: item.id}
        if repeat:
            self.root.attributes[REPEAT] = repeat
        self.returned: Any = UNSET
        self.exception: BaseException | None = None
        self.started = time.perf_counter()
        self.seconds: float | None = None

    def call(self, task: Callable[[DatasetItemResponse], Any]) -> None:
        """Run a blocking task. The context must be this trial's own."""
        try:
            self.stop(task(self._enter()))
        except BaseException as error:
            self.stop(exception=error)

    async def acall(self, task: Callable[[DatasetItemResponse], Any]) -> None:
        try:
            self.stop(await task(self._enter()))
        except BaseException as error:
            self.stop(exception=error)

    def stop(self, returned: Any = None, exception: BaseException | None = None) -> None:
        """Only the first call counts: a task that timed out may still return later."""
        if self.seconds is not None:
            return
        self.seconds = time.perf_counter() - self.started
        limit = self.conditions.item_timeout
        if limit is not None and self.seconds >= limit:
            returned, exception = None, _timeout(limit)
        self.returned = self.output if returned is None else returned
        self.exception = exception
        self.root.end(None if exception is None else describe_error(exception))

    def time_out(self) -> None:
        self.stop(exception=_timeout(self.conditions.item_timeout or 0))

    @property
    def interruption(self) -> BaseException | None:
        """Ctrl-C, an exit and the like, which stop the experiment instead of failing the item."""
        is_failure = isinstance(self.exception, Exception | asyncio.CancelledError)
        return None if is_failure else self.exception

    def restart_clock(self) -> None:
        self.started = time.perf_counter()

    def take_log(self, view: ItemRun) -> None:
        """What `ItemRun.log` recorded wins over what was captured."""
        if view.has_output or view.output is not None:
            self.output = view.output
        if view.documents is not None:
            self.documents = [to_document(document) for document in view.documents]

    def conclude(self, logged: dict[str, Any] | None = None) -> Attempt:
        output = None if self.returned is UNSET else self.returned
        stand_in = None
        if not self.conditions.retrieval_only:
            self.root.output = stand_in = stored_output(output)
        elif output is not None and self.documents is None and self.output is UNSET:
            self.output = stored_output(output)  # An answer shows which documents it came from.
        seen = observe(self)
        latency_ms = max((self.seconds or 0.0) - self.unneeded_seconds, 0.0) * 1000
        run = Run(
            self.item.id,
            self.repeat,
            output=stand_in,
            has_output=self.returned is not UNSET
            or (self.conditions.retrieval_only and self.exception is None),
            error=None if self.exception is None else self.root.error,
            trace_id=f"{self.trace_id:032x}",
            latency_ms=latency_ms,
            context={"latency_ms": latency_ms, **seen.context},
            documents=seen.documents,
            documents_source=seen.source,
            stages=seen.stages,
        )
        if seen.search_query is not None:
            run.context["search_query"] = seen.search_query
        if logged:
            run.context |= plain(logged)
            if type(run.context["latency_ms"]) in (int, float):
                run.latency_ms = run.context["latency_ms"]
        if self.conditions.retrieval_only:
            self.root.documents = seen.documents
        if run.documents is not None:
            self._let_go_of_documents(run)
        return Attempt(run, output, seen.final_step, self.exception, self, note=self.note)

    def release(self) -> None:
        """Steps and their record refer to each other, and would wait for the cycle collector."""
        self.steps = []
        del self.root

    def _enter(self) -> DatasetItemResponse:
        item = private_copy(self.item)
        current_step.set(self.root)
        suppressed.set(False)
        self.restart_clock()
        return item

    def _let_go_of_documents(self, run: Run) -> None:
        """Apply `doc_id=` to the app's own objects, then keep only copies without them."""
        run.documents = [self._named(document, run.context) for document in run.documents or ()]
        for stage in run.stages:
            # An earlier list may hold another shape, which doc_id= was not written for.
            stage.documents = [self._named(document, {}) for document in stage.documents]

    def _named(self, document: Document, context: dict[str, Any]) -> Document:
        id_ = document.id
        if (doc_id := self.conditions.doc_id) is not None:
            try:
                id_ = id_text(doc_id(document._original))
            except Exception as error:
                id_ = None
                context[DOC_ID_ERROR] = f"doc_id= raised {describe_error(error)}"
        return Document(id_, document.text, document.score, document.metadata, document.source_id)


def _timeout(limit: float) -> TimeoutError:
    return TimeoutError(f"the task took more than item_timeout={limit:g} seconds")
