"""Storing new scores among an experiment's old ones, as they come in.

Scores of different settings never share a name. So when a name first gets a score of new
settings, every run that is still to be scored gets an ERROR under it, in the same write.
Old scores of the same settings stay until they are replaced, with a mark that keeps `resume=True`
from taking them for this re-scoring's: a metric's helper function may have been edited.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from opengrade.analysis.sheet import ScoreSheet, build_sheet
from opengrade.models.errors import OpengradeConnectionError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.privacy import CONTENT_NOTE, hide_scores
from opengrade.models.runs import RunScores
from opengrade.models.scores import ERROR, MetricSpec, Score
from opengrade.results.stored import Records, load_records
from opengrade.runtime.instance import Runtime
from opengrade.scoring.cases import RunToScore
from opengrade.scoring.coordinator import update_diagnosis
from opengrade.scoring.names import Scores

NewScores = Iterable[tuple[RunToScore, Scores]]
"""Runs, each with the scores that this re-scoring has given it."""

_NOT_REACHED = Score(None, ERROR, "Re-scoring has not reached this run. If it stopped, resume it.")
_TO_BE_REPLACED = "awaits_rescoring"


class ScoreWriter:
    """Merges new scores into the stored runs, in the store and in `records`."""

    def __init__(self, runtime: Runtime, records: Records) -> None:
        self.kept = 0
        """How many stored scores stayed because their metric failed this time."""
        self._runtime, self._records, self._experiment = runtime, records, records.experiment
        self._stored_runs = {(run.item_id, run.repeat): run for run in records.runs}
        self._old_specs = {spec.name: spec for spec in self._experiment.metrics}
        self._begun: set[str] = set()
        self._revision = self._experiment.revision
        """What the stored revision is if nobody else has written."""

    def mark_old_scores(self, specs: Iterable[MetricSpec]) -> None:
        """Mark the stored scores of these metrics as ones that this re-scoring will replace."""
        names, updates = self._stored_names(specs), []
        marked: dict[int, Score] = {}  # by the old score's id, since runs share most
        for run in self._records.runs if names else ():
            scores = {name: run.scores[name] for name in names if name in run.scores}
            for name, old in scores.items():
                if id(old) not in marked:
                    marked[id(old)] = _with_mark(old, is_marked=True)
                scores[name] = marked[id(old)]
            updates.append(
                RunScores(run.item_id, run.repeat, scores, run.diagnosis, run.dropped_by)
            )
        if updates:
            self._write(updates)

    def reached_scores(self, specs: Iterable[MetricSpec]) -> dict[tuple[str, int], Scores]:
        """For each run, the stored scores that the last re-scoring with these metrics made."""
        names = self._stored_names(specs)
        return {
            key: {
                name: score
                for name, score in run.scores.items()
                if name in names and _TO_BE_REPLACED not in score.metadata
            }
            for key, run in self._stored_runs.items()
        }

    def _stored_names(self, specs: Iterable[MetricSpec]) -> set[str]:
        """The names under which these metrics, with these settings, have stored scores."""
        return {
            old.name
            for spec in specs
            for old in self._old_specs.values()
            if (old.result_of or old.name) == spec.name and spec.same_settings(old)
        }

    def has_begun(self, specs: Iterable[MetricSpec]) -> bool:
        """Whether `write_part` has already been given each of these specs."""
        return all(spec.name in self._begun for spec in specs)

    def redefined(self, specs: Iterable[MetricSpec]) -> list[str]:
        """Return the names whose earlier scores were made with other settings or other code."""
        return [s.name for s in specs if s.name in self._old_specs and not self._is_unchanged(s)]

    def write_part(self, new: NewScores, specs: Sequence[MetricSpec]) -> None:
        """Store the scores of `specs` so far. Unless they have all begun, pass every run."""
        if notes := {_topic(s): _unfinished(s) for s in specs if s.name not in self._begun}:
            with suppress(OpengradeConnectionError):  # the scores must still reach the outbox
                self.update_experiment({"notes": notes})
        filled = (
            (subject, {spec.name: scores.get(spec.name, _NOT_REACHED) for spec in specs})
            for subject, scores in new
        )
        self._write(self._merge(filled, specs), specs)
        self._begun.update(spec.name for spec in specs)

    def write_all(
        self, new: NewScores, specs: Sequence[MetricSpec], unused_names: Collection[str]
    ) -> ScoreSheet:
        """Store every run's final scores, and return the experiment's sheet as it now is.

        `unused_names` are those of scorers that gave all their results other names.
        """
        store, before = self._runtime.store, self._experiment
        dropped = self._without_values(unused_names)
        updates = self._merge(new, specs, dropped)
        is_current = store.get_experiment(before.id).revision == self._revision
        self._write(updates, specs)
        after = store.get_experiment(before.id)
        finished = {_topic(spec) for spec in specs} & after.notes.keys()
        if dropped or finished:
            metrics = [spec for spec in after.metrics if spec.name not in dropped]
            changes = {"metrics": metrics, "notes": dict.fromkeys(finished)}
            after = self.update_experiment(changes)
        records = self._records if is_current else load_records(store, after)
        return build_sheet(after, records.items, records.runs)

    def update_experiment(self, changes: dict[str, Any]) -> ExperimentResponse:
        """Change the experiment, in a way that is not taken for another writer's work."""
        changed = self._runtime.store.update_experiment(self._experiment.id, changes)
        self._revision += 1
        return changed

    def _write(self, updates: Sequence[RunScores], specs: Sequence[MetricSpec] = ()) -> None:
        self._runtime.store.write_scores(self._experiment.id, updates, specs)
        self._revision += 2 if specs else 1  # the specs are a change of their own

    def _is_unchanged(self, spec: MetricSpec) -> bool:
        return spec.name in self._old_specs and spec.same_settings(self._old_specs[spec.name])

    def _without_values(self, names: Collection[str]) -> set[str]:
        """Find the stored metrics, among `names`, that scored no run that succeeded.

        A scorer that failed on every run was stored under its own name. Once it has named its
        results, those errors go.
        """
        successes = [run.scores for run in self._records.runs if run.error is None]
        return {
            name
            for name in self._old_specs.keys() & names
            if all(name not in scores or scores[name].value is None for scores in successes)
        }

    def _merge(
        self, new: NewScores, specs: Sequence[MetricSpec], dropped: Collection[str] = ()
    ) -> list[RunScores]:
        """Apply new scores to the runs in `records`, and return the changes to store."""
        unchanged = [spec.name for spec in specs if self._is_unchanged(spec)]
        all_specs = self._old_specs | {spec.name: spec for spec in specs}
        all_specs = {name: spec for name, spec in all_specs.items() if name not in dropped}
        self.kept = 0
        return [self._merge_one(subject, scores, unchanged, all_specs) for subject, scores in new]

    def _merge_one(
        self,
        subject: RunToScore,
        scores: Scores,
        unchanged: Sequence[str],
        specs: Mapping[str, MetricSpec],
    ) -> RunScores:
        run = self._stored_runs[subject.run.item_id, subject.run.repeat]
        for name in unchanged:
            old = run.scores.get(name)
            if scores[name].label == ERROR and old is not None and old.value is not None:
                if scores[name] is _NOT_REACHED:
                    scores = {other: score for other, score in scores.items() if other != name}
                else:
                    scores = scores | {name: _with_mark(old, is_marked=False)}
                self.kept += 1
        run.scores |= scores
        has_content = CONTENT_NOTE not in self._experiment.notes
        stored = RunToScore(subject.item, run, has_content=has_content)
        update_diagnosis(stored, specs, self._experiment)
        if not (has_content and self._runtime.settings.capture_content):
            scores = hide_scores(scores)
        return RunScores(run.item_id, run.repeat, scores, run.diagnosis, run.dropped_by)


def _with_mark(score: Score, *, is_marked: bool) -> Score:
    metadata = {key: value for key, value in score.metadata.items() if key != _TO_BE_REPLACED}
    return replace(score, metadata=metadata | {_TO_BE_REPLACED: True} if is_marked else metadata)


def _topic(spec: MetricSpec) -> str:
    return f"re-scoring {spec.name}"


def _unfinished(spec: MetricSpec) -> str:
    return f"Re-scoring with {spec.name} has not finished. If it stopped, use resume=True."
