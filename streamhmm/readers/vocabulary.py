"""What an observation looks like, so that it can be told from a header, a title or a comment."""

import copy
import re
from collections.abc import Sequence

from streamhmm.base.missing import NO_READING_TEXTS, is_missing, is_no_reading
from streamhmm.model import Alphabet, Emission
from streamhmm.readers.numbers import is_number, is_quantity
from streamhmm.readers.options import ReadOptions

SPREADSHEET_ERROR = re.compile(r"#(N/A\b|[A-Z/0]+[!?])")
#: CoNLL-U's rows for a span of words, or for one that is left out. They depend on no other.
_NO_WORD = re.compile(r"\d+[-.]\d+(?:\t[^\t]*){5}\t_\t_\t")


class Vocabulary:
    """Built from the models that will read the values. With none, `numeric` says which kind,
    and `mixed` that there may be symbols among the numbers."""

    def __init__(
        self,
        readers: Sequence[Emission | Alphabet],
        numeric: bool,
        mixed: bool,
        options: ReadOptions,
    ) -> None:
        emissions = [reader for reader in readers if isinstance(reader, Emission)]
        #: How many cells make an observation; None if the input decides.
        self.cells: int | None = None if numeric else 1
        self.numeric = numeric
        if readers:
            width = emissions[0].width if emissions else 0
            self.cells, self.numeric = max(width, 1), width > 0
        self.features = next((emission.features for emission in emissions if emission.features), ())
        if options.feature_column is not None:  # A row holds one reading.
            self.cells, self.features = 1, ()
        alphabets = (getattr(reader, "alphabet", reader) for reader in readers if not self.numeric)
        self._alphabets = [alphabet for alphabet in alphabets if isinstance(alphabet, Alphabet)]
        #: Any word may be a symbol, so only the input itself can show what is a header.
        self.open = not self.numeric and (
            not readers or any(alphabet.unknown is not None for alphabet in self._alphabets)
        )
        self.modelless = not readers
        #: How many dice make a symbol, so that a list of their faces is one observation.
        self.throw = max((alphabet.throw for alphabet in self._alphabets), default=0)
        spellings = [text for alphabet in self._alphabets for text in alphabet.spellings]
        self.numbered = self.numeric or (bool(spellings) and all(map(is_number, spellings)))
        self.lettered = bool(spellings) and all(len(t) == 1 and t.isalpha() for t in spellings)
        self.has_phrases = any(" " in text or "," in text[1:] for text in spellings)
        #: The values will be taken as numbers, so their spelling no longer matters.
        self.measured = self.numeric and not (self.modelless and mixed)
        #: What is surely missing among those. A feature of symbols may declare any word.
        has_symbols = self.numeric and any(emission.symbol_columns for emission in emissions)
        self.missing_texts = frozenset() if has_symbols else NO_READING_TEXTS
        self._missing = {code.strip() for code in options.missing}

    def given(self, lines: list[str]) -> "Vocabulary":
        """With no model, lines that hold hardly anything but numbers show that the symbols are."""
        if not (self.modelless and self.open):
            return self
        later = "\n".join(lines[len(lines) // 2 :])
        words = re.findall(r'[^\s,;"]+', re.sub(r"#.*", "", later))
        numbers = sum(
            is_number(word) or is_no_reading(word) or word in self._missing for word in words
        )
        narrowed = copy.copy(self)
        narrowed.numbered = numbers > 0.95 * len(words)
        narrowed.open = not narrowed.numbered
        return narrowed

    def declares(self, text: str) -> bool:
        """Whether a model has this symbol."""
        return any(alphabet.find(text) is not None for alphabet in self._alphabets)

    def is_missing(self, text: str) -> bool:
        return (is_no_reading if self.numbered else is_missing)(text) or text in self._missing

    def accepts(self, cell: str) -> bool:
        """Whether a cell is of the kind that the observations are."""
        if self.is_missing(cell) or self.declares(cell):
            return True
        return self.open or (self.numbered and (is_quantity if self.numeric else is_number)(cell))

    def suggests_data(self, cell: str) -> bool:
        """Whether a cell is an observation, right or wrong, rather than the name of a column."""
        if not cell:
            return False
        if is_number(cell) or self.is_missing(cell) or self.declares(cell):
            return True
        if not any(map(str.isalpha, cell)) or SPREADSHEET_ERROR.match(cell):
            return cell != "#"
        if self.numeric:
            return is_quantity(cell) or cell.lower().lstrip("+-") in ("inf", "infinity")
        # A stray letter, or a run of symbols such as ACGT.
        return self.lettered and (len(cell) == 1 or all(map(self.declares, set(cell))))

    def is_comment(self, line: str) -> bool:
        text = line.lstrip()
        if not text.startswith("#") or SPREADSHEET_ERROR.match(text):
            return bool(_NO_WORD.match(text))
        if text[1:2] in (",", ";") or (self.open and re.match(r"#\w*\t\S", text)):
            return False  # The header of a column of row numbers, or a word and its tag.
        return not (text.startswith("#\t") or ("# " not in text and self.declares(text)))
