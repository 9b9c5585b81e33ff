"""What a monitor keeps in the store between its checks. It holds ids and numbers alone."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field

from opengrade.runtime.instance import Runtime

_NAME = "monitor"


class Cursor(BaseModel):
    """How far one group of metrics has come through the traces, in their order of arrival."""

    after: int = 0
    waiting: list[str] = Field(default_factory=list)
    """Traces that were passed over while spans of theirs were missing."""
    metrics: list[str] = Field(default_factory=list)
    """The identities of the group's metrics."""


class State(BaseModel):
    """One project's monitor. With no `judged` cursor, it has never had a judged metric."""

    free: Cursor = Field(default_factory=Cursor)
    foreign: Cursor | None = None
    """For other libraries' metrics, which may call models of their own."""
    judged: Cursor | None = None
    day: str = ""
    """The day in UTC on which the judge made `calls`, for `usd`."""
    calls: int = 0
    usd: float = 0.0
    checked_ns: int | None = None
    undelivered: list[str] = Field(default_factory=list)
    """The alerts that the webhook has not taken yet."""

    @classmethod
    def load(cls, runtime: Runtime) -> "State":
        """The project's state, with the judge's bill set back if a new day has begun."""
        state = cls.model_validate(runtime.store.get_state(runtime.project.id, _NAME) or {})
        if state.day != (today := datetime.now(UTC).date().isoformat()):
            state.day, state.calls, state.usd = today, 0, 0.0
        return state

    def save(self, runtime: Runtime) -> None:
        """Keep it for the next check."""
        runtime.store.put_state(runtime.project.id, _NAME, self.model_dump())
