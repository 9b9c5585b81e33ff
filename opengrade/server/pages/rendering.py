"""The templates, and the formats that they use. Every value is cleaned, then escaped."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import orjson
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opengrade.models import catalog, experiments, items, reports
from opengrade.models.base import Response
from opengrade.models.chat import question_of
from opengrade.models.traces import FEEDBACK
from opengrade.reporting import names, usage, wording
from opengrade.reporting.blocks import Table
from opengrade.reporting.text import clean_block
from opengrade.results.lookup import is_uuid
from opengrade.server.pages import charts
from opengrade.server.permission import may_delete

MAX_TEXT = 50_000
_STAGES = {
    "task_error": "task error",
    "wrong_tool": "wrong tool",
    "bad_rewrite": "bad rewrite",
    "not_retrieved": "not retrieved",
    "ranked_too_low": "ranked too low",
    "bad_answer": "bad answer",
}


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """Fill a template. No browser keeps the page, so Back never shows a stale one."""
    page = _environment().get_template(template).render(values)
    return HTMLResponse(page, status, {"Cache-Control": "no-store"})


@cache
def warm_up() -> None:
    """Compile what is otherwise compiled on first use, so that the first page is not slower."""
    for name in _environment().list_templates():
        _environment().get_template(name)
    for module in (catalog, experiments, items, reports):
        for model in vars(module).values():
            if isinstance(model, type) and issubclass(model, Response):
                model.model_rebuild()


def as_text(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    if isinstance(value, str):
        return value
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def _clipped(value: Any, most: int = MAX_TEXT) -> str:
    text = as_text(value)
    rest = len(text) - most
    return text if rest <= 0 else f"{text[:most]}\n… and {wording.count(rest, 'more character')}"


def _experiment_name(name: str) -> str:
    """A sweep's runs differ only in the params that end their names."""
    start, bracket, params = name.partition(" [")
    return names.shortened(start, 60 if bracket else 120) + bracket + names.shortened(params, 160)


def _parsed(value: Any) -> Any:
    """Spans hold their structures as JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            return as_text(orjson.loads(value))
    return value


def _highlighted(text: str, quotes: list[str]) -> Markup:
    """`text`, with the quotes that it holds word for word marked."""
    text = clean_block(text)
    patterns = [r"\s+".join(map(re.escape, quote.split())) for quote in quotes if quote.strip()]
    parts = re.split(f"({'|'.join(patterns)})", text, flags=re.IGNORECASE) if patterns else [text]
    mark = Markup("<mark>{}</mark>")
    return Markup().join(mark.format(part) if at % 2 else part for at, part in enumerate(parts))


def _moment(value: datetime | int) -> Markup:
    """In UTC, which the page's script turns into the reader's own time."""
    at = value if isinstance(value, datetime) else datetime.fromtimestamp(value / 1e9, UTC)
    at = at.astimezone(UTC)
    tag = Markup('<time datetime="{}">{}</time>')
    return tag.format(at.isoformat(timespec="seconds"), f"{at:%Y-%m-%d %H:%M} UTC")


def _iso(ns: int) -> str:
    """A moment as a filter takes it."""
    at = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ns // 1000)
    return at.isoformat().replace("+00:00", "Z")


def _paired(keys: list[Any], values: Iterable[Any] | None = None) -> list[tuple[Any, Any]]:
    return list(zip(keys, keys if values is None else values, strict=True))


def _is_judged(value: Any) -> bool:
    """Whether it is a judge's findings, and not a custom metric's own data under the same key."""
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(part, dict) and "verdict" in part for part in value)


def _cleaned(value: Any) -> Any:
    return clean_block(value) if type(value) is str else "" if value is None else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("opengrade.server.pages"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        finalize=_cleaned,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, charts=charts, may_delete=may_delete)
    environment.globals["FEEDBACK"] = FEEDBACK
    environment.tests["table"] = lambda part: isinstance(part, Table)
    environment.tests["uuid"] = is_uuid
    environment.tests["judged"] = _is_judged
    environment.filters.update(
        brief=wording.brief,
        clipped=_clipped,
        count=wording.count,
        dollars=usage.dollars,
        duration=usage.duration,
        experiment_name=_experiment_name,
        highlighted=_highlighted,
        iso=_iso,
        literal=repr,
        metric=lambda name: names.shortened(name.removeprefix("opengrade."), 80),
        moment=_moment,
        name=names.shortened,
        number=wording.number,
        paired=_paired,
        parsed=_parsed,
        question=lambda value: question_of(value) or value,
        score_name=lambda name: "User feedback" if name == FEEDBACK else name,
        stage=lambda stage: _STAGES.get(stage, stage),
        thousands="{:,}".format,
        told_apart=names.told_apart,
        whole=names.whole,
    )
    return environment
