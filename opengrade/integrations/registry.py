"""The libraries that Opengrade works with, and where the code for each one is.

An integration is a package beside this file, with these parts:

- `capture.hooks(module)`: a context manager that records the calls made through that module.
- `targets.make_target(adapted, retrieval_only=)` and `judge.backend_for(model)`, if it has
  `class_packages`. Each returns None for an object that it has no use for.
- An instrumentor class, with `instrument(og=)` and `uninstrument()`, exported by the package.

Nothing here imports a library before the app has, or before the user asks for it.
"""

import re
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from opengrade.models.errors import MissingExtraError, OpengradeError


class UnsupportedVersionError(OpengradeError, ImportError):
    """A framework is older than the oldest version that Opengrade works with."""


@dataclass(frozen=True)
class Requirement:
    """The distribution that an integration needs, and the extra that installs it."""

    module: str
    distribution: str
    minimum: str
    extra: str


@dataclass(frozen=True)
class Integration:
    """One row of the registry."""

    package: str
    title: str
    modules: tuple[str, ...]
    """Each is hooked once the app has imported it."""
    instrumentor: str
    class_packages: tuple[str, ...] = ()
    """The top-level packages that define the base classes of its apps and models."""
    requirement: Requirement | None = None

    def load(self, part: str = "") -> Any:
        """Import our package for this library, or one of its modules."""
        return import_module(f"{__package__}.{self.package}.{part}".rstrip("."))

    def is_loaded(self) -> bool:
        """Whether our package for this library has been imported."""
        return f"{__package__}.{self.package}" in sys.modules

    def is_installed(self) -> bool:
        """Whether any of its modules could be imported."""
        return any(find_spec(name.partition(".")[0]) and find_spec(name) for name in self.modules)

    def require(self) -> None:
        """Raise an error with the remedy if the library is missing or too old."""
        if (needed := self.requirement) is None:
            return
        try:
            installed = import_module(needed.module).__version__
        except ModuleNotFoundError as error:
            raise MissingExtraError(f"Working with {self.title}", needed.extra) from error
        # A source tree that was never installed calls itself 0.0.0, or nothing.
        if (0, 0) < _release(installed) < _release(needed.minimum):
            raise UnsupportedVersionError(
                f"Opengrade needs {needed.distribution} {needed.minimum} or later, and {installed} "
                f'is installed. Run: pip install -U "{needed.distribution}>={needed.minimum}"'
            )


LANGCHAIN = Integration(
    package="langchain",
    title="LangChain",
    modules=("langchain_core",),
    instrumentor="LangChainInstrumentor",
    class_packages=("langchain_core", "langgraph"),
    requirement=Requirement("langchain_core", "langchain-core", "0.3", extra="langchain"),
)
LLAMA_INDEX = Integration(
    package="llama_index",
    title="LlamaIndex",
    modules=("llama_index.core",),
    instrumentor="LlamaIndexInstrumentor",
    class_packages=("llama_index", "workflows"),
    requirement=Requirement("llama_index.core", "llama-index-core", "0.12", extra="llama-index"),
)
WIRE = Integration(
    package="wire",
    title="HTTP clients",
    modules=("httpx", "httpx2", "urllib3", "aiohttp"),
    instrumentor="WireInstrumentor",
)
INTEGRATIONS = (LANGCHAIN, LLAMA_INDEX, WIRE)


def integrations_for(value: object) -> list[Integration]:
    """The integrations whose libraries define the value's class, or one of its bases."""
    packages = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    return [
        integration
        for integration in INTEGRATIONS
        if not packages.isdisjoint(integration.class_packages)
        and any(sys.modules.get(module) for module in integration.modules)
    ]


def _release(version: str) -> tuple[int, ...]:
    """The major and minor numbers of a version."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])
