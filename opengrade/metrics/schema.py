"""The `json_schema` metric. A schema's references are never fetched."""

from collections.abc import Callable
from typing import Any

import orjson
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from opengrade.metrics.scorer import Case
from opengrade.metrics.texts import text_to_grade
from opengrade.models.answers import answer_text
from opengrade.models.plain import plain
from opengrade.models.scores import Score

# Keys that mark a framework's message or response, whose text is the output, in its stored form.
_WRAPPERS = (
    {"content", "additional_kwargs"},
    {"content", "role"},
    {"blocks", "role"},
    {"response", "source_nodes"},
    {"raw", "additional_kwargs"},
)


def json_schema(schema: dict[str, Any]) -> Callable[[Case], bool | Score]:
    """The output is valid. Text is parsed first, and text that is not JSON scores 0."""
    validator = _validator(schema)

    def score(case: Case) -> bool | Score:
        try:
            data = _data(case.output)
        except orjson.JSONDecodeError as error:
            return Score(0.0, explanation=f"The answer is not JSON: {error}")
        fault = best_match(validator.iter_errors(data))
        return fault is None or Score(0.0, explanation=f"{fault.json_path}: {fault.message[:300]}")

    return score


def _data(output: Any) -> Any:
    data = plain(output)
    if isinstance(data, str):
        return orjson.loads(text_to_grade(data))
    if not isinstance(data, dict) or (text := answer_text(data)) is None:
        return data
    if any(keys <= data.keys() for keys in _WRAPPERS):
        return orjson.loads(text)
    # A dict with an `answer` is the data itself, unless that answer is JSON in turn.
    try:
        inner = orjson.loads(text)
    except orjson.JSONDecodeError:
        return data
    return inner if isinstance(inner, dict | list) else data


def _validator(schema: dict[str, Any]) -> Any:
    dialect = validator_for(schema, default=Draft202012Validator)
    registry: Registry[Any] = Registry()
    try:
        dialect.check_schema(schema)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _follow_references(root, registry.resolver_with_root(root))
    except SchemaError as error:
        raise ValueError(
            f"The schema of the metric 'json_schema' is wrong at {error.json_path}: {error.message}"
        ) from None
    return dialect(schema, registry=registry)


def _follow_references(resource: Resource[Any], resolver: Any) -> None:
    reference = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
    try:
        if reference is not None:
            resolver.lookup(reference)
    except Unresolvable:
        raise ValueError(
            f"The schema of the metric 'json_schema' refers to {reference!r}, which is not in it. "
            "Nothing is fetched: put that part under '$defs'."
        ) from None
    for part in resource.subresources():
        _follow_references(part, resolver.in_subresource(part))
