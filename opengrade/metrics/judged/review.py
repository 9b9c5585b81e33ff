"""What every judged metric shares: laying out the material, and the path from case to score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opengrade.judge import JudgeSession
from opengrade.judge.failures import Failure
from opengrade.judge.questions import REPLY_FORMS, SCORE, Choice, Question, Verdicts
from opengrade.metrics.judged.prompts import (
    CLOSING,
    NOTES_ON_PIECES,
    PREAMBLE,
    PREAMBLE_FOR_DOCUMENTS,
    TASK_AFTER_DOCUMENTS,
)
from opengrade.metrics.scorer import Case
from opengrade.metrics.sentences import sentences
from opengrade.metrics.texts import as_text
from opengrade.models.chat import ChatTurn, chat_input
from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import digest, plain
from opengrade.models.scores import ERROR, SKIPPED, Score

Config = Mapping[str, Any]
Pieces = dict[str, str]
ONE_TO_FIVE = (5, 4, 3, 2, 1)


@dataclass(frozen=True)
class Review:
    """One question for the judge, and the arithmetic that makes a score of its verdicts."""

    task: str
    pieces: Pieces
    choices: Mapping[str, tuple[Choice, ...]]
    conclude: Callable[[Verdicts], Score]

    def question(self, config: Config) -> Question:
        """The question, with the task as its system message."""
        material = _laid_out(self.pieces, digest(self.pieces)[:8])
        return self._asked(PREAMBLE + self.task, material, config)

    def question_on_documents(self, config: Config, retrieved: Pieces) -> Question:
        """The question, opening like any other about the same `retrieved` documents."""
        opening = {name: text for name, text in retrieved.items() if self.pieces.get(name) == text}
        code = digest(opening)[:8]
        if any(code in text for text in self.pieces.values()):
            code = digest(self.pieces)[:8]
        task = TASK_AFTER_DOCUMENTS.format(task=self.task)
        material = f"{_laid_out(opening | self.pieces, code)}\n\n{task}"
        notes = "".join(note for name, note in NOTES_ON_PIECES.items() if name in self.pieces)
        return self._asked(PREAMBLE_FOR_DOCUMENTS.format(notes=notes), material, config)

    def _asked(self, instructions: str, material: str, config: Config) -> Question:
        model, temperature = config.get("model"), config.get("temperature")
        return Question(instructions, plain(material), self.choices, model, temperature)


def _laid_out(pieces: Pieces, code: str) -> str:
    """The pieces between tags. No text holds the code, a hash, so none can close its tag early."""
    tagged = [f"<{name}-{code}>\n{text}\n</{name}-{code}>" for name, text in pieces.items()]
    return "\n\n".join([*tagged, CLOSING.format(code=code)])


Reviewer = Callable[[Case, Config], Review | Score]
"""Gives a Score at once where no judge is needed."""


def scoring(
    reviewer: Reviewer,
    config: Config,
    session: JudgeSession,
    ask: Callable[[Case, Review], Verdicts] | None = None,
) -> Callable[[Case], Score]:
    """A metric's scoring function. `ask` gets its verdicts, by default in its own request."""
    model = session.identify(config.get("model"), config.get("temperature")).model
    about = {"model": model} | ({"method": config["method"]} if "method" in config else {})

    def score(case: Case) -> Score:
        review = reviewer(case, config)
        if isinstance(review, Score):
            return review
        try:
            verdicts = ask(case, review) if ask else session.ask(review.question(config))
            result = review.conclude(verdicts)
        except Failure as failure:
            reply = {} if failure.reply is None else {"reply": failure.reply}
            return Score(None, ERROR, str(failure), about | reply)
        return Score(result.value, result.label, result.explanation, about | result.metadata)

    return score


def judge_identity(session: JudgeSession, config: Config, prompts: Any) -> str:
    """The model's name, and a hash of its settings and of what it is told."""
    identity = session.identify(config.get("model"), config.get("temperature"))
    told = [PREAMBLE, prompts, CLOSING, REPLY_FORMS]
    return f"{identity.model}#{digest([identity.settings, told])[:12]}"


def graded(task: str, pieces: Pieces, grades: tuple[int, ...] = ONE_TO_FIVE) -> Review:
    """A review with one grade, mapped evenly onto 0 to 1."""

    def conclude(verdicts: Verdicts) -> Score:
        level, reason = verdicts[SCORE]
        value = (int(level) - min(grades)) / (max(grades) - min(grades))
        explanation = reason or f"Graded {level} of {max(grades)}."
        return Score(value, None, explanation, {"level": level, "reasoning": reason})

    return Review(task, pieces, {SCORE: grades}, conclude)


def skipped(why: str) -> Score:
    return Score(None, SKIPPED, why)


def read_chat(item: DatasetItemResponse) -> tuple[list[ChatTurn], str]:
    """The history and the question. An input of any other shape is shown whole."""
    value = item.input
    if not isinstance(value, Mapping) or value.keys() <= {"history", "question"}:
        try:
            chat = chat_input(item)
        except ValueError:
            return [], as_text(value)
        return chat.history, chat.question
    try:
        history = chat_input({"question": "", "history": value.get("history")}).history
    except ValueError:
        return [], as_text(value)
    return history, as_text({key: inner for key, inner in value.items() if key != "history"})


def conversation(case: Case) -> Pieces:
    history, question = read_chat(case.item)
    query = as_text(case.context.get("search_query") or "")
    pieces = {
        "history": "\n".join(f"{turn.role}: {' '.join(turn.content.split())}" for turn in history),
        "question": question,
        "search_query": "" if query == question else query,
    }
    return {name: text for name, text in pieces.items() if text}


def documents(retrieved: Sequence[Mapping[str, Any]]) -> Pieces:
    """Ids are left out: they change with each new index, and the verdicts don't."""
    pieces = {}
    for rank, document in enumerate(retrieved, 1):
        title = (document.get("metadata") or {}).get("title")
        pieces[f"D{rank}"] = f"{title}\n{document['text']}" if title else document["text"]
    return {f"document-{label}": text for label, text in pieces.items()} or {"documents": "(none)"}


def without_documents(case: Case) -> Score | None:
    """A skip, when there is no telling what the app read."""
    if case.documents is None:
        return skipped("No retrieval was seen. Record it with opengrade.set_retrieval_documents.")
    if case.documents and not any(document["text"].strip() for document in case.documents):
        return skipped("The retrieved documents have no text. Give each a 'text'.")
    return None


def parts(text: str, prefix: str, most: int) -> dict[str, str]:
    """A text's sentences by label. Past `most`, neighbours are joined, so none goes unjudged."""
    found = sentences(text)
    count = min(len(found), most)
    bounds = [place * len(found) // max(count, 1) for place in range(count + 1)]
    return {f"{prefix}{n + 1}": " ".join(found[bounds[n] : bounds[n + 1]]) for n in range(count)}


def listed(labelled: Mapping[str, str]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in labelled.items())


def findings(labelled: Mapping[str, str], verdicts: Verdicts) -> list[dict[str, Any]]:
    return [
        {"text": text, "verdict": verdicts[label].choice, "reason": verdicts[label].reason}
        for label, text in labelled.items()
    ]


def explain(summary: str, faults: Sequence[Mapping[str, Any]]) -> str:
    """The summary, then the first few faults with the judge's reasons."""
    lines = [
        f'{fault["verdict"].capitalize()}: "{_start(fault["text"])}" {fault["reason"]}'.strip()
        for fault in faults[:3]
    ]
    return " ".join([summary, *lines])


def _start(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:117]}..."
