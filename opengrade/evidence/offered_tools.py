"""The tools that a model call was offered, as any provider's request declares them."""

from collections.abc import Iterator
from typing import Any

from opengrade.tracing.record import ModelCall

_DECLARING_KEYS = ("tools", "functions", "toolConfig")
_CHOICE_KEYS = ("tool_choice", "function_call", "toolConfig", "tool_config")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_MUST_CALL = ("required", "any", "ANY")


def offered_tools(call: ModelCall) -> dict[str, Any]:
    """Each tool's name and the schema of its arguments. Empty if the request's are not known."""
    declared = [(call.parameters or {}).get(key) for key in _DECLARING_KEYS]
    return {tool["name"]: _schema(tool) for tool in _named(declared, skip="toolChoice")}


def had_no_choice(call: ModelCall) -> bool:
    """Whether the model had to call one given tool, which is how structured output is asked for."""
    offered = offered_tools(call)
    words = set(_words([(call.parameters or {}).get(key) for key in _CHOICE_KEYS]))
    n_named = len(words & offered.keys())
    return n_named == 1 or (len(offered) == 1 and not words.isdisjoint(_MUST_CALL))


def why_invalid(name: str, arguments: Any, offered: dict[str, Any]) -> str | None:
    """Say why a call can't have worked, by what the model was told of its tools."""
    if offered and name not in offered:
        return f"There is no tool named {name!r}."
    if not (schema := offered.get(name)):
        return None
    if not isinstance(arguments, dict):
        return "The arguments are not a JSON object."
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:
        # With an empty registry, no reference is fetched.
        errors = Draft202012Validator(schema, registry=Registry()).iter_errors(arguments)
        error = next(errors, None)
    except Exception:  # The schema is in a provider's own dialect, and shows nothing.
        return None
    return None if error is None else f"Bad arguments: {error.message}."


def _named(value: Any, skip: str, depth: int = 5) -> Iterator[dict[str, Any]]:
    """The outermost objects that have a name."""
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value
    elif depth and isinstance(value, dict | list):
        inner = [v for key, v in value.items() if key != skip] if isinstance(value, dict) else value
        for member in inner:
            yield from _named(member, skip, depth - 1)


def _words(value: Any, depth: int = 5) -> Iterator[str]:
    """The texts in a choice of tool, and the key by which Bedrock says that any must be called."""
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict):
        yield from value.keys() & {"any"}
        yield from _words([v for key, v in value.items() if key != "tools"], depth)
    elif depth and isinstance(value, list):
        for member in value:
            yield from _words(member, depth - 1)


def _schema(tool: dict[str, Any]) -> Any:
    schema: Any = next((tool[key] for key in _SCHEMA_KEYS if isinstance(tool.get(key), dict)), {})
    return schema.get("json", schema)
