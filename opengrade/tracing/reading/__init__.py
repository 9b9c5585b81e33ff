"""Reading spans back into steps: Opengrade's own, OpenInference's and OpenTelemetry's `gen_ai.*`.

Another program may have written a span, so no attribute is trusted to have its usual type. One
that can't be read counts as absent, and nothing here raises.
"""

from opengrade.tracing.reading.steps import parents_first, record_of, step_of, unread_attributes

__all__ = ["parents_first", "record_of", "step_of", "unread_attributes"]
