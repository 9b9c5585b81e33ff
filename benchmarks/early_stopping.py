"""Runs that `early_stop=True` saves on real retrievers, and how often it stops the best.

    python -m benchmarks.early_stopping xquad.en.json [TRIALS]

One sweep runs for real. Further trials replay the rule on other samples of the same scores.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.grid import GRID, read_xquad, retriever_over
from benchmarks.harness import Row, show
from benchmarks.simulation import stop_early
from opengrade import Opengrade

QUESTIONS = 500
METRIC = "recall@all"


def run(path: Path, trials: int = 40) -> list[Row]:
    articles, questions = read_xquad(path)
    og, random = Opengrade(store=False, quiet=True), np.random.default_rng(0)
    options = {"retriever": retriever_over(articles), "grid": GRID, "metrics": [METRIC]}
    whole = og.sweep(dataset=questions, **options)
    scores = np.array([result.sheet.columns[METRIC].values for result in whole.results])
    samples = [random.permutation(len(questions))[:QUESTIONS] for _ in range(trials)]

    real = og.sweep(dataset=[questions[at] for at in samples[0]], early_stop=True, **options)
    made, every = sum(len(result.items) for result in real.results), len(scores) * QUESTIONS
    counts = np.array([stop_early(scores[:, sample]) for sample in samples])
    best = [scores[:, sample].mean(axis=1).argmax() for sample in samples]
    lost = np.mean(counts[np.arange(trials), best] < QUESTIONS)
    saving = every / counts.sum(axis=1).mean()
    return [
        Row(
            f"Runs made by a sweep of {len(scores)} retrievers on {QUESTIONS} XQuAD questions",
            f"{made:,} of {every:,} in one sweep; {every / saving:,.0f} over {trials} samples",
            f"{saving:.1f}x fewer, and the best stopped in {lost:.0%}",
            "3x, and 5%",
            saving >= 3 and lost <= 0.05,
        )
    ]


if __name__ == "__main__":
    show(run(Path(sys.argv[1]), *map(int, sys.argv[2:])))
