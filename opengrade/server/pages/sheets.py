"""Score sheets for pages, which can't wait for a large experiment to be read run by run.

A finished experiment has its sheet in the store. For any other, a large one is read on a thread,
and until that ends pages get the last sheet made, which says how many runs it rests on.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from opengrade.analysis.comparison import compare_figures
from opengrade.analysis.pairing import Pairing, pair
from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.models.errors import OpengradeError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.gold import gold_fingerprint
from opengrade.models.items import DatasetItemResponse
from opengrade.models.reports import ExperimentCompareResponse
from opengrade.models.runs import Run
from opengrade.store.protocol import Store

READ_AT_ONCE = 3_000
"""Runs that take well under a page's time to read."""
_KEPT_ITEMS = 600_000
_KEPT_SHEETS = 200
_ITEMS_A_TURN = 1_000
_PAGE_SECONDS = 0.3
_REST = 4
"""Following a running experiment takes at most a fifth of the server's time."""


class Compared(NamedTuple):
    pairing: Pairing
    figures: ExperimentCompareResponse
    """Without the lists of items that got worse and better."""


@dataclass
class _Entry:
    sheet: ScoreSheet | None = None
    reading: bool = False
    not_before: float = 0
    error: Exception | None = None
    compared: tuple[object, Compared] | None = None


class Sheets:
    """The sheets that pages have asked for. With `wait`, even a large one is read at once."""

    def __init__(self, store: Store, *, wait: bool = False) -> None:
        self._store, self._wait = store, wait
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._lock, self._one_reader = threading.Lock(), threading.Lock()
        self._last_asked = 0.0

    def get(self, experiment: ExperimentResponse) -> ScoreSheet | None:
        """The latest sheet at hand: see `is_current`. None while the first is being made."""
        entry, self._last_asked = self._entry(experiment.id), time.monotonic()
        if not is_current(entry.sheet, experiment):
            stored = self._store.get_sheet(experiment.id)
            if sheet := stored and ScoreSheet.load(experiment, stored):
                entry.sheet = sheet
            elif self._wait or experiment.n_items * experiment.repeats <= READ_AT_ONCE:
                entry.sheet = self._read(experiment)
            else:
                self._read_soon(experiment, entry)
        return entry.sheet

    def compare(self, ours: ScoreSheet, theirs: ScoreSheet, family: int = 1) -> Compared:
        """The last comparison is kept, since each filter and page of its items asks again."""
        entry = self._entry(ours.experiment.id)
        key = family, [(side.experiment.id, side.experiment.revision) for side in (ours, theirs)]
        compared = entry.compared
        if compared is None or compared[0] != key:
            pairing = pair(ours, theirs)
            figures = compare_figures(pairing, family=family)
            compared = entry.compared = key, Compared(pairing, figures)
        return compared[1]

    def _entry(self, experiment_id: str) -> _Entry:
        with self._lock:
            entries = self._entries
            entry = entries.setdefault(experiment_id, _Entry())
            entries.move_to_end(experiment_id)
            while len(entries) > _KEPT_SHEETS or (len(entries) > 2 and self._size() > _KEPT_ITEMS):
                entries.popitem(last=False)
            return entry

    def _size(self) -> int:
        return sum(len(entry.sheet.ids) for entry in self._entries.values() if entry.sheet)

    def _read(
        self, experiment: ExperimentResponse, pause: Callable[[], None] = lambda: None
    ) -> ScoreSheet:
        items: list[DatasetItemResponse] = []
        runs: list[Run] = []
        pause()
        while more := self._store.get_items(experiment.dataset_id, None, len(items), _ITEMS_A_TURN):
            for item in more:  # here, and not in one long pass at the end
                item.hidden_gold = gold_fingerprint(item)
            items += more
            for run in self._store.get_runs(experiment.id, [item.id for item in more]):
                run.output = run.documents = None  # most of a run's size, and no part of a sheet
                runs.append(run)
            pause()
        sheet = build_sheet(experiment, items, runs, pause)
        pause()
        if not experiment.is_open:
            with suppress(OpengradeError):  # a store that can only be read still has pages
                self._store.put_sheet(experiment.id, sheet.dump(), experiment.revision)
        return sheet

    def _read_soon(self, experiment: ExperimentResponse, entry: _Entry) -> None:
        with self._lock:
            error, entry.error = entry.error, None
            if error:
                raise error
            if entry.reading or time.monotonic() < entry.not_before:
                return
            entry.reading = True
        threading.Thread(target=self._refresh, args=(experiment, entry), daemon=True).start()

    def _give_way(self) -> None:
        """A page that shared the interpreter with the reader would take many times as long."""
        time.sleep(max(self._last_asked + _PAGE_SECONDS - time.monotonic(), 0))

    def _refresh(self, experiment: ExperimentResponse, entry: _Entry) -> None:
        with self._one_reader:
            start = time.thread_time()
            try:
                sheet = self._read(experiment, self._give_way)
                if not is_current(entry.sheet, experiment):
                    entry.sheet = sheet
            except Exception as error:
                entry.error = error
            entry.not_before = time.monotonic() + _REST * (time.thread_time() - start)
            entry.reading = False


def is_current(sheet: ScoreSheet | None, experiment: ExperimentResponse) -> bool:
    return sheet is not None and sheet.experiment.revision >= experiment.revision


def is_changing(sheet: ScoreSheet | None, experiment: ExperimentResponse) -> bool:
    """Whether a page made from `sheet` should look again soon."""
    return experiment.is_open or not is_current(sheet, experiment)
