"""`generate_dataset`: from documents to a test set, with an account of what was dropped."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from opengrade.client.test_sets import WRITTEN_BY_MODEL
from opengrade.corpus import CorpusSource, read_corpus
from opengrade.datasets import DatasetError, LoadedDataset, load_dataset
from opengrade.judge.settings import check_number
from opengrade.models.errors import GenerationError
from opengrade.models.items import DatasetItemResponse
from opengrade.reporting.progress import progress
from opengrade.reporting.text import clean_block
from opengrade.reporting.usage import describe_usage
from opengrade.reporting.wording import count
from opengrade.runtime.instance import Runtime
from opengrade.scoring.session import runtime_for
from opengrade.synthesis.asking import Writer
from opengrade.synthesis.drafting import Drafting
from opengrade.synthesis.kinds import SINGLE_PASSAGE, Draft
from opengrade.synthesis.library import Library
from opengrade.synthesis.passages import Passage
from opengrade.synthesis.spread import deal, spread

_TOO_MANY_DROPS = "Use a stronger model, add documents, or ask for fewer questions."


def generate_dataset(
    corpus: CorpusSource,
    *,
    n: int = 100,
    llm: Any = None,
    unanswerable: float = 0.1,
    multi_passage: float = 0.1,
    follow_up: float = 0.0,
    seed: int = 0,
) -> list[DatasetItemResponse]:
    """Have an LLM write `n` test questions about the documents, with their gold.

    The cost follows `n`, whatever the size of the corpus. Replies are cached, so a call that is
    repeated after an interruption pays only for the rest.

    Args:
        corpus: A folder, a BEIR folder, a map of id to text, or a list of documents.
        n: How many items to return.
        llm: Whatever `judge=` takes. By default, the judge.
        unanswerable: The share of questions that the corpus does not answer.
        multi_passage: The share that need two passages.
        follow_up: The share that follow an earlier exchange, which is their history.
        seed: Chooses the passages.

    Raises:
        DatasetError: The corpus can't be read or is too small. No call has been made.
        GenerationError: Fewer than `n` were written. Its `items` are those that were.
    """
    shares = {"multi_passage": multi_passage, "unanswerable": unanswerable, "follow_up": follow_up}
    runtime = runtime_for()
    items, report = write_questions(runtime, corpus, n=n, llm=llm, shares=shares, seed=seed)
    if not runtime.settings.quiet:
        print(clean_block(report), file=sys.stderr)
    return items


def write_questions(
    runtime: Runtime, corpus: CorpusSource, *, n: int, llm: Any, shares: dict[str, float], seed: int
) -> tuple[list[DatasetItemResponse], str]:
    """Return the items, and a few lines on what was written, dropped and paid."""
    wanted = _counts(n, shares)
    documents = read_corpus(corpus)
    library = Library(documents.documents)
    _check_size(library, n, documents.name)
    with (
        closing(Writer(llm, runtime)) as writer,
        progress("Writing questions", n, quiet=runtime.settings.quiet) as advance,
        closing(Drafting(library, writer, advance)) as drafting,
    ):
        _draft_all(drafting, wanted, spread(library.worth_asking, seed))
    items = _items(drafting, library, writer.model)
    report = "\n".join([*_account(drafting, wanted, writer), *documents.notes])
    if len(items) < n:
        remedy = drafting.stopped or _TOO_MANY_DROPS
        raise GenerationError(
            f"Only {len(items):,} of {count(n, 'question')} could be written. {remedy}\n{report}\n"
            + _what_is_kept(writer),
            items,
            was_stopped=bool(drafting.stopped),
        )
    return items, report


def _counts(n: int, shares: dict[str, float]) -> dict[str, int]:
    """How many questions of each kind to write. Those on one passage make up the rest."""
    check_number("n", n, least=1, whole=True)
    for kind, share in shares.items():
        check_number(kind, share, most=1)
    if sum(shares.values()) > 1 + 1e-9:
        raise ValueError(f"{', '.join(shares)} are shares of n, and must add up to 1 or less.")
    counts: dict[str, int] = {}
    for kind, share in shares.items():
        counts[kind] = min(int(share * n + 0.5), n - sum(counts.values()))
    return counts | {SINGLE_PASSAGE: n - sum(counts.values())}


def _check_size(library: Library, n: int, name: str) -> None:
    if (size := len(library.worth_asking)) < n:
        fewer = f", or ask for {size:,} or fewer" if size else " with full sentences"
        raise DatasetError(
            f"{name} is too small for {count(n, 'question')}: without menus, footers and "
            f"duplicates it has {count(size, 'sentence')} to ask about. Add documents{fewer}."
        )


def _draft_all(drafting: Drafting, wanted: dict[str, int], passages: list[Passage]) -> None:
    """Draft each kind in turn. Questions on one passage come last, and fill any gap."""
    hands = deal(passages, wanted)
    spare = hands.pop(SINGLE_PASSAGE)
    for kind, hand in hands.items():
        spare += drafting.add(kind, wanted[kind], deque(hand))
    drafting.add(SINGLE_PASSAGE, sum(wanted.values()) - len(drafting.kept), deque(spare))


def _items(drafting: Drafting, library: Library, model: str) -> list[DatasetItemResponse]:
    kept = sorted(drafting.kept, key=lambda pair: pair[0] != SINGLE_PASSAGE)
    rows = [
        _row(draft, library) | {"metadata": {"kind": kind, WRITTEN_BY_MODEL: model}}
        for kind, draft in kept
    ]
    return load_dataset(rows) if rows else LoadedDataset()


def _row(draft: Draft, library: Library) -> dict[str, Any]:
    turns = zip(("user", "assistant"), draft.history, strict=False)
    history = [{"role": role, "content": content} for role, content in turns]
    asked = {"history": history, "question": draft.question} if history else draft.question
    if not draft.evidence:
        return {"input": asked, "answerable": False}
    ids = [id_ for passage in draft.evidence for id_ in library.sources_of(passage)]
    return {
        "input": asked,
        "expected_output": draft.answer,
        "expected_passages": [passage.quote() for passage in draft.evidence],
        "expected_doc_ids": list(dict.fromkeys(ids)) or None,
    }


def _account(drafting: Drafting, wanted: dict[str, int], writer: Writer) -> Iterator[str]:
    made = Counter(kind for kind, _ in drafting.kept)
    if made:
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in made.most_common())
        yield f"{writer.model} wrote {count(made.total(), 'question')}: {kinds}."
    for kind, number in wanted.items():
        if made[kind] < number and made[SINGLE_PASSAGE] > wanted[SINGLE_PASSAGE]:
            yield (
                f"Only {made[kind]:,} of {number:,} {kind} questions could be written, so "
                f"{SINGLE_PASSAGE} questions take the place of the rest."
            )
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in drafting.dropped.most_common())
    dropped = f"Dropped {count(drafting.dropped.total(), 'draft')}"
    yield f"{dropped}: {reasons}." if reasons else f"{dropped}."
    yield f"Model: {describe_usage(writer.usage())}."


def _what_is_kept(writer: Writer) -> str:
    if writer.is_cached:
        return "The replies so far are cached, so the next try does not pay for them again."
    return "The cache is off, so the next try starts from the beginning."
