"""What is the same for every framework's model that serves as a judge."""

import uuid
import weakref
from collections.abc import Collection, Mapping
from typing import Any

from opengrade.judge.address import scrub_known, secrets_in
from opengrade.judge.backend import Identity, Reply, Request
from opengrade.judge.dialect import Dialect
from opengrade.judge.failures import Failure, Unavailable, complaint_in, too_long
from opengrade.models.plain import digest, dumps, plain
from opengrade.models.secrets import error_message, is_secret_name, scrub

_NAMES = ("model_name", "model", "model_id", "deployment_name", "engine", "model_path")
_URLS = ("base_url", "api_base", "openai_api_base", "azure_endpoint", "endpoint_url")
_SETTINGS = (
    *_NAMES,
    *_URLS,
    *("frequency_penalty", "presence_penalty", "repeat_penalty", "logit_bias", "generate_kwargs"),
    *("thinking_budget", "thinking_dict", "generation_config", "context_window"),
    *("temperature", "top_p", "top_k", "seed", "reasoning", "reasoning_effort", "thinking"),
    *("model_kwargs", "additional_kwargs", "extra_body", "system_prompt", "num_ctx"),
)
_LIMITS = ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict")
_instances: dict[int, str] = {}


class BorrowedModel:
    """A backend over a user's model object, which it never changes."""

    ladders: tuple[tuple[str, ...], ...] = (("system",),)
    """The features that `call` may be given, as lists of alternatives."""

    def __init__(self, model: Any, name: str | None = None, settings: Any = None) -> None:
        self.model = model
        self.dialect = Dialect()
        own = {key: getattr(model, key, None) for key in _SETTINGS}
        name = next((own[key] for key in _NAMES if own[key] and isinstance(own[key], str)), name)
        kind = type(model).__name__
        # With no name, nothing says that two objects of a class are the same model.
        instance = "" if name else _instance_token(model)
        self._identity = Identity(
            name or kind, digest(scrub(plain([kind, own, settings]))), instance
        )

    def call(self, request: Request, features: Collection[str]) -> Reply:
        raise NotImplementedError

    def identify(self, model: str | None, temperature: float | None) -> Identity:
        if model not in (None, self._identity.model) or temperature is not None:
            raise ValueError(
                "A metric can set its own model or temperature only with Judge('a model name'). "
                f"Set them on the {type(self.model).__name__} itself."
            )
        return self._identity

    def send(self, request: Request) -> Reply:
        features = self.dialect.choose(*self.ladders)
        try:
            reply = self.call(request, features)
        except Failure:
            raise
        except Exception as error:
            # OpenAI's client raises on a structured reply that was cut off, and attaches it.
            if (completion := getattr(error, "completion", None)) is not None:
                return Reply.from_completion(plain(completion))
            raise self._failure(error, features) from None
        self.dialect.has_worked = True
        return reply

    def close(self) -> None:
        """The model is the user's, and stays open."""

    def with_room(self, request: Request) -> Any:
        """The model, or a copy that may write more, after a reply that was cut off."""
        limits = {key: getattr(self.model, key, None) for key in _LIMITS}
        raised = {
            key: max(limit, request.max_tokens)
            for key, limit in limits.items()
            if isinstance(limit, int) and limit > 0
        }
        return self.model.model_copy(update=raised) if request.room > 1 and raised else self.model

    def _failure(self, error: Exception, features: Collection[str]) -> Failure:
        body = getattr(error, "body", None)
        words = isinstance(body, dict | list) and complaint_in(dumps(body).decode())
        message = scrub_known(
            f"{type(error).__name__}: {words or error_message(error)}", self._secrets()
        )
        if response := _http_details(error):
            return self.dialect.failure(features, response[0], message, response[1])
        ancestry = " ".join(kind.__name__ for kind in type(error).__mro__)
        if "ContextOverflow" in ancestry:
            return too_long(message)
        if "Timeout" in ancestry or "Connect" in ancestry:
            return Unavailable("The judge could not be reached.", message)
        return Failure("The judge failed.", message)

    def _secrets(self) -> list[str | None]:
        values = [value for key, value in vars(self.model).items() if is_secret_name(key)]
        texts = [v.get_secret_value() if hasattr(v, "get_secret_value") else v for v in values]
        urls = [getattr(self.model, key, None) for key in _URLS]
        texts += [secret for url in urls if isinstance(url, str) for secret in secrets_in(url)]
        return [text for text in texts if isinstance(text, str)]


def _http_details(error: BaseException) -> tuple[int, Mapping[str, str]] | None:
    """The status and headers, wherever a provider's client keeps them."""
    for source in (error, error.__cause__):
        response: Any = getattr(source, "response", None)
        if isinstance(response, dict):
            details = response.get("ResponseMetadata", {})
            status, headers = details.get("HTTPStatusCode"), details.get("HTTPHeaders")
        else:
            status = getattr(source, "status_code", None) or getattr(response, "status_code", None)
            status, headers = (
                status or getattr(source, "code", None),
                getattr(response, "headers", {}),
            )
        if isinstance(status, int) and 300 <= status < 600:
            return status, headers or {}
    return None


def _instance_token(model: Any) -> str:
    if id(model) not in _instances:
        _instances[id(model)] = uuid.uuid4().hex
        weakref.finalize(model, _instances.pop, id(model), None)
    return _instances[id(model)]
