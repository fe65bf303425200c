"""A route: the models that serve some input, and how it is read before its streams are known."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from streamhmm.base.names import plain_name
from streamhmm.engine.batch import Batch
from streamhmm.engine.checked import stream_of
from streamhmm.engine.events import Message
from streamhmm.engine.options import DEFAULT_STREAM, Options
from streamhmm.engine.parser import Parser, parser_for
from streamhmm.model import HMM, Emission, Gaussian
from streamhmm.model.folder import DEFAULT_MODEL


@dataclass(frozen=True, eq=False)
class Route:
    """Some input and what decodes it. Messages give the `name`, and saved streams remember it."""

    #: By the stream that each serves. The one called "default" serves the rest.
    models: Mapping[str, HMM]
    options: Options = field(default_factory=Options)
    name: str = ""
    #: What else its messages may call it, such as its further topic filters.
    aliases: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Route)
            and (self.name, self.aliases, self.options)
            == (other.name, other.aliases, other.options)
            and self.fingerprints == other.fingerprints
        )

    @cached_property
    def fingerprints(self) -> dict[str, bytes]:
        return {name: model.fingerprint for name, model in self.models.items()}

    def model_name(self, stream: str) -> str | None:
        return self._names.get(plain_name(stream)) or self._names.get(DEFAULT_MODEL)

    @cached_property
    def _names(self) -> dict[str, str]:
        """By their plain spellings, since a file system may spell an accent in its own way."""
        return {plain_name(name): name for name in self.models}

    def stream(self, message: Message) -> str | None:
        """The stream of a message. None for a list whose messages belong to several."""
        if (name := self.parser.stream(message)) is not None:
            return name
        first, *others = {*streams_in(self.parser.messages([message]))} or {DEFAULT_STREAM}
        return None if others else first

    def share(self, batch: Batch, model: HMM) -> Batch:
        """Rows that were read as `observed`, as one of the models would have read them."""
        if self.reads_alike:
            return batch
        columns, own = self.shared_columns, model.observed
        values = batch.values.tolist() if isinstance(batch.values, np.ndarray) else [*batch.values]
        if columns:
            places = list(map(columns.index, own.features or ()))
            for row, cells in enumerate(values):
                if isinstance(cells, list | tuple) and len(cells) == len(columns):
                    values[row] = [cells[at] for at in places]
        rejected = dict(batch.rejected)
        contents = () if batch.contents is None else batch.contents
        if objects := {row: each for row, each in enumerate(contents) if type(each) is dict}:
            again = parser_for(own, self.options).payloads(
                [json.dumps(each).encode() for each in objects.values()],
                features=batch.features and [batch.features[row] for row in objects],
            )
            for at, row in enumerate(objects):
                values[row] = again.values[at]
                rejected.pop(row, None)
                if at in again.rejected:
                    rejected[row] = again.rejected[at]
        return replace(batch, values=values, rejected=rejected)

    @cached_property
    def observed(self) -> Emission:
        """How to read input before its stream is known."""
        emissions = [model.observed for model in self.models.values()]
        if columns := self._columns_in_order:
            fitting = [each for each in emissions if max(each.width, 1) == len(columns)]
            emissions = fitting or emissions
        elif features := self.shared_columns:
            shape = 1, len(features)
            return Gaussian(np.zeros(shape), np.ones(shape), features=features)
        # A reader keeps the text of symbols, and any model can still take a number from that.
        return min(emissions, key=lambda each: (not each.symbolic, not each.features))

    @cached_property
    def shared_columns(self) -> tuple[str, ...]:
        """Every feature's name, if the models differ in theirs. Each then takes its own."""
        features = [model.observed.features or () for model in self.models.values()]
        if self._columns_in_order or self.reads_alike or not all(features):
            return ()
        return tuple(dict.fromkeys(name for names in features for name in names))

    @cached_property
    def reads_alike(self) -> bool:
        observed = [model.observed for model in self.models.values()]
        return len({(each.width, each.features) for each in observed}) == 1

    @property
    def _columns_in_order(self) -> tuple[str, ...]:
        """Those that the user named without saying which feature each is."""
        return () if self.options.fields.names else self.options.fields.obs

    @cached_property
    def parser(self) -> Parser:
        """For messages whose streams are not known yet."""
        return parser_for(self.observed, self.options)


def streams_in(batch: Batch) -> list[str]:
    """The stream that gets each row's records."""
    if not isinstance(batch.streams, list):
        return [stream_of(batch.streams)] * len(batch)
    settled = cache(stream_of)
    return [settled(each) if type(each) is str else stream_of(each) for each in batch.streams]
