"""Searching with a user's regular expression, which may backtrack without end."""

import re

import regex

_FIRST_SECONDS = 1.0
_LEAST_SECONDS = 0.01


class BoundedPattern:
    """A pattern whose search is stopped when it takes too long. `re` can't be interrupted."""

    def __init__(self, pattern: str, ignore_case: bool) -> None:
        try:
            re.compile(pattern)  # the syntax is Python's, without the additions of `regex`
            self._pattern = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            raise ValueError(
                f"The pattern {pattern!r} of the metric 'regex' is not a regular expression: "
                f"{error}. To look for plain text, use 'contains' with a 'substring'."
            ) from error
        self._seconds = _FIRST_SECONDS

    def is_in(self, text: str) -> bool:
        """Whether it matches anywhere. Each search that times out halves the next one's time."""
        try:
            return self._pattern.search(text, timeout=self._seconds, concurrent=False) is not None
        except TimeoutError:
            self._seconds = max(self._seconds / 2, _LEAST_SECONDS)
            raise TimeoutError(
                "the pattern backtracks too long. Avoid a repeat within a repeat, such as (a+)+."
            ) from None
