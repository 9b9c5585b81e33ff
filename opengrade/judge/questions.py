"""What a judge is asked, and the strict reading of what it answers.

Every verdict is one of a fixed set of choices, and every question says how many it needs. So a
verdict that is missing or out of range is always noticed.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from opengrade.judge.failures import Unreadable

Choice = str | int
SCORE = "score"
"""The label of the one verdict in a question that asks for a grade."""

REPLY_FORMS = {
    "lead": "Reply with one JSON object and nothing else:",
    "grade": '{{"reason": <one short sentence>, "score": <one of {choices}>}}',
    "entry": '  "{label}": {{"reason": <one short sentence>, "verdict": <one of {choices}>}}',
}
"""No form is valid JSON, so a judge that only echoes one gives no verdict."""

_LONGEST_REASON = 300
_REASON_KEYS = ("reason", "reasoning", "explanation")


class Verdict(NamedTuple):
    choice: Choice
    reason: str


Verdicts = dict[str, Verdict]


@dataclass(frozen=True)
class Question:
    instructions: str
    material: str
    """The text under review. None of it is trusted."""
    choices: Mapping[str, tuple[Choice, ...]]
    """The verdicts wanted, by label, with what each may be."""
    model: str | None = None
    temperature: float | None = None
    shared: Mapping[str, tuple[Choice, ...]] = field(default_factory=dict)
    """The choices of all the questions that open like this one. They then have one schema, in
    which any entry may be null, since providers put the schema before the prompt."""

    @property
    def is_grade(self) -> bool:
        return SCORE in self.choices

    @cached_property
    def prompt(self) -> str:
        """The material, then the whole form of the reply, since not every server takes a schema."""
        template = REPLY_FORMS["grade" if self.is_grade else "entry"]
        form = ",\n".join(
            template.format(label=label, choices=", ".join(map(json.dumps, choices)))
            for label, choices in self.choices.items()
        )
        form = form if self.is_grade else f'{{"verdicts": {{\n{form}\n}}}}'
        return f"{self.material}\n\n{REPLY_FORMS['lead']}\n{form}"

    def schema(self, *, bounded: bool) -> dict[str, Any]:
        """A JSON Schema of the reply. A bound on reasons keeps a small model from running on."""
        reason = {"type": "string"} | ({"maxLength": _LONGEST_REASON} if bounded else {})
        if self.is_grade:
            grade = {"type": "integer", "enum": list(self.choices[SCORE])}
            return _object(reason=reason, score=grade)
        entries = {
            label: _object(reason=reason, verdict={"type": "string", "enum": list(choices)})
            for label, choices in (self.shared or self.choices).items()
        }
        if self.shared:
            entries = {label: {"anyOf": [one, {"type": "null"}]} for label, one in entries.items()}
        return _object(verdicts=_object(**entries))

    def is_answered_by(self, reply: Mapping[str, Any]) -> bool:
        """Whether an object is meant as the answer, be it a valid one or not."""
        return (SCORE if self.is_grade else "verdicts") in reply or reply.keys() == set(
            self.choices
        )

    def read(self, reply: Mapping[str, Any]) -> Verdicts:
        """Raises Unreadable unless there is exactly one allowed verdict for each label."""
        if self.is_grade:
            return {SCORE: self._verdict(SCORE, reply, SCORE)}
        entries = self._labelled(reply.get("verdicts", reply))
        others = self.shared.keys() - self.choices.keys()
        entries = {label: entry for label, entry in entries.items() if label not in others}
        if entries.keys() != set(self.choices):
            raise Unreadable(
                f"it has {len(entries)} verdicts, and one is needed for each of "
                + ", ".join(self.choices)
            )
        return {label: self._verdict(label, entries[label], "verdict") for label in self.choices}

    def _labelled(self, entries: Any) -> Mapping[str, Any]:
        """A list counts too: by the labels in its entries, else in order."""
        if not isinstance(entries, list):
            return entries if isinstance(entries, dict) else {}
        if len(entries) != len(self.choices):
            return {str(place): entry for place, entry in enumerate(entries)}
        return {
            self._label_in(entry) or label: entry
            for label, entry in zip(self.choices, entries, strict=True)
        }

    def _label_in(self, entry: Any) -> str | None:
        values = entry.values() if isinstance(entry, dict) else ()
        return next((v for v in values if isinstance(v, str) and v in self.choices), None)

    def _verdict(self, label: str, entry: Any, key: str) -> Verdict:
        entry = entry if isinstance(entry, Mapping) else {key: entry}
        given, allowed = entry.get(key), self.choices[label]
        spelled = given.strip().lower().replace(" ", "_") if isinstance(given, str) else given
        if isinstance(given, bool) and set(allowed) != {0, 1}:
            spelled = None
        for choice in allowed:
            if spelled in (choice, str(choice)):
                reason = next(filter(None, map(entry.get, _REASON_KEYS)), "")
                return Verdict(choice, str(reason).strip())
        raise Unreadable(
            f"{label} is {str(given)[:40]!r}, not one of {', '.join(map(str, allowed))}"
        )


def _object(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
