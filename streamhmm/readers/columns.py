"""Which column of a table holds what."""

import re
from dataclasses import dataclass
from itertools import pairwise

from streamhmm.engine.batch import quote
from streamhmm.engine.paths import feature_paths
from streamhmm.readers.layout import TextLayout, name_key, row_numbers
from streamhmm.readers.numbers import as_number, is_quantity
from streamhmm.readers.options import InputError, ReadOptions, column_number
from streamhmm.readers.vocabulary import Vocabulary

#: Fewer rows than this may rise or keep apart by chance.
_ROWS_FOR_A_PATTERN = 8
_COLUMNS_COMPARED = 100
_LEAST_EPOCH = 1e9
_IDENTIFIER = re.compile(r"(?i:(?<![a-z])(?:u?id|identifier|serial|seq)(?![a-z]))|[a-z]I[dD]$")


@dataclass
class Columns:
    observation: list[int]
    #: Of "stream", "time", "seq", "run", "feature" and "label", those that the table has.
    roles: dict[str, int]
    #: Those that records repeat, by the name that they were asked for by.
    kept: dict[str, int]
    #: Whether the observation's columns were picked by their content.
    guessed: bool = False


def choose_columns(layout: TextLayout, vocabulary: Vocabulary, options: ReadOptions) -> Columns:
    roles = {role: _find(layout, column) for role, column in options.roles.items()}
    kept = {column: _find(layout, column) for column in options.keep_field}
    keys = list(map(name_key, layout.names or []))
    own = tuple(key for key in keys if key.partition(".")[0] == "obs")
    wanted = feature_paths(options.fields, vocabulary.features)
    if not wanted and vocabulary.features and set(map(name_key, vocabulary.features)) <= set(keys):
        wanted = vocabulary.features
    elif not wanted and vocabulary.cells in (None, len(own)):
        wanted = own
    observation = [_find(layout, column) for column in wanted]
    # A table that names its columns as a message names its fields means the same by them.
    unasked = ("stream", "time") if options.timed else ("stream",)
    for role in ("stream", "time", "seq", "run") if own else unasked:
        if role in keys and keys.index(role) not in [*observation, *roles.values()]:
            roles.setdefault(role, keys.index(role))

    need = "an observation is " + (
        "one column" if vocabulary.cells == 1 else f"{vocabulary.cells} columns"
    )
    if observation and vocabulary.cells not in (None, len(observation)):
        raise InputError(f"{need}, but --column names {len(observation)}")
    if observation:
        return Columns(observation, roles, kept)
    rest = [
        index for index in range(layout.width) if index not in [*roles.values(), *kept.values()]
    ]
    if layout.names:
        rest = [index for index in rest if keys[index] not in ("", "#")] or rest
    else:
        rest = [index for index in rest if any(layout.column(index))] or rest
    if vocabulary.cells is None:
        unlabelled = [index for index in rest if not keys or keys[index] not in ("state", "label")]
        measurements = _measurements(layout, vocabulary, unlabelled or rest)
        return Columns(measurements, roles, kept, guessed=len(rest) > 1)
    if len(rest) == vocabulary.cells and not (len(rest) > 1 and keys and vocabulary.features):
        return Columns(rest, roles, kept)
    if vocabulary.features and keys:
        need = f"the model reads {', '.join(vocabulary.features)}"
    raise InputError(f"{need}, and {_found(layout)}: choose with --column")


def unlike_columns(layout: TextLayout, vocabulary: Vocabulary) -> bool:
    """Whether lines of several values are rows of a table, not several observations each."""
    regular = [row[:_COLUMNS_COMPARED] for row in layout.rows if len(row) == layout.width]
    if layout.width < 2 or len(regular) < 0.9 * len(layout.rows):
        return False
    columns = [
        [cell for cell in cells if not vocabulary.is_missing(cell)]
        for cells in zip(*regular, strict=True)
    ]
    columns = [cells for cells in columns if cells]
    if len(columns) < 2:
        return False
    fitting = [any(map(vocabulary.accepts, cells)) for cells in columns]
    if len(regular) > 1 and any(fitting) and not all(fitting):
        return True
    if not all(map(_is_index, columns)) and any(map(_is_index, columns)):
        return True
    ranges = [(min(found), max(found)) for found in map(_numbers, columns) if found]
    if vocabulary.numeric and ranges and len(regular) > 2:
        gap = max(low for low, _ in ranges) - min(high for _, high in ranges)
        spread = max(high - low for low, high in ranges)
        return gap > (0 if len(regular) >= _ROWS_FOR_A_PATTERN else 3 * spread)
    if vocabulary.open and len(regular) >= _ROWS_FOR_A_PATTERN:
        shared = set(columns[0]) & set(columns[-1])
        return sum(cell in shared for cell in columns[0]) < 0.2 * len(regular) and (
            layout.width == 2 or layout.delimiter != " "
        )
    return False


def _measurements(layout: TextLayout, vocabulary: Vocabulary, candidates: list[int]) -> list[int]:
    """The columns of numbers, apart from those that count rows, tell the time or identify."""
    if len(candidates) == 1:
        return candidates
    numeric = []
    for index in candidates:
        cells = [cell for cell in layout.column(index) if not vocabulary.is_missing(cell)]
        if 2 * sum(map(is_quantity, cells)) > len(cells):
            numeric.append(index)
    if not numeric:
        raise InputError(f"no column holds numbers; {_found(layout)}: choose with --column")
    names = layout.names or [""] * layout.width
    measured = [index for index in numeric if not _IDENTIFIER.search(names[index])] or numeric
    return [index for index in measured if not _is_index(layout.column(index))] or measured


def _is_index(cells: list[str]) -> bool:
    numbers = _numbers(cells)
    if not numbers or len(numbers) < 0.9 * len(cells):
        return False
    rising = all(earlier < later for earlier, later in pairwise(numbers))
    if min(numbers) >= _LEAST_EPOCH:
        return sorted(numbers) == numbers
    counts_rows = len(cells) > 3 and row_numbers(cells)
    return counts_rows or (rising and len(numbers) >= _ROWS_FOR_A_PATTERN)


def _numbers(cells: list[str]) -> list[float]:
    return [number for number in map(as_number, cells) if number is not None]


def _find(layout: TextLayout, column: str) -> int:
    names = layout.names or []
    matches = [index for index, name in enumerate(names) if name == column] or [
        index for index, name in enumerate(names) if name_key(name) == name_key(column)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        numbers = " or ".join(str(index + 1) for index in matches)
        raise InputError(f"several columns are named {column!r}: give its number, {numbers}")
    if (number := column_number(column)) and number <= layout.width:
        return number - 1
    raise InputError(f"there is no column {column!r}; {_found(layout)}")


def _found(layout: TextLayout) -> str:
    if layout.names:
        return f"the columns are {quote(', '.join(repr(name) for name in layout.names), 1000)}"
    return f"the columns have no header, so they are numbered from 1 to {layout.width}"
