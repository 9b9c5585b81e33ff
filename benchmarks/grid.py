"""A grid of 24 BM25 retrievers, and the XQuAD questions that they are ranked on.

Chunks have 100, 200, 400 or 800 characters, words are stemmed or not, and the top 1, 3 or 5 are
kept. XQuAD (Artetxe, Ruder and Yogatama; CC BY-SA 4.0) is not in this repository.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import bm25s
import Stemmer

from opengrade.metrics.sentences import sentences

GRID = {"chunk": [100, 200, 400, 800], "stem": [False, True], "top": [1, 3, 5]}


def read_xquad(path: Path) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The articles by title, and people's questions. The gold is the sentence with the answer."""
    articles, questions = {}, []
    for article in json.loads(path.read_text("utf-8"))["data"]:
        paragraphs = article["paragraphs"]
        articles[article["title"]] = "\n\n".join(each["context"] for each in paragraphs)
        for paragraph in paragraphs:
            for asked in paragraph["qas"]:
                quote = _sentence_at(paragraph["context"], asked["answers"][0]["answer_start"])
                row = {"id": asked["id"], "input": asked["question"], "expected_passages": [quote]}
                questions.append(row)
    return articles, questions


def _sentence_at(paragraph: str, offset: int) -> str:
    before = len("".join(paragraph[:offset].split()))
    for sentence in sentences(paragraph):
        before -= len(sentence.replace(" ", ""))
        if before < 0:
            break
    return sentence


def retriever_over(articles: dict[str, str]):
    """A function of an item and a point of the grid, for `sweep(retriever=...)`."""

    @cache
    def index(size: int, stem: bool):
        chunks = [
            {"id": title, "text": text[start : start + size]}
            for title, text in articles.items()
            for start in range(0, len(text), size)
        ]
        engine = bm25s.BM25()
        engine.index(_words([chunk["text"] for chunk in chunks], stem), show_progress=False)
        return chunks, engine

    @cache
    def ranking(question: str, size: int, stem: bool) -> list[dict[str, str]]:
        chunks, engine = index(size, stem)
        found, _ = engine.retrieve(
            _words([question], stem), k=max(GRID["top"]), show_progress=False
        )
        return [chunks[place] for place in found[0]]

    def retrieve(item, params):
        return ranking(item.input, params["chunk"], params["stem"])[: params["top"]]

    return retrieve


def _words(texts: list[str], stem: bool) -> list[list[str]]:
    stemmer = Stemmer.Stemmer("english") if stem else None
    return bm25s.tokenize(texts, stemmer=stemmer, return_ids=False, show_progress=False)
