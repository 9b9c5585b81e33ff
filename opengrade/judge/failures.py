"""The ways a call to a judge fails, sorted by what to do next.

None of these reaches users' code: each ends as a score labelled ERROR.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

LONGEST_WAIT = 120.0
"""Seconds. An endpoint that asks for more is out of quota, not busy."""

_COMPLAINT_KEYS = (
    *("error", "message", "detail", "msg", "loc", "param", "code", "type", "status"),
    *("choices", "metadata", "raw", "error_type", "reason", "limit_source"),
    *("details", "violations", "quotaId", "failed_generation"),
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|(?:spend|usage)_limit|billing_(?:hard_limit|not_active)"
    r"|insufficient (?:balance|credit)|out of credit|credits? (?:has|have) run out"
    r"|budget_exceeded|budget (?:limit |has been )exceeded|key limit exceeded"
    r"|openrouter_(?:guardrail_budget|workspace_budget|key_limit)|(?-i:PerDay)",
    re.IGNORECASE,
)
_QUOTA = re.compile(r"exceeded your current quota", re.IGNORECASE)
_BAD_KEY = re.compile(r"invalid_api_key|API_KEY_INVALID|API key not valid|a valid API key")
_NO_MODEL = re.compile(r"model_not_found|invalid.model|not a valid model", re.IGNORECASE)
_MODERATED = re.compile(
    r"moderation|flagged|content.(?:filter|policy)|guardrail|refusal", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context.(?:length|size|window|limit)|(?:prompt|input) is too long|request too large",
    re.IGNORECASE,
)
_WAIT_IN_TEXT = re.compile(
    r"(?:retry|try again) (?:in|after) (\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE
)


class Failure(Exception):
    """This item gets no verdict, and asking again would not help."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(f"{message} {said}".strip())
        self.message = message
        """Our own words, without the server's, which may quote users' text."""
        self.reply: str | None = None
        """What the judge wrote, if it wrote anything."""


class Fatal(Failure):
    """No item will get a verdict, so judging stops."""


class Cancelled(Failure):
    def __init__(self) -> None:
        super().__init__("Judging was cancelled.")


class Refused(Failure):
    """The endpoint turned a request down, for no reason that is known here."""


class Forbidden(Failure):
    """An endpoint that took earlier requests gave this one a 403: for its text, or for the key."""


class Adapted(Failure):
    """The endpoint refused a parameter, which later requests do without."""


class Unavailable(Failure):
    """The endpoint is down or out of reach, which may pass."""

    def __init__(self, message: str, said: str = "", *, wait: float | None = None) -> None:
        super().__init__(message, said)
        self.wait = wait
        """The seconds that the endpoint asked for."""


class RateLimited(Unavailable):
    pass


class TimedOut(Unavailable):
    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The judge timed out: no reply in {seconds:g} s. If it is only slow, raise "
            "Judge(timeout=...) or lower Judge(max_concurrency=...)."
        )


class Unreadable(Failure):
    """The judge replied, but with no verdict that can be trusted."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The judge's reply could not be used: {problem}.")
        self.problem = problem


class OutOfRoom(Unreadable):
    def __init__(self) -> None:
        super().__init__("it was cut off at the token limit")


def too_long(said: str) -> Failure:
    return Failure(
        "The text to judge is too long for the judge's context window, and a part of it is "
        "never scored. Give the judge a larger window, or retrieve less.",
        said,
    )


def complaint_in(body: str) -> str:
    """The words of an error reply, without the copy of the request that some servers add."""
    try:
        words = list(_words_in(json.loads(body)))
    except (ValueError, RecursionError):
        words = [body]
    return " ".join(" | ".join(dict.fromkeys(words)).split())


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        if isinstance(value, dict) and value.get("patterns"):
            yield "guardrail"  # OpenRouter gives only the words that set one off.
        members = value if isinstance(value, list) else map(value.get, _COMPLAINT_KEYS)
        for member in members:
            yield from _words_in(member)


def http_failure(
    status: int, complaint: str, headers: Mapping[str, str], *, has_worked: bool = False
) -> Failure:
    """What an error reply means. `complaint` is already free of credentials."""
    if "json_validate_failed" in complaint:  # Groq's word for a reply that broke its schema
        is_cut_off = "max completion tokens" in complaint
        return OutOfRoom() if is_cut_off else Unreadable("it is not in the form that was asked for")
    said = f"HTTP {status}: {complaint[:300]}"
    wait = _requested_wait(headers, complaint)
    if status == 402 and wait is not None:  # Calls in flight have the credit tied up.
        status = 429
    elif "weight_exceeds_budget" in complaint:
        return Failure("This request could cost more than the judge's credit allows.", said)
    elif _is_spent(status, complaint, wait):
        return Fatal("The judge's account is out of credit or quota. Add some.", said)
    forbidden = status == 403 and not _MODERATED.search(complaint)
    if status == 401 or (forbidden and not has_worked) or _BAD_KEY.search(complaint):
        return Fatal("The judge's API key was refused. Check the key and its rights.", said)
    if forbidden:
        return Forbidden("The judge refused the request. Check the API key's rights.", said)
    if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(complaint):
        advice = "Check the model's name and base_url, which usually ends in /v1."
        return Fatal(f"The judge's model or URL was not found. {advice}", said)
    if status == 413 or _TOO_LONG.search(complaint):
        return too_long(said)
    kind = Failure if _MODERATED.search(complaint) else Refused
    return _passing_failure(status, said, wait) or kind("The judge refused the request.", said)


def _is_spent(status: int, complaint: str, wait: float | None) -> bool:
    # Gemini words a per-minute limit just as OpenAI words spent credit.
    no_quota = _QUOTA.search(complaint) and wait is None and "RESOURCE_EXHAUSTED" not in complaint
    return bool(status == 402 or no_quota or _NO_CREDIT.search(complaint))


def _passing_failure(status: int, said: str, wait: float | None) -> Failure | None:
    if status not in (408, 409, 429) and status < 500:
        return None
    if wait is not None and wait > LONGEST_WAIT:
        return Fatal(f"The judge asks for a wait of {wait:.0f} s. Try again after that.", said)
    if status == 429:
        advice = "Lower Judge(max_concurrency=...) or raise Judge(max_retries=...)."
        return RateLimited(f"The judge's rate limit was reached. {advice}", said, wait=wait)
    return Unavailable("The judge's server failed.", said, wait=wait)


def _requested_wait(headers: Mapping[str, str], body: str) -> float | None:
    waits = [_seconds(headers.get("retry-after-ms"), 1000), _seconds(headers.get("retry-after"), 1)]
    if stated := _WAIT_IN_TEXT.search(body):
        waits.append(_seconds(stated[1], 1000 if stated[2] == "ms" else 1))
    return next((max(wait, 0) for wait in waits if wait is not None and math.isfinite(wait)), None)


def _seconds(text: str | None, per_second: int) -> float | None:
    """A number, or the time until an HTTP date."""
    if not text:
        return None
    try:
        return float(text) / per_second
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(text)
        return None if date is None else mktime_tz(date) - time.time()
