"""Noticing passages in answer prompts that came from a search which was not seen."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from opengrade.evidence.documents import asked_in
from opengrade.evidence.matching import TextIndex, blanked, squash
from opengrade.models.runs import Run

_PIECE = re.compile(rb" +|[^ ]+")
_LONG = 200
"""Letters in a row: about forty words."""
_SENTENCE = 50


def holds_unexplained_passages(runs: Sequence[tuple[Any, Run]]) -> bool:
    """Whether some prompt has a long passage that is no document, no question and no template.

    Each run comes with its item's input.
    """
    return _longest_unexplained(runs, fewest=1) >= _LONG


def may_lack_documents(runs: Sequence[tuple[Any, Run]]) -> bool:
    """Whether even a sentence is unexplained. One run alone can't show what its template is."""
    return _longest_unexplained(runs, fewest=2) >= _SENTENCE


def _longest_unexplained(runs: Sequence[tuple[Any, Run]], fewest: int) -> int:
    """Count letters in a row. A line is the template's if most runs have it, and `fewest` do.

    A run with several prompts is left out, since one may quote another's reply.
    """
    single = [
        (given, run) for given, run in runs if run.evidence and len(run.evidence.prompts) == 1
    ]
    rests = [_rest(item_input, run) for item_input, run in single]
    counts = Counter(line for rest in rests for line in set(rest))
    most = max(fewest, len(rests) // 2 + 1)
    own = ([line if counts[line] < most else b" " for line in rest] for rest in rests)
    return max((len(passage) for lines in own for passage in b"".join(lines).split()), default=0)


def _rest(item_input: Any, run: Run) -> list[bytes]:
    """The squashed lines of a prompt, in pieces, with spaces for documents and what was asked."""
    documents = run.documents or ()
    labels = (value for one in documents for value in one.metadata.values() if type(value) is str)
    known = [*(one.text for one in documents), *labels, *asked_in(item_input)]
    lines = [squash(line) for line in run.prompts()[0].splitlines()]
    whole = b"".join(lines)
    whole = blanked(whole, TextIndex(map(squash, known)).find(whole))
    bounds = pairwise(accumulate(map(len, lines), initial=0))
    return [piece for start, end in bounds for piece in _PIECE.findall(whole, start, end)]
