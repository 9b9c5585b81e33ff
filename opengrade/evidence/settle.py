"""The rules for a run's documents that rest on the other runs of its experiment.

`Peers` is made from all the runs at once, so no result depends on the order in which they came.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from opengrade.evidence.documents import answer_checksum, asked_in
from opengrade.evidence.erasing import Eraser, remainder
from opengrade.evidence.known import SearchResults
from opengrade.evidence.lists import Ranking, is_anonymous
from opengrade.evidence.matching import PASSAGE, SHORT, squash
from opengrade.evidence.prompts import PromptReader
from opengrade.models.documents import Document, Stage
from opengrade.models.evidence import AWAITS_SPANS, CallTrace, RunEvidence, Source, pack_prompt
from opengrade.models.runs import Run

_WITHOUT_PROMPT = (None, "last_list", "no_answer_call", "repeated_answer")


@dataclass(slots=True)
class Settled:
    """A run's documents in the light of the other runs."""

    documents: list[Document] | None
    source: Source | None
    prompts: list[str] = field(default_factory=list)


class Peers:
    """What an experiment's runs show together."""

    def __init__(self, runs: Sequence[Run], known: SearchResults) -> None:
        self.known = known
        self._runs = [run for run in runs if run.evidence is not None]
        kept = [run.evidence for run in self._runs if run.evidence is not None]
        calls = [call for one in kept for call in one.calls]
        self.saw_documents = any(run.documents is not None for run in runs)
        self.called_model = bool(calls)
        self.answers = {one.output for one in kept if one.has_answer_call}
        # A run whose own answer call is unknown can't teach which step answers.
        taught = [c for one in kept if any(c.answered for c in one.calls) for c in one.calls]
        self._answering = {(call.place, call.wording) for call in taught if call.answered}
        self._others = {(call.place, call.wording) for call in taught if not call.answered}
        self._answering_places = {place for place, _ in self._answering}
        self._other_places = {place for place, _ in self._others}

    @property
    def knows_answer_step(self) -> bool:
        return bool(self._answering)

    def is_answer_step(self, call: CallTrace, beside: Sequence[CallTrace]) -> bool | None:
        """Whether a call is at the step that answered in other runs. None if that can't be told.

        Where calls that answer and calls that don't share a place, their wording decides.
        """
        if call.place not in self._answering_places:
            return False
        key = call.place, call.wording
        if (key in self._answering) != (key in self._others):
            return key in self._answering
        is_alone = sum(other.place == call.place for other in beside) == 1
        return True if is_alone and call.place not in self._other_places else None

    @cached_property
    def wording(self) -> set[str]:
        """The lines around the documents in the answer prompts of runs that had some."""
        lines: set[str] = set()
        for run in self._runs:
            if run.documents and run.evidence:
                texts = [p for prompt in run.evidence.prompts for p in prompt if isinstance(p, str)]
                lines.update(line for text in texts for line in text.splitlines())
        return lines


def settle(run: Run, stages: Sequence[Stage], item_input: Any, peers: Peers) -> Run | None:
    """The run with its documents as the other runs show them; None if nothing changes.

    `stages` are needed where `has_open_calls`. `item_input` is None if the run's text is gone.
    """
    if run.error is not None or run.documents_source in ("explicit", "returned"):
        return None
    settled = _settle(run, stages, item_input, peers)
    if settled is None:
        return None
    if (settled.documents, settled.source) == (run.documents, run.documents_source):
        return None
    changed = replace(run, documents=settled.documents, documents_source=settled.source)
    if run.evidence is not None:
        prompts = [pack_prompt(prompt, settled.documents or ()) for prompt in settled.prompts]
        changed.evidence = replace(run.evidence, prompts=prompts)
    return changed


def _settle(run: Run, stages: Sequence[Stage], item_input: Any, peers: Peers) -> Settled | None:
    evidence = run.evidence
    if peers.called_model and run.context.get(AWAITS_SPANS):
        return Settled(None, "missing_spans")
    if evidence is not None and evidence.has_open_calls:
        return _by_step_of_others(run, evidence, stages, asked_in(item_input), peers)
    if evidence is not None and evidence.prompts:
        return _with_known_texts(run, run.documents, run.prompts(), asked_in(item_input), peers)
    if not peers.called_model or run.documents_source not in _WITHOUT_PROMPT:
        return None
    if evidence is not None and evidence.has_answer_call:
        return Settled(None, "unseen_prompt")
    if item_input is None:
        return Settled(None, "repeated_answer") if run.documents_source == "last_list" else None
    return _without_answer_call(run, peers)


