"""What to run when the baseline was scored by a metric whose meaning has changed since."""

import re
import shlex
from typing import Any

from opengrade.analysis.pairing import was_misread
from opengrade.analysis.sheet import ScoreSheet
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.privacy import CONTENT_NOTE
from opengrade.models.scores import MetricSpec
from opengrade.reporting.blocks import Line
from opengrade.reporting.wording import listed

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SPECIAL_IN_QUOTES = re.compile(r'["$`\\!]')


def how_to_update(
    candidate: ScoreSheet, baseline: ScoreSheet, command: str | None, path: str | None
) -> list[Line]:
    """Give the commands that bring the baseline up to date, if it needs that.

    `command` is the one that ran the candidate, and `path` the baseline's file, where known.
    """
    specs = [
        candidate.spec(name)
        for name, column in baseline.columns.items()
        if name in candidate.columns
        and column.mean is not None
        and (
            baseline.spec(name).revision < candidate.spec(name).revision
            or was_misread(baseline, candidate, name)
        )
    ]
    if not specs:
        return []
    experiment, names = baseline.experiment, listed([spec.name for spec in specs])
    if CONTENT_NOTE in experiment.notes or experiment.is_imported:
        advice = "Remake it from its commit, with this version of Opengrade, as 'remade':"
        commands = _remake(experiment, command, path)
    else:
        advice = "Re-score its stored answers, which runs no app:"
        commands = [_rescore(experiment, specs)]
    lines = [Line(f"The meaning of {names} has changed since the baseline was scored. {advice}")]
    return lines + [Line(one, verbatim=True) for one in commands]


def _rescore(experiment: ExperimentResponse, specs: list[MetricSpec]) -> str:
    metrics = list(map(_as_written, specs))
    code = f"import opengrade; opengrade.evaluate_experiment({experiment.id!r}, {metrics!r})"
    return "python -c " + (shlex.quote(code) if _SPECIAL_IN_QUOTES.search(code) else f'"{code}"')


def _as_written(spec: MetricSpec) -> dict[str, Any]:
    config = {key: value for key, value in spec.config.items() if value is not None}
    entry = {"kind": spec.name, "threshold": spec.threshold, "config": config or None}
    return {key: value for key, value in entry.items() if value is not None}


def _remake(experiment: ExperimentResponse, command: str | None, path: str | None) -> list[str]:
    file, git = shlex.quote(path or "baseline.json"), experiment.git or {}
    commit = str(git.get("commit"))[:12]
    if experiment.is_imported and (git.get("dirty") or not _COMMIT.fullmatch(commit)):
        commit = f'"$(git log -1 --format=%H -- {file})"'  # Its code was committed with the file.
    elif not _COMMIT.fullmatch(commit):
        commit = "ITS_COMMIT"
    run = command or "opengrade evaluate --task YOUR_APP --dataset YOUR_DATASET"
    commands = [f"git switch --detach {commit}", f"{run} --name remade", "git checkout -"]
    return [*commands, f"opengrade export remade -o {file}"] if experiment.is_imported else commands
