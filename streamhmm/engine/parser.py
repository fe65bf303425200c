"""Messages (bare values, objects and lists of them) as columns."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamhmm.engine.batch import Batch, Column, Rejection, quote
from streamhmm.engine.checked import stream_of
from streamhmm.engine.documents import read_documents
from streamhmm.engine.limits import MAX_PAYLOAD_OBSERVATIONS
from streamhmm.engine.options import DEFAULT_STREAM, Fields

_ABSENT: Any = object()
_NO_FIELDS: dict[str, Any] = {}


class Parser:
    """`width` and `features` are the emission's. `label` is the path of the true state."""

    def __init__(
        self,
        fields: Fields | None = None,
        width: int = 0,
        features: Sequence[str] | None = None,
        label: str | None = None,
    ) -> None:
        self._fields = fields or Fields()
        self._width = width
        self._features = tuple(features or ())
        self._label = label

    def payloads(
        self,
        payloads: list[bytes],
        streams: Sequence[str | None] | None = None,
        lines: Column | None = None,
        file: str | None = None,
    ) -> Batch:
        """MQTT payloads or JSON lines. A stream given here overrides the payload's own."""
        items = read_documents(payloads)
        lists = None
        if list in set(map(type, items)):
            unpacked = list(map(self._unpack, items))
            parts = [[items[i]] if part is None else part for i, part in enumerate(unpacked)]
            sizes = list(map(len, parts))
            items = list(chain.from_iterable(parts))
            numbers = [-1 if part is None else index for index, part in enumerate(unpacked)]
            lists = np.repeat(np.array(numbers, np.int64), sizes)
            if streams is not None:
                streams = np.repeat(np.array(streams, object), sizes).tolist()
            if lines is not None:
                lines = np.repeat(lines, sizes)
        batch = self.documents(items, lines, file)
        batch.lists = lists
        if streams is not None:
            own = batch.streams or streams
            batch.streams = [given or named for given, named in zip(streams, own, strict=True)]
        return batch

    def documents(
        self, items: list[Any], lines: Column | None = None, file: str | None = None
    ) -> Batch:
        """Decoded JSON values, each of them one observation."""
        batch = Batch(items, lines=lines, file=file, contents=items)
        kinds = set(map(type, items))
        if dict in kinds:
            objects = items
            if len(kinds) > 1:
                objects = [item if type(item) is dict else _NO_FIELDS for item in items]
            keys: set[str] = set().union(*objects)
            batch.values = self._observations(items, objects, batch.rejected)
            for role in ("stream", "time", "seq", "run"):
                path = getattr(self._fields, role)
                if path in keys or path.partition(".")[0] in keys:
                    setattr(batch, f"{role}s", _column(objects, path, None))
            if self._label is not None:
                batch.labels = _column(objects, self._label, None)
        if str in kinds and self._width > 1:
            batch.values = [
                _cells(item) if type(item) is str else value
                for item, value in zip(items, batch.values, strict=True)
            ]
        if Rejection in kinds:
            batch.rejected |= {r: item for r, item in enumerate(items) if type(item) is Rejection}
            batch.values = [None if type(value) is Rejection else value for value in batch.values]
        return batch

    def stream(self, payload: bytes) -> str | None:
        """The stream that a payload without a topic belongs to. None for a list of messages."""
        (document,) = read_documents([payload])
        if type(document) is dict:
            return stream_of(_column([document], self._fields.stream, None)[0])
        return DEFAULT_STREAM if self._unpack(document) is None else None

    def _unpack(self, document: Any) -> list[Any] | None:
        """The messages of a list, or None for a document that is one message."""
        if type(document) is not list:
            return None
        if self._width > 1 and document and {list, dict}.isdisjoint(map(type, document)):
            return None
        if len(document) > MAX_PAYLOAD_OBSERVATIONS:
            reason = f"the list holds more than {MAX_PAYLOAD_OBSERVATIONS:,} observations"
            return [Rejection(quote(document[:100]), reason)]
        return document

    def _observations(
        self, items: list[Any], objects: list[dict[str, Any]], rejected: dict[int, Rejection]
    ) -> list[Any]:
        paths = self._fields.obs or ("obs",)
        values = _vectors(objects, paths)
        kinds = set(map(type, values))
        if object not in kinds and not (dict in kinds and self._features):
            return values

        wanted = " or ".join(f'"{path}"' for path in paths)
        if self._features:
            # The features may be keys of the message itself, or of its observation.
            holders = [
                value if type(value) is dict else _NO_FIELDS if self._fields.obs else item
                for value, item in zip(values, objects, strict=True)
            ]
            values = [
                vector if value is _ABSENT or type(value) is dict else value
                for value, vector in zip(values, _vectors(holders, self._features), strict=True)
            ]
            wanted += f", nor one of the model's features ({', '.join(self._features)})"
        for row, item in enumerate(items):
            if type(item) is not dict:
                values[row] = item
            elif values[row] is _ABSENT:
                values[row] = None
                found = quote(", ".join(item)) or "none"
                reason = f"the message has no field {wanted}; its fields are: {found}"
                rejected[row] = Rejection(quote(item), reason)
        return values


def _cells(text: str) -> list[str] | str:
    """A bare vector, such as "21.5,40" or "21.5 40"."""
    cells = text.split("," if "," in text else None)
    return cells if len(cells) > 1 else text


def _column(objects: list[dict[str, Any]], path: str, absent: Any) -> list[Any]:
    if "." not in path:
        return [item.get(path, absent) for item in objects]
    column: list[Any] = objects
    for key in path.split("."):
        column = [
            item.get(key, absent) if type(item) is dict else _element(item, key, absent)
            for item in column
        ]
    # A key may itself hold a dot.
    return [item.get(path, nested) for item, nested in zip(objects, column, strict=True)]


def _element(item: Any, key: str, absent: Any) -> Any:
    if type(item) is list and key.isascii() and key.isdecimal() and int(key) < len(item):
        return item[int(key)]
    return absent


def _vectors(objects: list[dict[str, Any]], paths: tuple[str, ...]) -> list[Any]:
    """A field left out is a missing feature, but a message needs at least one."""
    columns = [_column(objects, path, _ABSENT) for path in paths]
    if len(columns) == 1:
        return columns[0]
    vectors: list[Any] = list(map(list, zip(*columns, strict=True)))
    for row, vector in enumerate(vectors):
        if _ABSENT in vector:
            filled = [None if value is _ABSENT else value for value in vector]
            vectors[row] = _ABSENT if vector.count(_ABSENT) == len(paths) else filled
    return vectors
