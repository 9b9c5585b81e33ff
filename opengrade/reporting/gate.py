"""The verdict of a release gate, and its reports."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from opengrade.analysis.gate.apply import Outcome
from opengrade.analysis.gate.checks import NEVER_ENFORCED, Check
from opengrade.analysis.summary import worst_items
from opengrade.reporting import wording
from opengrade.reporting.blocks import Cell, Line, Report, Section, Table
from opengrade.reporting.experiment import Findings, finding_sections
from opengrade.reporting.junit import to_junit
from opengrade.reporting.markdown import to_markdown
from opengrade.reporting.notebook import to_html
from opengrade.reporting.outdated import how_to_update
from opengrade.reporting.terminal import to_text
from opengrade.reporting.text import clean
from opengrade.reporting.wording import count

_SHOWN_CHECKS = 12
_HOW_TO_ALLOW = {
    "missing_baseline": "On a first run, or after a change to the metrics, pass "
    "--allow-missing-baseline or write `allow: [missing_baseline]`.",
    "changed_dataset": "If the dataset was meant to change, write `allow: [changed_dataset]` until "
    "there is a new baseline.",
    "empty_answers": "If the app may say nothing, write `allow: [empty_answers]`.",
}


class GateReport:
    """False unless every check passed.

    Attributes:
        checks: Each has `metric`, `actual`, `threshold`, `status`, `detail` and `item_ids`.
        waived: What `allow` set aside, and the parts of a rule that can't be tested.
        shown: How many items its reports list.
        command, baseline_file: What ran the app, and the file that held the baseline, if known.
            The advice on an outdated baseline names them.
    """

    def __init__(self, outcome: Outcome, findings: Callable[[], Findings]) -> None:
        self.checks, self.waived, self.shown = outcome.checks, outcome.waived, 10
        self.command: str | None = None
        self.baseline_file: str | None = None
        self._subject, self._find = outcome.subject, findings

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        """One line with the failures first, since that is what pytest shows of an `assert`."""
        failures = [f"{check.metric}: {check.detail}." for check in self.failures]
        return clean(" ".join([self._headline().text, *failures]))

    def __str__(self) -> str:
        return to_text(self.report())

    def _repr_html_(self) -> str:
        return to_html(self.report(verdict_first=True))

    def to_markdown(self) -> str:
        return to_markdown(self.report(verdict_first=True))

    def to_junit(self) -> str:
        name = self._findings.sheet.experiment.name
        return to_junit(name, self.checks, self.waived, self._evidence)

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "checks": list(map(asdict, self.checks)),
            "waived": list(map(asdict, self.waived)),
            "update_baseline": [line.text for line in self._update() if line.verbatim],
            **self._findings.to_dict(),
        }

    def report(self, *, verdict_first: bool = False) -> Report:
        """The verdict goes where the eye lands: at the top of a page, at the end of a log."""
        findings = finding_sections(replace(self._findings, shown=self.shown))
        passed = _table("Passed", [check for check in self.checks if check.passed])
        small_last = sorted(self.waived, key=lambda check: check.allowed_by in NEVER_ENFORCED)
        waived = _table("Not enforced", small_last, enforced=False)
        if verdict_first:
            return [*self._verdict(), waived, *findings, passed]
        return [*findings, passed, waived, *self._verdict()]

    @cached_property
    def _findings(self) -> Findings:
        return self._find()

    def _headline(self) -> Line:
        total, n_failed = count(len(self.checks), "check"), len(self.failures)
        waived = f", {len(self.waived)} more not enforced" if self.waived else ""
        if n_failed:
            return Line(f"Gate failed on {n_failed} of {total}{waived}.", "bad")
        return Line(f"Gate passed: {total}{waived}.", "strong")

    def _verdict(self) -> list[Section]:
        failures = self.failures
        parts = [self._headline(), *_table(None, failures).parts]
        update, waivers = self._update(), {check.allowed_by for check in failures}
        if update:  # Allowing an outdated baseline would leave its metrics ungated.
            waivers.discard("missing_baseline")
        parts += [Line(advice) for waiver, advice in _HOW_TO_ALLOW.items() if waiver in waivers]
        critical = [c for c in failures if c.metric.startswith("critical.")]
        ids = list(dict.fromkeys(id_ for check in critical for id_ in check.item_ids))
        rows = self._item_rows(ids)
        items = Section("Critical items that did not pass", [Table(rows, "<<=")] if rows else [])
        return [Section(None, parts), items, Section("Update the baseline", update)]

    def _update(self) -> list[Line]:
        if (baseline := self._subject.baseline) is None:
            return []
        return how_to_update(self._subject.sheet, baseline, self.command, self.baseline_file)

    def _item_rows(self, ids: Sequence[str]) -> list[list[Cell | str]]:
        sheet, rows = self._findings.sheet, []
        for item_id in ids[: self.shown]:
            stage = sheet.diagnosis_at(sheet.ids.index(item_id)) or "ok"
            lost = "" if stage == "ok" else wording.stage(stage, sheet.dropped_by.get(item_id))
            rows.append([*self._findings.label(item_id), lost])
        return rows

    def _evidence(self, check: Check) -> list[str]:
        rows = self._item_rows(check.item_ids or self._suspects)
        cells = Table(rows, "").cells()
        return [" | ".join(cell.text for cell in row if cell.text) for row in cells]

    @cached_property
    def _suspects(self) -> list[str]:
        sheet, comparison = self._findings.sheet, self._findings.comparison
        worse = comparison.worse_ids if comparison else []
        return worse or [sheet.ids[at] for at in worst_items(sheet)[: self.shown]]


def _table(title: str | None, checks: Sequence[Check], *, enforced: bool = True) -> Section:
    rows: list[list[Cell | str]] = [
        [
            Cell(check.status, "good" if check.passed else "bad")
            if enforced
            else check.allowed_by or "",
            check.metric,
            check.detail,
        ]
        for check in checks[:_SHOWN_CHECKS]
    ]
    parts: list[Line | Table] = [Table(rows, "=~~", ["", "check", "finding"])] if rows else []
    if rest := checks[_SHOWN_CHECKS:]:
        parts.append(Line(f"and {len(rest):,} more, in the JSON and JUnit reports", "faint"))
    return Section(title, parts)
