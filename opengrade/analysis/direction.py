"""Noticing a metric whose name and results disagree on which way is better."""

from opengrade.analysis.sheet import ScoreSheet


def is_direction_unclear(sheet: ScoreSheet, name: str) -> bool:
    """Whether the name alone says that lower is better, while 1 passes and 0 fails.

    `no_errors` and `has_error` both look so when they return booleans. Only their author knows.
    """
    spec = sheet.spec(name)
    is_guessed = spec.lower_is_better is None and spec.prefers_lower
    return is_guessed and name in sheet.pass_or_fail and sheet.columns[name].mean is not None


def how_to_declare(name: str) -> str:
    """The sentence that tells the user how to settle an unclear direction."""
    return (
        f"The name {name!r} says that lower is better, but True passes. Declare which holds: "
        "metric(fn, lower_is_better=False), or True."
    )
