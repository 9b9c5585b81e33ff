"""What `evaluate` and `check` share: the policy under the options, the baseline, the reports."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

import typer

from opengrade.analysis.gate.policy import Evaluation, Policy, Regression
from opengrade.analysis.gate.reading import read_policy
from opengrade.cli.exits import GATE_FAILED, PASSED
from opengrade.cli.options import open_runtime
from opengrade.cli.output import Output, say
from opengrade.client import Client
from opengrade.experiments.release import find_baseline
from opengrade.models.secrets import scrub_text
from opengrade.results.browse import load_scores
from opengrade.results.estimate import Estimate
from opengrade.results.experiment import ExperimentResult
from opengrade.results.export import write_file
from opengrade.results.lookup import find_experiment

_APPS = ("task", "retriever", "script")
_NOT_OF_THE_RUN = {"name", "version", "baseline", "require_baseline", "promote", "resume"}
_FLAGS = {"columns": "column", "params": "param"}


class Pipeline:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._output = options, Output()
        self._output.reserve()
        _clear_reports(options)
        _refuse_blanks(options)
        self.policy = policy = _policy_under(options)
        projects = options["project"], options["project_id"]
        if not any(projects):
            projects = policy.project, policy.project_id
        store = options["store"] or policy.api_base_url or policy.base_url
        self.runtime = open_runtime(*projects, store)

    def baseline(self, dataset_id: str | None = None) -> str | None:
        """The id of the baseline that the options name, else the policy."""
        if (ref := self._baseline_ref()) is None:
            return None
        if found := find_baseline(self.runtime, ref, self.policy, dataset_id):
            return found.id
        say(f"There is no baseline {ref} yet, so nothing is compared with one.")
        return None

    def _baseline_ref(self) -> str | None:
        policy, given = self.policy, self._options["baseline"]
        return given or policy.baseline_experiment_id or policy.evaluate.baseline

    def stored(self, ref: str | None) -> ExperimentResult:
        if not (ref := ref or self.policy.experiment_id):
            raise ValueError("Name the experiment to check. `opengrade list` shows them.")
        experiment = find_experiment(self.runtime, ref)
        is_named = self._options["baseline"] or self.policy.baseline_experiment_id
        if is_named or not experiment.baseline_experiment_id:
            experiment.baseline_experiment_id = self.baseline(experiment.dataset_id)
        return load_scores(self.runtime, experiment)

    def show_estimate(self, estimate: Estimate) -> None:
        """Print an estimate, as a table or as JSON."""
        if self._options["as_json"]:
            self._output.json(estimate.to_dict())
        else:
            self._output.line(estimate.summary())

    def conclude(self, result: ExperimentResult, promote: str | None = None) -> None:
        """The files come first, so that an exit code other than 0 never follows a promotion."""
        report, options = result.check(self.policy), self._options
        report.shown, report.command = options["shown"], _command_to_repeat(options, self.policy)
        report.baseline_file = self._baseline_ref()
        if options["report_md"]:
            write_file(options["report_md"], report.to_markdown().encode())
        if options["junit"]:
            write_file(options["junit"], report.to_junit().encode())
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            _append(Path(step_summary), report.to_markdown())
        promoted = promote if report.passed else None
        if promoted:
            Client.of(self.runtime).experiments.set_alias(promoted, result.id, "passed the gate")
        if options["as_json"]:
            self._output.json(report.to_dict() | {"promoted": promoted, "url": result.url})
        else:
            self._output.report(report.report())
        if promote:
            say(f"Promoted to {promote}." if promoted else f"Not promoted to {promote}.")
        raise typer.Exit(PASSED if report.passed else GATE_FAILED)


def _command_to_repeat(options: dict[str, Any], policy: Policy) -> str | None:
    """The command that runs the app in the same way again, and passes with no baseline."""
    if policy.evaluate.dataset is None and policy.evaluate.script is None:
        return None
    log = options.get("log")
    words = ["opengrade", "score", log] if log else ["opengrade", "evaluate"]
    for name in ("policy", "encoding", "sample", *Evaluation.model_fields):
        value, flag = options.get(name), "--" + _FLAGS.get(name, name).replace("_", "-")
        if name in _NOT_OF_THE_RUN or value is None or value is False or value == log:
            continue
        for one in value if isinstance(value, list | tuple) else [value]:
            words += [flag] if one is True else [flag, str(one)]
    return scrub_text(shlex.join([*words, "--allow-missing-baseline"]))


def _refuse_blanks(options: dict[str, Any]) -> None:
    """An unset variable in a CI script must not quietly take an option away."""
    for name, value in options.items():
        if isinstance(value, str) and not value.strip():
            raise ValueError(f"The value given for {name.replace('_', '-')} is empty.")


def _policy_under(options: dict[str, Any]) -> Policy:
    policy = read_policy(options["policy"]) if options["policy"] else Policy()
    settings = policy.evaluate
    given = {
        name: value
        for name, value in options.items()
        if name in Evaluation.model_fields and value is not None and value is not False
    }
    if given.keys() & _APPS:
        given = dict.fromkeys(_APPS) | given
    if "columns" in given:
        given["columns"] = (settings.columns or {}) | _pairs("--column", given["columns"])
    if "params" in given:
        params = {key: _typed(text) for key, text in _pairs("--param", given["params"]).items()}
        given["params"] = (settings.params or {}) | params
    if options["allow_missing_baseline"]:
        if options["require_baseline"]:
            raise ValueError("Pass --require-baseline or --allow-missing-baseline, not both.")
        policy.allow.append("missing_baseline")
        given["require_baseline"] = False
    policy.evaluate = settings.model_copy(update=given)
    if not policy.has_rules and policy.evaluate.promote and policy.evaluate.baseline:
        policy.regression = Regression()
    return policy


def _pairs(option: str, texts: list[str]) -> dict[str, str]:
    if not all("=" in text[1:] for text in texts):
        raise ValueError(f"{option} takes a name and a value, joined by '='.")
    return dict(text.split("=", 1) for text in texts)


def _typed(text: str) -> Any:
    """`3` is a number and `true` a switch, but `1.10` and `007` would not read back as written."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, list | dict) or json.dumps(value) == text else text


def _clear_reports(options: dict[str, Any]) -> None:
    reports = list(filter(None, [options["report_md"], options["junit"]]))
    read = filter(None, map(options.get, ("policy", "dataset", "baseline")))
    taken = {Path(path).resolve() for path in read}
    for path in reports:
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice. Give each report a file of its own.")
        taken.add(path.resolve())
    for path in reports:
        _clear(path)


def _clear(path: Path) -> None:
    """Find a bad path before the run, and leave no earlier verdict behind if the run crashes."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        if path.is_file() and not path.is_symlink():
            path.unlink()
    except OSError as error:
        raise ValueError(f"Can't write {path}: {error.strerror}.") from None


def _append(path: Path, text: str) -> None:
    """Nobody asked for this copy, so a container that lacks the file only gets a remark."""
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")
    except OSError as error:
        say(f"The step summary was not written: {error.strerror}.")
