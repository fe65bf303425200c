"""Reads FASTA, and other text in which each character is an observation."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_uppercase

import numpy as np

from streamhmm.engine import MAX_NAME_LENGTH, Batch
from streamhmm.readers.options import ReadOptions
from streamhmm.readers.source import FAULT, Source
from streamhmm.readers.splitting import code_points
from streamhmm.readers.vocabulary import Vocabulary

#: Stands in for a comment or a title: white space that leaves its line not blank.
_REMARK = "\x1e\n"
_BLANK_LINE = re.compile(r"\n[ \t]*+(?=\n)")
_BASES = frozenset("ACGTUN")
#: IUPAC's letters for a base that is not known, or only in part.
_UNSURE_BASES = "NRYSWKMBDHV"
#: A stream and some of its text.
_Part = tuple[str | None, str]


class CharacterParser:
    """Never waits for the end of a line of observations, so a line may have any length."""

    def __init__(self, source: Source, vocabulary: Vocabulary, options: ReadOptions) -> None:
        self._source, self._vocabulary, self._options = source, vocabulary, options
        marks = "".join(mark for mark in "#;>" if not vocabulary.declares(mark))
        self._remark = re.compile(rf"\n(?=[{marks}])" if marks else "(?!)")
        self._ignored = [ord(mark) for mark in ',"' if not vocabulary.declares(mark)]
        self._stream: str | None = None
        self._names: Counter[str] = Counter()
        self._at_line_start = True
        self._unsure: list[str] | None = None

    def read(self) -> Iterator[Batch]:
        source = self._source
        while source.pending or source.read():
            first, opened_line = source.line, self._at_line_start
            parts: list[_Part] = []
            refusals: list[Batch] = []
            # Many short records make one batch, but nothing is held while more input is awaited.
            while source.pending and not (parts and self._may_wait()):
                before = "\n" * self._at_line_start
                remark = self._remark.search(before + source.pending)
                if length := remark.end() - len(before) if remark else len(source.pending):
                    text = source.take(length)[1]
                    self._at_line_start = text.endswith("\n")
                else:
                    refusals += self._open_record(source.line, self._take_remark())
                    text = _REMARK
                parts.append((self._stream, text))
            yield from refusals
            if parts:
                yield self._observations(first, opened_line, parts)

    def _may_wait(self) -> bool:
        return self._at_line_start and "\n" not in self._source.pending

    def _take_remark(self) -> str:
        """The start of a comment or of a record's title. The rest of its line is dropped."""
        while "\n" not in self._source.pending and len(self._source.pending) <= MAX_NAME_LENGTH:
            if not self._source.read():
                break
        text = self._source.pending[: MAX_NAME_LENGTH + 2].partition("\n")[0]
        self._source.skip_line()
        return text

    def _open_record(self, line: int, title: str) -> Iterator[Batch]:
        if not title.startswith(">"):
            return
        name = next(iter(title[1:].split()), "unnamed")
        if reason := self._source.fault(name):
            yield Batch.refusing(line, title, reason)
            name = FAULT.sub("?", name)
        self._names[name] += 1
        self._stream = name if self._names[name] == 1 else f"{name} ({self._names[name]})"

    def _observations(self, first: int, opened_line: bool, parts: list[_Part]) -> Batch:
        streams, texts = zip(*parts, strict=True)
        text = "".join(texts)
        if self._stream is not None and self._vocabulary.modelless and text.isascii():
            text = text.upper()
        points = code_points(text)
        characters = points.view("U1")
        kept = ~(np.strings.isspace(characters) | np.isin(points, self._ignored))
        lines = first + np.cumsum(points == ord("\n"))[kept]
        rows = Batch(characters[kept], streams=self._stream, lines=lines)
        if len(set(streams)) > 1:
            owners = np.repeat(np.array(streams, object), list(map(len, texts)))
            rows.streams = owners[kept].tolist()
        if self._stream is not None and len(rows):
            unsure = np.isin(rows.values, self._unsure_bases(text))
            rows.values = np.where(unsure, "", rows.values)
        codes = {code.strip().upper() for code in self._options.missing}
        if codes or self._vocabulary.modelless or "\0" in text or self._source.fault(text):
            values = [chr(point) for point in points[kept].tolist()]
            codes.update(self._unsure or ())
            rows.values = [None if value.upper() in codes else value for value in values]
            if self._source.fault(text):
                for row, value in enumerate(values):
                    if reason := self._source.fault(value):
                        rows.reject(row, "\ufffd", reason)
        if self._options.split_on_blank:
            before = "\n" * opened_line
            blanks = [match.end() - len(before) for match in _BLANK_LINE.finditer(before + text)]
            rows.breaks = np.cumsum(kept)[blanks].tolist()
        return rows

    def _unsure_bases(self, text: str) -> list[str]:
        """The letters that are missing bases, if the model, or else the first text, is of DNA."""
        if self._unsure is None:
            declares = self._vocabulary.declares
            letters = [c for c in ascii_uppercase if declares(c)] or list(filter(str.isalpha, text))
            is_dna = sum(letter in _BASES for letter in letters) >= 0.9 * len(letters)
            unsure = _UNSURE_BASES + _UNSURE_BASES.lower()
            self._unsure = [letter for letter in unsure if is_dna and not declares(letter)]
        return self._unsure


def each_character(rows: Batch) -> Batch:
    """For --chars with a column or field: one row for each character of each value."""
    parts = [
        list("".join(value.split())) or [value] if isinstance(value, str) else [value]
        for value in rows.values
    ]
    sizes = list(map(len, parts))
    origins, starts = np.repeat(np.arange(len(parts)), sizes).tolist(), np.cumsum([0, *sizes])
    values, breaks = [value for part in parts for value in part], starts[rows.breaks].tolist()
    spread = replace(rows, seqs=None, contents=None, lists=None).take(origins)
    return replace(spread, values=values, breaks=breaks)
