"""Reading a moment that a user gives as a datetime or as an age."""

import re
import time
from datetime import date, datetime, timedelta

Moment = datetime | date | timedelta | str

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_AGE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([smhdw])")
_LAST_NS = 2**63 - 1


def moment_ns(moment: Moment, name: str) -> int:
    """Nanoseconds since 1970. A time without a zone is local. `name` is for the error."""
    if isinstance(moment, str):
        moment = _read(moment.strip(), name)
    if isinstance(moment, timedelta):
        if moment < timedelta(0):
            raise ValueError(f"{name} is an age, so it can't be negative.")
        return max(0, time.time_ns() - moment // timedelta(microseconds=1) * 1000)
    if not isinstance(moment, date):
        raise TypeError(f"{name} is a datetime or an age such as '30d', not {moment!r}.")
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.year < 1970:
        return 0
    return min(max(0, round(moment.timestamp() * 1e6) * 1000), _LAST_NS)


def age_of(age: timedelta | str, name: str) -> timedelta:
    """Read an age, where a fixed time makes no sense."""
    found = _read(age.strip(), name) if isinstance(age, str) else age
    if not isinstance(found, timedelta):
        raise ValueError(f"{name} is an age such as '30d', not {age!r}.")
    return found


def _read(text: str, name: str) -> datetime | timedelta:
    try:
        if age := _AGE.fullmatch(text):
            return timedelta(seconds=float(age[1]) * _SECONDS[age[2]])
        return datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{name} can't be {text!r}. Give an age in s, m (minutes), h, d or w, such as '30d', "
            "or a time such as '2026-03-01T12:00'."
        ) from None
