"""How far the free answer metrics agree with people on EVOUNA's TriviaQA answers.

    python -m benchmarks.answer_agreement FOLDER

`FOLDER` holds `evouna_tq/questions.jsonl`. The verdicts are those of the annotators of
Wang et al., "Evaluating Open-QA Evaluation" (NeurIPS 2023).
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import opengrade
from benchmarks.judge_agreement import ANY_CASE, auc
from opengrade.stats.calibration import agreement

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


class Answer(NamedTuple):
    system: str
    question: str
    references: list[str]
    text: str
    is_right: bool


def load(folder: Path) -> list[Answer]:
    with (folder / "evouna_tq" / "questions.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [
        Answer(
            system,
            row["question"],
            row["golden_answer"].split("/"),
            row[f"answer_{system}"],
            row[f"judge_{system}"],
        )
        for row in rows
        for system in SYSTEMS
    ]


def scores(answers: list[Answer]) -> dict[str, list[opengrade.Score]]:
    """Each metric's scores, from an ordinary experiment that replays the answers."""
    result = opengrade.Opengrade("answer-agreement", tracking_uri="sqlite://", quiet=True).evaluate(
        dataset=[
            {"id": n, "input": answer.question, "expected_output": answer.references}
            for n, answer in enumerate(answers)
        ],
        task=lambda item: answers[int(item.id)].text,
        metrics=["token_recall", "token_f1", ANY_CASE],
    )
    return {name: [run.results[name] for run in result.items] for name in result.metrics}


def _means_by_system(answers: list[Answer], values: list[float]) -> str:
    pairs = list(zip(answers, values, strict=True))
    means = (fmean(value for answer, value in pairs if answer.system == s) for s in SYSTEMS)
    return " | ".join(f"{mean:.3f}" for mean in means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    answers = load(parser.parse_args().folder)
    labels = [answer.is_right for answer in answers]
    print(f"| {len(answers):,} answers | AUC | Balanced accuracy | Kappa | {' | '.join(SYSTEMS)} |")
    print("|---" * (4 + len(SYSTEMS)) + "|")
    print(f"| people | | | | {_means_by_system(answers, labels)} |")
    for name, found in scores(answers).items():
        values = [score.value for score in found]
        agreed = agreement(labels, [score.label == "PASS" for score in found])
        figures = f"{auc(values, labels):.3f} | {agreed.balanced_accuracy:.3f} | {agreed.kappa:.3f}"
        print(f"| `{name}` | {figures} | {_means_by_system(answers, values)} |")


if __name__ == "__main__":
    main()
