"""Putting hooks on other libraries, and taking them off again.

The process is the user's, so a hook is on only while something needs it. One that may be held
for good is an `ExitStack`, since a generator's `finally` would run in mid-shutdown.
"""

import inspect
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
"""Is given the bound method, its instance, and the call's arguments and keywords."""


def wrapped_method(owner: Any, name: str, wrapper: Wrapper) -> ExitStack:
    """Send the calls of a class's method through `wrapper`, until the result is exited."""
    import wrapt

    is_on, was_inherited = True, name not in vars(owner)
    ours = wrapt.wrap_object(owner, name, wrapt.FunctionWrapper, (wrapper, lambda: is_on))

    def unwrap() -> None:
        nonlocal is_on
        is_on = False
        if vars(owner).get(name) is not ours:
            return  # Another library has wrapped ours since. Both stay, and ours passes calls on.
        if was_inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, ours.__wrapped__)

    hook = ExitStack()
    hook.callback(unwrap)
    return hook


def wrapped_subclasses(base: type, names: re.Pattern[str], wrapper: Wrapper) -> ExitStack:
    """Wrap the methods of these names in a class and its subclasses, also those defined later."""
    hooks, done = ExitStack(), set()

    def wrap(owner: type) -> None:
        if owner in done:
            return
        done.add(owner)
        mixins = [other for other in owner.__mro__ if other is owner or base not in other.__mro__]
        for name in {name for other in mixins for name in vars(other) if names.fullmatch(name)}:
            definer = next(other for other in owner.__mro__ if name in vars(other))
            if definer in mixins and inspect.isfunction(vars(definer)[name]):
                hooks.enter_context(wrapped_method(owner, name, wrapper))
        subclasses: list[type] = type.__subclasses__(owner)
        for subclass in subclasses:
            wrap(subclass)

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        wrap(cls)

    if "__init_subclass__" not in vars(base):
        setattr(base, "__init_subclass__", classmethod(on_subclass))  # noqa: B010
        hooks.callback(delattr, base, "__init_subclass__")
    wrap(base)
    return hooks


class SharedHooks:
    """Keeps hooks on while anybody holds them. Any thread may enter, any number of times."""

    def __init__(self, hooks: Callable[[], AbstractContextManager[Any]]) -> None:
        self._hooks = hooks
        self._lock = threading.Lock()
        self._holders = 0
        self._installed = ExitStack()

    def hold(self) -> None:
        """Put the hooks on, unless they are on already."""
        with self._lock:
            if self._holders == 0:
                self._installed.enter_context(self._hooks())
            self._holders += 1

    def release(self) -> None:
        """Take the hooks off, if this was their last holder."""
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._installed.close()

    def __enter__(self) -> None:
        self.hold()

    def __exit__(self, *error: object) -> None:
        self.release()
