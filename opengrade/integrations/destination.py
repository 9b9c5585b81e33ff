"""Where a drop-in handler or an instrumentor sends its traces."""

from typing import Any

from opengrade.runtime.active import current_runtime
from opengrade.runtime.instance import Runtime
from opengrade.tracing.call_ids import LastCall
from opengrade.tracing.provider import on_provider
from opengrade.tracing.record import Step, current_step


class Destination:
    """An Opengrade instance, by default the active one, or the user's own tracer provider."""

    def __init__(self, og: Any = None, tracer_provider: Any = None) -> None:
        self.runtime: Runtime | None = getattr(og, "runtime", og)
        self.provider = tracer_provider
        self.last_call = LastCall()
        if not isinstance(self.runtime, Runtime | None):
            raise TypeError(f"og= takes an Opengrade instance, not a {type(og).__name__}.")

    def start(self, kind: str, name: str) -> Step:
        """Start a step under the current one, or else as the root of a new trace."""
        tracer = (self.runtime or current_runtime()).tracer
        return on_provider(tracer, self.provider).start(kind, name)


def in_experiment() -> bool:
    """Whether the running code belongs to an item, whose steps are all kept for scoring."""
    step = current_step.get()
    return step is not None and step.record.steps is not None
