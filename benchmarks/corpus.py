"""How long a corpus takes to index, in how much memory, and how long a prompt takes to read."""

import random
import resource
import statistics
import time
from itertools import accumulate

from benchmarks.harness import Row, in_fresh_process, show

PASSAGES, SIZE, PROMPTS = 100_000, 600, 300
SECONDS, MEGABYTES, MILLISECONDS = 10, 1000, 5
FOOTER = " Printed copies of this page may be out of date, so check the online edition."


def passages():
    """Words as frequent as a language's are, by Zipf's law. Every tenth passage has a footer."""
    rng = random.Random(0)
    sizes = [2 + len(str(rank)) + rng.randrange(3) for rank in range(30_000)]
    words = ["".join(rng.choices("eeeaaoitnsrhldcumfpg", k=size)) for size in sizes]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(PASSAGES):
        text = " ".join(rng.choices(words, cum_weights=weights, k=130))
        footer = "" if number % 10 else FOOTER
        yield f"{number}.txt", text[: SIZE - len(footer)] + footer


def measure():
    from opengrade.corpus import read_corpus
    from opengrade.corpus.runs import add_corpus
    from opengrade.corpus.stretches import StretchFinder
    from opengrade.models.evidence import RunEvidence
    from opengrade.models.runs import Run

    texts, rng = dict(passages()), random.Random(1)
    started = time.process_time()
    finder = StretchFinder(read_corpus(texts))
    indexing, times = time.process_time() - started, []
    for _ in range(PROMPTS):
        shown = [f"{number}.txt" for number in rng.sample(range(PASSAGES), 7)]
        prompt = "\n\n".join(texts[name] for name in shown)[:3950] + "\nQuestion: And why is that?"
        run = Run("item", evidence=RunEvidence([[prompt]]))
        started = time.process_time()
        add_corpus(run, "And why is that?", finder, lambda id_: False)
        times.append(time.process_time() - started)
        assert [document.id for document in run.documents] == shown
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return indexing, peak, statistics.mean(times) * 1000


def run():
    seconds, megabytes, milliseconds = in_fresh_process("corpus", "measure")
    yield Row(
        f"Index a corpus of {PASSAGES:,} passages of {SIZE} characters",
        f"{seconds:.1f} s of CPU; {megabytes:.0f} MB at the process's peak",
        f"{seconds:.1f} s, {megabytes:.0f} MB",
        f"{SECONDS} s, 1 GB",
        seconds <= SECONDS and megabytes <= MEGABYTES,
    )
    yield Row(
        "Find its stretches in a prompt of 4,000 characters",
        f"{milliseconds:.1f} ms of CPU, the mean of {PROMPTS}",
        f"{milliseconds:.1f} ms",
        f"{MILLISECONDS} ms",
        milliseconds <= MILLISECONDS,
    )


if __name__ == "__main__":
    show(run())
