"""Reading spans back into steps: Opengrade's own, OpenInference's and OpenTelemetry's `gen_ai.*`.

Another program may have written a span, so no attribute is trusted to have its usual type. One
that can't be read counts as absent, and nothing here raises.
"""

from opengrade.tracing.reading.outline import input_of, kind_of, output_of, usage_outline
from opengrade.tracing.reading.steps import parents_first, record_of, step_of, unread_attributes

__all__ = [
    "input_of",
    "kind_of",
    "output_of",
    "parents_first",
    "record_of",
    "step_of",
    "unread_attributes",
    "usage_outline",
]
