"""How far metrics agree with people's labels in three public collections.

    python -m benchmarks.judge_agreement FOLDER [--limit N]

The free metrics are always measured. With OPENGRADE_JUDGE_MODEL set, so is that judge.
"""

import argparse
import hashlib
import json
import math
import os
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from scipy.stats import mannwhitneyu

import opengrade
from benchmarks.harness import Row, show
from opengrade.metrics.overlap import context_overlap
from opengrade.metrics.sentences import sentences
from opengrade.stats.calibration import agreement, estimate_mean

GROUNDING = ("ragtruth_qa", "mtrag_human_eval")


@dataclass
class Answer:
    question_id: str
    row: dict[str, Any]
    text: str
    documents: list[str]
    is_good: bool
    search_query: str | None = None

    @property
    def is_held_out(self) -> bool:
        """`context_overlap` was tuned on the answers to the other half of the questions."""
        return hashlib.sha256(self.question_id.encode()).digest()[0] % 2 == 1


def _ragtruth(r: Any) -> Answer:
    row = {"input": r["question"]}
    return Answer(str(r["source_id"]), row, r["answer"], r["contexts"], not r["hallucinated"])


def _mtrag(r: Any) -> Answer:
    roles = {"user": "user", "agent": "assistant"}
    history = [{"role": roles[turn["speaker"]], "content": turn["text"]} for turn in r["history"]]
    row = {"input": {"history": history, "question": r["question"]}}
    texts = [context["text"] for context in r["contexts"]]
    is_faithful = median(r["human"]["faithfulness"]) == 4
    return Answer(r["task_id"], row, r["answer"], texts, is_faithful, r["rewrite"])


def _nq301(r: Any) -> Answer:
    row = {"input": r["question"], "expected_output": r["references"]}
    return Answer(r["question_id"], row, r["answer"], [], r["correct"])


ANY_CASE = {"kind": "contains", "config": {"case_sensitive": False}}
COLLECTIONS: dict[str, tuple[Callable[[Any], Answer], list[Any], str]] = {
    "ragtruth_qa": (_ragtruth, ["context_overlap"], "groundedness"),
    "mtrag_human_eval": (_mtrag, ["context_overlap"], "groundedness"),
    "nq301": (_nq301, ["token_recall", "token_f1", ANY_CASE], "correctness"),
}


