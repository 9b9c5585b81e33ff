"""The stored description of another library's metric object."""

import re
from collections.abc import Mapping
from enum import Enum
from re import Pattern
from typing import Any

from opengrade.metrics.source import fingerprint
from opengrade.models.plain import plain
from opengrade.models.scores import MetricSpec
from opengrade.models.secrets import scrub
from opengrade.models.signatures import read_signature

_LIBRARIES = frozenset({"autoevals", "deepeval", "llama_index", "opik", "ragas"})
_NOT_SETTINGS = frozenset(
    {"self", "name", "track", "project_name", "verbose_mode", "async_mode", "max_retries"}
)
_MODEL_NAMES = ("model_name", "model", "name")
_HIGH_IS_BAD = frozenset(
    {
        *("Hallucination", "Toxicity", "Bias", "Moderation", "PromptInjection", "SycEval"),
        *("DemographicBiasJudge", "GenderBiasJudge", "PoliticalBiasJudge", "RegionalBiasJudge"),
        *("ReligiousBiasJudge", "ComplianceRiskJudge", "PromptUncertaintyJudge"),
        *("JSDistance", "KLDivergence", "NoiseSensitivity", "UserFrustration"),
        *("ConversationDegeneration", "ConversationComplianceRisk"),
        "ConversationPromptUncertainty",
    }
)
HARMS = ("harmfulness", "maliciousness", "toxicity", "bias", "hallucination")
"""Names of Ragas's critics that answer yes to a harm."""
_RISK_SCALE = re.compile(r"to 10 \([\w ]*(?:bias|uncertainty|risk)")
"""How the criteria of Opik's presets describe a scale whose top is a fault."""
_WRAPPED = ("_judge", "_judges", "ragas_metric")


def class_names(metric: object) -> set[str]:
    return {cls.__name__ for cls in type(metric).__mro__}


def high_is_bad(metric: object) -> bool:
    """Whether a library's metric, or all that it wraps, scores a fault."""
    if any(name.removesuffix("Metric") in _HIGH_IS_BAD for name in class_names(metric)):
        return True
    if not from_a_library(type(metric)):
        return False
    attributes = getattr(metric, "__dict__", {})
    if "GEvalPreset" in class_names(metric):
        return bool(_RISK_SCALE.search(attributes.get("evaluation_criteria", "")))
    if attributes.get("name") in HARMS and type(metric).__module__.startswith("ragas"):
        return True
    inner: Any = next((attributes[key] for key in _WRAPPED if attributes.get(key)), [])
    inner = inner if isinstance(inner, list) else [inner]
    return bool(inner) and all(map(high_is_bad, inner))


def from_a_library(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in _LIBRARIES


def describe(metric: Any, name: str, method: Any, lower_is_better: bool | None) -> MetricSpec:
    """A library's class is known by name and settings; a user's also by `method`'s code."""
    own_code = not from_a_library(method)
    if lower_is_better is None and not own_code:
        lower_is_better = False
    return MetricSpec(
        name=name,
        kind="custom",
        config={"class": type(metric).__name__} | scrub(plain(_settings(metric))),
        lower_is_better=lower_is_better,
        code=fingerprint(method) if own_code else None,
    )


def _settings(metric: Any) -> dict[str, Any]:
    """What its constructors take and it keeps. Its other attributes may be state."""
    attributes = getattr(metric, "__dict__", {})
    constructors = (vars(cls).get("__init__") for cls in type(metric).__mro__[:-1])
    names = {name for init in constructors if init for name in read_signature(init).parameters}
    own_class = not from_a_library(type(metric))
    settings = {}
    for name in sorted(names - _NOT_SETTINGS):
        value = attributes.get(name, attributes.get(f"_{name}"))
        # A list that a user's class was handed is as likely a log of its calls as a setting.
        if own_class and isinstance(value, list | dict):
            continue
        if (setting := _setting(value)) is not None:
            settings[name] = setting
    return settings


def _setting(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | Enum):
        return value
    if isinstance(value, Pattern):
        return value.pattern
    if isinstance(value, list | tuple):
        return [_setting(member) for member in value]
    if isinstance(value, Mapping):
        return {key: _setting(member) for key, member in value.items()}
    names = (getattr(value, name, None) for name in (*_MODEL_NAMES, "instruction", "template"))
    return next((name for name in names if isinstance(name, str)), None)
