"""Which items of a dataset are turns of one conversation.

Turns that share a conversation share its luck. So, as an item's repeats are averaged first, a
conversation's turns are too: it counts once in every mean, interval and test.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from opengrade.analysis.columns import NAN, Numbers, mean_of
from opengrade.analysis.groups import Groups
from opengrade.models.conversations import conversation_of, turn_number
from opengrade.models.items import DatasetItemResponse

_LAST_OWN_GROUP = 10


@dataclass(frozen=True, slots=True)
class Conversations:
    """Two columns, with an entry for each item. An item that is no turn stands alone."""

    units: "array[int]"
    """The position of the first item of its conversation."""
    turns: "array[int]"
    """Its number in the conversation."""

    def count(self) -> int:
        """How many conversations there are."""
        return len(set(self.units))

    def mean(self, values: Numbers) -> float | None:
        """The mean over conversations of each one's mean."""
        grouped: dict[int, list[float]] = {}
        for unit, value in zip(self.units, values, strict=True):
            grouped.setdefault(unit, []).append(value)
        means = map(mean_of, grouped.values())
        return mean_of(NAN if mean is None else mean for mean in means)

    def turns_with(self, position: int) -> list[int]:
        """The positions of all the turns of an item's conversation, in order."""
        own = self.units[position]
        members = (at for at, unit in enumerate(self.units) if unit == own)
        return sorted(members, key=self.turns.__getitem__)

    def by_turn(self) -> Groups:
        """The items by turn number. Late turns are few, and share a group."""
        members: dict[str, array[int]] = {}
        for turn, at in sorted(zip(self.turns, range(len(self.turns)), strict=True)):
            label = str(turn) if turn < _LAST_OWN_GROUP else f"{_LAST_OWN_GROUP}+"
            members.setdefault(label, array("I")).append(at)
        return Groups("turn", members)


def conversations_in(items: Sequence[DatasetItemResponse]) -> Conversations | None:
    """None if no item is a turn."""
    ids = list(map(conversation_of, items))
    if ids.count(None) == len(ids):
        return None
    first: dict[str, int] = {}
    units = (at if id_ is None else first.setdefault(id_, at) for at, id_ in enumerate(ids))
    return Conversations(array("I", units), array("I", map(turn_number, items)))


def caution(*sides: Conversations | None) -> float:
    """What to multiply a p-value by, so that equal systems differ at most 5 times in 100.

    The means of a few short conversations take few values, and the t-test alone then errs 6.5
    times in 100.
    """
    return 1.5 if any(sides) else 1.0