def _records(folder: Path, collection: str) -> list[Any]:
    with (folder / collection / "answers.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def load(folder: Path, collection: str) -> list[Answer]:
    """The answers that nothing was tuned on."""
    answers = map(COLLECTIONS[collection][0], _records(folder, collection))
    return [answer for answer in answers if answer.is_held_out or collection not in GROUNDING]


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """The chance that a good answer scores above a bad one."""
    good, bad = ([s for s, y in zip(scores, labels, strict=True) if y == kind] for kind in (1, 0))
    return mannwhitneyu(good, bad).statistic / (len(good) * len(bad)) if good and bad else math.nan


def word_overlap(answer: str, texts: Sequence[str]) -> float:
    known = set(re.findall(r"\w+", " ".join(texts).lower()))
    return fmean([word in known for word in re.findall(r"\w+", answer.lower())] or [1])


def weakest_sentence(answer: str, texts: Sequence[str]) -> float:
    return min(word_overlap(sentence, texts) for sentence in sentences(answer))


def overlap_aucs(folder: Path, collection: str) -> dict[str, float]:
    answers = load(folder, collection)
    labels = [answer.is_good for answer in answers]
    return {
        check.__name__: auc([check(a.text, a.documents) or 0 for a in answers], labels)
        for check in (context_overlap, word_overlap, weakest_sentence)
    }


class Draws(NamedTuple):
    coverage: float
    width: float
    width_of_labels_alone: float


def calibration_draws(folder: Path, draws: int = 2000, labelled: int = 150) -> Draws:
    """Calibrate nq301's stored GPT-4 verdicts again and again, each time on other labels."""
    pairs = [(r["correct"], r["gpt4"]) for r in _records(folder, "nq301") if r["gpt4"] is not None]
    human_mean = fmean(label for label, _ in pairs)
    draw, outcomes = random.Random(0), []
    for _ in range(draws):
        draw.shuffle(pairs)
        labels = [label for label, _ in pairs[:labelled]]
        verdicts = [verdict for _, verdict in pairs]
        found = estimate_mean(labels, [float(verdict) for verdict in verdicts], verdicts)[0]
        # The normal approximation: the narrowest of the usual intervals, so the hardest to beat.
        alone = 2 * 1.96 * math.sqrt(fmean(labels) * (1 - fmean(labels)) / labelled)
        outcomes.append((found.low <= human_mean <= found.high, found.high - found.low, alone))
    return Draws(*map(fmean, zip(*outcomes, strict=True)))


def measure(folder: Path, collection: str, limit: int | None) -> list[str]:
    """A table row for each metric, from an ordinary experiment that replays the answers."""
    answers = load(folder, collection)
    answers = random.Random(0).sample(answers, min(limit or len(answers), len(answers)))
    _, free, judged = COLLECTIONS[collection]

    def replay(item: Any) -> str:
        answer = answers[int(item.id)]
        documents = [{"id": f"d{n}", "text": text} for n, text in enumerate(answer.documents)]
        opengrade.set_retrieval_documents(documents)
        if answer.search_query:
            opengrade.set_search_query(answer.search_query)
        return answer.text

    result = opengrade.Opengrade("judge-agreement", tracking_uri="sqlite://", quiet=True).evaluate(
        dataset=[{"id": n, **answer.row} for n, answer in enumerate(answers)],
        task=replay,
        metrics=[*free, judged] if os.environ.get("OPENGRADE_JUDGE_MODEL") else free,
    )
    labels = [answer.is_good for answer in answers]
    return [
        f"| {collection} | {name} | {_figures([run.results[name] for run in result.items], labels)}"
        for name in result.metrics
    ]


def _figures(scores: list[opengrade.Score], labels: list[bool]) -> str:
    scored = [(s.value, s.label == "PASS", y) for s, y in zip(scores, labels, strict=True)]
    scored = [row for row in scored if row[0] is not None]
    counts = f"{len(scored)} of {len(scores)} | {sum(s.label == 'ERROR' for s in scores)}"
    if not scored:
        return f"{counts} | - | - | - |"
    values, verdicts, human = zip(*scored, strict=True)
    found = agreement(human, verdicts)
    figures = (auc(values, human), found.balanced_accuracy, found.kappa)
    return f"{counts} | {' | '.join('-' if f is None else f'{f:.3f}' for f in figures)} |"


def run(folder: Path | None = None) -> list[Row]:
    """No rows where the collections are not at hand."""
    folder = folder or _configured_folder()
    if folder is None:
        return []
    return [*(_overlap_row(folder, name) for name in GROUNDING), _calibration_row(folder)]


def _overlap_row(folder: Path, collection: str) -> Row:
    ours, whole, weakest = overlap_aucs(folder, collection).values()
    measured = f"{ours:.3f}; plain word overlap {whole:.3f}, by weakest sentence {weakest:.3f}"
    gain = ours - max(whole, weakest)
    work = f"AUC of `context_overlap` on held-out {collection}"
    return Row(work, measured, f"{gain:+.3f}", "above both", gain > 0)


def _calibration_row(folder: Path) -> Row:
    coverage, width, alone = calibration_draws(folder)
    measured = f"mean width {width:.3f}; labels alone {alone:.3f}"
    work = "Corrected interval on nq301, 150 labels, 2,000 draws"
    met = coverage >= 0.93 and width < alone
    return Row(work, measured, f"covers {coverage:.1%}", "93%, and narrower", met)


def _configured_folder() -> Path | None:
    return Path(os.environ["PUBLIC_DATA"]) if os.environ.get("PUBLIC_DATA") else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=_configured_folder())
    parser.add_argument("--limit", type=int, help="score only this many answers of each collection")
    arguments = parser.parse_args()
    folder = arguments.folder
    if folder is None or not all((folder / name).is_dir() for name in COLLECTIONS):
        parser.error(f"give, or set PUBLIC_DATA to, the folder that holds {', '.join(COLLECTIONS)}")
    print("| Collection | Metric | Scored | Errors | AUC | Balanced accuracy | Kappa |")
    print("|---|---|---|---|---|---|---|")
    for collection in COLLECTIONS:
        print(*measure(folder, collection, arguments.limit), sep="\n", flush=True)
    print()
    show(run(folder))


if __name__ == "__main__":
    main()
