"""Who a framework's model is: its endpoint, its name and the sampling settings that are set.

A timeout, a retry count or a field that a new version of a library adds makes no other judge.
"""

import re
import uuid
import weakref
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any
from urllib.parse import urlsplit

from opengrade.judge.backend import Identity
from opengrade.models.plain import digest, plain
from opengrade.models.secrets import is_secret_name, scrub

_NAMES = ("model_name", "model", "model_id", "deployment_name", "engine", "model_path")
_URLS = (
    # A client's own comes first, since it has the default and the environment's applied.
    *("root_client.base_url", "client.meta.endpoint_url", "azure_endpoint"),
    *("base_url", "api_base", "openai_api_base", "anthropic_api_url", "endpoint_url"),
    *("_client.base_url", "client._client.base_url"),
    *("client._api_client._http_options.base_url", "_client._api_client._http_options.base_url"),
)
_SAMPLING = (
    *("temperature", "top_p", "top_k", "seed", "logit_bias", "system_prompt"),
    *("frequency_penalty", "presence_penalty", "repeat_penalty"),
    *("reasoning", "reasoning_effort", "effort", "thinking", "thinking_budget", "thinking_level"),
    *("thinking_dict", "generation_config", "_generation_config", "generate_kwargs"),
    *("model_kwargs", "additional_kwargs", "extra_body"),
)
_OF_TRANSPORT = re.compile(r"timeout|retry|retries", re.IGNORECASE)
_OF_CLIENT = re.compile(r"(?:^|_)(?:stream|headers|proxy|verbose|api_version|http_options)|^_type$")
_LIMIT = re.compile(r"max_\w*tokens|num_predict")
"""A reply that is cut off gives no verdict. Within `reasoning`, such a limit is a budget."""
_instances: dict[int, str] = {}


def identity_of(
    model: Any, name: str | None, described: Mapping[str, Any], wrappers: Any
) -> Identity:
    """Identify a model by its own fields, what it says of itself, and what is bound around it."""
    own = {key: getattr(model, key, None) for key in (*_NAMES, *_SAMPLING)}
    name = next((own[key] for key in _NAMES if own[key] and isinstance(own[key], str)), name)
    defaults = {key: f.default for key, f in getattr(type(model), "model_fields", {}).items()}
    more = {key: one for key, one in described.items() if plain(one) != plain(defaults.get(key))}
    settings = {key: one for key, one in more.items() if key not in _URLS}
    settings |= {key: one for key, one in own.items() if one is not None}
    settings = {key: one for key, one in settings.items() if plain(one) != name}
    kind = type(model).__name__
    traits = [_without_credentials(endpoint_of(model) or kind), settings, wrappers]
    # With no name, nothing says that two objects of a class are the same model.
    instance = "" if name else _instance_token(model)
    return Identity(name or kind, digest(scrub(_those_set(plain(traits)))), instance)


def is_of_transport(name: str) -> bool:
    """Whether a setting or a header only says how long to wait, or how often to try."""
    return bool(_OF_TRANSPORT.search(name))


def endpoint_of(model: Any) -> str | None:
    """The URL that a model's calls go to, if it shows one."""
    return next(iter(urls_of(model)), None)


def urls_of(model: Any) -> list[str]:
    """Every URL that a model or its client holds, the surest first."""
    urls = []
    for path in _URLS:
        with suppress(Exception):  # A property may do anything.
            url = attrgetter(path)(model)
            if url and urlsplit(str(url)).hostname:
                urls.append(str(url))
    return urls


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")


def _those_set(value: Any, within: str = "") -> Any:
    """A value without its empty parts, and those that can't change a verdict."""
    if isinstance(value, list):
        return [kept for kept in map(_those_set, value) if _is_set(kept)]
    if not isinstance(value, dict):
        return float(value) if type(value) is int and abs(value) < 2**53 else value
    keys = sorted(key for key in value if _has_effect(key, within))
    return {key: kept for key in keys if _is_set(kept := _those_set(value[key], key))}


def _has_effect(key: str, within: str) -> bool:
    is_limit = _LIMIT.fullmatch(key) and within != "reasoning"
    return not (is_limit or is_of_transport(key) or _OF_CLIENT.search(key) or is_secret_name(key))


def _is_set(value: Any) -> bool:
    return value not in (None, "", [], {})


def _instance_token(model: Any) -> str:
    if id(model) not in _instances:
        _instances[id(model)] = uuid.uuid4().hex
        weakref.finalize(model, _instances.pop, id(model), None)
    return _instances[id(model)]
