"""Any store, made to outlast an outage: what it did not get waits in the outbox.

Every call first delivers what waits there, so that a reader never misses paid work.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError
from opengrade.store.outbox import Outbox
from opengrade.store.protocol import Store
from opengrade.store.retrying import Patience, TryLaterError
from opengrade.store.wire import METHODS, batches

_PAID_WRITES = ("write_runs", "write_scores")
_TRACE_WRITES = ("write_spans", "write_trace_scores")
_REFUSED_FOR_GOOD = (400, 404, 409, 422)
_FAILURES = (OpengradeConnectionError, OpengradeAPIError, KeyboardInterrupt)


class DurableStore:
    """Has the protocol's methods, and passes any other attribute on to `inner`.

    `patience` is None for a store that repeats its own calls.
    """

    def __init__(self, inner: Store, outbox: Outbox, patience: Patience | None) -> None:
        self.inner, self._outbox, self._patience = inner, outbox, patience

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "inner"), name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in _PAID_WRITES:
            self._outbox.reserve_room()
        try:
            self._deliver_pending()
            return self._send(name, *args, **kwargs)
        except _FAILURES as error:
            if name in _PAID_WRITES + _TRACE_WRITES and not self._is_refused_for_good(error):
                is_kept = self._keep(name, METHODS[name].name_arguments(*args, **kwargs))
                if isinstance(error, TryLaterError):
                    if not is_kept and name in _PAID_WRITES:  # going on would risk more work
                        raise OpengradeConnectionError(str(error)) from error
                elif is_kept and isinstance(error, OpengradeConnectionError):
                    told = f"{error} {self._promise(name)}"
                    raise OpengradeConnectionError(told) from error.__cause__
            raise

    def _send(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        attempt = partial(getattr(self.inner, name), *args, **kwargs)
        return attempt() if self._patience is None else self._patience.call(attempt)

    def _is_refused_for_good(self, error: BaseException) -> bool:
        """By the store itself. A proxy's 404, which is no JSON, says only that it is away."""
        if not isinstance(error, OpengradeAPIError):
            return False
        is_its_own = self._patience is not None or isinstance(error.body, dict)
        return is_its_own and error.status in _REFUSED_FOR_GOOD

    def _keep(self, name: str, arguments: dict[str, Any]) -> bool:
        """Runs are always kept; traces up to a limit, since an app may make them for weeks."""
        owner, records, *more = arguments.values()
        with suppress(OSError, OpengradeConnectionError):  # the error then makes no promise
            # Scores go in one piece, so that a metric's settings never change for only some runs.
            for batch in [records] if name == "write_scores" else batches(records):
                if name in _TRACE_WRITES and self._outbox.is_full():
                    return False
                self._outbox.keep(name, METHODS[name].write_call(owner, batch, *more))
            return True
        return False

    def _promise(self, name: str) -> str:
        kept = f"are kept in {self._outbox.folder} and go to the store at the next contact."
        if name in _TRACE_WRITES:
            return f"The traces {kept}"
        return f"The finished runs {kept} To continue, make the same call with resume=True."

    def _deliver_pending(self) -> None:
        with self._outbox.pending() as calls:
            for path, name, body in calls:
                try:
                    arguments = METHODS[name].read_call(body)
                    if name in _PAID_WRITES:
                        self._refuse_if_outdated(arguments)
                    self._send(name, **arguments)
                    path.unlink(missing_ok=True)
                except (OpengradeAPIError, ValueError, LookupError) as error:
                    # This raises if the fault lies with the key or a proxy. The file then stays.
                    self._send("health")
                    self._outbox.set_aside(path, error)

    def _refuse_if_outdated(self, arguments: dict[str, Any]) -> None:
        """Late work must not change the numbers of an experiment that went on elsewhere."""
        experiment = self._send("get_experiment", arguments["experiment_id"])
        stored = {spec.name: spec for spec in experiment.metrics}
        if rescored := arguments.get("metrics"):
            if not all(spec.same_settings(stored.get(spec.name, spec)) for spec in rescored):
                raise OpengradeAPIError(409, "The experiment's metric has other settings.")
        elif experiment.status == "completed":
            raise OpengradeAPIError(409, "The experiment was completed without these runs.")


def _durable(name: str) -> Callable[..., Any]:
    @wraps(getattr(Store, name))
    def call(self: DurableStore, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(name, *args, **kwargs)

    return call


for _name in METHODS:
    setattr(DurableStore, _name, _durable(_name))
