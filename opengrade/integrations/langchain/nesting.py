"""Where a step sits among the others of its run."""

from collections.abc import Iterator

from opengrade.tracing.record import Step


def steps_around(step: Step) -> Iterator[Step]:
    """The step, then each step that it ran inside, innermost first."""
    current: Step | None = step
    while current is not None:
        yield current
        current = current.parent


def is_part_of_search(step: Step) -> bool:
    """Whether a step ran inside a retriever, as a model that rewrites or reranks does."""
    return any(outer.kind in ("RETRIEVER", "RERANKER") for outer in steps_around(step))
