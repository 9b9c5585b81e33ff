"""The names that scores are stored under.

Most scorers give one result, under their own name. One in Opik's style names its results itself,
so those names are learned only as results come in.
"""

from collections.abc import Iterable, Sequence

from opengrade.metrics.grading import carry_over, stands_in
from opengrade.metrics.scorer import Scorer
from opengrade.models.scores import ERROR, MetricSpec, Score

Scores = dict[str, Score]


class ScoreNames:
    """One thread at a time may `claim`. Any may read meanwhile."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.specs = {scorer.spec.name: scorer.spec for scorer in scorers}
        """By score name. It grows when a scorer names its own results."""
        self._results: dict[str, dict[str, str]] = {name: {} for name in self.specs}
        """For each scorer, the names that it gave its results, to those they are stored under."""

    @property
    def has_grown(self) -> bool:
        """Whether some scorer has given a result under a name other than its own."""
        return len(self.specs) > len(self._results)

    def add(self, spec: MetricSpec) -> None:
        """Make room for the results of one more scorer."""
        self.specs[spec.name] = spec
        self._results[spec.name] = {}

    def claim(self, spec: MetricSpec, name: str, score: Score) -> str:
        """Return the name to store a result under: its own, unless another metric has that."""
        known = self._results[spec.name]
        if name in known:
            return known[name]
        if name == spec.name and stands_in(score):
            return name  # a failure or a skip, which doesn't show what the results are called
        is_taken = name != spec.name and name in self.specs
        stored = f"{spec.name}.{name}" if is_taken else name
        self.specs[stored] = spec if name == spec.name else spec.under(stored)
        self._results[spec.name] = known | {name: stored}  # a new dict, for readers' sake
        return stored

    def recall(self, stored: Iterable[MetricSpec]) -> None:
        """Take up the names that these same scorers gave their results before an interruption."""
        for spec in stored:
            own = spec.result_of
            if own in self._results and spec.same_settings(self.specs[own]):
                self.specs.setdefault(spec.name, spec)
                if self.specs[spec.name].result_of == own:
                    self._results[own][spec.name.removeprefix(f"{own}.")] = spec.name

    def recall_scores(self, spec: MetricSpec, stored: Scores) -> Scores:
        """Pick a scorer's results out of a run's stored scores. Empty if it must be run again."""
        own = stored.get(spec.name)
        if own is not None and not stands_in(own):
            self.claim(spec, spec.name, own)
        names = [name for name in self._results[spec.name].values() if name in stored]
        found = {name: stored[name] for name in names or [spec.name] if name in stored}
        return {} if any(score.label == ERROR for score in found.values()) else found

    def claimed_specs(self) -> list[MetricSpec]:
        """Return a spec for each name that has been claimed."""
        return [self.specs[name] for known in self._results.values() for name in known.values()]

    def final_specs(self) -> list[MetricSpec]:
        """Return a spec for each name, in the order of the metrics: at least one a scorer."""
        return [
            self.specs[name]
            for own, known in self._results.items()
            for name in known.values() or [own]
        ]

    def spread(self, scores: Scores) -> Scores:
        """Move each failure or skip from its scorer's own name to the names of its results."""
        moved = scores
        for own, known in self._results.items():
            if own in scores and known.keys() - {own}:
                carried = {n: carry_over(scores[own], self.specs[n]) for n in known.values()}
                moved = {name: score for name, score in carried.items() if score} | moved
                if own not in known:
                    del moved[own]
        return moved
