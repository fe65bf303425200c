"""Reads lines that are JSON messages, single observations, or several observations each."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from streamhmm.engine import Batch, Parser
from streamhmm.readers.layout import TextLayout
from streamhmm.readers.numbers import NumberColumn, decimal_mark, is_number, is_quantity
from streamhmm.readers.options import ReadOptions
from streamhmm.readers.splitting import Deferred, Grid, code_points, is_empty_row, unquote
from streamhmm.readers.vocabulary import Vocabulary

_SPECIAL = '\t,;|#"{['
_COMMENT = re.compile(r"^ *#.*", re.MULTILINE)
_EMPTY_CELL = re.compile(r",(?: *,|(?<=\A,)|(?<=\s,))")
_WORD = re.compile(r'"[^"]*+"(?![^\s,;])|\S+')
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_LAST_BOUNDARY = re.compile(r".*[^\s,;#](?:,? +|\t|;)(?=[^\s,;#])", re.DOTALL)
_LAST_COMMA = re.compile(r".*[^\s,;#],(?=[^\s,;#][^,]*,[^,]*,)", re.DOTALL)
_AMBIGUOUS_COMMA = (
    "may be one number or several: give --decimal , for a decimal comma, "
    "--format tokens for several observations, or --column N for a table"
)


class LineParser:
    """`layout` is None where the text began with JSON. Bare values may still follow."""

    def __init__(
        self,
        layout: TextLayout | None,
        parser: Parser,
        vocabulary: Vocabulary,
        options: ReadOptions,
    ) -> None:
        self._parser, self._vocabulary, self._options = parser, vocabulary, options
        self._header = layout.header[1].strip() if layout and layout.header else None
        self._vectors = (vocabulary.cells or 1) > 1
        headed = layout is not None and layout.names is not None
        self._whole_lines = options.format == "lines" or (
            headed and (vocabulary.numeric or vocabulary.open) and layout.delimiter is None  # type: ignore[union-attr]
        )
        self._commas_separate = (
            options.decimal != "," and (options.format == "tokens" or not vocabulary.numeric)
        ) or options.decimal == "."
        sample = [row[0] for row in layout.rows] if layout else []
        self._mark = options.decimal or decimal_mark(sample)
        self._column = NumberColumn(sample, self._mark, vocabulary.numeric and not self._vectors)
        #: Messages hold the fields that were named, so the parser judges any other line too.
        self._all_json = options.format.startswith("json") or bool(options.columns and not layout)

    def divide(self, line: str) -> int:
        """Where a long line of observations can be cut, or 0."""
        if self._whole_lines or self._vectors or "#" in line or line.lstrip()[:1] in "{[":
            return 0
        boundary = _LAST_BOUNDARY.match(line) or _LAST_COMMA.match(line)
        return boundary.end() if boundary else 0

    def parse(self, first: int, text: str) -> Iterator[Batch]:
        if (rows := self._plain(first, text)) is not None:
            yield rows
            return
        count = text.count("\n")
        if text[0] == "{" and text.count("\n{") == count - 1:
            payloads = text.encode().split(b"\n")[:-1]
            yield self._parser.payloads(payloads, lines=range(first, first + count))
            return
        numbered = enumerate(text.removesuffix("\n").split("\n"), first)
        for is_json, run in groupby(numbered, lambda item: self._is_json(item[1])):
            numbers, lines = zip(*run, strict=True)
            if is_json:
                yield self._parser.payloads([line.encode() for line in lines], lines=numbers)
            else:
                yield self._tokens(lines, numbers)

    def finish(self) -> Iterator[Batch]:
        return iter(())

    def _plain(self, first: int, text: str) -> Batch | None:
        """The commonest input at C speed: bare values, with nothing but gaps between them."""
        vocabulary = self._vocabulary
        if self._vectors or self._options.split_on_blank or self._all_json:
            return None
        if "#" in text:
            text = _COMMENT.sub(lambda m: "" if vocabulary.is_comment(m[0]) else m[0], text)
        single = self._whole_lines or self._header or vocabulary.has_phrases
        commas = self._commas_separate and not (
            single or vocabulary.open or vocabulary.declares(",")
        )
        if commas and "," in text and not _EMPTY_CELL.search(text):
            text = text.replace(",", " ")
        if any(mark in text for mark in _SPECIAL) or (self._header and self._header in text):
            return None
        if vocabulary.measured and self._mark != "," and text.endswith("\n"):
            grid = Grid(text, ",", 1)
            numbers = grid.numbers([0], ".") if grid.is_regular else None
            if numbers is not None and not np.isnan(numbers).any():
                span, cells = range(first, first + grid.count), Deferred(text.split, grid.count)
                return Batch(numbers[:, 0], lines=span, contents=cells)
        points = code_points(text)
        ends = points == ord("\n")
        if len(points) % 2 == 0 and ends[1::2].all() and not vocabulary.modelless:
            digits = points[::2] - np.uint32(ord("0"))
            if len(digits) and digits.max() <= 9:
                return Batch(digits.astype(np.int64), lines=range(first, first + len(digits)))
        gaps = np.strings.isspace(points.view("U1"))
        if single and not np.array_equal(gaps, ends):
            return None
        starts = np.flatnonzero(~gaps & np.append(True, gaps[:-1]))
        tokens = text.split()
        lines = first + np.searchsorted(np.flatnonzero(ends), starts)
        return self._numbers(tokens, lines)

    def _is_json(self, line: str) -> bool:
        text = line.lstrip()
        if self._all_json:
            return bool(text) and not text.startswith("#")
        return self._options.format == "auto" and opens_json(text, self._vocabulary)

    def _tokens(self, lines: tuple[str, ...], numbers: tuple[int, ...]) -> Batch:
        tokens: list[str] = []
        doubts: dict[int, str] = {}
        counts, breaks, is_comment = [], [], self._vocabulary.is_comment
        for line in map(str.strip, lines):
            found: list[str] = []
            if self._is_blank(line):
                breaks.append(len(tokens))
            elif line != self._header and not (line[0] == "#" and is_comment(line)):
                found = self._split(line)
                if self._header and not all(map(self._vocabulary.accepts, found)):
                    found = found if len(found) == 1 else [unquote(line)]  # It is one cell.
                if "," in line and self._commas_leave_doubt(line):
                    doubts |= {row: t for row, t in enumerate(found, len(tokens)) if "," in t}
            tokens += found
            counts.append(len(found))
        rows = self._numbers(tokens, np.repeat(numbers, counts))
        for row, token in doubts.items():
            rows.reject(row, token, f"{token} {_AMBIGUOUS_COMMA}")
        rows.breaks = breaks if self._options.split_on_blank else []
        return _as_vectors(rows, counts) if self._vectors else rows

    def _is_blank(self, line: str) -> bool:
        if len(line) == 1 and (self._vocabulary.open or self._vocabulary.declares(line)):
            return self._whole_lines and line in ",;" and self._header is not None
        return is_empty_row(line)

    def _split(self, line: str) -> list[str]:
        vocabulary = self._vocabulary
        if not vocabulary.open and "#" in line and not vocabulary.declares("#"):
            line = re.split(r"\s#\s", line)[0].rstrip()
        if self._whole_lines:
            return [unquote(line.rstrip(",;") if vocabulary.numbered else line)]
        if vocabulary.declares(line):
            return [line]
        if '"' not in line and "," not in line and ";" not in line and "\t" not in line:
            return line.split()
        if vocabulary.numbered:
            return self._split_numbers(line)
        tokens = []
        for word in _WORD.findall(line):
            if word.strip(",;") == "" or vocabulary.declares(word):
                tokens += [word] if vocabulary.open or vocabulary.declares(word) else []
            elif (bare := unquote(word)) != word:
                tokens.append(bare)
            else:
                tokens += map(unquote, re.split("[,;]", word.strip(",;")))
        if not vocabulary.open and not all(map(vocabulary.accepts, tokens)):
            phrases = [unquote(part.strip()) for part in re.split("[,;\t]", line.rstrip(",;"))]
            return phrases if all(map(vocabulary.accepts, phrases)) else tokens
        return tokens

    def _split_numbers(self, line: str) -> list[str]:
        """A comma stays inside a token wherever it may belong to the number."""
        if (bare := unquote(line)) != line:
            return [bare]
        words = re.split(r"\s*;\s*|,?\s+", line.rstrip(",;"))
        if self._options.decimal == "," or (";" in line and all(map(is_number, words))):
            return list(map(unquote, words))
        if not (self._commas_separate or self._vectors):
            if all(is_quantity(word) for word in words if "," in word):
                return list(map(unquote, words))
            self._commas_separate = all(map(self._vocabulary.accepts, _SEPARATOR.split(line)))
        tokens = _SEPARATOR.split(line)
        if not tokens[-1] and not (self._vectors and len(tokens) == self._vocabulary.cells):
            tokens.pop()
        return list(map(unquote, tokens))

    def _commas_leave_doubt(self, line: str) -> bool:
        settled = self._whole_lines or self._options.decimal == "," or ";" in line or '"' in line
        return self._vocabulary.numeric and not settled

    def _numbers(self, tokens: list[str], lines: Any) -> Batch:
        values, reasons = self._column.plain(tokens) if self._vocabulary.numbered else (tokens, {})
        rows = Batch(values, lines=lines)
        for row, reason in reasons.items():
            rows.reject(row, tokens[row], reason)
        return rows


def opens_json(text: str, vocabulary: Vocabulary) -> bool:
    if not text.startswith(("{", "[")):
        return False
    if vocabulary.open:  # Running text may hold brackets.
        return bool(re.match(r'\{\s*"|\[\s*([\[{"]|-?[0-9][0-9.]*\s*(,|\]$)|null)', text))
    return not vocabulary.declares(text.split(maxsplit=1)[0])


def _as_vectors(rows: Batch, counts: list[int]) -> Batch:
    """Gathers each line's tokens into one observation."""
    ends = np.cumsum([count for count in counts if count], dtype=np.int64)
    bounds = [0, *ends.tolist()]
    tokens: Any = rows.values
    values = [tokens[a] if b == a + 1 else tokens[a:b] for a, b in pairwise(bounds)]
    vectors = Batch(values, lines=np.asarray(rows.lines)[bounds[:-1]])
    vectors.breaks = np.searchsorted(ends, rows.breaks, "right").tolist()
    for token, rejection in rows.rejected.items():
        vectors.reject(int(np.searchsorted(ends, token, "right")), *rejection)
    return vectors
