"""From whatever a command raises to a message and an exit code. 1 is for a gate or an alert."""

import functools
import os
from collections.abc import Callable
from typing import ParamSpec

import typer

from opengrade.cli.output import say

PASSED, GATE_FAILED, MISCONFIGURED, CRASHED, NOT_ALL_DELETED = range(5)
_INTERRUPTED = 130
_RETRY_LATER = (408, 429)
P = ParamSpec("P")


class UserCodeError(Exception):
    """The user's own module raised this error's cause, whose traceback is worth showing."""


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            raise typer.Exit(_INTERRUPTED) from None
        except BaseException as error:  # an app's own sys.exit(0) must not read as a pass
            raise typer.Exit(_report(error)) from None

    return run


def _report(error: BaseException) -> int:
    import traceback

    from opengrade.models.secrets import scrub_text

    code, message = _explain(error)
    shown = error.__cause__ if isinstance(error, UserCodeError) else None
    if os.environ.get("OPENGRADE_TRACEBACK"):
        shown = error
    frames = "".join(traceback.format_exception(shown)) if shown else ""
    say(scrub_text(f"{frames}Error: {message}"))
    return code


def _explain(error: BaseException) -> tuple[int, str]:
    from opengrade.models.errors import OpengradeAPIError, OpengradeConnectionError, OpengradeError

    if isinstance(error, SystemExit):
        return CRASHED, f"Your code called sys.exit({error.code!r}), so nothing was checked."
    if isinstance(error, UserCodeError | OpengradeConnectionError) and not isinstance(
        error, ValueError
    ):
        return CRASHED, str(error)
    if isinstance(error, OpengradeAPIError):
        is_outage = error.status >= 500 or error.status in _RETRY_LATER
        return CRASHED if is_outage else MISCONFIGURED, str(error.detail)
    if isinstance(error, OpengradeError | ValueError | TypeError):
        return MISCONFIGURED, str(error)
    if isinstance(error, OSError) and error.filename:
        return CRASHED, f"{error.filename}: {error.strerror}."
    return CRASHED, f"{type(error).__name__}: {error}\nOPENGRADE_TRACEBACK=1 shows where."
