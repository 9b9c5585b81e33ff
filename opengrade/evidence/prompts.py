"""Which of a run's documents a prompt holds, and in what order."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property
from itertools import islice

from opengrade.evidence.lists import Ranking, is_anonymous
from opengrade.evidence.matching import (
    SHORT,
    Found,
    TextIndex,
    gaps,
    in_order,
    occurrences,
    squash,
    unescaped,
)
from opengrade.models.documents import Document


class PromptReader:
    """Finds the documents of some lists in prompts."""

    def __init__(self, lists: Sequence[Ranking], asked: Iterable[str]) -> None:
        """`asked` are the question, history and queries, which may quote a document."""
        self._lists = lists[::-1]
        self._asked = [text for text in dict.fromkeys(asked) if text]
        self._squash = cache(squash)

    def read(self, prompt: str) -> list[Document]:
        """The documents in a prompt. A list that accounts for them all comes back as it is."""
        squashed = squash(prompt)
        if self._only_list is not None and self._is_shown(self._only_list, prompt, squashed):
            return self._only_list.documents
        found = self._find(prompt, squashed)
        texts = {stretch.text for stretch in found}
        size = self._size(found)
        for listed in self._lists if found else ():
            own = [self._squash(document.text) for document in listed.documents]
            covers = texts.issubset(own) or sum(map(len, own)) >= size
            if covers and self._is_shown(listed, prompt, squashed) and self._joined.isdisjoint(own):
                return listed.documents
        return self._documents(self._among_twins(found, squashed))

    def read_metadata(self, prompt: str) -> list[Document]:
        """The newest list's documents that show only in a text of their metadata, as FAQs do."""
        owners: dict[bytes, list[Document]] = {}
        for document in self._lists[0].documents:
            for value in {v for v in document.metadata.values() if isinstance(v, str)}:
                owners.setdefault(squash(value), []).append(document)
        asked = b" ".join(map(self._squash, self._asked))
        own = (text for text in owners if len(owners[text]) == 1 and text not in asked)
        found = TextIndex(text for text in own if len(text) >= 2 * SHORT).wholes(squash(prompt))
        return list({id(owners[text][0]): owners[text][0] for _, _, text in found}.values())

    def share(self, text: str) -> float:
        """How much of a text is quoted from documents."""
        squashed = squash(text)
        return sum(end - start for start, end, _ in self._find(text, squashed)) / (
            len(squashed) or 1
        )

    @cached_property
    def _only_list(self) -> Ranking | None:
        newest = self._lists[0]
        return newest if all(listed.keys == newest.keys for listed in self._lists[1:]) else None

    @cached_property
    def _owners(self) -> dict[bytes, list[Document]]:
        """Each text's documents, newest list first, each as often as one list holds it."""
        owners: dict[bytes, list[Document]] = {}
        taken: Counter[Hashable] = Counter()
        for listed in self._lists:
            seen: Counter[Hashable] = Counter()
            for key, document in zip(listed.keys, listed.documents, strict=True):
                seen[key] += 1
                if seen[key] > taken[key]:
                    taken[key] += 1
                    owners.setdefault(self._squash(document.text), []).append(document)
        return owners

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex(text for text in self._owners if text not in self._joined)

    @cached_property
    def _joined(self) -> set[bytes]:
        """Texts with no identity of their own that are just other documents pasted together."""
        anonymous = {
            text for text, owners in self._owners.items() if all(map(is_anonymous, owners))
        }
        named = TextIndex(self._owners.keys() - anonymous if anonymous else ())
        return {text for text in anonymous if any(named.wholes(text))}

    def _is_shown(self, listed: Ranking, prompt: str, squashed: bytes) -> bool:
        """Whether a prompt holds a whole list. A short text at an end may be the template's."""
        texts = [self._squash(document.text) for document in listed.documents]
        if not any(texts) or not in_order(texts, squashed):
            return False
        asked = b" ".join(map(self._squash, self._asked))
        ends = [(listed.documents[index], texts[index]) for index in (0, -1)]
        doubtful = [end for end, text in ends if text and (len(text) < SHORT or text in asked)]
        return all(self._is_written_out(document, unescaped(prompt)) for document in doubtful)

    def _is_written_out(self, document: Document, prompt: str) -> bool:
        """Whether it stands in the prompt more often than the question accounts for."""
        text = unescaped(document.text).strip()
        asked = (question for question in self._asked if text in question and question in prompt)
        explained = sum(len(list(occurrences(text, question))) for question in asked)
        return next(islice(occurrences(text, prompt), explained, None), None) is not None

    def _find(self, prompt: str, squashed: bytes) -> list[Found]:
        wholes = list(self._index.wholes(squashed))
        quotes = self._quotes(squashed, wholes)
        quoted = {whole for start, end, _ in quotes for whole in _inside(start, end, wholes)}
        wholes = self._less_mentions(squashed, [w for w in wholes if w not in quoted], quotes)
        found = wholes + self._parts(squashed, wholes, quotes)
        return sorted(found + self._short(prompt, squashed, found + quotes))

    def _less_mentions(
        self, prompt: bytes, wholes: list[Found], quotes: list[Found]
    ) -> list[Found]:
        """Drop each short text, such as a heading, that is only a phrase in a truncated one."""
        short = [whole for whole in wholes if len(whole.text) < 5 * SHORT]
        if not short or self._owners.keys() <= {whole.text for whole in wholes}:
            return wholes
        mentions: set[Found] = set()
        for start, end, _ in self._parts(prompt, list(set(wholes) - set(short)), quotes):
            inside = _inside(start, end, short)
            if end - start - sum(len(whole.text) for whole in inside) >= 2 * SHORT:
                mentions.update(inside)
        return [whole for whole in wholes if whole not in mentions]

    def _quotes(self, squashed: bytes, wholes: list[Found]) -> list[Found]:
        """Where the question and history stand, other than as a piece of a longer document."""
        quotes = []
        for text in filter(None, map(self._squash, self._asked)):
            start = squashed.rfind(text)
            while start >= 0 and (around := _around(start, len(text), wholes)):
                start = squashed.rfind(text, 0, around.start)
            if start >= 0:
                quotes.append(Found(start, start + len(text), text))
        return quotes

    def _parts(self, squashed: bytes, wholes: list[Found], quotes: list[Found]) -> list[Found]:
        whole = {stretch.text for stretch in wholes}
        if all(text in whole or len(text) < SHORT for text in self._owners):
            return []
        # A turn such as "ok" is found by chance inside a text, and would split it in two.
        quotes = [quote for quote in quotes if len(quote.text) >= SHORT]
        parts = [
            part
            for start, end in gaps(wholes + quotes, len(squashed))
            for part in self._index.parts(squashed, start, end)
            if part.text not in whole
        ]
        # A title printed above one chunk may also be the opening of another.
        shown = (self._owners[text][0].metadata.values() for text in whole) if parts else ()
        labels = {value for values in shown for value in values if isinstance(value, str)}
        explained = [*map(self._squash, labels), *map(self._squash, self._asked)]
        known = b" ".join(explained)
        return [part for part in parts if squashed[part.start + 2 : part.end - 2] not in known]

    def _short(self, prompt: str, squashed: bytes, found: list[Found]) -> list[Found]:
        texts = [text for text in self._owners if 0 < len(text) < SHORT]
        if not texts:
            return []
        rest, short = bytearray(squashed), []
        for start, end, _ in found:
            rest[start:end] = bytes(end - start)
        prompt = unescaped(prompt)
        for text in sorted(texts, key=len, reverse=True):
            if self._is_written_out(self._owners[text][0], prompt):
                for _ in self._owners[text]:
                    if (start := rest.find(text)) >= 0:
                        rest[start : start + len(text)] = bytes(len(text))
                        short.append(Found(start, start + len(text), text))
        return short

    def _size(self, found: list[Found]) -> int:
        sizes: Counter[bytes] = Counter()
        for start, end, text in found:
            sizes[text] += end - start
        return sum(min(size, len(text) * len(self._owners[text])) for text, size in sizes.items())

    def _among_twins(self, found: list[Found], squashed: bytes) -> list[Found]:
        """Match truncated documents that share an opening. Only list order tells them apart."""
        taken = {text for start, end, text in found if end - start == len(text)}
        shared_out = []
        for start, end, text in found:
            opening = squashed[start : end - 2]  # A letter or two more may match by chance.
            if end - start < len(text) and text in taken and text.startswith(opening):
                twins = (t for t in self._owners if t not in taken and t.startswith(opening))
                text = next(twins, text)
            taken.add(text)
            shared_out.append(Found(start, end, text))
        return shared_out

    def _documents(self, found: list[Found]) -> list[Document]:
        """The documents that these stretches come from. Pieces of one count once."""
        queues = {text: deque(self._owners[text]) for _, _, text in found}
        documents: list[Document] = []
        ids: set[str | None] = set()
        for start, end, text in found:
            queue = queues[text]
            if not queue:
                continue
            document = queue.popleft()
            if end - start < len(text):
                queue.clear()
                if document.id is not None and document.id in ids:
                    continue
            ids.add(document.id)
            documents.append(document)
        return documents


def _inside(start: int, end: int, wholes: list[Found]) -> list[Found]:
    """The documents that lie in this stretch. `wholes` are in order, and don't overlap."""
    first, last = bisect_left(wholes, (start,)), bisect_left(wholes, (end,))
    return [whole for whole in wholes[first:last] if whole.end <= end]


def _around(start: int, size: int, wholes: list[Found]) -> Found | None:
    """The longer document that this stretch lies in. `wholes` are as for `_inside`."""
    if not (after := bisect_left(wholes, (start + 1,))):
        return None
    whole = wholes[after - 1]
    return whole if start + size <= whole.end and len(whole.text) > size else None
