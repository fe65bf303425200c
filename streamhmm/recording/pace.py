"""Releases the items of a replay at a multiple of the pace at which they were logged."""

import math
import time
from collections.abc import Iterable, Iterator

from streamhmm.base.times import seconds
from streamhmm.engine import Batch
from streamhmm.engine.events import Change, State
from streamhmm.engine.fleet import Fleet
from streamhmm.readers.options import InputError
from streamhmm.recording.replay import Item, Payloads

_LONGEST_SLEEP = 3600.0


class Pace:
    """What has no time, or an earlier one than what came before, follows at once."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._origin: tuple[float, float] | None = None

    def release(self, items: Iterable[Item], fleet: Fleet) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Payloads) and math.isnan(item.messages[0].at):
                # The payloads may carry times of their own.
                item = item.parse(fleet.configuration.routes[0].parser)
            if isinstance(item, Payloads):
                for rows in self._when_due([message.at for message in item.messages]):
                    yield Payloads(item.messages[rows], item.lines and item.lines[rows], item.file)
            elif isinstance(item, Batch):
                for rows in self._when_due(self._times(item)):
                    yield item.take(range(rows.start, rows.stop))
            else:
                if not isinstance(item, State | Change) and not math.isnan(item.at):
                    list(self._when_due([item.at]))
                yield item

    def _times(self, batch: Batch) -> list[float | None]:
        given = batch.times or [None] * len(batch)
        times = list(map(seconds, given))
        if self._origin is None and len(batch) > len(batch.rejected) and set(times) == {None}:
            example = next((each for each in given if each is not None), None)
            raise InputError(
                "--speed needs times, and the log has none: name them with --time-column"
                if example is None
                else f"--speed needs times in ISO 8601 or since 1970, not {str(example)[:64]!r}"
            )
        return times

    def _when_due(self, times: list[float | None]) -> Iterator[slice]:
        start = 0
        for row, logged in enumerate(times):
            if logged is None:
                continue
            self._origin = first, began = self._origin or (logged, time.monotonic())
            due = began + (logged - first) / self._speed
            if due > time.monotonic() and row > start:
                yield slice(start, row)
                start = row
            while (wait := due - time.monotonic()) > 0:
                time.sleep(min(wait, _LONGEST_SLEEP))
        yield slice(start, len(times))
