"""Whether the sources that an answer cites were retrieved, and back what cites them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from opengrade.judge.questions import Verdict, Verdicts
from opengrade.metrics.context import with_tool_results
from opengrade.metrics.judged import prompts
from opengrade.metrics.judged.answering import sounds_like_refusal
from opengrade.metrics.judged.review import (
    Config,
    Review,
    conversation,
    documents,
    explain,
    findings,
    listed,
    skipped,
    without_documents,
)
from opengrade.metrics.reading import LINK
from opengrade.metrics.scorer import Case
from opengrade.metrics.sentences import sentences
from opengrade.metrics.texts import text_to_grade
from opengrade.metrics.tokens import tokenize
from opengrade.models.documents import id_text
from opengrade.models.items import is_unanswerable
from opengrade.models.scores import ERROR, FAIL, Score

_BRACKETS = r"\[\^?([^\[\]]{1,200})\](?!\()"
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_NUMBER = re.compile(r"(?:(?:source|doc|document|passage|ref)[ :#]*)?\^?(\d{1,6})", re.IGNORECASE)
_RANGE = re.compile(r"(\d{1,2})[-–](\d{1,2})")
_PREFIX = re.compile(r"^(?:source|doc|document|id): ?", re.IGNORECASE)
_HEADING = "(?:source|reference|citation)s?"
_BIBLIOGRAPHY = re.compile(rf"^[#* ]{{0,8}}{_HEADING}[:* \r]{{0,8}}$", re.IGNORECASE | re.MULTILINE)
_LOCATOR = re.compile(r"(?:pp?|pages?|sec|section|§)\.? ?\d[\d.–-]*", re.IGNORECASE)
_LAST_LOCATOR = re.compile(rf"(?:#[^#]*|:[\d–-]+|[ :(]+{_LOCATOR.pattern}\)?)$", re.IGNORECASE)
_WIDE_BRACKETS = str.maketrans("【】［］〔〕〖〗０１２３４５６７８９", "[][][][]0123456789")
_URL = re.compile(r"https?://\S+")
_UNIT = re.compile(r"[^\w\s]+|°?[^\W\d]{1,4}[23]?(?:[/·^][^\W_]{1,4})*")
_FILE_NAME = re.compile(r"[^/\\]+\.[a-z]\w{1,4}", re.IGNORECASE)
_NAME_KEYS = ("source", "file_name", "title", "url")
_NOT_CITATIONS = frozenset({"sic", "x", "...", "…"})


class _Sources:
    """Finds the documents that a citation means: by id or name, else by place in the list."""

    def __init__(self, retrieved: Sequence[Mapping[str, Any]], pattern: str | None) -> None:
        self._count = len(retrieved)
        self._pattern = pattern
        self._ranks: dict[str, list[int]] = {}
        for rank, document in enumerate(retrieved, 1):
            metadata = document.get("metadata") or {}
            given = [document.get("id"), *(id_text(metadata.get(key)) for key in _NAME_KEYS)]
            for name in {name for one in given if one for name in _spellings(one)}:
                self._ranks.setdefault(name, []).append(rank)
        self._shapes = {_shape(name) for name in self._ranks} - {_shape("1")}
        self._has_titles = any(" " in name for name in self._ranks)
        self._has_urls = any(map(_URL.fullmatch, self._ranks))
        self._texts = [document["text"] for document in retrieved]

    def in_plain_brackets(self, answer: str) -> str:
        """The answer with wide brackets and citing links written as `[name]`, and units bare."""
        if self._pattern:
            return answer
        answer = LINK.sub(self._link_as_citation, answer.translate(_WIDE_BRACKETS))
        return re.sub(_BRACKETS, self._unless_unit, answer)

    def _link_as_citation(self, link: re.Match[str]) -> str:
        label, target = link[1].strip(), link[2].partition(' "')[0].strip("<> ")
        if self._find(target):
            return f"[{target}]"
        if link.string.endswith("!", 0, link.start()) and not _NUMBER.fullmatch(label):
            return label  # an image
        is_quoted = any(target in text for text in self._texts)
        is_like_source = self._has_urls if _URL.fullmatch(target) else _FILE_NAME.fullmatch(target)
        if is_like_source and not is_quoted:
            return f"[{target}]"
        is_source = self._find(label) or _NUMBER.fullmatch(label) or _FILE_NAME.fullmatch(label)
        return f"[{label}]" if is_source else label

    def _unless_unit(self, brackets: re.Match[str]) -> str:
        """A short word in lower case may be an invented id, unless it follows a number."""
        inside, start = brackets[1], brackets.start()
        if not _UNIT.fullmatch(inside) or self._find(inside) or _shape(inside) in self._shapes:
            return brackets[0]
        is_word = len(inside) > 2 and inside.isalpha() and inside.islower()
        follows_number = brackets.string[max(start - 2, 0) : start].rstrip()[-1:].isdigit()
        is_unit = (follows_number or not is_word) and not _NUMBER.fullmatch(inside)
        return f"({inside})" if is_unit else brackets[0]

    def cited_in(self, sentence: str) -> list[str]:
        matches = re.finditer(self._pattern or _BRACKETS, sentence)
        insides = (next(filter(None, match.groups()), match[0]).strip() for match in matches)
        return [name for inside in insides for name in self._names(inside)]

    def is_bare(self, sentence: str) -> bool:
        words = tokenize(re.sub(self._pattern or _BRACKETS, " ", sentence))
        return all(re.fullmatch(_HEADING, word) for word in words)

    def resolve(self, names: set[str]) -> dict[str, list[int]]:
        """Numbers are all read one way: as places, unless more of them are ids.

        Among documents with ids such as `doc7`, `doc1` is an id too, and never the first place.
        """
        unnamed = (name for name in names if _shape(name) not in self._shapes)
        numbers = {name: int(match[1]) for name in unnamed if (match := _NUMBER.fullmatch(name))}
        by_id = {name: self._find(str(n)) or self._find(name) for name, n in numbers.items()}
        by_place = {name: [n] if 1 <= n <= self._count else [] for name, n in numbers.items()}
        numbered = max(by_id, by_place, key=lambda ranks: sum(map(bool, ranks.values())))
        return {name: self._find(name) for name in names} | numbered

    def _find(self, name: str) -> list[int]:
        """The ranks of the documents of that name, with or without a page or a last slash."""
        for spelling in (name, _LAST_LOCATOR.sub("", name).rstrip("/")):
            if ranks := self._ranks.get(spelling) or self._ranks.get(spelling.casefold()):
                return ranks
        return []

    def _names(self, inside: str) -> list[str]:
        if self._find(inside):
            return [inside]
        names: list[str] = []
        for part in re.split("[,;，、]", inside):
            name = _PREFIX.sub("", part.strip())
            if not self._find(name) and not _LOCATOR.fullmatch(name):
                name = _LAST_LOCATOR.sub("", name.partition("†")[0]) or name
            if self._find(name):
                names.append(name)
            elif span := _RANGE.fullmatch(name):
                names += map(str, range(int(span[1]), int(span[2]) + 1))
            elif name and not (names and _LOCATOR.fullmatch(name)) and self._may_be_source(name):
                names.append(name)
        return names

    def _may_be_source(self, name: str) -> bool:
        """Whether a name that no document has is a false citation, and not just a remark."""
        if self._pattern or _NUMBER.fullmatch(name) or _FILE_NAME.fullmatch(name):
            return True
        if " " in name:
            return self._has_titles and name[0].isupper()
        return name.lower() not in _NOT_CITATIONS


def _spellings(name: str) -> set[str]:
    """A model cites a file without its folder, and minds no case."""
    folded = name.casefold().rstrip("/")
    last = re.split(r"[/\\]", folded)[-1]
    return {name, folded, *([last] if _FILE_NAME.fullmatch(last) else [])}


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name.casefold())


def citation_accuracy(case: Case, config: Config) -> Review | Score:
    """The share of citing sentences whose sources were all retrieved, and back them."""
    case = with_tool_results(case)
    if case.documents is None and case.unknown_documents:
        return Score(None, ERROR, case.unknown_documents)
    if skip := without_documents(case):
        return skip
    if case.id_conflict:
        return Score(None, ERROR, case.id_conflict)
    answer = text_to_grade(case.output)
    sources = _Sources(case.documents or [], config["pattern"])
    texts = {f"S{n}": text for n, text in enumerate(_statements(answer, sources), 1)}
    cited = {label: names for label, text in texts.items() if (names := sources.cited_in(text))}
    if not cited:
        return _without_citations(case, answer, config)
    ranks = sources.resolve({name for names in cited.values() for name in names})
    return _review(case, config, texts, cited, ranks)


def _statements(answer: str, sources: _Sources) -> list[str]:
    """The answer's sentences. A bare citation joins the one before; a bibliography is none."""
    prose = _CODE.sub(lambda code: code[0].replace("[", "(").replace("]", ")"), answer)
    prose = sources.in_plain_brackets(prose)
    body = _BIBLIOGRAPHY.split(prose, maxsplit=1)[0]
    groups: list[list[str]] = []
    for sentence in sentences(body if sources.cited_in(body) else prose):
        if groups and sources.is_bare(sentence):
            groups[-1].append(sentence)
        else:
            groups.append([sentence])
    return [" ".join(group) for group in groups]


