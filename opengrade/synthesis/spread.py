"""The order in which passages get a question: any first part of it covers the corpus evenly."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

from opengrade.synthesis.passages import Passage

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def spread(passages: Sequence[Passage], seed: int) -> list[Passage]:
    """Order passages so that every file has one turn, then further turns in step with its size."""
    files: dict[object, list[Passage]] = defaultdict(list)
    for passage in passages:
        files[passage.document.id or id(passage.document)].append(passage)
    chance = random.Random(seed)
    turns: list[tuple[bool, float, Passage]] = []
    for file in files.values():
        delay = chance.random()
        for turn, passage in enumerate(_far_apart(file, chance.random())):
            turns.append((turn > 0, (turn + delay) / len(file), passage))
    return [passage for *_, passage in sorted(turns, key=lambda turn: turn[:2])]


def deal(passages: Sequence[Passage], shares: Mapping[str, int]) -> dict[str, list[Passage]]:
    """Share out passages in proportion, keeping their order.

    Each kind of question has its own, so that one kind's drops never change another's requests.
    """
    hands: dict[str, list[Passage]] = {kind: [] for kind in shares}
    playing = [kind for kind, share in shares.items() if share]
    for passage in passages:
        hands[min(playing, key=lambda kind: (len(hands[kind]) + 1) / shares[kind])].append(passage)
    return hands


def _far_apart(file: list[Passage], offset: float) -> list[Passage]:
    """Steps of the golden ratio around a circle leave no large gap, wherever they stop."""
    places = sorted(range(len(file)), key=lambda place: (offset + place * _GOLDEN_RATIO) % 1)
    return [file[place] for place in places]
