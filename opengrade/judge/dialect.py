"""Learning which parameters an endpoint takes from its refusals, never from a model's name."""

import re
from collections.abc import Collection
from typing import Any

from opengrade.judge.failures import Adapted, Failure, Fatal, Refused, Unreadable, http_failure
from opengrade.judge.questions import Question

FORMATS = ("bounded_schema", "json_schema", "json_object")
LIMITS = ("max_tokens", "max_completion_tokens")

_FORMAT = r"response.?format|schema|json.?(?:object|mode)|structured.output|grammar|guided|\btool"
_LIMIT = r"max_(?:completion_|new_|output_)?tokens|in the completion|output tokens"
_COMPLAINTS = {
    "temperature": "temperature",
    **dict.fromkeys(LIMITS, _LIMIT),
    "bounded_schema": rf"max_?Length|{_FORMAT}",
    "json_schema": _FORMAT,
    "json_object": _FORMAT,
    "system": r"'system'|system (?:role|message|prompt)|developer instruction",
}
# llama-cpp-python answers 500 to a request that it can't validate.
_REFUSALS = (400, 422, 500, 501)


class Dialect:
    """The features that one model at one endpoint has refused so far."""

    def __init__(self, *refused: str) -> None:
        self._refused = set(refused)
        self.has_worked = False

    def choose(self, *ladders: tuple[str, ...]) -> list[str]:
        """From each list of alternatives, the first that has not been refused."""
        left = ([name for name in ladder if name not in self._refused] for ladder in ladders)
        return [names[0] for names in left if names]

    def refuse(self, *features: str) -> None:
        self._refused.update(features)

    def failure(self, used: Collection[str], status: int, complaint: str, headers: Any) -> Failure:
        """What an error reply means, to a request that was made with the features in `used`."""
        failure = http_failure(status, complaint, headers, has_worked=self.has_worked)
        if status not in _REFUSALS or isinstance(failure, Fatal | Unreadable):
            return failure
        blamed = _first_named(used, complaint)
        if blamed is None and isinstance(failure, Refused) and not self.has_worked:
            # Some servers don't say what they refuse. A format is the likeliest, and can be spared.
            blamed = next((feature for feature in used if feature in FORMATS), None)
        if blamed is None:
            return failure
        self.refuse(blamed)
        return Adapted(str(failure))


def _first_named(features: Collection[str], complaint: str) -> str | None:
    """A complaint may go on to list the parameters that are allowed."""
    found = {name: re.search(_COMPLAINTS[name], complaint, re.IGNORECASE) for name in features}
    places = {name: match.start() for name, match in found.items() if match}
    return min(places, key=places.__getitem__, default=None)


def response_format(question: Question, features: Collection[str]) -> dict[str, Any]:
    """OpenAI's parameter for structured output, or nothing."""
    if "json_object" in features:
        return {"response_format": {"type": "json_object"}}
    if "bounded_schema" not in features and "json_schema" not in features:
        return {}
    schema = question.schema(bounded="bounded_schema" in features)
    described = {"name": "verdict", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


def messages(instructions: str, prompt: str, features: Collection[str]) -> list[dict[str, str]]:
    if "system" not in features:
        return [{"role": "user", "content": f"{instructions}\n\n{prompt}"}]
    return [{"role": "system", "content": instructions}, {"role": "user", "content": prompt}]
