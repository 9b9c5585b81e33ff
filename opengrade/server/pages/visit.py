"""What every page knows: the store, the project, how to link, and which page of a list it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from opengrade.analysis.browsing import telling_run
from opengrade.models.catalog import ProjectResponse
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.experiments import ExperimentResponse
from opengrade.models.runs import Run
from opengrade.results.membership import members
from opengrade.server.pages.rendering import render
from opengrade.server.pages.sheets import Sheets
from opengrade.server.replies import store_of
from opengrade.store.protocol import Store

_PROJECT_COOKIE = "opengrade_project"
_YEAR_SECONDS = 365 * 24 * 3600
PageNumber = Annotated[int, Query(ge=1, le=10**7)]


@dataclass(frozen=True)
class Page:
    number: int
    size: int = 50
    total: int | None = None

    @classmethod
    def of(cls, number: int, total: int, size: int = 50) -> "Page":
        """A number past the end means the last page."""
        return cls(max(min(number, -(-total // size)), 1), size, total)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)


class Visit:
    is_report = False
    """Whether the page is part of a file, which has no forms and no server behind it."""
    items_a_page = 25

    def __init__(self, request: Request) -> None:
        self.request = request
        self.store: Store = store_of(request)
        self.sheets: Sheets = request.app.state.sheets
        self.project: ProjectResponse | None = None

    @cached_property
    def projects(self) -> list[ProjectResponse]:
        return self.store.list_projects()

    def enter(self, project: str) -> ProjectResponse:
        """Make it the page's project, by its id or name."""
        self.project = next((p for p in self.projects if project in (p.id, p.name)), None)
        if self.project is None:
            raise OpengradeAPIError(404, f"This store has no project {project!r}.")
        return self.project

    def choose_project(self, holds: Callable[[str], object] | None = None) -> str | None:
        """Enter the project in the address, else the first that `holds` what is wanted.

        The one that this browser last chose comes first, then the latest evaluated.
        """
        if named := self.request.query_params.get("project"):
            return self.enter(named).id
        projects = self.projects
        if projects[1:]:
            chosen = self.request.cookies.get(_PROJECT_COOKIE)
            projects = sorted(projects, key=lambda p: (p.id != chosen, -self._last_evaluated(p)))
            projects = next(([p] for p in projects if holds and holds(p.id)), projects)
        return self.enter(projects[0].id).id if projects else None

    def url(self, *path: str, **query: Any) -> str:
        """An address in the page's project. A parameter that is None is left out."""
        return self._address("".join(f"/{quote(part, safe='')}" for part in path), query)

    def here(self, *more: str, **changes: Any) -> str:
        """This page's address, with some parameters changed."""
        kept = {name: value for name, value in self.request.query_params.items() if value}
        return self._address("/".join([quote(self.request.scope["path"]), *more]), kept | changes)

    def aliases(self) -> dict[str, list[str]]:
        """Each experiment's aliases, by its id."""
        found: dict[str, list[str]] = {}
        for alias in self.store.list_aliases(self.project.id) if self.project else ():
            found.setdefault(alias.experiment_id, []).append(alias.alias)
        return found

    def promoted(self) -> dict[str, ExperimentResponse]:
        """The experiment that each alias points to."""
        aliases = self.store.list_aliases(self.project.id) if self.project else []
        return {one.alias: self.store.get_experiment(one.experiment_id) for one in aliases}

    def runs_done(self, experiment: ExperimentResponse) -> int:
        """As its process last counted them. Before its first count, the runs that are stored."""
        return experiment.runs_done if experiment.alive_at else self.store.count_runs(experiment.id)

    def sweep(self, name: str) -> list[ExperimentResponse]:
        """The runs of the latest sweep of that name, in its order."""
        rows = self.store.list_experiments(self.project.id, sweep=name) if self.project else []
        return members(rows)

    def telling_runs(
        self, experiment_id: str, item_ids: list[str], metric: str | None = None
    ) -> dict[str, Run]:
        """For each item, the repeat that best shows its failure."""
        repeats: dict[str, list[Run]] = {}
        for run in self.store.get_runs(experiment_id, item_ids):
            repeats.setdefault(run.item_id, []).append(run)
        return {id_: telling_run(runs, metric) for id_, runs in repeats.items()}

    def repeats_to_open(
        self, experiment: ExperimentResponse, item_ids: list[str], metric: str | None
    ) -> dict[str, int]:
        """The repeat that a link to each item names, where it is not the first."""
        runs = self.telling_runs(experiment.id, item_ids, metric) if experiment.repeats > 1 else {}
        return {id_: run.repeat for id_, run in runs.items() if run.repeat}

    def show(self, template: str, status: int = 200, /, **values: Any) -> Response:
        signed_in = self.request.app.state.access.needs_key()
        page = render(template, status, visit=self, signed_in=signed_in, **values)
        # A page that refreshes itself in another tab has not been chosen again.
        is_refresh = self.request.headers.get("sec-fetch-dest") == "empty"
        if self.project and "project" in self.request.query_params and not is_refresh:
            page.set_cookie(_PROJECT_COOKIE, self.project.id, _YEAR_SECONDS, httponly=True)
        return page

    def _address(self, path: str, query: dict[str, Any]) -> str:
        query = {"project": self.project and self.project.id} | query
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode(given, quote_via=quote)}".rstrip("?")

    def _last_evaluated(self, project: ProjectResponse) -> float:
        latest = self.store.list_experiments(project.id, limit=1)
        return latest[0].created_at.timestamp() if latest else 0


Visiting = Annotated[Visit, Depends(Visit)]


def go_to(url: str) -> Response:
    return RedirectResponse(url, 303)
