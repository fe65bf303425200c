"""The engine's output, in the form that each driver needs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Integers
from streamhmm.engine.block import Block, Record
from streamhmm.engine.record_types import N_TYPES, RECORD_TYPES, STATE
from streamhmm.engine.renderer import Parts, Renderer
from streamhmm.engine.splicing import reorder_lines
from streamhmm.kernels.text import padded

#: A stream, the last level of the topic, and the payload.
Answer = tuple[str, str, bytes]

_decoder = msgspec.json.Decoder()


class Records(msgspec.Struct, eq=False):
    """Records in order. Nothing is turned into text until it is asked for."""

    blocks: list[Block]
    renderer: Renderer
    wanted: int

    @property
    def observations(self) -> int:
        """How many were accepted, counting missed numbers."""
        return sum(block.observations for block in self.blocks)

    @property
    def repeats(self) -> int:
        return sum(block.counts.get("repeats", 0) for block in self.blocks)

    @property
    def counts(self) -> Counter[str]:
        """What became of the input, by the keys of `counts`."""
        total: Counter[str] = Counter()
        for block in self.blocks:
            total.update(block.counts)
        return total

    @property
    def expired(self) -> list[str]:
        """The streams that were forgotten for being idle."""
        return [name for block in self.blocks for name in block.expired]

    @property
    def events(self) -> list[Record]:
        """Every alert, alert_end, gap and error, even if `only` hides them."""
        return [event for block in self.blocks for _, event in block.events]

    def jsonl(self) -> bytes:
        return b"".join(self.jsonl_parts())

    def jsonl_parts(self) -> Iterator[bytes | memoryview]:
        """Whole lines, for a writer that need not copy them."""
        for block in self.blocks:
            yield from self.renderer.parts(block, self.wanted & ~(1 << STATE))[0]

    def dicts(self) -> list[Record]:
        return _decoder.decode_lines(self.jsonl())

    def messages(self) -> list[Answer]:
        """One for each record, but lists on each topic for a payload that was a list."""
        for block in self.blocks:
            if block.lists is not None:
                return self._answers()
        messages: list[Answer] = []
        for block in self.blocks:
            text, tags = self.renderer.render(block, self.wanted)
            streams = block.streams
            messages += [
                (streams[tag // N_TYPES], RECORD_TYPES[tag % N_TYPES], line)
                for tag, line in zip(tags.tolist(), text.split(b"\n"), strict=False)
            ]
        return messages

    def _answers(self) -> list[Answer]:
        texts: Parts = []
        keys, rows = [], []
        offset = 0
        for block in self.blocks:
            parts, tags = self.renderer.parts(block, self.wanted)
            texts += parts
            row = tags // N_TYPES
            lists = np.full(len(row), -1) if block.lists is None else block.lists[row]
            keys.append((lists << 32 | block.slots[row]) * N_TYPES + tags % N_TYPES)
            rows.append(row + offset)
            offset += len(block.t)
        streams = list(chain.from_iterable(block.streams for block in self.blocks))
        key, row = np.concatenate(keys), np.concatenate(rows)

        order = np.argsort(key, kind="stable")
        lines, starts = reordered(texts, order, ",")
        messages = []
        for start, stop, first in _groups(key[order], order):
            record_type = key.item(first) % N_TYPES
            end = starts.item(stop) - 1
            if record_type == STATE or key.item(first) < 0:
                payload = bytes(lines[starts.item(stop - 1) : end])
            else:
                payload = b"".join((b"[", lines[starts.item(start) : end], b"]"))
            messages.append((streams[row.item(first)], RECORD_TYPES[record_type], payload))
        return messages


def reordered(texts: Parts, order: NDArray[np.intp], ending: str) -> tuple[memoryview, Integers]:
    """Some of the lines, in this order and each followed by `ending`, and where each starts."""
    text = padded(*texts)
    out, starts = np.empty_like(text), np.empty(len(order) + 1, np.int64)
    reorder_lines(text, np.flatnonzero(text == ord("\n")), order, ord(ending), out, starts)
    return out.data[: starts[-1]], starts


def _groups(keys: NDArray[np.int64], order: NDArray[np.intp]) -> Iterator[tuple[int, int, int]]:
    """Each run of a sorted key and its first line, in that line's order. Negatives stand alone."""
    starts = np.flatnonzero((np.diff(keys, prepend=-1) != 0) | (keys < 0))
    stops = np.append(starts[1:], len(keys))
    ranked = np.argsort(order[starts])
    starts, stops = starts[ranked], stops[ranked]
    return zip(starts.tolist(), stops.tolist(), order[starts].tolist(), strict=True)


def gather(blocks: Iterable[Block], limit: int, list_limit: int) -> Iterator[list[Block]]:
    """Groups of about `limit` rows and decisions. Each gives its own answer to a list.

    A list's answer is cut only at every `list_limit` of its own, so batching moves no cut.
    """
    group: list[Block] = []
    size, open_list, used = 0, -1, 0
    for block in blocks:
        cuts: list[int] = []
        if block.lists is not None and len(block.t):
            weights = 1 + np.bincount(block.decisions["position"], minlength=len(block.t))
            begins = (np.diff(block.lists, prepend=open_list) != 0) | (block.lists < 0)
            before = np.cumsum(weights) - weights
            within = before - np.maximum.accumulate(np.where(begins, before, -used))
            pieces = (within + weights) // list_limit
            ends_piece = np.diff(pieces, prepend=used // list_limit) > 0
            cuts = np.flatnonzero(np.where(begins, False, ends_piece)).tolist()
            if size >= limit:
                cuts = sorted(cuts + np.flatnonzero(begins)[:1].tolist())
            open_list, used = block.lists.item(-1), within.item(-1) + weights.item(-1)
        elif len(block.t):
            open_list = -1
        start = 0
        for cut in cuts:
            group += [block.part(start, cut)] if cut else []
            if group:
                yield group
            group, size, start = [], 0, cut
        group.append(block.part(start, len(block.t)) if start else block)
        size += len(group[-1].t) + len(group[-1].decisions)
        if size >= limit and open_list < 0:
            yield group
            group, size = [], 0
    if group:
        yield group
