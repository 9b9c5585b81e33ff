"""Which stored experiments make up a sweep, whose name may have been used more than once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opengrade.models.experiments import ExperimentResponse

_KEY = "sweep"


class Place(NamedTuple):
    """An experiment's place in the call of `sweep` that last ran or resumed it."""

    began: float
    """When that call began, which tells it from others of the same name."""
    position: int
    params: list[str]
    """The names of the configuration's own params, without those that all share."""

    def noted_on(self, experiment: ExperimentResponse) -> dict[str, Any]:
        """The change to an experiment that records this."""
        return {"started_with": experiment.started_with | {_KEY: self._asdict()}}


def place_of(experiment: ExperimentResponse) -> Place | None:
    """None for an experiment that was stored without one."""
    noted = experiment.started_with.get(_KEY)
    return Place(**noted) if noted else None


def members(
    newest_first: Sequence[ExperimentResponse], including: ExperimentResponse | None = None
) -> list[ExperimentResponse]:
    """Of the experiments under a sweep's name, those of its latest call, in that call's order.

    With `including`, those of the call that it belongs to. Experiments with no recorded place
    make up one call, in which each name counts once, by its latest.
    """
    placed = [(place, row) for row in newest_first if (place := place_of(row))]
    if including is None:
        wanted = max((place for place, _ in placed), default=None)
    else:
        wanted = place_of(including)
    if wanted is None:
        return list({row.name: row for row in reversed(newest_first) if not place_of(row)}.values())
    by_position = {place.position: row for place, row in placed if place.began == wanted.began}
    return [by_position[position] for position in sorted(by_position)]
