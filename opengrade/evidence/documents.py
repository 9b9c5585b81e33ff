"""Choosing the documents that reached the answer, from one run's steps alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zlib import crc32

from opengrade.evidence.answering import answer_calls, with_quoted, writers
from opengrade.evidence.calls import Call, calls_of, texts_in
from opengrade.evidence.erasing import Eraser, remainder
from opengrade.evidence.lists import DocumentList, ancestors, ended, identity
from opengrade.evidence.matching import PASSAGE, SHORT, squash
from opengrade.evidence.prompts import PromptReader
from opengrade.models.answers import answer_text
from opengrade.models.documents import Document, to_document
from opengrade.models.evidence import CallTrace, RunEvidence, Source, pack_prompt
from opengrade.tracing.record import UNSET, Step

_MOSTLY = 0.8


@dataclass(slots=True)
class Choice:
    """A run's documents and how they were told. They are None if that can't be done."""

    documents: list[Document] | None
    source: Source | None
    calls: list[Call] = field(default_factory=list)
    """The answer calls."""
    is_open: bool = False
    """Whether only other runs can tell which call answered."""


class Chooser:
    """Applies the rules of `docs/capture.md` that need no other run."""

    def __init__(
        self, steps: list[Step], lists: list[DocumentList], output: Any, answer_step: str | None
    ) -> None:
        self._steps, self._lists, self._output = steps, lists, output
        self._answer_step = answer_step
        self._calls = calls_of(steps, answer_step)
        self._searched_for = [step.query for step in steps if step.query]
        self._quoted_shares: dict[Call, float] = {}

    def choose(self) -> Choice:
        """The run's documents, by the first rule that applies."""
        if self._answering:
            if not any(call.is_seen for call in self._answering):
                return self._last_list()
            return self._from_prompts(self._with_quoted(self._answering))
        if (returned := self._returned()) is not None:
            return Choice(returned, "returned")
        if not any(call.is_seen for call in self._calls):
            return self._last_list()
        if self._answer_step is not None:
            return Choice([], "no_answer_call") if self._lists else Choice(None, None)
        return Choice(None, "unknown_answer_call" if self._lists else None, is_open=True)

    def declared(self, documents: list[Document]) -> Choice:
        """The choice of a run that says which documents it used."""
        return Choice(documents, "explicit", self._with_quoted(self._answering))

    def evidence(self, choice: Choice) -> RunEvidence | None:
        """What the run must keep of its answer. None if nothing."""
        answered_anyway = choice.source == "last_list" and self._output is not None
        if choice.source == "returned" or not (self._calls or answered_anyway):
            return None
        is_blind = bool(self._calls) and not any(call.is_seen for call in self._calls)
        prompts = [call.prompt for call in choice.calls if call.is_seen]
        return RunEvidence(
            [pack_prompt(prompt, choice.documents or ()) for prompt in prompts],
            self._traces(with_prompts=choice.is_open),
            answer_checksum(self._output),
            bool(self._answering) or is_blind,
            choice.documents is None and self._is_only_question(choice.calls),
            self._had_documents(choice.calls),
            [call.prompt for call in self._calls] if choice.is_open else [],
            self._drafts(),
        )

    def _drafts(self) -> list[str]:
        """The replies that a later prompt repeats, less those copied from their own prompt."""
        drafts = [
            text
            for at, call in enumerate(self._calls[:-1], 1)
            for text in call.sayings.values()
            if len(text) >= SHORT
            and text not in call.prompt
            and any(text in later.prompt for later in self._calls[at:])
        ]
        return list(dict.fromkeys(drafts))

    @cached_property
    def _answering(self) -> list[Call]:
        if not self._calls:
            return []
        written_by = writers(self._calls, self._output, self._queries)
        seeds = answer_calls(self._calls, written_by, self._output)
        return [call for call in seeds if not self._is_dropped_draft(call, written_by)]

    def _is_dropped_draft(self, call: Call, written_by: list[Call]) -> bool:
        """Whether a framework's answer step was left unused for a later call with documents."""
        if call.marked is None or not call.marked.answers or not self._lists:
            return False
        if any(writer.marked is not None for writer in written_by):
            return False
        shown = squash(" ".join(texts_in(self._output)))
        is_shown = any(key and key in shown for key in call.sayings)
        later = [writer for writer in written_by if writer.step.start_ns > call.step.start_ns]
        return not is_shown and any(self._reader.read(writer.prompt) for writer in later)

    @cached_property
    def _asked(self) -> list[str]:
        return [*asked_in(self._steps[0].input), *self._searched_for]

    @cached_property
    def _queries(self) -> set[bytes]:
        return set(map(squash, self._searched_for))

    @cached_property
    def _reader(self) -> PromptReader:
        return PromptReader(self._lists, self._asked)

    def _with_quoted(self, seeds: list[Call]) -> list[Call]:
        return with_quoted(seeds, self._calls, self._passes_on)

    def _passes_on(self, call: Call) -> bool:
        """Whether a call's documents go with its reply into a later prompt.

        A query's don't, and a reply that is made of quotations shows by itself which it kept.
        """
        if not self._queries.isdisjoint(filter(None, call.sayings)):
            return False
        if self._lists and call not in self._quoted_shares:
            self._quoted_shares[call] = self._reader.share("\n".join(call.fields))
        return not self._lists or self._quoted_shares[call] < _MOSTLY

    def _from_prompts(self, calls: list[Call]) -> Choice:
        if not self._lists:
            return Choice(None, None, calls)
        prompt = "\n".join(call.prompt for call in calls)
        documents = self._reader.read(prompt) or self._reader.read_metadata(prompt)
        return Choice(self._by_rank(documents) if len(calls) > 1 else documents, "prompt", calls)

    def _by_rank(self, documents: list[Document]) -> list[Document]:
        """Put documents in the order of a list that has them all, since calls start in any."""
        keys = [identity(document) for document in documents]
        for found in reversed(self._lists):
            if found.documents is documents:
                break
            ranks = {key: rank for rank, key in reversed(list(enumerate(found.keys)))}
            if ranks.keys() >= set(keys) and not self._follows_calls(found):
                return sorted(documents, key=lambda document: ranks[identity(document)])
        return documents

    def _follows_calls(self, found: DocumentList) -> bool:
        return ended(found.step) > self._calls[-1].step.start_ns

    def _last_list(self) -> Choice:
        return Choice(self._lists[-1].documents, "last_list") if self._lists else Choice(None, None)

    def _returned(self) -> list[Document] | None:
        """The documents of an app that returned documents and no answer."""
        output = self._output
        if output is None:  # Then its work ended with a search, or can't be told.
            ends_in_list = self._calls and self._lists and self._follows_calls(self._lists[-1])
            return self._lists[-1].documents if ends_in_list else None
        if not isinstance(output, list | dict) or answer_text(output) is not None:
            return None
        if isinstance(output, dict) and not self._has_no_answer(output):
            return None
        if not self._lists:
            return listed_documents(output)
        newest = self._lists[-1]
        if output == [] or (newest.step.parent is self._steps[0] and newest.step.output is output):
            return newest.documents if output else []
        return self._reader.read("\n".join(texts_in(output))) or listed_documents(output)

    def _has_no_answer(self, state: dict[Any, Any]) -> bool:
        """Whether every text at the top of a state is the question, a query or documents."""
        texts = [text for text in state.values() if isinstance(text, str) and text]
        others = [text for text in texts if text not in self._asked]
        return all(self._lists and self._reader.share(text) >= _MOSTLY for text in others)

    def _traces(self, with_prompts: bool) -> list[CallTrace]:
        """One for each step and wording: that of its last call."""
        if not self._calls:
            return []
        texts = {document.text for found in self._lists for document in found.documents}
        variable = sorted(text for text in {*texts, *self._asked} if len(text) > 2)
        eraser = Eraser(text.encode(errors="ignore") for text in variable)
        traces: dict[tuple[int, int, bool], Call] = {}
        for call in self._calls:
            if call.is_seen:
                key = _place(call.step), _wording(call.prompt, eraser), call in self._answering
                traces.pop(key, None)
                traces[key] = call
        return [
            CallTrace(*key, self._prompts_of(call) if with_prompts else None)
            for key, call in traces.items()
        ]

    def _prompts_of(self, call: Call) -> list[int]:
        return [self._calls.index(source) for source in self._with_quoted([call])]

    def _had_documents(self, calls: list[Call]) -> bool:
        start = calls[-1].step.start_ns if calls else 0
        before = [found for found in self._lists if ended(found.step) <= start]
        return bool(before and before[-1].documents)

    def _is_only_question(self, calls: list[Call]) -> bool:
        """Whether each prompt is a template that was filled with no passage but the question."""
        templates = [step for step in self._steps if step.kind == "PROMPT"]
        filled = [step for step in templates if step.input is not UNSET]
        given = " ".join(text for step in filled for text in texts_in(step.input))
        is_filled = all(any(s.parent is c.step.parent for s in filled) for c in calls)
        has_tools = any(step.kind == "TOOL" for step in self._steps)
        is_bare = len(remainder(given, [*self._asked, "user", "assistant"])) < PASSAGE
        return bool(calls) and is_filled and is_bare and not has_tools


