"""Metrics that an LLM scores, with at most one call for each metric and item."""

from opengrade.metrics.judged.criterion import LlmJudge
from opengrade.metrics.judged.kinds import JUDGED_KINDS, judged_scorer, needs_judge
from opengrade.metrics.judged.panel import Panel

__all__ = ["JUDGED_KINDS", "LlmJudge", "Panel", "judged_scorer", "needs_judge"]
