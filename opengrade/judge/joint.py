"""Several questions about the same material, asked in one request."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from opengrade.judge.failures import Unreadable
from opengrade.judge.questions import Question, Verdicts


@dataclass(frozen=True)
class JointQuestion(Question):
    """One part's faulty verdicts don't cost another part its own."""

    parts: Sequence[Question] = ()

    @classmethod
    def of(cls, whole: Question, parts: Sequence[Question]) -> Self:
        """`whole` asks for the verdicts of all `parts`, which have no label in common."""
        fields = {name: getattr(whole, name) for name in Question.__dataclass_fields__}
        return cls(**fields, parts=parts)

    def read(self, reply: Mapping[str, Any]) -> Verdicts:
        """The verdicts of the parts that are complete. Raises Unreadable if none is."""
        try:
            return super().read(reply)
        except Unreadable:
            found: Verdicts = {}
            is_labelled = isinstance(reply.get("verdicts", reply), dict)
            for part in self.parts if is_labelled else ():
                with suppress(Unreadable):
                    found |= replace(part, shared={**self.shared, **self.choices}).read(reply)
            if not found:
                raise
            return found
