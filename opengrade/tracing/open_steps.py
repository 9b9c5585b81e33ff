"""Steps that began and have not ended, by a framework's own id for them."""

from collections.abc import Hashable

from opengrade.tracing.record import Step

MAX_OPEN_STEPS = 10_000
ABANDONED = "Abandoned: the step never ended"


class OpenSteps:
    """A framework never reports the end of an abandoned stream, so the table is bounded.

    When it is full, its oldest tenth is ended and let go. It takes no lock, since each change is
    one dict operation, and so it is safe across threads, forks and finalizers.
    """

    def __init__(self, limit: int = MAX_OPEN_STEPS) -> None:
        self._limit = limit
        self._steps: dict[Hashable, Step] = {}
        self.get, self.pop = self._steps.get, self._steps.pop

    def __len__(self) -> int:
        return len(self._steps)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._steps

    def add(self, key: Hashable, step: Step) -> None:
        if len(self._steps) >= self._limit:
            for oldest in list(self._steps)[: self._limit // 10 + 1]:
                if (abandoned := self.pop(oldest, None)) is not None:
                    abandoned.end(ABANDONED)
        self._steps[key] = step
