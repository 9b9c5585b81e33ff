"""Answers are compared with the gold as a reader sees them."""

import random
import unicodedata

import pytest

from opengrade.metrics.phrases import holds
from opengrade.metrics.tokens import tokenize, tokenize_pair


@pytest.fixture
def score(og):
    """The score of one answer. `gold` is the phrase for `must_contain`, else the reference."""

    def score(metric, answer, *, gold):
        column = {"must_contain": [gold]} if metric == "must_contain" else {"expected_output": gold}
        rows = [{"input": "What is it?", **column}]
        return og.evaluate(dataset=rows, task=lambda item: answer, metrics=[metric]).metrics[metric]

    return score


def test_a_number_is_not_found_inside_a_longer_one(score):
    assert score("must_contain", "You may carry over 25 days.", gold="5") == 0


def test_a_number_keeps_its_sign(score):
    assert score("token_f1", "7%", gold="-7%") < 1


def test_a_number_matches_by_value(score):
    assert score("contains", "The score is 3.", gold=3.0) == 1


def test_a_narrow_no_break_space_is_a_space(score):
    assert score("must_contain", "Refunds take 30\u202fdays.", gold="30 days") == 1


def test_bold_on_one_word_does_not_hide_a_phrase(score):
    assert score("must_contain", "Refunds take **30** days.", gold="30 days") == 1


def test_a_decomposed_umlaut_is_the_same_letter(score):
    assert score("contains", "Das Lager ist in Ko\u0308ln.", gold="K\u00f6ln") == 1


def test_ignoring_case_works_for_the_turkish_dotted_i(score):
    assert score("must_contain", "Merkez İstanbul ilinde.", gold="istanbul") == 1


@pytest.mark.parametrize("metric", ["contains", "token_recall"])
@pytest.mark.parametrize(
    ("answer", "gold", "matches"),
    [
        ("It fell by -7%.", "7%", False),
        ("It fell by \u22127 %.", "-7%", True),
        ("It grew by +7%.", "7%", True),
        ("The balance is -$5.", "$5", False),
        ("温度为-5度", "5", False),
        ("It takes 5\u201310 days.", "10", True),
        ("It takes 5-10 days.", "-10", False),
        ("It is COVID-19.", "19", True),
        ("- 7 days", "7", True),
        ("It is 3.5.", "3", False),
        ("It is 3.5.", "5", False),
        ("It is 3,50.", "3.5", True),
        ("It is .5 m.", "0.5", True),
        ("It is 1,480.", "1480", True),
        ("It is 1,480.", "1.48", True),
        ("It is 1,480.", "480", False),
        ("It is 1480.", "1.48", False),
        ("It is 1\u202f480.", "1 480", True),
        ("It is 1.234.567,50.", "1,234,567.5", True),
        ("Steps 1,2,3.", "2", True),
        ("Agent 007.", "7", False),
        ("Use 1.2.10.", "1.2.1", False),
        ("Use 1.2.10.", "1.2", False),
        ("Use version 3.10.", "3.1", False),
        ("Use version 3.10.", "3.10", True),
        ("It weighs 5kg.", "5", True),
        ("It is 10².", "102", False),
        ("It is ٣٠.", "30", True),
        ("It takes 25 days [5].", "5", False),
        ("1. Pack it.\n2. Send it.", "2", False),
        ("It is 2*3*4.", "234", False),
        ("It is _**thirty**_ `days`.", "thirty days", True),
        ("See the [refund](https://example.com/5) policy.", "refund policy", True),
        ("See the [policy](https://example.com/5).", "5", False),
        ("It is O\u2019Brien &amp; Co.", "O'Brien & Co", True),
    ],
)
def test_what_a_reader_would_say(score, metric, answer, gold, matches):
    assert score(metric, answer, gold=gold) == matches


def test_a_url_is_found_in_a_link(score):
    assert score("contains", "See [this](https://example.com/a).", gold="https://example.com/a")


def test_token_recall_is_the_share_of_the_references_words(score):
    answer = "As far as I know, the tower stands in Paris."
    assert score("token_recall", answer, gold="The Eiffel Tower, Paris") == pytest.approx(2 / 3)


def test_a_number_matches_its_value_in_any_notation_and_no_other():
    draw = random.Random(0)
    for _ in range(500):
        value = draw.randint(-(10 ** draw.randint(1, 9)), 10 ** draw.randint(1, 9)) / 100
        english = f"{value:,.2f}"
        german = english.translate(str.maketrans(",.", ".,"))
        written = draw.choice([english, german, german.replace(".", "\u202f"), f"{value:.4f}"])
        for gold in (value, -value, value + 1, round(value * 10, 1)):
            answer = f"It is {written} in all."
            assert holds(answer, str(gold), case_sensitive=True) == (gold == value)
            said, (wanted,) = tokenize_pair(answer, str(gold))
            assert (wanted in said) == (gold == value)


def test_marks_and_unicode_forms_change_nothing():
    draw = random.Random(0)
    vocabulary = ["Köln", "30", "-7%", "days", "it's", "1,480", "été", "snake_case", "B52"]
    for _ in range(300):
        words = draw.sample(vocabulary, 4)
        marks = draw.choices(["", "*", "**", "***", "_", "__", "`", "~~"], k=4)
        marked = [mark + word + mark for mark, word in zip(marks, words, strict=True)]
        answer = draw.choice([" ", "\u00a0", "\n", "  "]).join(marked).replace("'", "\u2019")
        answer = unicodedata.normalize(draw.choice(["NFC", "NFD"]), answer)
        assert holds(answer, " ".join(words[1:3]), case_sensitive=True), answer
        assert tokenize(answer) == tokenize(" ".join(words)), answer


def test_any_text_holds_itself():
    draw = random.Random(0)
    for _ in range(2000):
        text = "".join(draw.choices("0159.,-+$% \n*_`[]()#&;\\aé模ที่\0²'", k=draw.randint(1, 12)))
        assert holds(text, text, case_sensitive=False), text
        said, wanted = tokenize_pair(text, text)
        assert said == wanted