def _without_citations(case: Case, answer: str, config: Config) -> Score:
    if is_unanswerable(case.item) or sounds_like_refusal(answer):
        return skipped("The answer has nothing to cite.")
    if config["require_citations"] or config["min_coverage"]:
        return Score(0.0, None, "The answer cites no source.", {"coverage": 0.0})
    return skipped("The answer cites no source.")


def _review(
    case: Case,
    config: Config,
    texts: Mapping[str, str],
    cited: Mapping[str, list[str]],
    ranks: Mapping[str, list[int]],
) -> Review | Score:
    known: Verdicts = {}
    lines = dict(texts)
    for label, names in cited.items():
        if unknown := [name for name in names if not ranks[name]]:
            known[label] = Verdict("not_retrieved", f"No document is [{', '.join(unknown)}].")
        else:
            sources = sorted({tuple(ranks[name]) for name in names})
            notes = ("/".join(f"D{rank}" for rank in source) for source in sources)
            lines[label] += f" (cites {', '.join(notes)})"

    def conclude(verdicts: Verdicts) -> Score:
        found = findings({label: texts[label] for label in cited}, known | verdicts)
        return _accuracy(found, len(cited) / len(texts), config["min_coverage"])

    asked = {label: ("supported", "unsupported") for label in cited if label not in known}
    if not asked:
        return conclude({})
    pieces = conversation(case) | documents(case.documents or []) | {"answer": listed(lines)}
    return Review(prompts.CITATION_ACCURACY, pieces, asked, conclude)


def _accuracy(found: list[dict[str, Any]], coverage: float, min_coverage: float | None) -> Score:
    faults = [sentence for sentence in found if sentence["verdict"] != "supported"]
    backed = len(found) - len(faults)
    summary = f"The cited sources back {backed} of {len(found)} citing sentences."
    label = None
    if min_coverage and coverage < min_coverage:
        label, summary = FAIL, f"{summary} Only {coverage:.0%} of sentences cite a source."
    metadata = {"claims": found, "coverage": coverage}
    return Score(backed / len(found), label, explain(summary, faults), metadata)
