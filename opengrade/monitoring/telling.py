"""An alert as text for a terminal, and as JSON for a webhook. Neither holds a user's text."""

import html
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import httpx

from opengrade.models.traces import Alert
from opengrade.monitoring.alerts import ERRORS
from opengrade.results.links import Links
from opengrade.runtime.instance import Runtime

_TIMEOUT_SECONDS = 10


def describe(runtime: Runtime, alert: Alert) -> dict[str, Any]:
    """The alert as plain data, with its links."""
    links = Links(runtime.settings, runtime.project.id)
    since = datetime.fromtimestamp(alert.since_ns // 10**9, UTC).isoformat()
    among = {"errors": "1"} if alert.subject == ERRORS else {"failed": alert.subject}
    return {
        "id": alert.id,
        "project": runtime.project.name,
        "subject": alert.subject,
        "message": alert.message,
        "since": since,
        "rate": alert.rate,
        "usual_rate": alert.usual_rate,
        "url": links.traces(since=since, **among),
        "examples": [links.trace(trace_id) for trace_id in alert.trace_ids],
    }


def as_text(described: dict[str, Any]) -> str:
    """A sentence, and a link on each line below it."""
    examples = [f"  Example: {url}" for url in described["examples"]]
    head = f"Alert in {described['project']}: {described['message']}"
    return "\n".join([head, *examples, f"  All: {described['url']}"])


def check_webhook(url: str) -> None:
    """Refuse an address that can't be posted to. It may be a secret, so it is never shown."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
        raise ValueError("monitor.webhook must be a URL that begins with https:// or http://.")


def post(url: str, described: dict[str, Any]) -> str | None:
    """Send an alert. Returns why it was not taken, or None.

    Slack shows `text`, in which `&`, `<` and `>` are its control characters.
    """
    body = {"text": html.escape(as_text(described), quote=False), "alert": described}
    try:
        reply = httpx.post(url, json=body, timeout=_TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"
