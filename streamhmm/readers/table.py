"""Reads the rows of CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.engine import Batch, Rejection
from streamhmm.readers.columns import Columns
from streamhmm.readers.layout import TextLayout
from streamhmm.readers.numbers import as_floats, decimal_mark, is_number, standardise
from streamhmm.readers.options import ReadOptions
from streamhmm.readers.splitting import WHITESPACE, split_plainly, split_quoted
from streamhmm.readers.vocabulary import Vocabulary

MAX_LINES_IN_A_CELL = 20
_MAY_HOLD_COMMENT = re.compile(r"^[ \t]*#", re.MULTILINE)
_SUMMARY = re.compile(r"^(?:(?:grand |sub)?totals?|sum|mean|average):?$", re.I | re.MULTILINE)


class TableParser:
    def __init__(
        self, layout: TextLayout, columns: Columns, vocabulary: Vocabulary, options: ReadOptions
    ) -> None:
        self._delimiter = layout.delimiter or "\t"
        self._width, self._columns = layout.width, columns
        self._header = layout.header[1] if layout.header else None
        self._vocabulary, self._split_on_blank = vocabulary, options.split_on_blank
        self._needed = max([*columns.observation, *columns.roles.values()]) + 1
        # "Total" is a word like any other where words are data.
        worded = [*columns.observation, columns.roles.get("stream"), columns.roles.get("label")]
        self._may_have_summary = 0 not in worded
        sample = [cell for index in columns.observation for cell in layout.column(index)]
        self._numbered = vocabulary.numbered or (
            vocabulary.modelless
            and all(is_number(cell) or vocabulary.is_missing(cell) for cell in sample)
        )
        self._mark = options.decimal or decimal_mark(sample)
        if self._mark is None and self._delimiter == ";" and "." not in "".join(sample):
            self._mark = "," if "," in "".join(sample) else None
        #: The first line number and the text of a row whose quoted cell has not closed yet.
        self._unclosed: tuple[int, str] | None = None

    def parse(self, first: int, text: str) -> Iterator[Batch]:
        if self._unclosed:
            first, text = self._unclosed[0], self._unclosed[1] + text
        if self._unclosed or (rows := self._regular(first, text)) is None:
            rows = self._line_by_line(first, text, more=True)
        yield rows

    def finish(self) -> Iterator[Batch]:
        if self._unclosed:
            yield self._line_by_line(*self._unclosed, more=False)

    def _regular(self, first: int, text: str) -> Batch | None:
        """The rows, split all at once, if each line is one full row."""
        delimiter, width, count = self._delimiter, self._width, text.count("\n")
        commented = "#" in text and _MAY_HOLD_COMMENT.search(text)
        if commented or (self._header and self._header in text):
            return None
        if '"' not in text:
            stride = width + 1
            cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
            cells.pop()
            if len(cells) != count * stride or cells[width::stride].count("\n") != count:
                return None
            if delimiter == WHITESPACE and "" in cells:
                return None
        elif delimiter in ("\t", WHITESPACE):
            return None
        else:
            lines = text.split("\n")
            try:
                rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                return None
            if rows.pop() or len(rows) != count or set(map(len, rows)) != {width}:
                return None
            cells, stride = list(chain.from_iterable(rows)), width
        if self._may_have_summary and _any_summary(cells[::stride]):
            return None
        columns = self._pick(cells, stride)
        if "" in (values := columns[self._columns.observation[0]]):
            starts = (row * stride for row, value in enumerate(values) if not value)
            if not all("".join(cells[start : start + width]).strip() for start in starts):
                return None
        return self._rows(columns, range(first, first + count), {})

    def _line_by_line(self, first: int, text: str, more: bool) -> Batch:
        lines = text.split("\n")[:-1]
        width, self._unclosed = self._width, None
        cells: list[str] = []
        numbers: list[int] = []
        breaks, rejected = [], {}
        end = 0
        while (start := end) < len(lines):
            line, end = lines[start], start + 1
            if line == self._header or ("#" in line and self._vocabulary.is_comment(line)):
                continue
            row = split_plainly(line, self._delimiter)
            # In a list of words and their tags, a quotation mark is a word.
            literal = self._delimiter == "\t" and len(row) == width and self._vocabulary.open
            if '"' in line and not literal and not (len(row) == width and '"' in row):
                quoted = self._quoted_row(lines, start, more)
                if quoted is None:
                    self._unclosed = first + start, "\n".join(lines[start:]) + "\n"
                    break
                row, end = quoted
            if not any(row) and line.strip() != '""':
                breaks.append(len(numbers))
                continue
            if len(row) == 1 and width > 1 and self._vocabulary.is_missing(row[0]):
                row = [""] * width
            if reason := self._fault(row):
                rejected[len(numbers)] = Rejection(line, reason)
                row = []
            cells += row if len(row) == width else (row + [""] * width)[:width]
            numbers.append(first + start)
        rows = self._rows(self._pick(cells, width), numbers, rejected)
        rows.breaks = breaks if self._split_on_blank else []
        return rows

    def _quoted_row(self, lines: list[str], start: int, more: bool) -> tuple[list[str], int] | None:
        """The row that begins at a line, and the line after it. None until it is complete."""
        delimiter, last = self._delimiter, start + MAX_LINES_IN_A_CELL
        for end in range(start + 1, min(last, len(lines)) + 1):
            if end > start + 1 and self._is_row(lines[start]) and self._is_row(lines[end - 1]):
                break  # A stray quotation mark must not swallow the rows below it.
            if row := split_quoted("\n".join(lines[start:end]), delimiter):
                return row, end
        else:
            if more and len(lines) < last:
                return None
        return split_plainly(lines[start], delimiter), start + 1

    def _is_row(self, line: str) -> bool:
        cells = split_plainly(line, self._delimiter)
        if len(cells) != self._width:
            return False
        return all(self._vocabulary.accepts(cells[index]) for index in self._columns.observation)

    def _fault(self, row: list[str]) -> str | None:
        if len(row) < self._needed or any(row[self._width :]):
            reason = f"the row has {len(row)} cell{'s' * (len(row) > 1)}, not {self._width}"
            if len(row) > self._width and self._delimiter == ",":
                reason += "; a cell that holds a comma must be quoted"
            return reason
        if self._may_have_summary and _SUMMARY.fullmatch(row[0]):
            return "the row sums up the others, so it is no observation"
        return None

    def _pick(self, cells: list[str], stride: int) -> dict[int, list[str]]:
        chosen = {*self._columns.observation, *self._columns.roles.values()}
        return {index: list(map(str.strip, cells[index::stride])) for index in chosen}

    def _rows(
        self, columns: dict[int, list[str]], lines: Any, rejected: dict[int, Rejection]
    ) -> Batch:
        features = []
        doubts: dict[int, tuple[str, str]] = {}
        for index in self._columns.observation:
            cells = columns[index]
            if self._numbered:
                cells, reasons = standardise(cells, self._mark)
                doubts |= {row: (columns[index][row], reasons[row]) for row in reasons}
            features.append(cells)
        arrays = map(as_floats, features if self._vocabulary.measured else [])
        numbers = [array for array in arrays if array is not None]
        if len(numbers) == len(features) and not doubts and not rejected:
            rows = Batch(np.stack(numbers, axis=1), lines=lines, contents=_Gathered(features))
        elif len(features) == 1:
            rows = Batch(features[0], lines=lines)
        else:
            rows = Batch(list(map(list, zip(*features, strict=True))), lines=lines)
        for role, index in self._columns.roles.items():
            cells = columns[index]
            setattr(rows, f"{role}s", [c or None for c in cells] if "" in cells else cells[:])
        for row, (content, reason) in (doubts | rejected).items():
            rows.reject(row, content, reason)
        return rows


class _Gathered(Sequence[Any]):
    """Each row's cells, gathered from the columns only if an error has to quote them."""

    def __init__(self, columns: list[list[str]]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, row: Any) -> Any:
        cells = [column[row] for column in self._columns]
        return cells if len(cells) > 1 else cells[0]


def _any_summary(cells: list[str]) -> bool:
    return max(cells) >= "A" and bool(_SUMMARY.search("\n".join(cells)))
