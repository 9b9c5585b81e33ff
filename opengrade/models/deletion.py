"""What to delete, and what a deletion did."""

from dataclasses import dataclass, field, fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """What to delete from a project. Exactly one field but `experiments` is set."""

    user_id: str | None = None
    session_id: str | None = None
    trace_id: str | None = None
    experiment_id: str | None = None
    dataset: str | None = None
    """A version's id, or the name of all its versions."""
    before_ns: int | None = None
    """The app's own traces that began before this time."""
    experiments: bool = False
    """With `before_ns`: also the experiments that ended before it."""

    def __post_init__(self) -> None:
        values = [getattr(self, each.name) for each in fields(self) if each.name != "experiments"]
        given = [value for value in values if value is not None]
        if len(given) != 1 or not str(given[0]).strip():
            raise ValueError(
                "Say what to delete with exactly one of a user, a session, a trace, an experiment "
                "and a dataset. It can't be empty."
            )


@dataclass(frozen=True, slots=True)
class Remainder:
    """Something that holds, or may hold, what was to be deleted."""

    what: str
    reason: str
    """Why it was kept, and how to be rid of it."""


@dataclass(slots=True)
class Deletion:
    """What went and what remains or, after a dry run, what would."""

    dry_run: bool = False
    deleted: dict[str, int] = field(default_factory=dict)
    """How many of each kind went: `traces`, `scores`, `runs`, `experiments` and so on."""
    remaining: list[Remainder] = field(default_factory=list)
    trace_ids: list[str] = field(default_factory=list, repr=False)
    """Those that a user, a session or an id selected."""
    cache_periods: list[tuple[int, int]] = field(default_factory=list, repr=False)
    """When caches may have taken in the deleted text, as pairs of nanoseconds since 1970."""
    was_judged: bool = field(default=False, repr=False)
    """Whether a judge may have read the deleted text."""

    def count(self, kind: str, number: int) -> None:
        """Add to the number of things of that kind that went."""
        if number:
            self.deleted[kind] = self.deleted.get(kind, 0) + number

    def keep(self, what: str, reason: str) -> None:
        """List something that remains, once."""
        if (remainder := Remainder(what, reason)) not in self.remaining:
            self.remaining.append(remainder)

    @property
    def amounts(self) -> list[str]:
        """What went, in phrases such as `3 traces`."""
        return [
            f"{number:,} {kind.removesuffix('s') if number == 1 else kind}"
            for kind, number in self.deleted.items()
        ]

    def __str__(self) -> str:
        went = ", ".join(self.amounts)
        verb, stays = ("Would delete", "Would remain") if self.dry_run else ("Deleted", "Remains")
        kept = [f"{stays}: {each.what}. {each.reason}" for each in self.remaining]
        return "\n".join([f"{verb} {went or 'nothing'}.", *kept])
