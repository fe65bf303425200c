"""A block as JSON Lines: the one source of every form of output."""

from itertools import accumulate, compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.engine import splicing
from streamhmm.engine.block import Block
from streamhmm.engine.checked import is_one_stream
from streamhmm.engine.record_types import N_TYPES, POSTERIOR, STATE
from streamhmm.kernels.text import padded
from streamhmm.model import HMM

_encoder = msgspec.json.Encoder()


#: For each line: see `record_types`.
Tags = NDArray[np.int64]
Parts = list[bytes | memoryview]
#: Up to so many bytes, all of a block's names stand in for the longest.
_SHORT_NAMES = 300


class Renderer:
    def __init__(self, model: HMM, confidence: bool) -> None:
        self.model = model
        self._present = model.observed.present
        self._confidence = confidence
        names = list(map(_encoder.encode, model.states))
        keys = [b",%s:" % name for name in names]
        keys[0] = b',"posterior":{%s:' % names[0]
        labels = [
            b',"state":%s,"state_index":%d,"certain":' % (name, index)
            for index, name in enumerate(names)
        ]
        words = [*splicing.WORDS, *keys, *labels]
        self._words = padded(*words)
        self._bounds = np.array([0, *accumulate(map(len, words))], np.int64)
        # The most that a line takes beside its pieces: the fixed words and three whole numbers.
        fixed = sum(map(len, splicing.WORDS)) + 3 * 20
        self._posterior_bytes = fixed + sum(map(len, keys))
        self._decision_bytes = fixed + max(map(len, labels))

    def render(self, block: Block, wanted: int) -> tuple[bytes, Tags]:
        """`wanted` is from `type_bits`."""
        parts, tags = self.parts(block, wanted)
        return b"".join(parts), tags

    def parts(self, block: Block, wanted: int) -> tuple[Parts, Tags]:
        """As `render`, with the text in parts of whole lines."""
        sections = self._sections(block, wanted)
        ends = np.array(list(accumulate(map(len, sections))), np.int64)
        n_decisions = len(block.decisions) * (1 + (wanted >> STATE & 1))
        lines = np.empty((2, block.observations + n_decisions), np.int64)
        pieces, name = padded(*sections), len(sections[0])
        if name > _SHORT_NAMES:
            name = np.diff(np.flatnonzero(pieces[:name] == ord("\n")), prepend=-1).max()
        room = (
            len(pieces) + len(sections[-1]) + block.stamps.nbytes + 2 * block.decision_stamps.nbytes
        )
        room += block.observations * (self._posterior_bytes + name)
        out = np.empty(room + n_decisions * (self._decision_bytes + name), np.uint8)
        rows = block.epochs, block.t, block.stamps
        decisions = block.decisions, block.decision_stamps, block.changes
        size, count = splicing.render(
            out, lines, self._words, self._bounds, pieces, ends, *rows, *decisions, wanted
        )
        if block.events:
            return _with_events(block, wanted, out.data[:size], lines[:, :count])
        return [out.data[:size]], lines[0, :count]

    def _sections(self, block: Block, wanted: int) -> list[bytes]:
        names = block.streams[:1] if is_one_stream(block.streams) else block.streams
        sections = [_encoder.encode_lines(names), b"", b"", b"", b""]
        if wanted >> POSTERIOR & 1 and block.observations:
            kept = block.t >= 0 if block.observations < len(block.t) else slice(None)
            sections[1] = _encoder.encode_lines(self._present(block.encoded[kept]))
            if block.wild is not None and block.wild.any():
                sections[1] = self._with_wild(sections[1], block.wild[kept])
            sections[2] = _encoder.encode_lines(block.posteriors[kept].ravel().tolist())
            sections[3] = _encoder.encode_lines(block.log_likelihoods[kept].tolist())
        if self._confidence:
            sections[4] = _encoder.encode_lines(block.decisions["confidence"].tolist())
        return sections

    def _with_wild(self, observations: bytes, wild: NDArray[np.bool_]) -> bytes:
        """After each observation that has wild features, their names."""
        lines = observations.split(b"\n")
        names = self.model.observed.features or ["obs"] * wild.shape[1]
        for row in np.flatnonzero(wild.any(axis=1)).tolist():
            lines[row] += b',"wild":' + _encoder.encode(list(compress(names, wild[row])))
        return b"\n".join(lines)


def _with_events(
    block: Block, wanted: int, out: memoryview, lines: NDArray[np.int64]
) -> tuple[Parts, Tags]:
    events = [(tag, event) for tag, event in block.events if wanted >> tag % N_TYPES & 1]
    tags = [tag for tag, _ in events]
    places = np.searchsorted(lines[0], tags)
    parts: Parts = []
    start = 0
    for place, (_, event) in zip(places.tolist(), events, strict=True):
        stop = lines.item(1, place - 1) if place else 0
        parts += out[start:stop], _encoder.encode(event) + b"\n"
        start = stop
    return [*parts, out[start:]], np.insert(lines[0], places, tags)
