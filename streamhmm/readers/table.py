"""Reads the rows of CSV, TSV and their kin."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from string import ascii_letters
from typing import Any

import numpy as np

from streamhmm.base.arrays import Floats
from streamhmm.engine import Batch, Rejection
from streamhmm.readers.columns import Columns
from streamhmm.readers.layout import TextLayout, telling_names
from streamhmm.readers.numbers import NumberColumn, decimal_mark, is_number
from streamhmm.readers.options import InputError, ReadOptions
from streamhmm.readers.splitting import (
    WHITESPACE,
    Deferred,
    Grid,
    is_empty_row,
    split_plainly,
    split_quoted,
)
from streamhmm.readers.vocabulary import Vocabulary

#: Gives the cells of a column, by its index.
_Cells = Callable[[int], list[str]]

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
        #: The columns that are read, and their places in the table at hand, of perhaps several.
        self._chosen = self._places = [
            *columns.observation,
            *columns.roles.values(),
            *columns.kept.values(),
        ]
        self._names = layout.names or []
        self._telling_names = telling_names(self._names, vocabulary)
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
        self._number_columns = [
            NumberColumn(layout.column(index), self._mark, vocabulary.numeric)
            for index in columns.observation
        ]
        #: The first line number and the text of a row whose quoted cell has not closed yet.
        self._unclosed: tuple[int, str] | None = None

    def parse(self, first: int, text: str) -> Iterator[Batch]:
        if self._unclosed:
            first, text = self._unclosed[0], self._unclosed[1] + text
        elif not self._split_on_blank and (rest := text.lstrip("\n")):  # Where the header was.
            first, text = first + len(text) - len(rest), rest
        if self._unclosed or (rows := self._regular(first, text)) is None:
            rows = self._line_by_line(first, text, more=True)
        yield rows

    def finish(self) -> Iterator[Batch]:
        if self._unclosed:
            yield self._line_by_line(*self._unclosed, more=False)

    def _regular(self, first: int, text: str) -> Batch | None:
        """The rows, split all at once, if each line is one full row of data."""
        remarked = ("#" in text and _MAY_HOLD_COMMENT.search(text)) or (
            "_" in text and "\t_\t_\t" in text
        )
        if (
            remarked
            or (self._header and self._header[0] in text and self._header in text)
            or self._places != self._chosen
        ):
            return None
        delimiter, observation = self._delimiter, self._columns.observation
        if delimiter not in "\t ,;|" or (delimiter in "\t " and '"' in text):
            return None
        grid, vocabulary = Grid(text, delimiter, self._width), self._vocabulary
        if not grid.is_regular or (delimiter == WHITESPACE and grid.has_empty_cell()):
            return None
        cells, numbers = grid.cells, None
        if vocabulary.measured:
            numbers = grid.numbers(observation, self._mark or ".", vocabulary.missing_texts)
        may_sum_up = self._may_have_summary and grid.may_hold(0, ascii_letters)
        if may_sum_up and _SUMMARY.search("\n".join(cells(0))):
            return None
        if numbers is None:
            names, initials = self._telling_names, {name[0] for name in self._telling_names}
            named = (index for index in self._chosen if grid.may_hold(index, initials))
            if not all(names.isdisjoint(cells(index)) for index in named):
                return None
        if numbers is None:
            has_gap = "" in cells(observation[0])
        else:
            has_gap = bool(np.isnan(numbers[np.isnan(numbers[:, 0])]).all(axis=1).any())
        if has_gap and any(map(is_empty_row, text.split("\n")[:-1])):
            return None
        return self._rows(cells, range(first, first + grid.count), {}, numbers)

    def _line_by_line(self, first: int, text: str, more: bool) -> Batch:
        lines, self._unclosed = text.split("\n")[:-1], None
        picked: list[list[str]] = []
        numbers: list[int] = []
        breaks, rejected = [], {}
        end = 0
        while (start := end) < len(lines):
            line, end = lines[start], start + 1
            if self._vocabulary.is_comment(line):
                continue
            row, width = split_plainly(line, self._delimiter), self._width
            # In a list of words and their tags, a quotation mark is a word.
            literal = self._delimiter == "\t" and len(row) == width and self._vocabulary.open
            if '"' in line and not literal and not (len(row) == width and '"' in row):
                quoted = self._quoted_row(lines, start, more)
                if quoted is None:
                    self._unclosed = first + start, "\n".join(lines[start:]) + "\n"
                    break
                row, end = quoted
            if line == self._header or len(self._telling_names.intersection(row)) > 1:
                self._follow_header(self._names if line == self._header else row, first + start)
                continue
            if not any(row) and line.strip() != '""':
                breaks.append(len(numbers))
                continue
            if len(row) == 1 and width > 1 and self._vocabulary.is_missing(row[0]):
                row = [""] * width
            if reason := self._fault(row):
                rejected[len(numbers)] = Rejection(line, reason)
                row = [""] * width
            picked.append([row[place] for place in self._places])
            numbers.append(first + start)
        columns = {index: [row[at] for row in picked] for at, index in enumerate(self._chosen)}
        rows = self._rows(columns.__getitem__, numbers, rejected)
        rows.breaks = breaks if self._split_on_blank else []
        return rows

    def _follow_header(self, names: list[str], line: int) -> None:
        """Another table begins, and its columns are found by their names."""
        if names == self._names:
            self._places, self._width = self._chosen, len(names) or self._width
            return
        wanted = [self._names[index] for index in self._chosen]
        if lacking := [name for name in wanted if names.count(name) != 1]:
            raise InputError(
                f"line {line} begins another table, without the one column {lacking[0]!r}: "
                "save each table as a file of its own"
            )
        self._places, self._width = list(map(names.index, wanted)), len(names)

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
        places = self._places[: len(self._columns.observation)]
        return all(self._vocabulary.accepts(cells[place]) for place in places)

    def _fault(self, row: list[str]) -> str | None:
        if len(row) <= max(self._places) or any(row[self._width :]):
            reason = f"the row has {len(row)} cell{'s' * (len(row) > 1)}, not {self._width}"
            if len(row) > self._width and self._delimiter == ",":
                reason += "; a cell that holds a comma must be quoted"
            return reason
        if self._may_have_summary and _SUMMARY.fullmatch(row[0]):
            return "the row sums up the others, so it is no observation"
        return None

    def _rows(
        self,
        cells: _Cells,
        lines: Any,
        rejected: dict[int, Rejection],
        numbers: Floats | None = None,
    ) -> Batch:
        observation = self._columns.observation
        if numbers is None:
            features = list(map(cells, observation))
            for place, given in enumerate(features if self._numbered else ()):
                features[place], doubts = self._number_columns[place].plain(given)
                rejected = {row: Rejection(given[row], doubts[row]) for row in doubts} | rejected
            rows = Batch(_gathered(features), lines=lines)
        else:
            values = numbers[:, 0] if len(observation) == 1 else numbers
            contents = Deferred(lambda: _gathered(list(map(cells, observation))), len(lines))
            rows = Batch(values, lines=lines, contents=contents)
        for role, index in self._columns.roles.items():
            column = partial(_with_none, cells, index)
            setattr(rows, f"{role}s", Deferred(column, len(lines)) if role == "time" else column())
        if kept := self._columns.kept:
            columns = (_with_none(cells, index) for index in kept.values())
            rows.kept = [dict(zip(kept, row, strict=True)) for row in zip(*columns, strict=True)]
        for row, rejection in rejected.items():
            rows.reject(row, *rejection)
        return rows


def _gathered(columns: list[list[str]]) -> list[Any]:
    return columns[0][:] if len(columns) == 1 else list(map(list, zip(*columns, strict=True)))


def _with_none(cells: _Cells, index: int) -> list[Any]:
    given = cells(index)
    return given if all(given) else [cell or None for cell in given]
