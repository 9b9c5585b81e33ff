"""Settling an experiment's documents when it ends, from what all of its runs showed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from opengrade.evidence.known import KnownTexts, SearchResults
from opengrade.evidence.settle import Peers, settle
from opengrade.models.documents import Stage
from opengrade.models.runs import Run
from opengrade.scoring.cases import RunToScore


class Settling:
    """Keeps what the rules need of each run's lists, which leave memory once they are stored."""

    def __init__(self, more_known: Sequence[KnownTexts] = ()) -> None:
        """`more_known` are sources of known texts besides the runs' own searches."""
        self._found = SearchResults()
        self._more_known = more_known
        self._stages: dict[tuple[str, int], list[Stage]] = {}

    def watch(self, run: Run) -> None:
        """Take note of a run while it still has its stages."""
        if run.documents or run.stages:
            self._found.add(run.documents or (), run.stages)
        if run.evidence is not None and run.evidence.has_open_calls:
            self._stages[run.item_id, run.repeat] = run.stages

    def changes(self, subjects: Collection[RunToScore]) -> Iterator[Run]:
        """A changed copy of each run whose documents the others change. The copy has no stages."""
        runs = [subject.run for subject in subjects]
        if not any(map(_called_model, runs)):
            return
        searched = bool(self._more_known) or any(map(saw_retrieval, runs))
        peers = Peers(runs, [self._found, *self._more_known])
        for subject in subjects if searched else ():
            run, asked = subject.run, subject.item.input if subject.has_content else None
            stages = self._stages.get((run.item_id, run.repeat), [])
            if settled := settle(run, stages, asked, peers):
                yield replace(settled, stages=[])


def _called_model(run: Run) -> bool:
    return run.evidence is not None and bool(run.evidence.calls)


def saw_retrieval(run: Run) -> bool:
    """Whether a run had a list of documents, even if its final one can't be told."""
    return run.documents is not None or run.documents_source is not None


def were_prompts_seen(runs: Sequence[Run], retrieval_only: bool) -> bool | None:
    """`ExperimentResponse.prompts_seen`. An app that declares its documents is neither."""
    sources = {run.documents_source for run in runs if run.error is None}
    if "prompt" in sources:
        return True
    if any(map(_called_model, runs)):
        return None
    is_search = retrieval_only and "explicit" in sources
    return False if is_search or sources & {"last_list", "returned"} else None
