"""NumPy arrays, Parquet files and Excel workbooks as CSV, so that one reader serves them all."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import msgspec
import numpy as np

from streamhmm.base.wording import listing
from streamhmm.readers.options import InputError

_ROWS_AT_ONCE = 2048
_Rows = Iterator[Sequence[Any]]


def as_csv(start: bytes, file: IO[bytes], name: str, sheet: str | None) -> Iterator[bytes] | None:
    """Pieces of UTF-8 text, or None if the first bytes are those of no such file."""
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or encrypted workbook: save it as .xlsx or CSV")
    forms: dict[bytes, tuple[str, Callable[[IO[bytes]], _Rows]]] = {
        b"\x93NUM": ("a NumPy array", _array_rows),
        b"PAR1\x15": ("Parquet", _parquet_rows),
        b"PK\x03\x04": ("a workbook", lambda file: _sheet_rows(file, sheet)),
    }
    for mark, (form, read) in forms.items():
        if start.startswith(mark):
            return _text(read(file if file.seekable() else io.BytesIO(file.read())), name, form)
    return None


def _text(rows: _Rows, name: str, form: str) -> Iterator[bytes]:
    try:
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            yield _lines(some)
    except ImportError:
        raise InputError(
            f"{name} is {form}, which needs: pip install 'streamhmm[tables]'"
        ) from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # The libraries raise all sorts for a damaged file.
        raise InputError(f"{name} cannot be read as {form}: {error}") from None


def _lines(rows: list[Sequence[Any]]) -> bytes:
    if set(map(type, chain.from_iterable(rows))) <= {int, float}:
        # Several times faster than the csv module, but JSON has no NaN or infinity.
        lines = msgspec.json.Encoder().encode_lines(rows)
        if b"null" not in lines:
            return lines.translate(bytes.maketrans(b",", b";"), b"[]")
    text = io.StringIO()
    csv.writer(text, delimiter=";", lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _array_rows(file: IO[bytes]) -> _Rows:
    array = np.load(file, allow_pickle=False)
    if array.ndim not in ((1,) if array.dtype.names else (1, 2)):
        raise InputError(f"the array's shape is {array.shape}: save one row for each observation")
    if array.dtype.names:
        yield array.dtype.names
    elif array.ndim == 1:
        array = array[:, None]
    for first in range(0, len(array), _ROWS_AT_ONCE):
        rows = array[first : first + _ROWS_AT_ONCE].tolist()
        if array.dtype.kind not in "iuf":
            rows = [
                [cell.decode() if type(cell) is bytes else cell for cell in row] for row in rows
            ]
        yield from rows


def _parquet_rows(file: IO[bytes]) -> _Rows:
    from pyarrow import parquet, types

    table = parquet.ParquetFile(file)
    # pandas stores an index without a name under one of its own.
    yield ["" if name.startswith("__index_level_") else name for name in table.schema_arrow.names]
    for batch in table.iter_batches(_ROWS_AT_ONCE):
        columns = [each.cast("string") if types.is_temporal(each.type) else each for each in batch]
        for row in zip(*(column.to_pylist() for column in columns), strict=True):
            yield row if row.count(None) < len(row) else [""]  # Missing, and no blank line.


def _sheet_rows(file: IO[bytes], name: str | None) -> _Rows:
    if not zipfile.is_zipfile(file) or "xl/workbook.xml" not in zipfile.ZipFile(file).namelist():
        raise InputError("this is a ZIP archive: unpack it, or save the sheet as CSV or .xlsx")
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # Of styles, which do not matter here.
        sheets = load_workbook(file, read_only=True, data_only=True).worksheets
    if name is None:
        shown = (sheet for sheet in sheets if sheet.sheet_state == "visible")
        chosen = [sheet for sheet in shown if any(map(any, sheet.values))] or sheets[:1]
    else:
        chosen = [sheet for sheet in sheets if sheet.title == name]
    if len(chosen) != 1:
        titles = listing([sheet.title for sheet in sheets])
        raise InputError(f"its sheets are {titles}: choose one with --sheet")
    width = 0
    chosen[0].reset_dimensions()  # Some programs state a size that would cut the sheet short.
    for row in chosen[0].values:
        width = max(width, len(row))
        yield [*row, *[None] * (width - len(row))] if row.count(None) < len(row) else []
