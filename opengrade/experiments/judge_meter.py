"""How much of a judge's work was for one experiment. The judge may serve several in turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opengrade.models.experiments import JudgeUsage

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession


class JudgeMeter:
    """Counts from when it is made, on top of the usage that a resumed experiment had `earlier`."""

    def __init__(self, judge: "JudgeSession | None", earlier: JudgeUsage | None) -> None:
        self._judge, self._earlier = judge, earlier
        self._at_start = judge.usage() if judge else None

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the judge's work in the block, and none after it."""
        self._at_start = self._judge.usage() if self._judge else None
        try:
            yield
        finally:
            self._earlier, self._at_start = self.usage(), None

    def usage(self) -> JudgeUsage | None:
        """The experiment's usage so far. None if it never had a judge."""
        judge, at_start = self._judge, self._at_start
        usage = judge.usage() - at_start if judge and at_start is not None else None
        return usage if self._earlier is None else self._earlier + usage
