"""The filters of an experiment's items, as they stand in an address."""

from typing import Annotated, Literal

from fastapi import Depends

from opengrade.analysis.browsing import Order, Selection, Show
from opengrade.models.runs import Diagnosis


def _selection(
    show: Show = "all",
    stage: Diagnosis | Literal["", "unknown"] = "",
    metric: str = "",
    group: str = "",
    order: Order = "worst",
) -> Selection:
    return Selection(show, stage or None, metric or None, group or None, order)


Selecting = Annotated[Selection, Depends(_selection)]
