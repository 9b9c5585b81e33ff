"""An experiment's documents: what the corpus shows at once, and what other runs show at its end."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from opengrade.corpus.runs import add_corpus, is_stretch, set_documents
from opengrade.evidence.known import SearchResults
from opengrade.evidence.settle import Peers, settle
from opengrade.evidence.unexplained import may_lack_documents
from opengrade.evidence.usage import TOTALS
from opengrade.metrics.paths import GoldIds
from opengrade.models.documents import Stage
from opengrade.models.evidence import MISSED_CALL, Source
from opengrade.models.items import DatasetItemResponse, gold_grades
from opengrade.models.runs import Run
from opengrade.scoring.cases import DOC_ID_ERROR, RunToScore

if TYPE_CHECKING:
    from opengrade.corpus.stretches import StretchFinder

_NO_IDS = (
    "The sources that the app returns have no ids. Return each as {'id': ..., 'text': ...}, or "
    "pass the documents that it searches as corpus=."
)
_NO_RANKING = (
    "TypeError: The retriever returned a str, and no model call was seen. It must return a list of "
    "documents, best first: dicts with 'id' and 'text', strings, Documents or nodes."
)


class Settling:
    """Keeps what the rules need of each run's lists, which leave memory once they are stored."""

    def __init__(self, corpus: "StretchFinder | None" = None) -> None:
        self._found, self._corpus = SearchResults(), corpus
        self._stages: dict[tuple[str, int], Sequence[Stage]] = {}

    def take_in(self, item: DatasetItemResponse, run: Run) -> None:
        """Give a new run what the corpus shows, in place, and take note of it."""
        self._add_corpus(item, run)
        if _lacks_ids(item, run):
            run.context[DOC_ID_ERROR] = _NO_IDS
        self.watch(run)

    def watch(self, run: Run) -> None:
        """Take note of a run while it still has its stages."""
        if (run.documents or run.stages) and not _is_trace(run):
            self._found.add([one for one in run.documents or () if not is_stretch(one)], run.stages)
        if run.evidence is not None and run.evidence.has_open_calls:
            self._stages[run.item_id, run.repeat] = run.stages

    def changes(self, subjects: Collection[RunToScore]) -> Iterator[Run]:
        """A changed copy of each run whose documents the others change. The copy has no stages."""
        if all(_is_trace(subject.run) for subject in subjects):  # Each is read alone.
            return chain.from_iterable(self._changes([subject]) for subject in subjects)
        return self._changes(subjects)

    def _changes(self, subjects: Collection[RunToScore]) -> Iterator[Run]:
        runs = [subject.run for subject in subjects]
        if not any(map(_called_model, runs)):
            yield from (replace(run, error=_NO_RANKING) for run in runs if _gave_only_text(run))
            doubted = (_unless_call_missed(run) for run in runs if MISSED_CALL in run.context)
            yield from (
                replace(r, stages=[]) for r in doubted if r.documents_source == "missed_call"
            )
            return
        peers = Peers(runs, self._found)
        settled = [self._settled(subject, peers) for subject in subjects]
        searched = any(saw_retrieval(run) for run in runs) or any(run.documents for run in settled)
        is_partial = self._are_sources_partial(subjects)
        for before, run in zip(runs, settled, strict=True):
            if not searched:
                run = self._with_no_search(run)
            elif self._corpus and run.documents is None and _has_prompts(run):
                run = replace(run, documents=[], documents_source="prompt")
            if is_partial and _has_prompts(run) and run.documents_source != "explicit":
                run = _unknown(run, "partial_sources")
            run = _unless_call_missed(run)
            if run is not before and _differs(run, before):
                yield replace(run, stages=[])

    def _are_sources_partial(self, subjects: Collection[RunToScore]) -> bool:
        """Whether an app with no search in sight returns less than it shows its model."""
        listing = [one for one in subjects if one.run.evidence and one.run.evidence.only_returned]
        runs = [(one.item.input, one.run) for one in listing if _has_prompts(one.run)]
        return self._corpus is None and may_lack_documents(runs)

    def _settled(self, subject: RunToScore, peers: Peers) -> Run:
        """The run as the others show it. Their lists come before the corpus, as its own do."""
        run, asked = subject.run, subject.item.input if subject.has_content else None
        is_alone = _has_prompts(run) and not self._found
        if is_alone and (self._corpus or not peers.saw_documents):
            return run
        stages = self._stages.get((run.item_id, run.repeat), [])
        if (settled := settle(_less_stretches(run), stages, asked, peers)) is None:
            return run
        self._add_corpus(subject.item, settled)
        return settled

    def _with_no_search(self, run: Run) -> Run:
        """Where no run shows a search, no list is known to be empty. The prompts still count."""
        source = run.documents_source
        is_kept = source == "no_answer_call" or (self._corpus and source == "unknown_answer_call")
        if run.documents is None and source is None:
            return run
        return replace(run, documents=None, documents_source=source if is_kept else None)

    def _add_corpus(self, item: DatasetItemResponse, run: Run) -> None:
        if self._corpus is not None and run.error is None:
            gold = GoldIds(gold_grades(item))
            add_corpus(run, item.input, self._corpus, lambda id_: bool(gold.meant_by(id_)))


