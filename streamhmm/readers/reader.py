"""The one reader of observations: it tells a file's form and yields its rows."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, takewhile

import msgspec

from streamhmm.base.times import TimeGrammar
from streamhmm.engine import Batch, Fields, Parser
from streamhmm.engine.batch import quote
from streamhmm.model import Alphabet, Emission
from streamhmm.readers.characters import CharacterParser, each_character
from streamhmm.readers.columns import choose_columns, unlike_columns
from streamhmm.readers.json_text import read_json
from streamhmm.readers.layout import SAMPLE_LINES, Survey, TextLayout
from streamhmm.readers.lines import LineParser, opens_json
from streamhmm.readers.options import InputError, ReadOptions, column_number
from streamhmm.readers.ordering import in_order_of_time
from streamhmm.readers.source import BLOCK_BYTES, FAULT, MAX_LINE, UNDECODABLE, Source
from streamhmm.readers.table import TableParser
from streamhmm.readers.vocabulary import SPREADSHEET_ERROR, Vocabulary

_RUN_OF_SYMBOLS = re.compile(r"\d{8,}|[^\W\d]{30,}")
_FEW_LINES = 8
_MESSAGE = re.compile(r'\s*\{\s*"[^"]+"\s*:')


class Reader:
    """Yields `Batch` of bounded size from each path in turn, or from standard input.

    `emission`, and any `rivals` that the same values are for, settle what the input leaves open.
    Without a model, `numeric` and `mixed` do, as in `Vocabulary`. `notify` is told of each guess
    that drops text. The codes of --missing are only known as data here: whoever takes the values
    applies them, as the engine does.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        options: ReadOptions | None = None,
        emission: Emission | Alphabet | None = None,
        *,
        numeric: bool = False,
        mixed: bool = False,
        rivals: Sequence[Emission | Alphabet] = (),
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.paths = [os.fspath(path) for path in paths] or ["-"]
        self.options = options or ReadOptions()
        self.notify = notify
        readers = [] if emission is None else [emission, *rivals]
        self._models_vocabulary = Vocabulary(readers, numeric, mixed, self.options)
        self._grammar = TimeGrammar(self.options.time_format, self.options.timezone)
        #: For the file being read, whose first lines may narrow it.
        self.vocabulary = self._models_vocabulary
        #: The names of the observation's columns, if the input has given them.
        self.columns: tuple[str, ...] | None = None
        #: The name of the column that is read as `seq`, if the file is a table.
        self.seq_column: str | None = None
        #: The file being read, and the bytes in those before it.
        self.source: Source | None = None
        self.bytes_before = 0
        for path in self.paths:
            if path != "-":
                os.stat(path)  # A misspelt name must not wait for the files before it.

    def __iter__(self) -> Iterator[Batch]:
        for source in self.sources():
            yield from self.rows(source)

    def sources(self) -> Iterator[Source]:
        for path in self.paths:
            with Source(path, self.options.encoding, self.options.sheet) as self.source:
                yield self.source
            self.bytes_before += self.source.position
            self.source.position = 0

    def rows(self, source: Source) -> Iterator[Batch]:
        """The rows of one source, of which nothing has been taken yet."""
        options, batches = self.options, self._parse(source)

        def notify(message: str) -> None:
            self.notify(f"{source.name}: {message}")

        try:
            if not options.split_on_blank:  # Each sequence may begin its time again.
                batches = in_order_of_time(batches, self._grammar, source.live, notify)
            for rows in batches:
                if len(rows) or rows.breaks:
                    if self.vocabulary.modelless or rows.labels:
                        _reject_spreadsheet_errors(rows)
                    rows = each_character(rows) if options.chars and options.named else rows
                    rows.file = source.file
                    yield rows
        except InputError as error:
            if str(error).startswith(source.name):
                raise
            raise InputError(f"{source.name}: {error}") from None

    def payload_parser(
        self, fields: Fields, width: int, features: Sequence[str] | None = None, bare: bool = False
    ) -> Parser:
        """For JSON messages. `width` and `features` count only where the models leave them open."""
        known = self._models_vocabulary
        if known.cells is not None:
            width = known.cells if known.numeric else 0
        label = self.options.label_column
        return Parser(fields, width, known.features or features, label, bare, known.throw)

    def first_line(self, source: Source, whole: bool = True) -> str:
        """The first line that is not blank or a comment, or much of it. It stays in the source."""
        while True:
            *lines, rest = source.pending.split("\n")
            above = list(takewhile(self._is_blank_or_comment, lines))
            # The line just above stays, since a comment there may be the header.
            source.take(sum(len(line) + 1 for line in above[:-1]))
            if len(above) < len(lines):
                return lines[len(above)].strip()
            begun = not self._is_blank_or_comment(rest)
            if len(rest) > BLOCK_BYTES or (begun and not whole):
                return rest.strip() or rest
            if not source.read():
                return rest.strip() if begun else ""

    def _is_blank_or_comment(self, line: str) -> bool:
        return not line.strip() or self.vocabulary.is_comment(line)

    def _parse(self, source: Source) -> Iterator[Batch]:
        self.vocabulary, self.seq_column = self._models_vocabulary, None
        options, vocabulary = self.options, self.vocabulary
        characters = options.format == "fasta" or (options.chars and not options.named)
        line = self.first_line(source, whole=not characters)
        if not line:
            return
        if not source.live and (reason := source.fault(line)) and UNDECODABLE in line:
            raise InputError(reason)
        if characters or (options.format == "auto" and self._opens_fasta(line)):
            yield from CharacterParser(source, vocabulary, options).read()
            return
        width = vocabulary.cells or common_width(self._sample(source)[0])
        messages = self.payload_parser(options.fields, width)
        self.columns = options.features or None
        parser: LineParser | TableParser
        if options.format in ("json", "jsonl") or (
            options.format == "auto"
            and (opens_json(line, vocabulary) or _opens_document(source, line))
        ):
            if options.format == "json" or (options.format == "auto" and _spans_lines(line)):
                yield from read_json(source, messages)
            parser = LineParser(None, messages, vocabulary, options)
        else:
            parser = self._text_parser(source, messages)
        for first, text in source.blocks(parser.divide if isinstance(parser, LineParser) else None):
            if source.fault(text):
                yield from self._parse_around_faults(source, parser, first, text)
            else:
                yield from parser.parse(first, text)
        yield from parser.finish()

    def _opens_fasta(self, line: str) -> bool:
        vocabulary = self.vocabulary
        if vocabulary.numeric or self.options.named or vocabulary.declares(line[0]):
            return False
        return line.startswith(">") and (len(line) > 1 or not vocabulary.open)

    def _sample(self, source: Source) -> tuple[list[str], bool]:
        """The first lines, and whether they are all that is worth waiting for."""
        patient = not source.live or self.vocabulary.modelless
        while True:
            *lines, rest = source.pending.split("\n")
            enough = BLOCK_BYTES if len(lines) > _FEW_LINES else 2 * MAX_LINE
            complete = source.exhausted or len(source.pending) > enough
            if complete or not patient:
                if source.exhausted or (complete and len(rest) > MAX_LINE):
                    lines.append(rest if len(rest) <= MAX_LINE else rest[:BLOCK_BYTES])
                return lines, complete
            source.read()

    def _text_parser(self, source: Source, messages: Parser) -> LineParser | TableParser:
        lines: list[str] = []
        try:
            while True:
                lines, complete = self._sample(source)
                self.vocabulary = self.vocabulary.given(lines)
                if self.options.format == "auto" and any(map(_MESSAGE.match, lines[:30])):
                    return LineParser(None, messages, self.vocabulary, self.options)
                survey = Survey(lines, source.is_table, self.vocabulary, self.options)
                if layout := survey.layout(complete):
                    break
                source.read()
            parser = self._parser_for(layout, source, messages)
        except InputError as error:
            # A header that could not be decoded is the likelier cause.
            fault = next(filter(None, map(source.fault, lines[:5])), None)
            raise InputError(fault or str(error)) from None
        source.blank_out({index for index, _ in layout.skipped})
        doubtful = layout.width == 1 or not layout.names or len(layout.skipped) > 1
        if layout.header and doubtful and not layout.confirmed and self.options.header is None:
            index, header = layout.header
            under = sum(line[0] > index for line in layout.skipped)
            self.notify(
                f"{source.name}: took line {source.line + index} ({quote(header.strip(), 60)}) "
                f"{f'and the {under} below it ' * bool(under)}"
                "as the header; if it is data, give --no-header"
            )
        return parser

    def _parser_for(
        self, layout: TextLayout, source: Source, messages: Parser
    ) -> LineParser | TableParser:
        options, vocabulary, self.columns = self.options, self.vocabulary, None
        if not self._is_table(layout, source):
            if layout.names and layout.width == 1:
                choose_columns(layout, vocabulary, options)
                self.columns = options.names or (layout.names[0],)
            self._refuse_runs_of_symbols(layout)
            return LineParser(layout, messages, vocabulary, options)
        columns = choose_columns(layout, vocabulary, options)
        if layout.names:
            self.columns = tuple(layout.names[index] for index in columns.observation)
        if (seq := columns.roles.get("seq")) is not None:
            self.seq_column = layout.names[seq] if layout.names else str(seq + 1)
        if options.names:
            self.columns = self.vocabulary.features or options.features
        if columns.guessed:
            chosen = self.columns or [str(index + 1) for index in columns.observation]
            self.notify(
                f"{source.name}: reading columns {', '.join(chosen)}; --column chooses others"
            )
        row_bytes = len(source.pending) // (source.pending.count("\n") + 1)
        source.appetite = BLOCK_BYTES * min(1 + row_bytes // 8, 16)
        return TableParser(layout, columns, vocabulary, options)

    def _is_table(self, layout: TextLayout, source: Source) -> bool:
        options, vocabulary = self.options, self.vocabulary
        if options.format in ("tokens", "lines"):
            return False
        if layout.names:
            return layout.width > 1
        if options.named:
            # A pipe may mix bare values with the JSON messages that the names are for.
            by_name = not any(map(column_number, options.named))
            return layout.width > 1 or not ((by_name and source.live) or options.named == ["1"])
        if layout.width == 1:
            return False
        if options.format != "auto":
            return True
        if (vocabulary.cells or 1) > 1:
            # Lines may turn to JSON, but a long table is worth reading faster.
            long = len(layout.rows) == SAMPLE_LINES and layout.width == vocabulary.cells
            return long or layout.delimiter not in (",", " ")
        unlike = unlike_columns(layout, vocabulary)
        regular = len(layout.rows) > 1 and len(set(map(len, layout.rows))) == 1
        tabular = source.is_table or layout.delimiter == "\t"
        if vocabulary.cells is None and (unlike or (regular and tabular)):
            return True
        if unlike or (vocabulary.numeric and regular and (tabular or vocabulary.modelless)):
            raise InputError(
                f"each line holds {layout.width} values and there is no header: choose a column "
                "with --column N, or give --format tokens if every value is an observation"
                + (", or --format csv if each line is one" if vocabulary.cells is None else "")
            )
        return False

    def _refuse_runs_of_symbols(self, layout: TextLayout) -> None:
        """With no model to reject it, 1534662666 would pass as one symbol."""
        vocabulary = self.vocabulary
        if vocabulary.modelless and not vocabulary.numeric and self.options.format == "auto":
            words = [word for row in layout.rows for word in row]
            runs = [word for word in words if _RUN_OF_SYMBOLS.fullmatch(word)]
            if runs and len(set(runs)) >= 0.5 * len(words) and not self.options.chars:
                raise InputError(
                    f"{quote(runs[0], 20)} looks like a run of symbols: give --chars if each "
                    "character is an observation, or --format tokens if it is one symbol"
                )

    def _parse_around_faults(
        self, source: Source, parser: LineParser | TableParser, first: int, text: str
    ) -> Iterator[Batch]:
        numbered = enumerate(text.removesuffix("\n").split("\n"), first)
        for faulty, group in groupby(numbered, lambda item: bool(source.fault(item[1]))):
            run = list(group)
            if not faulty:
                yield from parser.parse(run[0][0], "".join(f"{line}\n" for _, line in run))
                continue
            yield from parser.finish()
            run = [(number, line) for number, line in run if not self.vocabulary.is_comment(line)]
            rows = Batch([None] * len(run), lines=[number for number, _ in run])
            for row, (_, line) in enumerate(run):
                rows.reject(row, FAULT.sub("\ufffd", line), str(source.fault(line)))
            yield rows


def common_width(messages: Iterable[str]) -> int:
    """With no model, messages that are lists of one length are vectors."""
    widths = [text.count(",") + 1 for text in messages if text.startswith("[")]
    return widths[0] if len(widths) > 1 and len(set(widths)) == 1 else 1


def _reject_spreadsheet_errors(rows: Batch) -> None:
    """With no model to reject it, `#DIV/0!` would pass as a symbol or a state."""
    for column in (rows.values, rows.labels) if isinstance(rows.values, list) else ():
        if column and "#" in "".join([cell for cell in column if type(cell) is str]):
            for row, cell in enumerate(column):
                if type(cell) is str and cell != "#N/A" and SPREADSHEET_ERROR.fullmatch(cell):
                    rows.reject(row, cell, f"{cell} is a spreadsheet's error, not a value")


def _opens_document(source: Source, line: str) -> bool:
    """Whether a lone bracket begins indented JSON, rather than being a word."""
    return line in ("[", "{") and bool(
        re.match(r'\s*[\[{]\n(?:[ \t]+\S|[\[{"].*[:,]|[\w.+-]+,\n)', source.pending)
    )


def _spans_lines(line: str) -> bool:
    """Whether JSON that begins with this line is more than a message a line."""
    if line.startswith("{"):
        return line == "{"
    if len(line) >= BLOCK_BYTES // 2:
        return True
    try:
        msgspec.json.decode(line.encode(errors="replace"), type=msgspec.Raw)
    except (ValueError, RecursionError):
        return not line.endswith("]") or line.count("[") > line.count("]")
    return False
