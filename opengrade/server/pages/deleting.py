"""Deleting and pruning: choose, see what would go, confirm, and see what remains."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from opengrade.models.deletion import Selection
from opengrade.models.errors import OpengradeAPIError
from opengrade.server.pages.trace_filters import read_moment
from opengrade.server.pages.visit import Visit, Visiting
from opengrade.server.permission import check_may_delete

router = APIRouter()


@dataclass
class Target:
    """What the address says to delete."""

    user: str | None = None
    session: str | None = None
    trace: str | None = None
    experiment: str | None = None
    dataset: str | None = None
    before: str | None = None
    experiments: bool = False

    def selection(self, before_ns: int | None) -> Selection:
        """The same for the store, with `before` fixed at a moment."""
        try:
            return Selection(
                user_id=self.user,
                session_id=self.session,
                trace_id=self.trace,
                experiment_id=self.experiment,
                dataset=self.dataset,
                before_ns=before_ns,
                experiments=self.experiments,
            )
        except ValueError as error:
            raise OpengradeAPIError(422, str(error)) from error


Targeting = Annotated[Target, Depends()]


@router.get("/delete")
def ask(visit: Visiting, target: Targeting) -> Response:
    check_may_delete(visit.request)
    project = visit.choose_project()
    if project is None or target == Target():
        return visit.show("deleting/choose.html")
    selection = target.selection(read_moment(target.before or "", "Older than"))
    return _delete(visit, project, selection, dry_run=True)


@router.post("/delete")
def delete(
    visit: Visiting,
    target: Targeting,
    project: str,
    before_ns: Annotated[int | None, Form(ge=0, lt=2**63)] = None,
) -> Response:
    # An age would have moved on since the question, so the form holds the moment that was shown.
    check_may_delete(visit.request)
    return _delete(visit, visit.enter(project).id, target.selection(before_ns), dry_run=False)


def _delete(visit: Visit, project: str, selection: Selection, *, dry_run: bool) -> Response:
    subject = _subject(visit, project, selection)
    deletion = visit.store.delete(project, selection, dry_run)
    return visit.show(
        "deleting/outcome.html", selection=selection, subject=subject, deletion=deletion
    )


def _subject(visit: Visit, project: str, selection: Selection) -> tuple[str, str]:
    """What kind of thing is selected, and its name. An age has no name."""
    if selection.experiment_id:
        return "the experiment", visit.store.get_experiment(selection.experiment_id).name
    if selection.dataset:
        for found in visit.store.list_datasets(project):
            if found.id == selection.dataset:
                return f"version {found.version} of the dataset", found.name
        return "every version of the dataset", selection.dataset
    if selection.user_id:
        return "the traces of the user", selection.user_id
    if selection.session_id:
        return "the session", selection.session_id
    if selection.trace_id:
        return "the trace", selection.trace_id
    return "traces and experiments" if selection.experiments else "the app's traces", ""
