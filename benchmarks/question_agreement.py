"""Whether a model's questions rank retrievers as people's questions do. It needs a model.

    python -m benchmarks.question_agreement xquad.en.json MODEL http://127.0.0.1:8089/v1 [N]

Replies are cached in OPENGRADE_HOME, so a second run makes few calls or none.
"""

import sys
from pathlib import Path
from statistics import mean

import numpy as np
from scipy.stats import kendalltau

from benchmarks.grid import GRID, read_xquad, retriever_over
from opengrade import Judge, Opengrade
from opengrade.metrics.tokens import tokenize

# A small model on a CPU: one call at a time, a short reply, and no grammar to slow it down.
SLOW_MODEL = {
    "max_concurrency": 1,
    "max_retries": 0,
    "timeout": 600,
    "extra_body": {"max_tokens": 100, "response_format": {"type": "text"}},
}


def recalls(articles, questions) -> np.ndarray:
    """A row for each point of the grid, with each question's recall of its quote."""
    og = Opengrade(store=False, quiet=True)
    retriever = retriever_over(articles)
    sweep = og.sweep(dataset=questions, retriever=retriever, grid=GRID, metrics=["recall@5"])
    runs = sorted(sweep.runs, key=lambda run: [run.params[name] for name in GRID])
    return np.array([[item.scores["recall@5"] for item in run.result.items] for run in runs])


def tau(ours: np.ndarray, theirs: np.ndarray) -> float:
    return kendalltau(ours.mean(axis=1), theirs.mean(axis=1)).statistic


def resampled(ours: np.ndarray, theirs: np.ndarray, size: int) -> str:
    """The middle 95% of tau, over sets of `size` questions drawn from ours."""
    draws = np.random.default_rng(0).integers(ours.shape[1], size=(1000, size))
    low, high = np.percentile([tau(ours[:, draw], theirs) for draw in draws], [2.5, 97.5])
    return f"{low:.2f} to {high:.2f}"


def overlap(items) -> float:
    """The mean share of a question's distinct words that its quote has too."""
    quotes = (set(tokenize(item.metadata["expected_passages"][0])) for item in items)
    questions = (set(tokenize(item.input)) for item in items)
    return mean(
        len(asked & quote) / len(asked) for asked, quote in zip(questions, quotes, strict=True)
    )


def main(xquad: str, model: str, base_url: str, n: str = "60") -> None:
    articles, rows = read_xquad(Path(xquad))
    og = Opengrade(judge=Judge(model, base_url=base_url, **SLOW_MODEL))
    written = og.generate_dataset(articles, n=int(n), unanswerable=0, multi_passage=0)
    people = og.load_dataset(rows)
    ours, theirs = recalls(articles, written), recalls(articles, people)
    print(f"{len(written)} questions by {model}, {len(people)} by people")
    print(f"Kendall's tau: {tau(ours, theirs):.2f} ({resampled(ours, theirs, len(written))})")
    print(f"As many of the people's own: {resampled(theirs, theirs, len(written))}")
    print(f"Mean recall: model's {ours.mean():.2f}, people's {theirs.mean():.2f}")
    print(f"Words in the quote: model's {overlap(written):.0%}, people's {overlap(people):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
