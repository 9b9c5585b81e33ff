"""From a dict or a YAML file to a policy, or to an error that says what to change."""

import difflib
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias, get_args

import yaml
from pydantic import BaseModel, ValidationError

from opengrade.analysis.gate.policy import Bounds, Part, Policy, PolicyError

PolicyLike: TypeAlias = Policy | Mapping[str, Any] | str | os.PathLike[str]
_MAX_BYTES = 256 * 1024
_MAX_VALUES = 100_000
_ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
_QUOTED_OR_ODD_SPACE = re.compile(
    rf"""(?P<quoted>"[^"\n]*"|'[^'\n]*')|(?<!\w){_ODD_SPACE}|{_ODD_SPACE}(?!\w)"""
)


def read_policy(source: PolicyLike) -> Policy:
    """Read a policy for the gate, which needs a rule."""
    if isinstance(source, Policy):
        return source
    if not (policy := read_any_policy(source)).has_rules:
        where = source if isinstance(source, str | os.PathLike) else "The policy"
        raise PolicyError(f"{where} has no rule. Add one, such as `hit@3: {{min: 0.8}}`.")
    return policy


def read_any_policy(source: Mapping[str, Any] | str | os.PathLike[str]) -> Policy:
    """Read a policy, with or without rules."""
    is_file = isinstance(source, str | os.PathLike)
    where = str(source) if is_file else "The policy"
    given = _read_yaml(Path(where)) if is_file else source
    if not isinstance(given, Mapping | None):
        raise PolicyError(f"{where} must map names to rules, as in `hit@3: {{min: 0.8}}`.")
    try:
        # A heading with nothing under it asks for that rule's defaults.
        policy = Policy.model_validate({k: _or_empty(k, v) for k, v in (given or {}).items()})
    except ValidationError as error:
        raise PolicyError(f"{where}: {_explain(error)}") from None
    return policy


def suggestion(word: str, choices: Collection[str], others: Collection[str] = ()) -> str:
    """The nearest of `choices` and `others`, or else all of `choices`."""
    by_folded = {choice.casefold(): choice for choice in (*others, *choices)}
    if close := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(choices) or '(there are none)'}."


def _or_empty(key: Any, value: Any) -> Any:
    return {} if value is None and _part_at([key]) else value


def _read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise PolicyError(f"{path} is over {_MAX_BYTES // 1024} KB, so it is no policy.")
        text = _with_plain_spaces(data.decode(json.detect_encoding(data)))
        _check_nodes(yaml.compose(text, yaml.SafeLoader), path)
        return yaml.safe_load(text)
    except OSError as error:
        raise PolicyError(f"Can't read the policy {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise PolicyError(f"{path} is not plain text in UTF-8. Save it as that.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PolicyError(f"{path}, line {line}, is not valid YAML: {error.problem}.") from None
    except RecursionError:
        raise PolicyError(f"{path} is nested too deeply to be a policy.") from None


def _with_plain_spaces(text: str) -> str:
    """Replace the odd spaces that pasted text holds, but not in quotes or between two words."""
    return _QUOTED_OR_ODD_SPACE.sub(lambda match: match["quoted"] or " ", text)


def _check_nodes(root: yaml.Node | None, path: Path) -> None:
    """YAML keeps only the last of two equal keys, which would drop a rule without a word."""
    pending = [root]
    for _ in range(_MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in node.value], path)
            pending += [value for _, value in node.value]
    raise PolicyError(f"{path} expands to over {_MAX_VALUES:,} values. Use fewer aliases.")


def _check_keys(keys: list[yaml.Node], path: Path) -> None:
    first: dict[str, yaml.Node] = {}
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and first.setdefault(key.value, key) is not key:
            lines = f"{first[key.value].start_mark.line + 1} and {key.start_mark.line + 1}"
            raise PolicyError(f"{path} has {key.value!r} twice, on lines {lines}. Merge the two.")


def _explain(error: ValidationError) -> str:
    errors = error.errors()
    first = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
    # Pydantic adds the member of a union that it tried to the location.
    path = [str(key) for key in first["loc"] if not str(key).startswith(("function-", "dict["))]
    at, part = ".".join(path), _part_at(path)
    headings = list(Policy.model_fields)
    if path[0] not in headings and difflib.get_close_matches(path[0], headings, cutoff=0.75):
        return f"{path[0]!r} is not a key of a policy. {suggestion(path[0], headings)}"
    if first["type"] == "extra_forbidden":
        keys = (_part_at(path[:-1]) or Part).model_fields
        return f"{'.'.join(path[:-1])} has no key {path[-1]!r}. {suggestion(path[-1], keys)}"
    if first["type"] == "missing":
        return f"{'.'.join(path[:-1])} needs the key {path[-1]!r}."
    if first["type"] == "model_type" and part:
        return f"{at} takes keys, not a bare value. Give it any of: {', '.join(part.model_fields)}."
    if first["type"] == "value_error":
        return f"{at}: {first['ctx']['error']}."
    return f"{at} is {first['input']!r:.60}. {first['msg']}."


def _part_at(path: list[str]) -> type[BaseModel] | None:
    """The model that reads the value at `path`, if one does."""
    kind: Any = Policy
    for key in path:
        if kind is Policy and key not in Policy.model_fields:
            kind = Bounds
        elif _is_part(kind) and key in kind.model_fields:
            kind = kind.model_fields[key].annotation
            if type(None) in get_args(kind):
                kind = get_args(kind)[0]
        else:
            kind = next(iter(get_args(kind)[1:]), None)  # a dict's values
    return kind if _is_part(kind) else None


def _is_part(kind: Any) -> bool:
    return isinstance(kind, type) and not get_args(kind) and issubclass(kind, Part)
