"""`Opengrade`: settings, a store and a judge, with the library's functions as its methods."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, ParamSpec, Self, TypeVar, cast

import opengrade
from opengrade.integrations import capture
from opengrade.models.catalog import ProjectResponse
from opengrade.pricing import Prices
from opengrade.runtime.active import Activation, current_runtime, scoped_to
from opengrade.runtime.instance import Runtime
from opengrade.runtime.manual import Tracing
from opengrade.runtime.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")


class _Default(str):
    """A default that can be told from the same text passed on purpose."""


_DEFAULT_PROJECT = _Default("default")


def current() -> "Opengrade":
    """The active instance or, with none activated, the one made from the environment."""
    runtime = current_runtime()
    handle: Opengrade = runtime.handle or Opengrade.__new__(Opengrade)._attach(runtime)
    return handle


def instrument() -> None:
    """Trace every model and embedding call, and all of LangChain's and LlamaIndex's work."""
    capture.instrument(current_runtime())


def uninstrument() -> None:
    """Undo `instrument`."""
    capture.uninstrument()


def flush(timeout_millis: float = 5000) -> bool:
    """Wait for pending spans and scores. False if time ran out or any were lost."""
    return current_runtime().tracer.flush(timeout_millis)


class _Method(Generic[P, R]):
    """A module-level function as a method: the same signature, run with the instance active.

    Its module is imported on first use, so a program loads only the features that it calls.
    """

    def __init__(self, load: Callable[[], Callable[P, R]]) -> None:
        self._load = load

    def __get__(self, og: "Opengrade | None", owner: type | None = None) -> Callable[P, R]:
        function: Any = self._load()
        if og is None:
            return cast("Callable[P, R]", function)

        def call(*args: Any, **kwargs: Any) -> Any:
            with scoped_to(og.runtime):
                return function(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            with scoped_to(og.runtime):
                return await function(*args, **kwargs)

        method = acall if inspect.iscoroutinefunction(function) else call
        return cast("Callable[P, R]", functools.wraps(function)(method))


class Opengrade(Tracing):
    """The entry point. It needs no server, account or key.

    Args:
        project: Created on first use. By default `OPENGRADE_PROJECT`, else `default`.
        tracking_uri: A SQL URL or a team server's URL. By default, SQLite in `.opengrade/`.
        api_key: For a team server.
        judge: A `Judge`, a LangChain chat model or a LlamaIndex LLM.
        otlp_endpoint: The full OTLP/HTTP URL to send spans to as well.
        store: False keeps nothing on disk, for tracing to OTLP alone.
        capture_content: False keeps questions, prompts, documents and answers out of every span,
            the store and the judge's cache.
        prices: By a model's name, US dollars for a million prompt tokens and for a million
            completion tokens. They win over the price table.
        settings: All settings at once, instead of the environment's.
        more: Any other field of `Settings`.

    An argument that is left out comes from its `OPENGRADE_` variable. Either switch is off if the
    argument or the variable turns it off.
    """

    def __init__(
        self,
        project: str = _DEFAULT_PROJECT,
        *,
        tracking_uri: str | None = None,
        api_key: str | None = None,
        judge: Any = None,
        otlp_endpoint: str | None = None,
        store: bool = True,
        capture_content: bool = True,
        prices: Prices | None = None,
        settings: Settings | None = None,
        **more: Any,
    ) -> None:
        more |= {"tracking_uri": tracking_uri, "api_key": api_key, "otlp_endpoint": otlp_endpoint}
        more["prices"] = prices
        more["project"] = None if project is _DEFAULT_PROJECT else project
        more["store"] = None if store else False
        more["capture_content"] = None if capture_content else False
        given = {name: value for name, value in more.items() if value is not None}
        settings = Settings.from_env(**given) if settings is None else replace(settings, **given)
        self._attach(Runtime(settings, judge))
        if settings.otlp_endpoint:
            self.runtime.tracer.flush()  # a bad endpoint or a missing extra is refused here

    def _attach(self, runtime: Runtime) -> Self:
        super().__init__(lambda: self.runtime)
        self.runtime = runtime
        self._activations: list[Activation] = []
        runtime.handle = self
        return self

    @functools.cached_property
    def client(self) -> "opengrade.Client":
        return opengrade.Client.of(self.runtime)

    @property
    def settings(self) -> Settings:
        return self.runtime.settings

    def activate(self) -> Activation:
        """Make the module-level functions use this instance: from now on, or in a `with` block."""
        return Activation(self.runtime)

    def __enter__(self) -> Self:
        self._activations.append(self.activate())
        return self

    def __exit__(self, *exception: object) -> None:
        self._activations.pop().__exit__()

    def get_project(self) -> ProjectResponse:
        """The project that this instance stores its data in."""
        return self.runtime.project

    def set_project(self, name: str) -> ProjectResponse:
        """Switch this instance to another project, created if need be."""
        self.runtime.switch_project(name)
        return self.runtime.project

    evaluate = _Method(lambda: opengrade.evaluate)
    evaluate_retrieval = _Method(lambda: opengrade.evaluate_retrieval)
    aevaluate = _Method(lambda: opengrade.aevaluate)
    aevaluate_retrieval = _Method(lambda: opengrade.aevaluate_retrieval)
    estimate = _Method(lambda: opengrade.estimate)
    sweep = _Method(lambda: opengrade.sweep)
    asweep = _Method(lambda: opengrade.asweep)
    score = _Method(lambda: opengrade.score)
    start_experiment = _Method(lambda: opengrade.start_experiment)
    evaluate_experiment = _Method(lambda: opengrade.evaluate_experiment)
    get_experiment = _Method(lambda: opengrade.get_experiment)
    compare = _Method(lambda: opengrade.compare)
    export_experiment = _Method(lambda: opengrade.export_experiment)
    calibrate = _Method(lambda: opengrade.calibrate)
    generate_dataset = _Method(lambda: opengrade.generate_dataset)
    load_dataset = _Method(lambda: opengrade.load_dataset)
    save_dataset = _Method(lambda: opengrade.save_dataset)
    log_params = _Method(lambda: opengrade.log_params)
    log_metrics = _Method(lambda: opengrade.log_metrics)
    instrument = _Method(lambda: opengrade.instrument)
    uninstrument = _Method(lambda: opengrade.uninstrument)
    flush = _Method(lambda: opengrade.flush)
    traces = _Method(lambda: opengrade.traces)
    delete = _Method(lambda: opengrade.delete)
    prune = _Method(lambda: opengrade.prune)
