"""Asking the judge's model for text. This is the only module here that knows how a judge works."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from opengrade.integrations.judges import open_judge
from opengrade.judge import Judge
from opengrade.judge.failures import Failure, Unavailable, Unreadable
from opengrade.judge.questions import SCORE, Question, Verdict, Verdicts
from opengrade.models.experiments import JudgeUsage
from opengrade.runtime.instance import Runtime

_LONGEST_FIELD = 400
_FAILURES_IN_AN_OUTAGE = 3


class NoReply(Exception):
    """The model gave nothing of use for one request. The message is the reason."""


class Stopped(Exception):
    """The model can't be asked any more. The message has the cause and the remedy."""


class Writer:
    """A model, with the judge's transport, retries, limits and cache. Safe on any thread."""

    def __init__(self, llm: Any, runtime: Runtime) -> None:
        settings = runtime.settings
        # Drafts are made of users' text, which capture_content=False keeps off the disk.
        home = settings.home if settings.store and settings.capture_content else None
        given = runtime.judge if llm is None else llm
        session = open_judge(
            given, home=home, capture_content=settings.capture_content, prices=settings.prices
        )
        if session is None:
            raise ValueError(
                "Writing questions needs a model. Pass llm=Judge('a model name'), give the "
                "Opengrade instance a judge, or set OPENGRADE_JUDGE_MODEL."
            )
        self._session = session
        self._unanswered = 0
        self._outage: str | None = None
        self.model = session.identify().model
        self.max_concurrency = session.max_concurrency
        self.is_cached = home is not None and (given.cache if isinstance(given, Judge) else True)

    def write(self, instructions: str, material: object, fields: Sequence[str]) -> dict[str, str]:
        """Have the model fill in the named fields. Raises NoReply or Stopped."""
        written = self._ask(_Form(instructions, _as_data(material), dict.fromkeys(fields, ())))
        return {field: str(written[field].choice) for field in fields}

    def confirms(self, instructions: str, material: object) -> bool:
        """Have the model say yes (1) or no (0). Raises NoReply or Stopped."""
        question = Question(instructions, _as_data(material), {SCORE: (0, 1)})
        return self._ask(question)[SCORE].choice == 1

    def usage(self) -> JudgeUsage:
        """The calls, tokens and dollars so far."""
        return self._session.usage()

    def close(self) -> None:
        """Make no more calls."""
        self._session.close()

    def _ask(self, question: Question) -> Verdicts:
        if self._outage:
            raise Stopped(self._outage)
        try:
            verdicts = self._session.ask(question)
        except Failure as failure:
            raise self._meaning_of(failure) from None
        self._unanswered = 0
        return verdicts

    def _meaning_of(self, failure: Failure) -> NoReply | Stopped:
        """One request that fails costs its draft. A few in a row mean that the model is down."""
        if self._session.stopped:
            return Stopped(self._session.stopped.removeprefix("Judging stopped. "))
        if isinstance(failure, Unreadable):
            return NoReply("came in a form that can't be read")
        self._unanswered += isinstance(failure, Unavailable)
        if self._unanswered >= _FAILURES_IN_AN_OUTAGE:
            self._outage = str(failure)
            return Stopped(self._outage)
        return NoReply(f"failed ({failure.message.partition('. ')[0].rstrip('.')})")


def _as_data(material: object) -> str:
    """As JSON, where no document's text can end its own string and pose as an instruction."""
    return json.dumps(material, ensure_ascii=False)


class _Form(Question):
    """A question whose labels each take free text, in place of one of a few choices."""

    @cached_property
    def prompt(self) -> str:
        fields = ", ".join(f'"{field}": <text>' for field in self.choices)
        return f"{self.material}\n\nReply with JSON alone: {{{fields}}}"

    def schema(self, *, bounded: bool) -> dict[str, Any]:
        text = {"type": "string"} | ({"maxLength": _LONGEST_FIELD} if bounded else {})
        return {
            "type": "object",
            "properties": dict.fromkeys(self.choices, text),
            "required": list(self.choices),
            "additionalProperties": False,
        }

    def is_answered_by(self, reply: Mapping[str, Any]) -> bool:
        return any(field in reply for field in self.choices)

    def read(self, reply: Mapping[str, Any]) -> Verdicts:
        """A field that is missing reads as empty, so that the draft is cached and then dropped."""
        return {field: Verdict(_one_line(reply.get(field)), "") for field in self.choices}


def _one_line(value: Any) -> str:
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return " ".join(str(value).split()) if is_text else ""
