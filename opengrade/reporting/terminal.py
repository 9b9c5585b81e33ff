"""A report as text of at most 100 columns."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TextIO

from opengrade.reporting.blocks import COLUMNS, GAP, Cell, Line, Report, Section, Table, Tone
from opengrade.reporting.names import fit_apart
from opengrade.reporting.text import clean, encodable, fit, width, wrap

_NARROWEST = 8
_WRAPPED_LINES = 3
_CODES = {"good": 32, "bad": 31, "warning": 33, "strong": 1, "faint": 2}


def to_text(report: Report, stream: TextIO | None = None) -> str:
    """Text that `stream` (by default stdout) can encode, in colour only if it is a terminal."""
    stream = stream or sys.stdout
    is_terminal = stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"
    pen = _Pen(getattr(stream, "encoding", None), is_terminal and not os.environ.get("NO_COLOR"))
    return "\n\n".join("\n".join(pen.section(section)) for section in report if section.parts)


@dataclass(frozen=True)
class _Pen:
    encoding: str | None
    colours: bool

    def section(self, section: Section) -> list[str]:
        indent, lines = "", []
        if section.title:
            indent, lines = GAP, self._line(Line(section.title, "strong"), COLUMNS)
        room = COLUMNS - len(indent)
        for part in section.parts:
            drawn = self._line(part, room) if isinstance(part, Line) else self._table(part, room)
            lines += [indent + line for line in drawn]
        return lines

    def _line(self, line: Line, room: int) -> list[str]:
        text = self._safe(line.text)
        return [self._paint(t, line.tone) for t in ([text] if line.verbatim else wrap(text, room))]

    def _table(self, table: Table, room: int) -> list[str]:
        header = [[Cell(title, "faint") for title in table.header]] if table.header else []
        rows = [[Cell(self._safe(c.text), c.tone) for c in row] for row in header + table.cells()]
        widths = [max(width(cell.text) for cell in column) for column in zip(*rows, strict=True)]
        widths = _narrowed(widths, table.align, room)
        columns = map(_told_apart, zip(*rows, strict=True), widths, table.align)
        rows = [list(row) for row in zip(*columns, strict=True)]
        lines = (line for row in rows for line in _wrapped(row, widths, table.align))
        return [self._row(line, widths, table.align) for line in lines]

    def _row(self, row: list[Cell], widths: list[int], align: str) -> str:
        cells = []
        for cell, columns, side in zip(row, widths, align, strict=True):
            if columns:
                text = fit(cell.text, columns)
                padding, text = " " * (columns - width(text)), self._paint(text, cell.tone)
                cells.append(padding + text if side == ">" else text + padding)
        return GAP.join(cells).rstrip()

    def _safe(self, text: str) -> str:
        return encodable(clean(text), self.encoding)

    def _paint(self, text: str, tone: Tone | None) -> str:
        return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if self.colours and tone and text else text


def _told_apart(cells: Sequence[Cell], columns: int, side: str) -> Sequence[Cell]:
    """Where cutting a column would make different texts alike, show the part that differs."""
    if len({_as_cut(cell.text, columns, side) for cell in cells}) == len({c.text for c in cells}):
        return cells
    room = columns * (_WRAPPED_LINES - 1) if side == "~" else columns
    labels = fit_apart((cell.text for cell in cells), room)
    return [cell._replace(text=labels[cell.text]) for cell in cells]


def _as_cut(text: str, columns: int, side: str) -> tuple[str, ...]:
    return tuple(fit(line, columns) for line in _lines(text, columns, side))


def _lines(text: str, columns: int, side: str) -> list[str]:
    """A cell's lines. The last holds all the rest, and may be too wide."""
    lines = wrap(text, columns) if side == "~" else [text]
    lines[_WRAPPED_LINES - 1 :] = filter(None, [" ".join(lines[_WRAPPED_LINES - 1 :])])
    return lines


def _wrapped(row: list[Cell], widths: list[int], align: str) -> list[list[Cell]]:
    stacks = []
    for cell, columns, side in zip(row, widths, align, strict=True):
        stacks.append([Cell(line, cell.tone) for line in _lines(cell.text, columns, side)])
    return [list(line) for line in zip_longest(*stacks, fillvalue=Cell(""))]


def _narrowed(widths: list[int], align: str, room: int) -> list[int]:
    """Take what is too much from the widest columns of text. A number is never cut."""
    widths = [min(columns, room) for columns in widths]
    for _ in range(sum(widths) + len(GAP) * (sum(map(bool, widths)) - 1) - room):
        text = [at for at, side in enumerate(align) if side in "<~" and widths[at] > _NARROWEST]
        if text:
            widths[max(text, key=widths.__getitem__)] -= 1
    return widths
