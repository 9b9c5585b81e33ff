"""The web pages: routes that read the store, call the analysis and fill a template."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from opengrade.server.pages import (
    cases,
    compare,
    datasets,
    deleting,
    experiment,
    item,
    listing,
    trace_cases,
    trace_charts,
    traces,
)
from opengrade.server.pages.rendering import warm_up
from opengrade.server.pages.sheets import Sheets

STATIC = Path(__file__).with_name("static")


def add_pages(app: FastAPI) -> None:
    app.state.sheets = Sheets(app.state.store)
    # A fixed address comes before one with an id, or it would be read as that id.
    of_traces = (trace_charts, trace_cases, traces)
    for module in (listing, compare, experiment, item, *of_traces, datasets, cases, deleting):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    warm_up()
