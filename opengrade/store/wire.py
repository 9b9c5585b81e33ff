"""A store's calls as JSON, read off the protocol's signatures: for the API and the outbox.

Over HTTP, each method is `POST /api/v1/<name>` with its arguments as a JSON object.
Bytes travel as Base64.
"""

import inspect
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, get_type_hints

import orjson
from pydantic import Base64Bytes, BaseModel, TypeAdapter, create_model

from opengrade.models.items import DatasetItemResponse
from opengrade.models.plain import dumps
from opengrade.models.signatures import read_signature
from opengrade.store.protocol import Store

PREFIX = "/api/v1"
MAX_CALL_BYTES = 512 * 2**20
"""The most that one call may hold, over however many requests."""
BATCH_BYTES = 4 * 2**20

_ON_THE_WIRE: dict[Any, Any] = {bytes: Base64Bytes, bytes | None: Base64Bytes | None}


class Method:
    """One method of the protocol. Validators are built when it is first used."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        self.path = f"{PREFIX}/{self.name}"
        self._function = function

    @property
    def doc(self) -> str:
        return inspect.getdoc(self._function) or ""

    @cached_property
    def _signature(self) -> inspect.Signature:
        return read_signature(self._function)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints = get_type_hints(self._function)
        return {name: _ON_THE_WIRE.get(hint, hint) for name, hint in hints.items()}

    @cached_property
    def arguments(self) -> TypeAdapter[BaseModel]:
        fields: dict[str, Any] = {
            name: (self._hints[name], ... if each.default is each.empty else each.default)
            for name, each in list(self._signature.parameters.items())[1:]
        }
        title = f"{self.name.title().replace('_', '')}Arguments"
        return TypeAdapter(create_model(title, **fields))

    @cached_property
    def result(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._hints["return"])

    def name_arguments(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The arguments of a call by name, in the signature's order."""
        given = self._signature.bind(None, *args, **kwargs).arguments
        return {name: value for name, value in given.items() if name != "self"}

    def write_call(self, *args: Any, **kwargs: Any) -> bytes:
        given = self.name_arguments(*args, **kwargs)
        return dumps({name: _sendable(value) for name, value in given.items()})

    def read_call(self, body: bytes) -> dict[str, Any]:
        """Raises ValueError if the body is not JSON or doesn't fit the signature."""
        given = orjson.loads(body)
        arguments = dict(self.arguments.validate_python(given))
        # Pydantic's own check would reach into records, and refuse a Run given as RunScores.
        if unknown := given.keys() - arguments.keys():
            raise ValueError(f"{self.name} has no argument {min(unknown)!r}")
        return arguments

    def write_result(self, value: Any) -> bytes:
        return dumps(_sendable(value))

    def read_result(self, body: bytes) -> Any:
        return self.result.validate_python(orjson.loads(body))


def batches(records: Sequence[Any]) -> Iterator[list[orjson.Fragment]]:
    """The records as JSON, a few megabytes at a time."""
    batch: list[orjson.Fragment] = []
    size = 0
    for record in records:
        encoded = dumps(record)
        if batch and size + len(encoded) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(orjson.Fragment(encoded))
        size += len(encoded)
    yield batch


def _sendable(value: Any) -> Any:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, list | tuple) and value and isinstance(value[0], DatasetItemResponse):
        return [item.__dict__ for item in value]  # many times faster than as models
    return value


METHODS = {
    name: Method(function)
    for name, function in vars(Store).items()
    if inspect.isfunction(function) and not name.startswith("_") and name != "close"
}
