"""Cells that spell out their exact value, such as `json:"007"`.

A spreadsheet leaves such a cell alone, and no rule for lists, alternatives or chats applies to it.
"""

from typing import Any

from opengrade.datasets.cells import JSON, clean
from opengrade.models.plain import dumps

MARK = "json:"


def write_verbatim(value: Any) -> str:
    """Write a value as a cell that is read back exactly."""
    return MARK + dumps(value).decode()


def read_verbatim(cell: str) -> Any:
    """Return the value that a cell spells out, or None if it merely starts with the mark."""
    try:
        return clean(JSON.decode(cell.removeprefix(MARK)))
    except (ValueError, RecursionError):
        return None
