"""Taking texts out of a prompt gives the same, however many there are."""

import random

import pytest

from opengrade.evidence.erasing import Eraser


def one_by_one(prompt, texts):
    for text in sorted(texts, key=len, reverse=True):
        prompt = prompt.replace(text, b" ")
    return prompt.split()


@pytest.mark.parametrize("count", [0, 5, 100, 300])
@pytest.mark.parametrize("letters", ["a", "ab", "aé", "abcdefgh"])
def test_overlapping_texts_go_longest_first(count, letters):
    rng = random.Random(count)
    for _ in range(20):
        source = "".join(rng.choices(letters, k=600))
        starts = rng.choices(range(0, 590, rng.choice([1, 20])), k=count)
        texts = [source[start : start + rng.randint(8, 70)].encode() for start in starts]
        shown = rng.sample(texts, count // 3)
        eraser = Eraser(texts)
        for prompt in (b"".join([*shown, source.encode(), b"z", *shown]), b"z", b""):
            assert eraser.leftovers(prompt) == one_by_one(prompt, texts)