def asked_in(item_input: Any) -> list[str]:
    """The question and the history, which are never evidence."""
    return [text for text in texts_in(item_input) if text not in ("user", "assistant")]


def answer_checksum(output: Any) -> int:
    """A number that is equal for two outputs that give the same answer, and 0 for none."""
    answer = answer_text(output)
    return crc32(squash(" ".join(texts_in(output)) if answer is None else answer))


def listed_documents(output: Any) -> list[Document] | None:
    """The documents of an output that is a list of records, each with a text and an identity."""

    def is_document(row: Any) -> bool:
        has_text = isinstance(row, dict) and ("text" in row or "page_content" in row)
        return has_text and ("id" in row or "metadata" in row)

    is_list = isinstance(output, list) and bool(output) and all(map(is_document, output))
    return [to_document(row) for row in output] if is_list else None


def _place(step: Step) -> int:
    """A checksum of the names of a step and those around it, but for the run's own."""
    names = [outer.name for outer in ancestors(step) if outer.parent is not None]
    return crc32("\n".join(names).encode(errors="replace"))


def _wording(prompt: str, eraser: Eraser) -> int:
    """A checksum of a prompt, less the documents and what was asked."""
    return crc32(squash(b"".join(eraser.leftovers(prompt.encode(errors="ignore"))).decode()))
