"""What a run keeps of its model calls, and the names for where its documents came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opengrade.models.documents import Document

Source = Literal[
    "explicit",
    "prompt",
    "returned",
    "last_list",
    "no_answer_call",
    "unknown_answer_call",
    "repeated_answer",
    "unseen_prompt",
    "unseen_search",
    "not_logged",
    "missing_spans",
    "missed_call",
    "partial_sources",
]
"""How a run's documents were told, or why they can't be. `docs/capture.md` has the table."""

AWAITS_SPANS = "awaits_spans"
"""In the context of a run that sent `traceparent`: whether the service's spans are yet to come."""

MISSED_CALL = "missed_call"
"""In the context of a run during which a model was called outside any item."""

FOLLOW_THREADS = (
    "Start your own threads with Thread(target=contextvars.copy_context().run, args=(work, ...)), "
    "or use a ThreadPoolExecutor."
)

PackedPrompt = list[str | int]
"""A prompt in pieces. A number stands for the text of the run's document at that position."""

_DECLARE = "call opengrade.set_retrieval_documents(documents) in the task"
_WHY_UNKNOWN: dict[str | None, str] = {
    "unknown_answer_call": (
        "no model's reply is in the output, so the prompt behind the answer can't be told. Name "
        'the step that answers as its trace does: opengrade.adapt(app, answer_step="generate"), or '
        f"{_DECLARE}."
    ),
    "repeated_answer": (
        "no model wrote the output, and it may be another run's answer, from a cache. Turn "
        f"the app's cache of answers off, or {_DECLARE}."
    ),
    "missed_call": f"a model call that was not seen may have had some. {FOLLOW_THREADS}",
    "partial_sources": (
        "the prompts hold more than the sources that the app returns. Pass the documents that it "
        f"searches as corpus=, or {_DECLARE}."
    ),
    "not_logged": "the log's cell for them is empty. Write [] where nothing was retrieved.",
    "unseen_prompt": f"the answer's prompt was not recorded. Record it, or {_DECLARE}.",
    "missing_spans": (
        "the service's spans came for other items, and not for this one. Have it keep every "
        "trace, and re-score the experiment if they were only late."
    ),
    "unseen_search": (
        "no search was seen, though other runs had one. It may have been cached, or made on "
        f"another thread. Pass corpus=, or {_DECLARE}, with [] for nothing."
    ),
}


@dataclass(slots=True)
class CallTrace:
    """One model call, as much of it as other runs need in order to recognise its step."""

    place: int
    """A checksum of the names of the steps around it."""
    wording: int
    """A checksum of its prompt, less the documents and the question."""
    answered: bool = False
    prompts: list[int] | None = None
    """Only while the answer call is unknown: the prompts that it quotes, then its own.

    Each is a position in `RunEvidence.open_prompts`, since an agent's calls all quote each other.
    """


@dataclass(slots=True)
class RunEvidence:
    """What a run keeps of its answer, for metrics and for when the experiment ends."""

    prompts: list[PackedPrompt] = field(default_factory=list)
    """The answer prompts. Empty if they are not known, or no text is stored."""
    calls: list[CallTrace] = field(default_factory=list)
    output: int | None = None
    """A checksum of the output. None if no text is stored."""
    has_answer_call: bool = False
    """Whether a model answered, even if its prompt was not recorded."""
    only_question: bool = False
    """Whether the steps show that the answer prompts are a template around the question."""
    had_documents: bool = False
    """Whether the last list before the answer held any."""
    open_prompts: list[str] = field(default_factory=list)
    """Only while the answer call is unknown: the prompt of each call."""
    drafts: list[str] = field(default_factory=list)
    """What the run's own models said and a later prompt repeats. No answer can rest on that."""
    only_returned: bool = False
    """Whether the run's only lists are the sources that it returned beside its answer."""

    @property
    def has_open_calls(self) -> bool:
        """Whether only other runs can tell which of its calls answered."""
        return any(call.prompts is not None for call in self.calls)


def why_unknown(source: str | None) -> str:
    """Say why a run has no documents in an experiment that retrieves, and what to declare."""
    return _WHY_UNKNOWN.get(source, _WHY_UNKNOWN["unseen_search"])


def to_evidence(fields: dict[str, Any]) -> RunEvidence:
    """Read back a stored `RunEvidence`."""
    evidence = RunEvidence(**fields)
    evidence.calls = [CallTrace(**call) for call in fields["calls"]]
    return evidence


def pack_prompt(prompt: str, documents: Sequence[Document]) -> PackedPrompt:
    """Cut the documents out of a prompt, so that their text is kept once."""
    pieces: PackedPrompt = []
    position = 0
    for index, document in enumerate(documents):
        if len(document.text) > 8 and (start := prompt.find(document.text, position)) >= 0:
            pieces += [prompt[position:start], index]
            position = start + len(document.text)
    return [*pieces, prompt[position:]]


def unpack_prompt(pieces: PackedPrompt, documents: Sequence[Document]) -> str:
    """The prompt that `pack_prompt` was given."""
    return "".join(piece if isinstance(piece, str) else documents[piece].text for piece in pieces)
