"""Finds the delimiter, the header and the titles in the first lines of a text."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, islice, pairwise

from streamhmm.readers.numbers import is_number, is_quantity
from streamhmm.readers.options import InputError, ReadOptions, column_number
from streamhmm.readers.source import FAULT
from streamhmm.readers.splitting import WHITESPACE, is_empty_row, split
from streamhmm.readers.vocabulary import Vocabulary

SAMPLE_LINES = 200
_MOST_LINES_ABOVE_DATA = 30
_MOST_ROWS_UNDER_NAMES = 4
#: A pipe's first lines wait for an observation, as they may be a header, but only this many.
_MOST_LINES_HELD = 5
_DELIMITERS = ("\t", ";", ",", "|")
_DELIMITERS_OF_FORMAT = {"tsv": ("\t",), "csv": (";", ","), "lines": ()}
_DELIMITER_HINT = re.compile(r'"?sep=([^"\r\n])"?')  # Excel's.
_SPLIT_NUMBER = re.compile(r",[+-]?\d+,\d+(,|$)", re.ASCII)
_FIGURE = re.compile(r"[^\w\[]{0,3}\d")

Line = tuple[int, str]


@dataclass
class TextLayout:
    #: None if a line is one cell.
    delimiter: str | None
    #: The header's names, with "" for a column of row names.
    names: list[str] | None = None
    #: Whether a name that the user or the model gave was found, so that the header is no guess.
    confirmed: bool = False
    header: Line | None = None
    #: The header and all above it.
    skipped: list[Line] = field(default_factory=list)
    #: The first rows of data.
    rows: list[list[str]] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.names) if self.names else _commonest(map(len, self.rows))

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows if len(row) > index]


def name_key(name: str) -> str:
    return " ".join(name.casefold().split())


def telling_names(names: list[str], vocabulary: Vocabulary) -> set[str]:
    """Those that no row of data would hold. Two of them in a row make it a header."""
    return {name for name in names if name and not vocabulary.suggests_data(name)}


def row_numbers(cells: list[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    start = int(cells[:1] == ["1"])
    return len(cells) > 1 and cells == [str(start + step) for step in range(len(cells))]


class Survey:
    """Of the first lines of a text."""

    def __init__(
        self, lines: list[str], saved_as_csv: bool, vocabulary: Vocabulary, options: ReadOptions
    ) -> None:
        self._saved_as_csv = saved_as_csv
        self._lines, self._vocabulary, self._options = lines, vocabulary, options
        self._sample = list(islice(filter(self._tells, enumerate(lines)), SAMPLE_LINES))
        self._hint: list[Line] = []
        if self._sample and (hint := _DELIMITER_HINT.match(self._sample[0][1])):
            self._hint = [self._sample.pop(0)]
            self._use(hint[1])
        else:
            self._use(self._likeliest_delimiter())

    def _tells(self, line: Line) -> bool:
        text = line[1]
        return not (is_empty_row(text) or self._vocabulary.is_comment(text) or FAULT.search(text))

    def _use(self, delimiter: str | None) -> None:
        self._delimiter = delimiter
        self._rows = [split(line, delimiter) for _, line in self._sample]
        self._width = _commonest(map(len, self._rows[len(self._rows) // 2 :]))
        self._is_data = self._data_rows()

    def layout(self, complete: bool) -> TextLayout | None:
        """None if only more lines can tell, which needs `complete` to be false."""
        if self._options.header is False and (self._sample or complete):
            return self._layout_under(None)
        may_wait = not complete and len(self._sample) < _MOST_LINES_HELD
        if may_wait and self._is_undecided():
            return None
        if named := self._named_header():
            return named
        if may_wait and not self._is_data[0] and self._wanted_names() and self._width > 1:
            return None
        if self._has_decimal_commas():
            self._use(None)
        return self._layout_under(self._guess_header())

    def _is_undecided(self) -> bool:
        """Whether the next line could change how these are read."""
        rows = self._rows
        if not any(self._is_data[bool(self._options.header) :]):
            return True
        if self._is_data[0]:
            return len(rows) < 3 and rows[0][:2] == ["", "0"]
        may_be_named = len(rows) == 2 and len(rows[1]) > len(rows[0]) and rows[1][0] == "1"
        return may_be_named or not any(map(self._observes, compress(rows, self._is_data)))

    def _observes(self, row: list[str]) -> bool:
        """A date or a rule under a title is no observation, nor is an empty row."""
        words = [*row, *_words(row)]
        return any(word and self._vocabulary.accepts(word) for word in words)

    def _wanted_names(self) -> set[str]:
        options = self._options
        names = [name for name in options.named if not column_number(name)]
        return set(map(name_key, [*names, *(() if options.columns else self._vocabulary.features)]))

    def _likeliest_delimiter(self) -> str | None:
        """The one that gives most lines the same number of cells. Spaces are the last resort."""
        support = {}
        for delimiter in self._delimiters():
            widths = [len(split(line, delimiter)) for _, line in self._sample]
            width = _commonest(widths[len(widths) // 2 :])
            if width > 1:
                support[delimiter] = widths.count(width) / (2 if delimiter == WHITESPACE else 1)
        return max(support, key=support.__getitem__, default=None)

    def _delimiters(self) -> tuple[str, ...]:
        spaces = () if self._vocabulary.has_phrases else (WHITESPACE,)
        return _DELIMITERS_OF_FORMAT.get(self._options.format, (*_DELIMITERS, *spaces))

    def _data_rows(self) -> list[bool]:
        chosen = [number - 1 for number in map(column_number, self._options.columns) if number]
        words = self._delimiter in (None, WHITESPACE) and not self._options.named
        counts = Counter(cell for row in self._rows for cell in row if self._vocabulary.open)
        recurring = {cell for cell, count in counts.items() if count > 1 and cell}

        def is_data(row: list[str]) -> bool:
            cells = [row[index] for index in chosen if index < len(row)] or row
            if cells == [""]:
                return True
            if words and not self._vocabulary.open and not self._vocabulary.declares(" ".join(row)):
                # A title may hold a number, as "Table 7" does.
                cells = _words(row)
                if 2 * sum(map(self._vocabulary.suggests_data, cells)) <= len(cells):
                    cells = cells[:1]
            return any(cell in recurring or self._vocabulary.suggests_data(cell) for cell in cells)

        data = list(map(is_data, self._rows))
        if self._vocabulary.open and not self._is_repetitive(data):
            headed = self._saved_as_csv and len(data) > 1 and not data[0] and not chosen
            return [not (headed and position == 0) for position in range(len(data))]
        if data and self._sample[0][1] == '"x"' and not self._vocabulary.declares("x"):
            data[0] = False  # R's name for the column of a vector.
        return data

    def _is_repetitive(self, data: list[bool]) -> bool:
        """Whether a row that is unlike all others stands out, as it does not in running text."""
        body = data[data.index(True) :] if any(data) else []
        numbers = any(map(is_number, self._rows[-1])) if self._rows else False
        return sum(body) >= max(0.9 * len(body), 1 if numbers else 4)

    def _named_header(self) -> TextLayout | None:
        """The line that holds most of the names that the user or the model gave."""
        wanted = self._wanted_names()
        if not wanted or not self._sample:
            return None
        first = self._sample[0][0]
        candidates = self._sample[: 1 if all(map(is_number, wanted)) else _MOST_LINES_ABOVE_DATA]
        if first and self._vocabulary.is_comment(self._lines[first - 1]):
            # NumPy writes the header as a comment.
            candidates = [*candidates, (first - 1, self._lines[first - 1].lstrip("# "))]
        best, found = (0, False), None
        for delimiter in (self._delimiter, *self._delimiters()):
            for header in candidates:
                cells = split(header[1], delimiter)
                fits = delimiter == self._delimiter and len(cells) >= self._width
                if delimiter == WHITESPACE != self._delimiter:
                    continue  # Any title would match word by word.
                score = len(wanted & set(map(name_key, cells))), fits
                if score[0] and score > best and (header[0] >= first or fits):
                    best, found = score, (header, delimiter)
        if found is None or (all(map(is_number, wanted)) and best[0] < len(wanted)):
            return None
        header, delimiter = found
        self._use(delimiter)
        if len(split(header[1], delimiter)) == 1 and self._has_decimal_commas():
            self._use(None)
        layout = self._layout_under(header)
        layout.confirmed = layout.skipped[-1:] in ([layout.header], [])
        return layout

    def _has_decimal_commas(self) -> bool:
        """Whether the commas may lie inside the numbers of a single column."""
        options, vocabulary = self._options, self._vocabulary
        if self._delimiter != "," or not vocabulary.numeric or (vocabulary.cells or 1) > 1:
            return False
        if options.decimal == "." or options.roles or any(map(column_number, options.columns)):
            return False
        first = self._is_data.index(True) if any(self._is_data) else len(self._rows)
        if (first and len(self._rows[first - 1]) > 1) or (not first and options.format == "csv"):
            return False
        body = [line for _, line in self._sample[first:] if "," in line]
        whole = sum(is_quantity(line) or all(map(is_quantity, line.split())) for line in body)
        if 2 * whole <= len(body):
            return False
        if first and not options.decimal and row_numbers([row[0] for row in self._rows[first:]]):
            raise InputError(
                f"{body[0].strip()[:40]!r} may be one number, or a row's name and a number: "
                "give --decimal , or --decimal ."
            )
        return True

    def _guess_header(self) -> Line | None:
        """The likeliest of the lines above the first full row of data."""
        rows, is_data = self._rows, self._is_data
        if len(rows) > 2 and rows[0][0] == "" and row_numbers([row[0] for row in rows[1:]]):
            return self._sample[0]  # As pandas writes a table whose columns are numbered.
        filled = [sum(map(bool, row)) for row in rows]
        usual = _commonest(filled[len(filled) // 2 :])
        above = []
        for position in range(min(len(rows), _MOST_LINES_ABOVE_DATA)):
            if not is_data[position]:
                above.append(position)
            elif self._delimiter in (None, WHITESPACE):
                if self._observes(rows[position]) and not self._is_numbered_title(position):
                    break
            elif filled[position] >= usual and len(rows[position]) <= self._width + 1:
                break
        else:
            above = above if above and (any(is_data[above[-1] :]) or self._width > 1) else []
        if not above:
            return self._sample[0] if self._options.header and self._sample else None

        def likelihood(position: int) -> tuple[int, bool, bool, int]:
            earlier = self._lines[: self._sample[position][0]]
            paragraph = sum(is_empty_row(line) or line == '""' for line in earlier)
            spaced = " " in "".join(rows[position])
            fits = len(rows[position]) == self._width
            return min(filled[position], self._width), fits, not spaced, paragraph

        if self._delimiter == WHITESPACE:  # Any title splits into words, so only its place tells.
            return self._sample[above[-1]]
        if all(" " in "".join(rows[position]) for position in above):
            above.reverse()
        return self._sample[max(above, key=likelihood)]

    def _is_numbered_title(self, position: int) -> bool:
        """As "2027 log" is, when a header follows it."""
        words = _words(self._rows[position])
        named = any(word.isalpha() and not self._vocabulary.accepts(word) for word in words)
        return named and self._is_data[position + 1 : position + 2] == [False]

    def _layout_under(self, header: Line | None) -> TextLayout:
        if header is None:
            return TextLayout(self._delimiter, skipped=self._hint, rows=self._rows)
        headers = self._headers_like(header)
        header = self._sample[headers[0]] if headers and header in self._sample else header
        start = end = sum(line[0] <= header[0] for line in self._sample)
        while end < start + _MOST_ROWS_UNDER_NAMES and self._continues_header(end):
            end += 1
        # Another table may follow, whose rows say nothing of this one.
        last = next((at for at in headers if at >= end and self._sample[at][1] != header[1]), None)
        above, below = self._sample[:end], self._sample[end:last]
        layout = TextLayout(self._delimiter, header=header, skipped=self._hint + above)
        layout.rows = self._rows[end:last]
        names = self._names(split(header[1], self._delimiter), self._rows[:end])
        width = _commonest(map(len, layout.rows))
        if width == len(names) + 1 and not any(layout.column(len(names))):
            pass  # Each row ends with the delimiter.
        elif width == len(names) + 1 and self._has_row_names(layout, below):
            names = ["", *names]
        elif len(names) == 1 or (self._delimiter == WHITESPACE and len(names) != width):
            if width > 1 and self._delimiter != WHITESPACE and not self._vocabulary.open:
                return layout  # A title, above data that has no header.
            layout.delimiter, names = None, split(header[1], None)
            layout.rows = [split(line, None) for _, line in below]
        layout.names = names
        return layout

    def _headers_like(self, header: Line) -> list[int]:
        """The positions of the rows that share several of its names, and head a table."""
        names = telling_names(split(header[1], self._delimiter), self._vocabulary)
        return [
            position
            for position, (row, after) in enumerate(pairwise([*self._rows, []]))
            if self._sample[position] == header
            or (len(names.intersection(row)) > 1 and len(after) == len(row))
        ]

    def _continues_header(self, position: int) -> bool:
        """Whether a row is unlike the data below it in every column, as a row of units is."""
        row, *below = self._rows[position:] or [[]]
        if len(row) < 2 or any(map(_FIGURE.match, row)) or not below:
            return False
        # A lone word in place of a figure may be a slip in a row of data.
        known, figures = self._vocabulary, list(filter(_FIGURE.match, below[-1]))
        return len(figures) > all(row) and not any(
            known.declares(cell)
            or known.is_missing(cell)
            or any(other[index : index + 1] == [cell] for other in below[len(below) // 2 :])
            for index, cell in enumerate(row)
            if cell
        )

    def _names(self, names: list[str], rows: list[list[str]]) -> list[str]:
        """A column answers to its name in any row of the header. A full row fills in the gaps."""
        lacking = self._wanted_names() - set(map(name_key, names))
        for row, full in ((row, all(row)) for row in rows if len(row) == len(names)):
            for index, cell in enumerate(row):
                if name_key(cell) in lacking or (full and not names[index]):
                    names[index] = cell
        return names

    def _has_row_names(self, layout: TextLayout, lines: list[Line]) -> bool:
        """R leaves the first column out of the header. Its cells are distinct."""
        cells = layout.column(0)
        if len(set(cells)) < len(cells):
            return False
        quoted = all(line.lstrip().startswith('"') for _, line in lines)
        # The extra cell may instead be the decimals of a number that nobody quoted.
        if self._delimiter == "," and any(_SPLIT_NUMBER.search(line) for _, line in lines):
            trusted = quoted and all(map(str.isdecimal, cells))
            if self._vocabulary.numeric and not trusted:
                return False
        counted = row_numbers(cells) or (cells == ["1"] and layout.width > 2)
        return quoted or counted or not any(map(self._vocabulary.accepts, cells))


def _words(row: list[str]) -> list[str]:
    """Only the first ones, since a line may hold a million observations."""
    return re.split(r"[\s,;]+", " ".join(row[:100])[:1000])


def _commonest(widths: Iterable[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=1)
