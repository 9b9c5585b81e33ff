"""The filters that the list of traces, its charts and its test cases share."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal

from fastapi import Depends

from opengrade.models.errors import OpengradeAPIError
from opengrade.models.times import moment_ns
from opengrade.models.traces import TraceFilter

_LIVE = {"": True, "experiments": False, "all": None}


@dataclass
class Filters:
    """The parameters of the address, as they were typed. An empty one filters nothing."""

    q: str = ""
    user: str = ""
    session: str = ""
    failed: str = ""
    errors: Literal["", "1", "0"] = ""
    since: str = ""
    until: str = ""
    source: Literal["", "experiments", "all"] = ""
    """By default, the app's own traces."""

    @property
    def given(self) -> dict[str, str]:
        """Those that are set, for a link that keeps them."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name))}

    def where(self) -> TraceFilter:
        """The same conditions for the store. An age counts back from now."""
        return TraceFilter(
            live=_LIVE[self.source],
            since_ns=read_moment(self.since, "Since"),
            until_ns=read_moment(self.until, "Until"),
            user_id=self.user or None,
            session_id=self.session or None,
            failed=self.failed or None,
            has_error=self.errors == "1" if self.errors else None,
            search=self.q.strip() or None,
        )


Filtering = Annotated[Filters, Depends()]


def read_moment(text: str, name: str) -> int | None:
    """An age or a time from a form, in nanoseconds since 1970. None if the field is empty."""
    try:
        return moment_ns(text, name) if text.strip() else None
    except ValueError as error:
        raise OpengradeAPIError(422, str(error)) from error