def mark_missed_call(run: Run) -> None:
    """Take back the totals of a run that may have made a model call which was not seen."""
    for name in TOTALS:
        run.context.pop(name, None)
    run.context[MISSED_CALL] = True


def _unless_call_missed(run: Run) -> Run:
    """Withdraw documents that rest on there being no other prompt, if there may have been one."""
    if MISSED_CALL not in run.context or run.error is not None:
        return run
    source = run.documents_source
    is_empty = run.documents == [] and source in ("prompt", "no_answer_call")
    is_unseen = source == "last_list" and run.evidence is not None
    return _unknown(run, "missed_call") if is_empty or is_unseen else run


def _unknown(run: Run, why: Source) -> Run:
    changed = replace(run, documents_source=why)
    set_documents(changed, None, run.prompts())
    return changed


def _lacks_ids(item: DatasetItemResponse, run: Run) -> bool:
    """Whether the gold is ids, and the sources beside the answer are bare texts."""
    if run.evidence is None or not (
        run.evidence.only_returned and run.evidence.prompts and run.documents
    ):
        return False
    gold = gold_grades(item)
    return bool(gold) and not any(d.id or d.metadata or d.text in gold for d in run.documents)


def _is_trace(run: Run) -> bool:
    """Whether the run was read from a production trace, which is its item too."""
    return run.item_id == run.trace_id


def _gave_only_text(run: Run) -> bool:
    """Whether a retriever gave a text, which is a fault unless other runs asked a model."""
    return (
        run.error is None
        and run.evidence is not None
        and not saw_retrieval(run)
        and run.output is None
    )


def _less_stretches(run: Run) -> Run:
    listed = [document for document in run.documents or () if not is_stretch(document)]
    if len(listed) == len(run.documents or ()):
        return run
    run = replace(run)
    set_documents(run, listed or None, run.prompts())
    return run


def _differs(run: Run, other: Run) -> bool:
    same = (run.documents, run.documents_source) == (other.documents, other.documents_source)
    return not same or _has_prompts(run) != _has_prompts(other)


def _has_prompts(run: Run) -> bool:
    return run.error is None and run.evidence is not None and bool(run.evidence.prompts)


def _called_model(run: Run) -> bool:
    return run.evidence is not None and bool(run.evidence.calls)


def saw_retrieval(run: Run) -> bool:
    """Whether a run had a list of documents, even if its final one can't be told."""
    return run.documents is not None or run.documents_source not in (None, "no_answer_call")


def were_prompts_seen(runs: Sequence[Run], retrieval_only: bool) -> bool | None:
    """`ExperimentResponse.prompts_seen`. An app that declares its documents is neither."""
    sources = {run.documents_source for run in runs if run.error is None}
    if "prompt" in sources:
        return True
    if any(map(_called_model, runs)):
        return None
    is_search = retrieval_only and "explicit" in sources
    return False if is_search or sources & {"last_list", "returned"} else None
