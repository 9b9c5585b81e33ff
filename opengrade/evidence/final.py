"""Choosing the documents that reached the answer.

The answer calls are the one whose reply became the run's output, those under a step marked as
answering, and every earlier call whose reply they quote. Graders, guards and drafts are left out.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from opengrade.evidence.calls import Call, is_retrieving, texts_in
from opengrade.evidence.lists import Held, ancestors, ended, identity
from opengrade.evidence.matching import SHORT, remainder, squash
from opengrade.evidence.prompts import PromptReader
from opengrade.models.answers import answer_text
from opengrade.models.documents import Document
from opengrade.tracing.record import UNSET, Message, ModelCall, Step

_MOSTLY = 0.8
_WRITTEN = ("generation", "answer", "response", "reply")


@dataclass
class Choice:
    documents: list[Document]
    source: str
    calls: list[Step] = field(default_factory=list)
    """The answer calls."""


def choose(steps: list[Step], lists: list[Held]) -> Choice:
    calls = _calls(steps) or _prompts(steps)
    choice = _Chooser(steps, lists, calls).choose() if calls else _last(lists, "last_list")
    if choice.documents and not choice.calls and _refused(steps, lists):
        return Choice([], "inferred")
    return choice


def _refused(steps: list[Step], lists: list[Held]) -> bool:
    """Whether the app turned down what it had found, as a score threshold in its code does."""
    answer = _answer(steps) or ""
    return _is_fixed(answer, steps) and not PromptReader(lists, ()).read(answer)


def _is_fixed(text: str, steps: list[Step], slack: int = 0) -> bool:
    """Whether a text holds only the app's own words, what it was asked, and `slack` letters."""
    wording = steps[0].record.wording
    own = wording() if wording and squash(text) else ()
    return bool(own) and len(remainder(text, [*own, *_asked(steps)])) <= slack


def _asked(steps: list[Step]) -> list[str]:
    """The question, the history and the queries."""
    given = [text for text in texts_in(steps[0].input) if text not in ("user", "assistant")]
    return [*given, *(step.query for step in steps if step.query)]


def given_texts(steps: list[Step]) -> set[str]:
    """What a prompt may hold that is not the app's wording."""
    return {*_asked(steps), *(doc.text for step in steps for doc in step.documents or ())}


def _last(lists: list[Held], source: str) -> Choice:
    return Choice(lists[-1].documents, source)


def _calls(steps: list[Step]) -> list[Call]:
    candidates = [step for step in steps if step.call is not None or step.answers]
    candidates = [step for step in candidates if _may_answer(step)]
    replied = {outer for s in candidates if s.call and s.call.reply for outer in ancestors(s)}
    calls = []
    for step in candidates:
        if step.answers and step.input_documents is not None and step not in replied:
            text = "\n".join(document.text for document in step.input_documents)
            calls.append(Call(step, ModelCall([Message("user", text)])))
        elif step.call is not None:
            calls.append(Call(step, step.call))
    return calls


def _prompts(steps: list[Step]) -> list[Call]:
    """A filled template stands for the call that the app then made through a provider's SDK."""
    filled = [step for step in steps if step.kind == "PROMPT" and step.output is not UNSET]
    return [
        Call(step, ModelCall([Message("user", str(step.output))]))
        for step in filter(_may_answer, filled)
    ]


def _may_answer(step: Step) -> bool:
    return not is_retrieving(step) and not any(outer.discarded for outer in ancestors(step))


