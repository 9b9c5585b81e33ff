"""What is the same for every framework's model that serves as a judge."""

from collections.abc import Collection, Mapping
from typing import Any

from opengrade.judge.address import scrub_known, secrets_in
from opengrade.judge.backend import Identity, Reply, Request
from opengrade.judge.dialect import Dialect
from opengrade.judge.failures import Failure, Unavailable, complaint_in, too_long
from opengrade.judge.model_identity import endpoint_of, identity_of, urls_of
from opengrade.models.plain import dumps, plain
from opengrade.models.secrets import error_message, is_secret_name
from opengrade.pricing import Service

_LIMITS = ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict")


class BorrowedModel:
    """A backend over a user's model object, which it never changes."""

    ladders: tuple[tuple[str, ...], ...] = (("system",),)
    """The features that `call` may be given, as lists of alternatives."""

    def __init__(
        self,
        model: Any,
        name: str | None = None,
        described: Mapping[str, Any] | None = None,
        wrappers: Any = None,
    ) -> None:
        """`described` is what the model says of itself, and `wrappers` what is bound around it."""
        self.model = model
        self.dialect = Dialect()
        self._identity = identity_of(model, name, described or {}, wrappers)
        tier = {"service_tier": getattr(model, "service_tier", None)}
        self._service = Service(self._identity.model, endpoint_of(model), tier)

    def call(self, request: Request, features: Collection[str]) -> Reply:
        raise NotImplementedError

    def identify(self, model: str | None, temperature: float | None) -> Identity:
        if model not in (None, self._identity.model) or temperature is not None:
            raise ValueError(
                "A metric can set its own model or temperature only with Judge('a model name'). "
                f"Set them on the {type(self.model).__name__} itself."
            )
        return self._identity

    def service(self, model: str | None) -> Service:
        return self._service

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
        # LangChain raises an error that came with a status of 200 as its only argument.
        stated = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
        if isinstance(stated.get("code"), int):
            return self.dialect.failure(features, stated["code"], message, {})
        if "Timeout" in ancestry or "Connect" in ancestry:
            return Unavailable("The judge could not be reached.", message)
        return Failure("The judge failed.", message)

    def _secrets(self) -> list[str | None]:
        values = [value for key, value in vars(self.model).items() if is_secret_name(key)]
        texts = [v.get_secret_value() if hasattr(v, "get_secret_value") else v for v in values]
        texts += [secret for url in urls_of(self.model) for secret in secrets_in(url)]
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
