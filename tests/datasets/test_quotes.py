import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opengrade.metrics.quotes import locate_quotes

QUOTE = "Refunds are paid within 30 days of the day on which the parcel reaches our warehouse."
OTHER = "Gift cards never expire and can be spent in any of the shops."
SCRIPTS = [
    QUOTE,
    "长江是中国最长的河流，全长约六千三百公里。",
    "한강은 서울을 가로질러 서해로 흘러가는 큰 강이다.",
    "แม่น้ำเจ้าพระยาไหลผ่านกรุงเทพมหานครลงสู่อ่าวไทย",
    "गंगा भारत की सबसे लंबी और सबसे पवित्र नदी मानी जाती है।",
    "نهر النيل هو أطول نهر في قارة أفريقيا كلها.",
    "Größere Flüsse münden häufig in die Nordsee.",
]


def rank(quote, *texts):
    return locate_quotes([quote], texts).ranks[0]


@pytest.mark.parametrize("quote", SCRIPTS)
def test_a_quote_is_found_across_a_border_in_any_script(quote):
    half = len(quote) // 2
    first, second = f"{OTHER} {quote[:half]}", f"{quote[half:]} {OTHER}"
    assert rank(quote, OTHER, unicodedata.normalize("NFD", quote)) == 2
    assert rank(quote, second, OTHER, first) == 3
    assert rank(quote, first, OTHER, first) is None


@pytest.mark.parametrize(
    "text",
    [
        QUOTE.replace(" ", "\n  "),
        QUOTE.replace(" ", ""),
        QUOTE.upper(),
        QUOTE.replace("parcel", "**par-\ncel**"),
        QUOTE.replace("parcel", "package"),
    ],
)
def test_spacing_case_markup_and_one_other_word_do_not_matter(text):
    assert rank(QUOTE, f"{OTHER} {text} {OTHER}") == 1


def test_eighty_percent_is_enough_and_less_is_not():
    quote = "".join(random.Random(0).choices("abcdefghij", k=100))
    assert (rank(quote, quote[:80]), rank(quote, quote[:79])) == (1, None)
    assert rank(quote, quote[:50], quote[30:79], quote[60:81]) == 3


def test_a_quote_that_an_ellipsis_shortens_is_found_once_every_piece_is():
    quote = "Refunds are paid within five days [...] by bank transfer."
    start = "Note. Refunds are paid within five days of the parcel reaching our warehouse in Leeds,"
    assert rank(quote, f"{start} unless it is damaged, and always by bank transfer. End.") == 1
    assert rank(quote, start, "Other.", "We pay by bank transfer only.") == 3
    assert rank(quote, start) is None


def test_the_same_sentence_with_another_figure_is_not_the_quote():
    assert rank(QUOTE, QUOTE.replace("30", "14")) is None


def test_stock_phrases_do_not_add_up_to_a_quote():
    words = QUOTE.split()
    texts = [f"Note that {' '.join(words[n : n + 6])} too." for n in range(len(words))]
    match = locate_quotes([QUOTE], texts)
    assert (match.ranks, sum(match.evidence)) == ([None], 0)


def test_two_sentences_are_found_with_other_text_between_them():
    assert rank(f"{QUOTE} ... {OTHER}", f"Note. {QUOTE} {'Unrelated. ' * 30}{OTHER} End.") == 1


def test_a_chunk_under_a_heading_completes_a_quote():
    assert rank(QUOTE, f"Title: Terms\n{QUOTE[:49]}", f"Title: Terms\n{QUOTE[49:]} {OTHER}") == 2


@pytest.mark.parametrize(
    ("quote", "near_miss", "hit"),
    [
        ("cat", "Concatenate them.", "The cat sat."),
        ("308", "It cost 13080.", "They gave up 308 points."),
        ("3.5", "Only 35 came.", "Version 3.5 is out."),
        ("C++", "Written in C.", "Written in C++."),
        ("长江", "黄河很长。", "他住在长江边。"),
        ("...", "No.", "Well..."),
    ],
)
def test_a_short_quote_must_be_there_as_it_is(quote, near_miss, hit):
    assert rank(quote, near_miss, hit, hit) == 2


def test_evidence_counts_once():
    chunk = f"{OTHER} {QUOTE}"
    match = locate_quotes([QUOTE, QUOTE[:49], "Not anywhere at all."], ["", chunk, chunk])
    assert match.ranks == [2, 2, None]
    assert match.evidence == [0, len(QUOTE), 0]
    assert match.sizes == [0, len(chunk), len(chunk)]
    assert match.sources == [[2], [2], []]


def test_long_and_repetitive_text_is_searched_in_bounded_time():
    """It would run into the suite's time limit if the work grew with the product of the sizes."""
    quote = "na " * 10_000 + "end " * 10_000
    assert rank(quote, *["na " * 1_000] * 300, "na " * 300_000, quote) == 302


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    seed=st.integers(),
    size=st.integers(20, 300),
    overlap=st.integers(0, 15),
    length=st.integers(20, 400),
)
def test_the_rank_is_the_one_that_offsets_give(seed, size, overlap, length):
    chance = random.Random(seed)
    text = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=1000))
    start = chance.randrange(len(text) - length)
    chunks = [range(at, min(at + size, 1000)) for at in range(0, 1000, size - overlap)]
    chance.shuffle(chunks)
    held, expected = set(), None
    for position, chunk in enumerate(chunks, 1):
        part = set(chunk) & set(range(start, start + length))
        assume(not 0 < len(part) < 15)
        if len(held := held | part) >= 0.8 * length:
            expected = position
            break
    texts = [text[chunk.start : chunk.stop] for chunk in chunks]
    match = locate_quotes([text[start : start + length]], texts)
    assert match.ranks == [expected]
    assert sum(match.evidence[:expected]) == len(held)


def test_the_chunk_sweep_example_shows_that_large_chunks_are_not_free():
    example = Path(__file__).parents[2] / "examples" / "chunk_sweep.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert "evidence_share" in printed
    assert printed.count("chunk_size=") >= 6