class _Chooser:
    def __init__(self, steps: list[Step], lists: list[Held], calls: list[Call]) -> None:
        self._lists = lists
        self._calls = calls
        self._steps, self._root = steps, steps[0]
        queries = [step.query for step in steps if step.query]
        self._queries = set(map(squash, queries)) if len(calls) > 1 else set()
        kept = [held for held in lists if not self._is_afterthought(held)]
        self._reader = PromptReader(kept or lists, _asked(steps))
        self._answer = _answer(steps)

    def choose(self) -> Choice:
        answer = squash(self._answer or "")
        writers = [call for call in self._calls if call.is_answer(answer)]
        writers = [call for call in writers if not self._checks(call, writers)]
        marked = self._marked()
        if marked and writers and (choice := self._read(self._group_of(writers[-1]))):
            return choice
        replies = [call for call in self._calls if call.gist not in self._queries]
        writers = writers or [call for call in replies if call.went_into(answer)]
        if marked:
            after = [call for call in writers[-1:] if call.group is None]
            return self._read([*marked, *after]) or self._none_shown(marked)
        for seeds in self._writer_sets(writers):
            if choice := self._read(seeds):
                return choice
            if self._emptied_before(seeds[-1]):
                break
        return self._none_shown(writers[-1:]) if writers else self._without_writer()

    @cached_property
    def _graders(self) -> set[Call]:
        """A bare "No" may be an answer. A grader is asked to grade, or takes documents in turn."""
        given = given_texts(self._steps)
        return self._in_turn | {call for call in self._calls if call.is_asked_to_grade(given)}

    @cached_property
    def _in_turn(self) -> set[Call]:
        firsts: dict[str, Call] = {}
        for call in self._latest([call for call in self._calls if call.verdicts]):
            if len(shown := self._reader.read(call.prompt)) == 1:
                firsts.setdefault(shown[0].text, call)
        return set(firsts.values()) if len(firsts) > 1 else set()

    def _checks(self, call: Call, writers: list[Call]) -> bool:
        """Whether this is a guard whose verdict happens to equal the answer that it was shown."""
        earlier = writers[: writers.index(call)]
        drafts = (draft for draft in earlier if draft not in self._graders)
        return any(call in self._graders and draft.is_pasted_into(call) for draft in drafts)

    def _only_rewords(self, call: Call, earlier: Call) -> bool:
        """A call that is not given the question, as a translator isn't, doesn't answer it."""
        asked = [text for text in map(squash, _asked(self._steps)) if text in earlier.squashed]
        return any(asked) and not any(text in call.squashed for text in asked if text)

    def _is_afterthought(self, held: Held) -> bool:
        return any(outer.discarded for outer in ancestors(held.step)) and (
            held.step.start_ns > self._calls[-1].step.start_ns
        )

    def _group_of(self, call: Call) -> list[Call]:
        return (
            [other for other in self._calls if other.group is call.group] if call.group else [call]
        )

    def _marked(self) -> list[Call]:
        """The calls of the marked steps, but for a step whose reply was never used."""
        groups: dict[Step, list[Call]] = {}
        for call in self._calls:
            if call.group is not None:
                groups.setdefault(call.group, []).append(call)
        *earlier, last = groups.values() or [[]]
        kept = [calls for calls in earlier if self._is_used(calls[-1])]
        # Steps that run side by side start in any order; the last prompt quotes them in one.
        kept.sort(key=lambda calls: calls[-1].place_in(self._calls[-1]))
        return [call for calls in (*kept, last) for call in calls]

    def _is_used(self, call: Call) -> bool:
        if not call.gist or call.gist in squash(self._answer or ""):
            return True
        later = self._calls[self._calls.index(call) + 1 :]
        return any(call.place_in(other) >= 0 for other in later)

    def _writer_sets(self, writers: list[Call]) -> list[list[Call]]:
        """First the replies that were pasted together into the answer, then each by itself."""
        answer = squash(self._answer or "")
        latest = {call.gist: call for call in writers if call.gist in answer}
        pasted = sorted(latest.values(), key=lambda call: answer.find(call.gist))
        together = len(pasted) > 1 and sum(map(len, latest)) <= len(answer)
        return [pasted] * together + [[call] for call in reversed(writers)]

    def _read(self, seeds: list[Call]) -> Choice | None:
        calls = self._with_sources(seeds)
        documents = self._reader.read("\n".join(call.prompt for call in calls))
        if not documents:
            return None
        if len(calls) > 1:
            documents = self._by_rank(documents)
        return Choice(documents, "prompt", [call.step for call in calls])

    def _with_sources(self, seeds: list[Call]) -> list[Call]:
        """These calls, each after the calls that it quotes."""
        ordered: list[Call] = []
        seen: set[Call] = set()
        pending = [(call, False) for call in reversed(seeds)]
        while pending:
            call, expanded = pending.pop()
            if expanded:
                ordered.append(call)
            elif call not in seen:
                seen.add(call)
                pending.append((call, True))
                pending += [(source, False) for source in reversed(self._quoted_by(call, seen))]
        return ordered

    def _quoted_by(self, call: Call, seen: set[Call]) -> list[Call]:
        places: list[tuple[int, Call]] = []
        used: Counter[bytes] = Counter()
        for other in reversed(self._calls[: self._calls.index(call)]):
            if other in seen or (other.group is not None and other.group is call.group):
                continue
            if other.gist in self._queries or (place := other.place_in(call)) < 0:
                continue
            used[other.gist] += 1
            is_repeat = used[other.gist] > call.squashed.count(other.gist)
            if not is_repeat and (not self._only_quotes(other) or self._only_rewords(call, other)):
                places.append((place, other))
        places.sort(key=lambda pair: (pair[0], pair[1].step.start_ns))
        sources = (mate for _, other in places for mate in self._group_of(other))
        return list(dict.fromkeys(sources))

    def _only_quotes(self, call: Call) -> bool:
        """An extractor's reply shows by itself which documents it kept."""
        return self._reader.share("\n".join(call.fields)) >= _MOSTLY

    def _by_rank(self, documents: list[Document]) -> list[Document]:
        """Calls made side by side start in any order, so a list that has them all gives it."""
        keys = [identity(document) for document in documents]
        for held in reversed(self._lists):
            if held.documents is documents:
                break
            ranks = {key: rank for rank, key in reversed(list(enumerate(held.keys)))}
            if ranks.keys() >= set(keys) and not self._follows_calls(held):
                return sorted(documents, key=lambda document: ranks[identity(document)])
        return documents

    def _follows_calls(self, held: Held) -> bool:
        return ended(held.step) > self._calls[-1].step.start_ns

    def _emptied_before(self, call: Call) -> bool:
        before = [held for held in self._lists if ended(held.step) <= call.step.start_ns]
        return bool(before) and not before[-1].documents

    def _none_shown(self, calls: list[Call]) -> Choice:
        """The answer prompt holds no document: all were rejected, or they were reworded."""
        steps = [call.step for call in calls]
        if self._emptied_before(calls[-1]) or calls[-1].step.input_documents == []:
            return Choice([], "prompt", steps)
        if labelled := self._reader.read_metadata(calls[-1].prompt):
            return Choice(labelled, "prompt", steps)
        earlier = self._calls[: self._calls.index(calls[0])]
        readers = [call for call in earlier if self._reader.read(call.prompt)]
        for draft in [call for call in readers if call not in self._graders][-1:]:
            passed_on = draft.is_pasted_into(calls[0]) or self._only_rewords(calls[0], draft)
            if passed_on and (choice := self._read([*self._group_of(draft), *calls])):
                return choice
        if all(_is_fixed(call.prompt, self._steps, SHORT) for call in calls):
            return Choice([], "prompt", steps)
        if readers and all(call.verdicts and not call.accepts for call in self._latest(readers)):
            return Choice([], "inferred", steps)
        return Choice(self._lists[-1].documents, "unverified", steps)

    def _without_writer(self) -> Choice:
        """The output is no reply that we saw, or there is none."""
        newest = self._lists[-1]
        is_result = newest.step.parent is self._root and isinstance(newest.step.output, list)
        if is_result and self._answer is None and self._follows_calls(newest):
            return _last(self._lists, "last_list")
        graders = []
        for call in reversed(self._calls):
            if call.gist in self._queries and call.gist:
                continue
            if call.verdicts:
                graders += [call] * bool(self._reader.read(call.prompt))
            elif choice := self._read([call]):
                return choice
            elif self._emptied_before(call):
                return Choice([], "prompt", [call.step])
        return self._curt_answer(graders) or self._after_graders(graders)

    def _curt_answer(self, calls: list[Call]) -> Choice | None:
        """Of calls that said only "No" or "42", newest first, the one that the app then worded."""
        if self._answer is None:
            return None
        shown = [call for call in calls if call.stands_in(self._answer)]
        unshown = [] if self._follows_calls(self._lists[-1]) else self._latest(calls[::-1])[::-1]
        answers = [call for call in (*shown, *unshown) if call not in self._graders]
        # An answer prompt may sound like a grader's, but no other answer came of this verdict.
        unrejected = [*shown, *(call for call in unshown if not call.rejects)]
        answers += [call for call in unrejected if call is calls[0] and call not in self._in_turn]
        choice = self._read(answers[:1]) if answers else None
        return replace(choice, source="inferred") if choice and answers[0] not in shown else choice

    def _after_graders(self, graders: list[Call]) -> Choice:
        """A fixed refusal after nothing but rejections was written without documents."""
        newest = self._lists[-1]
        latest = self._latest(graders[::-1])
        answer = self._answer or ""
        refuses = len(answer.encode(errors="ignore")) >= SHORT and not self._reader.read(answer)
        if refuses and latest and all(call.rejects for call in latest):
            return Choice([], "inferred")
        settled = graders or not newest.documents or self._follows_calls(newest)
        return _last(self._lists, "last_list" if settled else "unverified")

    def _latest(self, calls: list[Call]) -> list[Call]:
        """Those made since the last search, or else the last one."""
        since = max((held.step.start_ns for held in self._lists if held.searched), default=0)
        return [call for call in calls if call.step.start_ns >= since] or calls[-1:]


def _answer(steps: list[Step]) -> str | None:
    """The text that the run gave, or else that the last app called in it gave."""
    root = steps[0]
    outputs = [root.record.output, root.output]
    outputs += [step.output for step in steps if step.parent is root][-1:]
    states = [output for output in outputs if isinstance(output, dict)]
    outputs += [state[key] for state in states for key in state if str(key).endswith(_WRITTEN)]
    texts = (answer_text(output) for output in outputs if output is not UNSET)
    return next((text for text in texts if text is not None), None)
