"""Whatever an app does to its chunks on the way to the prompt, the stretches are those chunks."""

import html
import json
import random

import pytest

from opengrade.corpus import read_corpus
from opengrade.corpus.stretches import StretchFinder
from opengrade.evidence.matching import squash

FOOTER = "This page is part of the staff handbook, and printed copies may be out of date."
ALPHABETS = {
    "Latin": ("abcdefghijklmnoprstuvwé", " "),
    "Cyrillic": ("абвгдежзиклмнопрстуя", " "),
    "Chinese": ("".join(map(chr, range(0x4E00, 0x4F00))), ""),
}
WRITERS = {
    "plain": "\n\n".join,
    "run together": "".join,
    "numbered": lambda texts: "\n".join(f"[{n}] (source)\n{t}" for n, t in enumerate(texts)),
    "JSON": lambda texts: json.dumps([{"text": text} for text in texts]),
    "repr": repr,
    "XML": lambda texts: "".join(f"<note>{html.escape(text)}</note>" for text in texts),
    "one line": lambda texts: " - ".join(" ".join(text.upper().split()) for text in texts),
}


def pages(rng, script="Latin", count=12):
    letters, space = ALPHABETS[script]
    words = ["".join(rng.choices(letters, k=rng.randint(2, 7))) for _ in range(400)]

    def sentence():
        return space.join(rng.choices(words, k=rng.randint(5, 12))) + rng.choice([".", '?"', ".\n"])

    return {f"{n}.md": " ".join(sentence() for _ in range(30)) + FOOTER for n in range(count)}


def found(corpus, prompt, *asked):
    finder = corpus if isinstance(corpus, StretchFinder) else StretchFinder(read_corpus(corpus))
    return [stretch.document for stretch in finder.find(squash(prompt), map(squash, asked))]


def ids(*arguments):
    return [document.id for document in found(*arguments)]


@pytest.mark.parametrize("script", ALPHABETS)
@pytest.mark.parametrize("writer", WRITERS)
def test_cuts_of_whole_files_are_found_in_order_with_their_text(script, writer):
    rng = random.Random(script + writer)
    corpus = pages(rng, script)
    finder = StretchFinder(read_corpus(corpus))
    for _ in range(20):
        names = rng.sample(sorted(corpus), 4)
        starts = [rng.randrange(len(corpus[name]) - 250) for name in names]
        cuts = [corpus[n][s : s + rng.randint(90, 400)] for n, s in zip(names, starts, strict=True)]
        documents = found(finder, f"Notes: {WRITERS[writer](cuts)}\n{FOOTER}\nWhy?")
        assert [document.id for document in documents] == names
        for document, cut in zip(documents, cuts, strict=True):
            assert document.text in corpus[document.id]
            assert document.text[8:-8] in cut
            assert cut[12:-12] in document.text


@pytest.mark.parametrize("stride", [40, 100, 150, 250, 300])
@pytest.mark.parametrize("writer", ["plain", "numbered", "JSON"])
def test_a_chunk_that_overlaps_those_shown_is_not_found(stride, writer):
    rng = random.Random(stride)
    text = pages(rng)["0.md"]
    chunks = {f"c{at}": text[at : at + 300] for at in range(0, len(text) - 300, stride)}
    finder = StretchFinder(read_corpus(chunks))
    for _ in range(40):
        names = rng.sample(sorted(chunks), 3)
        assert ids(finder, WRITERS[writer]([chunks[name] for name in names])) == names


@pytest.mark.parametrize("count", [3, 8, 200, 1500])
def test_a_footer_names_no_page_whatever_stands_before_it(count):
    corpus = pages(random.Random(count), count=count)
    ending = corpus["1.md"].removesuffix(FOOTER)[-12:]
    assert ids(corpus, f"{ending} {FOOTER} {corpus['2.md'][-300:]} {FOOTER}") == ["2.md"]


def test_a_passage_that_two_pages_share_has_both_ids():
    corpus = pages(random.Random(0))
    passage = corpus["3.md"][200:500]
    corpus["7.md"] = passage + corpus["7.md"]
    (document,) = found(corpus, f"Notes: {passage}")
    assert sorted(document.metadata["corpus_ids"]) == ["3.md", "7.md"]


def test_of_two_versions_of_a_page_the_one_shown_is_found():
    text = (
        "You may return a bicycle within {} days of delivery if it has hardly been ridden at all."
    )
    corpus = {"old": text.format(30), "new": text.format(45)}
    (document,) = found(corpus, f"Notes: {corpus['new']}")
    assert (document.text, document.metadata) == (corpus["new"], {"corpus_ids": ["new"]})


def test_a_question_is_a_document_only_with_its_answer():
    question = "How long does a refund take to reach my credit card?"
    corpus = {"faq": f"Question: {question} Answer: Nine working days, and often fewer than five."}
    assert ids(corpus, f"Question: {question}\nAnswer:", question) == []
    assert ids(corpus, f"{corpus['faq']}\nQuestion: {question}\nAnswer:", question) == ["faq"]


def test_a_history_that_quotes_a_page_is_no_document_even_if_it_is_cut():
    corpus = pages(random.Random(1))
    turn = f"As the handbook says: {corpus['4.md'][100:400]}"
    assert ids(corpus, f"{turn[:200]}...\n{corpus['5.md'][:200]}", turn) == ["5.md"]


def test_a_short_document_counts_whole_and_a_heading_never():
    corpus = {"a": "We refund any order within 30 days.", "b": "Refunds", "c": "?"}
    assert ids(corpus, "Refunds: We refund any order within 30 days.") == ["a"]
    assert ids(corpus, "We refund any order within") == ids(corpus, "") == []


@pytest.mark.parametrize("language", ["en", "de", "zh"])
def test_paragraphs_of_wikipedia_are_found_beside_people_s_questions(public_data, language):
    articles = json.loads((public_data / "xquad" / f"xquad.{language}.json").read_bytes())["data"]
    parts = [(a["title"], paragraph) for a in articles for paragraph in a["paragraphs"]]
    corpus = {a["title"]: "\n\n".join(p["context"] for p in a["paragraphs"]) for a in articles}
    finder, rng = StretchFinder(read_corpus(corpus)), random.Random(0)
    for question in (qa["question"] for _, paragraph in parts for qa in paragraph["qas"]):
        shown = dict(rng.sample(parts, 3))
        notes = json.dumps([paragraph["context"] for paragraph in shown.values()])
        assert ids(finder, f"{notes}\nQuestion: {question}\nAnswer:", question) == list(shown)
