"""Excel workbooks. A cell is read as the text that it shows.

calamine is many times faster than openpyxl, but it drops number formats and holds a sheet as a
full rectangle with every repeated text copied. So it reads only the workbooks where that is safe.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from functools import partial
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from opengrade.datasets.columns import Chosen
from opengrade.datasets.grid import HEADER_WITHIN, Record, find_header, read_grid, widest
from opengrade.datasets.table import MAX_BYTES, MAX_ROWS, Table, check_limit
from opengrade.models.errors import MissingExtraError

Sheets = dict[str, Callable[[], Iterable[list[str]]]]
"""The visible sheets by title. Each call starts again at the first row."""

_KEPT_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")
_KEPT_STYLE = re.compile(rb"""numFmtId=["'](?:1|2|9|10)["']|formatCode=["']0[0.]*%?["']""")
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3})(\d{1,9})["'][^<>]{0,500}+(?<!/)>(?!</)""")
_UNPLACED_CELL = re.compile(rb"<(?:\w++:)?c(?![^<>]*?\sr=)[\s>]")


def read_excel(path: Path, chosen: Chosen) -> Table:
    try:
        with _open(path) as sheets:
            return _read_sheets(sheets, path, chosen)
    except ImportError as missing:
        raise MissingExtraError("Reading an Excel file", "files") from missing


@contextmanager
def _open(path: Path) -> Iterator[Sheets]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with ZipFile(path) as archive:
        check_limit(sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes", path)
        is_plain = _is_plain(archive)
        bounds = {} if is_plain else _bounds(archive)
    if is_plain:
        with CalamineWorkbook.from_path(path) as fast:
            read = partial(fast.get_sheet_by_name, load_merged_cells=False)
            yield {
                sheet.name: partial(_plain_rows, read(sheet.name))
                for sheet in fast.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
        return
    from openpyxl import load_workbook

    # openpyxl warns of styles and extensions that it drops, which only matters when saving.
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        closing(load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        yield {sheet.title: partial(_styled_rows, sheet, bounds) for sheet in visible}


def _is_plain(archive: ZipFile) -> bool:
    """Whether no number format matters, and the cells take about the room that their XML does."""
    area = longest = size = 0
    for name in archive.namelist():
        if "styles" in name.lower() and _KEPT_STYLE.search(archive.read(name)):
            return False
        if "sharedstrings" in name.lower():
            longest = max(longest, *map(len, archive.read(name).split(b"si>")))
        elif "sheet" in name.lower():
            area, size = (
                area + prod(_extent(archive.read(name))),
                size + archive.getinfo(name).file_size,
            )
    return 0 < area <= size // 8 and area * longest <= MAX_BYTES


def _bounds(archive: ZipFile) -> dict[str, int]:
    """Where openpyxl may stop. It would pad each row up to a far cell that only has a style."""
    height = width = size = 0
    for name in (name for name in archive.namelist() if "sheet" in name.lower()):
        if _UNPLACED_CELL.search(sheet := archive.read(name)):
            return {}
        rows, columns = _extent(sheet)
        height, width, size = max(height, rows), max(width, columns), size + len(sheet)
    return {"max_row": height, "max_col": width} if 0 < height * width <= size else {}


def _extent(sheet: bytes) -> tuple[int, int]:
    """The height and width of the rectangle from A1 that holds every value."""
    columns, height = set(), 0
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    widths = (sum((c - 64) * 26**n for n, c in enumerate(name[::-1])) for name in columns)
    return height, max(widths, default=0)


def _plain_rows(sheet: Any) -> Iterator[list[str]]:
    margin = [""] * (sheet.start or (0, 0))[1]
    for row in sheet.iter_rows() if sheet.start else ():
        yield margin + [_shown(value) for value in row]


def _styled_rows(sheet: Any, bounds: dict[str, int]) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly, which would cut rows off
    for row in sheet.iter_rows(**bounds):
        yield [_shown_in_style(cell) for cell in row]


def _read_sheets(sheets: Sheets, path: Path, chosen: Chosen) -> Table:
    """The first sheet that has questions."""
    heads = {
        title: list(islice(_records(rows(), path), HEADER_WITHIN)) for title, rows in sheets.items()
    }
    found = [(title, at) for title, head in heads.items() if (at := find_header(head, chosen))]
    title, header = found[0] if found else next((t, widest(head[:5])) for t, head in heads.items())
    table = read_grid(header, _records(sheets[title](), path), path, title)
    if others := [repr(other) for other, _ in found[1:]]:
        table.notes.append(f"Only the sheet {title!r} was read, not {', '.join(others)}.")
    return table


def _records(rows: Iterable[list[str]], path: Path) -> Iterator[Record]:
    size = 0
    for number, cells in enumerate(rows, 1):
        size += sum(map(len, cells))  # a workbook stores a repeated text once
        check_limit(size, MAX_BYTES, "bytes", path)
        check_limit(number, MAX_ROWS, "rows", path)
        if any(cells):
            yield number, cells


def _shown_in_style(cell: Any) -> str:
    """Keeps the zeros of 0042 and 1.50 and the sign of 15%. Other formats give the bare number."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if type(value) in (int, float) and (match := _KEPT_FORMAT.fullmatch(cell.number_format)):
        digits, decimals = len(match[1]), len(match[2] or "")
        width = digits + decimals + bool(decimals)
        return f"{value * (100 if match[3] else 1):0{width}.{decimals}f}{match[3]}"
    return _shown(value.replace("_x000D_", "\r") if isinstance(value, str) else value)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return str(int(value)) if value == int(value) else f"{value:.15g}"
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return value.isoformat() if isinstance(value, date | time) else str(value)
