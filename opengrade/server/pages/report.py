"""The pages of an experiment, a comparison or a sweep as one HTML file that needs no server.

The first page is made, then those that it links to, and so on until the file is large enough.
A link to a page that is not in the file becomes plain text.
"""

import html
import re
from collections.abc import Callable, Collection
from importlib.resources import files
from typing import Any, NamedTuple

from fastapi import Response
from markupsafe import Markup

from opengrade.analysis.browsing import Selection
from opengrade.models.base import now
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.secrets import scrub_text
from opengrade.server.pages.compare import compare
from opengrade.server.pages.experiment import experiment_page
from opengrade.server.pages.rendering import render
from opengrade.server.pages.sheets import Sheets
from opengrade.server.pages.visit import Visit
from opengrade.store.protocol import Store

MOST_PAGES = 200
MOST_BYTES = 5_000_000
"""No page is added that would take the file past this."""
_STYLES = ("base.css", "pages.css", "report.css")
# Users' quotation marks are escaped, so their text can't match.
_LINK = re.compile(r' href="report:(\d*)[^"]*"')
_TEXT = re.compile(r'(?<=>)[^<]{8,}|(?<= title=")[^"]{8,}|(?<= aria-label=")[^"]{8,}')


class _Address(NamedTuple):
    """An experiment's page, or that of one of its runs."""

    experiment_id: str
    item: str | None = None
    repeat: int = 0


class _ReportVisit(Visit):
    """A visit with no request. It numbers the pages that are linked to, in place of addresses."""

    is_report = True
    items_a_page = 100

    def __init__(self, store: Store, project_id: str) -> None:
        self.store, self.sheets = store, Sheets(store, wait=True)
        self.enter(project_id)
        self.subjects: Collection[str] = ()
        """The ids of the experiments that the report is about. No other's pages are added."""
        self.numbers: dict[_Address, int] = {}
        self.current: _Address | None = None

    def url(self, *path: str, **query: Any) -> str:
        if len(path) != 2 or path[1] not in self.subjects or query.keys() - {"item", "repeat"}:
            return "report:"
        return self.link(_Address(path[1], query.get("item"), query.get("repeat") or 0))

    def choose_project(self, holds: Callable[[str], object] | None = None) -> str | None:
        return self.project.id if self.project else None

    def here(self, *more: str, **changes: Any) -> str:
        if self.current is None or not changes.keys() & {"item", "repeat"}:
            return "report:"
        item = changes.get("item", self.current.item)
        address = _Address(self.current.experiment_id, item, changes.get("repeat") or 0)
        # An item's neighbour is in the report only if a list has it.
        is_neighbour = self.current.item is not None and item not in (None, self.current.item)
        return "report:" if is_neighbour and address not in self.numbers else self.link(address)

    def link(self, address: _Address) -> str:
        return f"report:{self.numbers.setdefault(address, len(self.numbers))}"

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        return render(template, status, visit=self, signed_in=False, **values)

    def open(self, address: _Address) -> Response:
        self.current = address
        id_, item, repeat = address
        return experiment_page(self, Selection(), id_, item=item, repeat=repeat)


def experiment_report(store: Store, experiment: ExperimentResponse) -> bytes:
    """Make the report of one experiment. It holds its baseline's figures, but no answer of it."""
    visit = _ReportVisit(store, experiment.project_id)
    visit.subjects = {experiment.id}
    visit.link(first := _Address(experiment.id))
    return _file(visit, experiment.name, visit.open(first))


def comparison_report(
    store: Store, candidate: ExperimentResponse, baseline: ExperimentResponse
) -> bytes:
    """Make the report of two experiments, item by item."""
    visit = _ReportVisit(store, candidate.project_id)
    visit.subjects = {candidate.id, baseline.id}
    visit.link(_Address(""))
    first = compare(visit, baseline=baseline.id, candidate=candidate.id)
    return _file(visit, f"{candidate.name} against {baseline.name}", first)


def sweep_report(store: Store, project_id: str, name: str) -> bytes:
    """Make the report of a sweep: its leaderboard, and its configurations."""
    visit = _ReportVisit(store, project_id)
    visit.subjects = {run.id for run in visit.sweep(name)}
    visit.link(_Address(""))
    return _file(visit, name, compare(visit, sweep=name))


def _file(visit: _ReportVisit, title: str, first: Response) -> bytes:
    pages = _linked_pages(visit, first)
    static = files("opengrade.server.pages") / "static"
    style = "".join((static / name).read_text("utf-8") for name in _STYLES)
    whole = render(
        "report/file.html",
        title=scrub_text(title),
        style=Markup(style),
        pages=[Markup(_without_secrets(_with_anchors(page, len(pages)))) for page in pages],
        n_left_out=len(visit.numbers) - len(pages),
        exported_at=now(),
    )
    return bytes(whole.body)


def _linked_pages(visit: _ReportVisit, first: Response) -> list[str]:
    """Make the pages in the order of their numbers, while they fit."""
    pages, size = [first.body], len(first.body)
    while len(pages) < min(len(visit.numbers), MOST_PAGES):
        page = visit.open(list(visit.numbers)[len(pages)]).body
        if (size := size + len(page)) > MOST_BYTES:
            break
        pages.append(page)
    return [bytes(page).decode() for page in pages]


def _with_anchors(page: str, n_pages: int) -> str:
    def anchor(link: re.Match[str]) -> str:
        return f' href="#page-{link[1]}"' if link[1] and int(link[1]) < n_pages else ""

    return _LINK.sub(anchor, page)


def _without_secrets(page: str) -> str:
    """Hide credentials, which a store that an earlier version wrote may hold."""

    def hidden(found: re.Match[str]) -> str:
        text = html.unescape(found[0])
        return found[0] if (safe := scrub_text(text)) == text else html.escape(safe)

    return _TEXT.sub(hidden, page)