def _without_answer_call(run: Run, peers: Peers) -> Settled:
    """No documents, unless the output is another run's answer, or may be one that is not kept."""
    output = run.evidence.output if run.evidence else answer_checksum(run.output)
    if output and (output in peers.answers or None in peers.answers):
        return Settled(None, "repeated_answer")
    return Settled([], "no_answer_call")


def _by_step_of_others(
    run: Run, evidence: RunEvidence, stages: Sequence[Stage], asked: list[str], peers: Peers
) -> Settled:
    """Settle a run that called models, none of whose replies is in its output."""
    verdicts = [(peers.is_answer_step(call, evidence.calls), call) for call in evidence.calls]
    possible = [(verdict, call) for verdict, call in verdicts if verdict is not False]
    if not peers.knows_answer_step or (possible and possible[-1][0] is None):
        return Settled(None, "unknown_answer_call")
    if not possible:
        return _without_answer_call(run, peers)
    prompts, own = [evidence.open_prompts[at] for at in possible[-1][1].prompts or ()], None
    if stages:
        reader = PromptReader([Ranking(stage.documents) for stage in stages], asked)
        own = reader.read("\n".join(prompts)) or reader.read_metadata("\n".join(prompts))
    return _with_known_texts(run, own, prompts, asked, peers)


def _with_known_texts(
    run: Run, own: list[Document] | None, prompts: list[str], asked: list[str], peers: Peers
) -> Settled:
    """Add what the prompts hold of other runs' documents to the run's `own`."""
    prompt = "\n".join(prompts)
    asked = [*asked, run.context.get("search_query") or ""]
    found = _known_in(prompt, own or [], asked, peers)
    if own is not None:  # A heading that another run found may stand in any prompt by chance.
        found = [twins for twins in found if len(squash(twins[0].text)) >= PASSAGE]
    if any(len({(one.id, one.source_id) for one in twins}) > 1 for twins in found):
        return Settled(None, "unseen_search", prompts)  # Several documents have this text.
    if found:
        more = [min(twins, key=lambda one: repr(one.metadata)) for twins in found]
        own = PromptReader([Ranking([*(own or ()), *more])], asked).read(prompt) or own
    if own is not None:
        return Settled(own, "prompt", prompts)
    if _holds_no_passage(run, prompt, asked, peers):
        return Settled([], "prompt", prompts)
    return Settled(None, "unseen_search", prompts)


def _known_in(
    prompt: str, own: list[Document], asked: list[str], peers: Peers
) -> list[Sequence[Document]]:
    """The known texts in what a run's own documents and its question leave of its prompt.

    Beside documents of its own only whole texts count, since neighbouring chunks overlap.
    """
    own_texts = [squash(document.text) for document in own]
    eraser = Eraser(text for text in own_texts if len(text) >= SHORT)
    rest = b" ".join(eraser.leftovers(squash(prompt)))
    questions = [text for text in map(squash, asked) if len(text) >= SHORT]
    held = peers.known.find(rest, whole=True) if questions and not own else ()
    pieces = _less_questions(rest, questions, [squash(twins[0].text) for twins in held]).split()
    found = (twins for piece in pieces for twins in peers.known.find(piece, whole=bool(own)))
    explained = b" ".join([*own_texts, *map(squash, _labels(own))])
    new = {squash(twins[0].text): _named(twins) for twins in found}
    return [twins for text, twins in new.items() if text not in explained]


def _less_questions(prompt: bytes, questions: list[bytes], held: list[bytes]) -> bytes:
    """Blank each question, unless it is a piece of a longer document in `held`, as in an FAQ."""
    for text in questions:
        if not any(text in whole and text != whole and whole in prompt for whole in held):
            prompt = prompt.replace(text, b" ")
    return prompt


def _labels(documents: list[Document]) -> list[str]:
    """The metadata texts, which a prompt may print above each document."""
    return [v for document in documents for v in document.metadata.values() if isinstance(v, str)]


def _named(twins: Sequence[Document]) -> Sequence[Document]:
    """Of documents with one text, those that say who they are, if any do."""
    with_ids = [document for document in twins if document.id is not None]
    return with_ids or [document for document in twins if not is_anonymous(document)] or twins


def _holds_no_passage(run: Run, prompt: str, asked: list[str], peers: Peers) -> bool:
    """Whether a prompt is only the question and wording that other runs put around documents."""
    if run.evidence is not None and run.evidence.only_question:
        return True
    unexplained = "\n".join(line for line in prompt.splitlines() if line not in peers.wording)
    return len(remainder(unexplained, asked)) < PASSAGE
