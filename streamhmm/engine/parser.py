"""Messages (bare values, objects and lists of them) as columns."""

import contextlib
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from streamhmm.emissions.alphabet import is_throw
from streamhmm.emissions.emission import Emission
from streamhmm.engine.batch import Batch, Column, NoReading, Rejection, quote
from streamhmm.engine.checked import stream_of
from streamhmm.engine.documents import read_documents
from streamhmm.engine.events import Message
from streamhmm.engine.limits import MAX_PAYLOAD_OBSERVATIONS
from streamhmm.engine.options import Fields, Options
from streamhmm.engine.paths import ABSENT, column_at, feature_paths, value_at

_NO_FIELDS: dict[str, Any] = {}
_AT, _STREAM, _PAYLOAD, _FEATURE = map(attrgetter, ("at", "stream", "payload", "feature"))


class Parser:
    """`width` and `features` are the emission's. `label` is the path of the true state.

    Unless `bare`, a payload that is no object is no reading once `fields` names the observation.
    A list of `throw` whole numbers is one observation: see `Alphabet.throw`.
    """

    def __init__(
        self,
        fields: Fields | None = None,
        width: int = 0,
        features: Sequence[str] | None = None,
        label: str | None = None,
        bare: bool = True,
        throw: int = 0,
    ) -> None:
        self._throw = throw
        self._fields = fields = fields or Fields()
        self._width = width if fields.feature is None else 0
        self._features = tuple(features or ())
        self._label = label
        self._bare = bare or not fields.obs
        #: Where a message of one reading holds it, by its feature. "" stands for any other.
        self._readings = dict(zip(fields.names or ("",), fields.obs, strict=False))
        self._paths = feature_paths(fields, self._features if fields.feature is None else ())

    def messages(
        self, messages: Sequence[Message], lines: Column | None = None, file: str | None = None
    ) -> Batch:
        """With their times of arrival, and the streams and features that their topics name."""
        features = list(map(_FEATURE, messages)) if any(map(_FEATURE, messages)) else None
        batch, origins = self._rows(list(map(_PAYLOAD, messages)), features, lines)
        if origins is not None:
            messages = list(map(messages.__getitem__, origins))
        batch.file = file
        batch.arrivals = np.fromiter(map(_AT, messages), np.float64, len(messages))
        if batch.streams is None:
            batch.streams = list(map(_STREAM, messages))
        else:
            pairs = zip(messages, batch.streams, strict=True)
            batch.streams = [self._named(each.stream, own, each.weak) for each, own in pairs]
        return batch

    def payloads(
        self,
        payloads: list[bytes],
        streams: Sequence[str | None] | None = None,
        lines: Column | None = None,
        file: str | None = None,
        features: list[str | None] | None = None,
    ) -> Batch:
        """MQTT payloads or JSON lines, with any streams and features that their topics name."""
        batch, origins = self._rows(payloads, features, lines)
        batch.file = file
        if streams is not None:
            given = list(streams if origins is None else map(streams.__getitem__, origins))
            own = batch.streams
            batch.streams = given if own is None else list(map(self._named, given, own))
        return batch

    def stream(self, message: Message) -> str | None:
        """The stream that a message belongs to. None for a list, whose items may differ."""
        if message.stream and not (message.weak or self._fields.stream_given):
            return stream_of(message.stream)
        (document,) = read_documents([message.payload])
        if self._unpack(document, message.feature) is not None:
            return None
        own = value_at(document, self._fields.stream) if type(document) is dict else None
        return stream_of(self._named(message.stream, own, message.weak))

    def _named(self, topic: str | None, own: Any, weak: bool = False) -> Any:
        """The stream, from what the topic says and what the payload does."""
        if own is None or own == "":
            return topic
        if weak or not topic:
            return own
        if not self._fields.stream_given:
            return topic
        return f"{topic}/{own}" if type(own) in (str, int) else own  # Any other is refused.

    def _rows(
        self, payloads: list[bytes], features: list[str | None] | None, lines: Column | None
    ) -> tuple[Batch, list[int] | None]:
        """The rows, and the payload that each came from, unless each payload gave one."""
        items = read_documents(payloads)
        if list not in set(map(type, items)):
            return self._batch(items, features, lines), None
        unpacked = list(map(self._unpack, items, features or [None] * len(items)))
        parts = [[items[index]] if part is None else part for index, part in enumerate(unpacked)]
        origins = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        batch = self._batch(
            list(chain.from_iterable(parts)),
            features and [features[origin] for origin in origins],
            None if lines is None else np.asarray(lines)[origins],
        )
        is_list = np.array([part is not None for part in unpacked])
        batch.lists = np.where(is_list[origins], origins, -1)
        return batch, origins.tolist()

    def _batch(
        self, items: list[Any], features: list[str | None] | None, lines: Column | None
    ) -> Batch:
        """Of decoded JSON values, each of them one observation or one reading."""
        batch = Batch(items, lines=lines, contents=items, features=features)
        kinds = set(map(type, items))
        objects = items
        if kinds != {dict}:
            is_split = str in kinds and self._width > 1
            is_plain = self._bare and self._fields.feature is None and not is_split
            if is_plain and kinds.isdisjoint((dict, Rejection)):
                return batch
            objects = [item if type(item) is dict else _NO_FIELDS for item in items]
        keys: set[str] = set().union(*objects)
        for role in ("stream", "time", "seq", "run"):
            path = getattr(self._fields, role)
            if path in keys or ("." in path and any(path.startswith(f"{key}.") for key in keys)):
                setattr(batch, f"{role}s", column_at(objects, path))
        if self._label is not None and dict in kinds:
            batch.labels = column_at(objects, self._label)
        if keep := self._fields.keep:
            cells = zip(*(column_at(objects, path) for path in keep), strict=True)
            batch.kept = [dict(zip(keep, row, strict=True)) for row in cells]
        if self._fields.feature is not None:
            own = [
                name if name is None else quote(name)
                for name in column_at(objects, self._fields.feature)
            ]
            batch.features = [
                given or name for given, name in zip(features or own, own, strict=True)
            ]
        values = self._observations(objects, keys)
        if kinds != {dict} or batch.features or object in set(map(type, values)):
            self._settle(batch, values)
        batch.values = values
        return batch

    def _unpack(self, document: Any, feature: str | None) -> list[Any] | None:
        """The messages of a list, or None for a document that is one message."""
        if type(document) is not list or is_throw(document, self._throw):
            return None
        may_be_vector = self._width > 1 and document and feature is None
        if may_be_vector and {list, dict}.isdisjoint(map(type, document)):
            return None
        if len(document) > MAX_PAYLOAD_OBSERVATIONS:
            reason = f"the list holds more than {MAX_PAYLOAD_OBSERVATIONS:,} observations"
            return [Rejection(quote(document[:100]), reason)]
        return document

    def _observations(self, objects: list[dict[str, Any]], keys: set[str]) -> list[Any]:
        """Each as a whole observation, or ABSENT."""
        if not keys:
            return [ABSENT] * len(objects)
        if self._features and not self._paths and "obs" not in keys:
            return _vectors(objects, self._features)
        values = _vectors(objects, self._paths or ("obs",))
        if not self._features or {object, dict}.isdisjoint(map(type, values)):
            return values
        # The features may be keys of the message itself, or of its observation.
        holders = [
            value if type(value) is dict else _NO_FIELDS if self._paths else item
            for value, item in zip(values, objects, strict=True)
        ]
        return [
            vector if value is ABSENT or type(value) is dict else value
            for value, vector in zip(values, _vectors(holders, self._features), strict=True)
        ]

    def _settle(self, batch: Batch, values: list[Any]) -> None:
        """Fills in the rows that are bare or of one feature, and rejects those with no reading."""
        for row, item in enumerate(batch.values):
            feature, kind = batch.features and batch.features[row], type(item)
            if kind is Rejection:
                values[row], batch.rejected[row] = None, item
                continue
            if feature:
                values[row] = self._reading(item, feature)
            elif self._fields.feature is not None:
                values[row] = ABSENT
            elif kind is not dict and self._bare:
                values[row] = _cells(item) if kind is str and self._width > 1 else item
            if values[row] is ABSENT:
                values[row] = None
                batch.rejected[row] = Rejection(quote(item), self._lack(item, feature or None))

    def _reading(self, item: Any, feature: str) -> Any:
        path = self._readings.get(feature) or self._readings.get("")
        if type(item) is not dict:
            return item if self._bare or path is None else ABSENT
        found = (
            value_at(item, each, ABSENT) for each in ([path] if path else ["obs", "value", feature])
        )
        return next((value for value in found if value is not ABSENT), ABSENT)

    def _lack(self, item: Any, feature: str | None) -> NoReading:
        wanted = " or ".join(f'"{path}"' for path in self._paths or ("obs",))
        if self._fields.feature is not None and not feature:
            wanted = f'"{self._fields.feature}"'
        elif self._features and not feature:
            wanted += f", nor one of the model's features ({', '.join(self._features)})"
        found = quote(", ".join(item)) if type(item) is dict else ""
        return NoReading(f"the message has no field {wanted}; its fields are: {found or 'none'}")


def parser_for(observed: Emission, options: Options) -> Parser:
    throw = observed.alphabet.throw if observed.symbolic else 0
    bare = not options.pass_over
    return Parser(options.fields, observed.width, observed.features, bare=bare, throw=throw)


def _cells(text: str) -> list[str] | str:
    """A bare vector, such as "21.5,40" or "21.5 40"."""
    cells = text.split("," if "," in text else None)
    return cells if len(cells) > 1 else text


def _vectors(objects: list[dict[str, Any]], paths: tuple[str, ...]) -> list[Any]:
    """A field left out is a missing feature, but a message needs at least one."""
    if len(paths) == 1:
        return column_at(objects, paths[0], ABSENT)
    with contextlib.suppress(KeyError):  # Most devices send every field, with no nesting.
        return list(map(list, map(itemgetter(*paths), objects)))
    columns = [column_at(objects, path, ABSENT) for path in paths]
    vectors: list[Any] = list(map(list, zip(*columns, strict=True)))
    for row, vector in enumerate(vectors):
        if ABSENT in vector:
            filled = [None if value is ABSENT else value for value in vector]
            vectors[row] = ABSENT if vector.count(ABSENT) == len(paths) else filled
    return vectors
