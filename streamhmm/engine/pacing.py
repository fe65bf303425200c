"""Time, between the order of messages and the decoders: steps, silences and overdue decisions."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.base.arrays import Floats, Integers
from streamhmm.base.times import TimeGrammar, iso_text, iso_texts
from streamhmm.engine import stamps, stepping
from streamhmm.engine.batch import Batch, Rejection, quote
from streamhmm.engine.checked import Rows, is_one_stream
from streamhmm.engine.clocks import Clocks, microseconds
from streamhmm.engine.coders import Coder
from streamhmm.engine.moves import Commit, Gap, Interruption, Marker, Move, Run, Silence, Waking
from streamhmm.engine.options import Options
from streamhmm.engine.stepping import INPUT, NEVER, NO_SOURCE, OUTCOME, SECOND, Records
from streamhmm.model.timing import COMBINATIONS

#: The years 1700 and 2200. No reading is outside them, and a float holds any microsecond between.
_EARLIEST, _LATEST = -8_520_336_000, 7_258_118_400
#: In the hour that comes twice, a time over five minutes back is taken for the second one.
_LEAN_SECONDS = 25 * 60
#: About how many cells are made at a time.
_PIECE = 1 << 15
_NO_SOURCE = None, b""
_REASONS = {
    stepping.UNTIMED: "the model takes steps in time, and this reading has no time: "
    "name its field with --time-field",
    stepping.LATE: "the reading at {time} came late: its step was already decoded, "
    "so it counts in the next one",
    stepping.BACKWARD: "the time runs backwards, from {latest} to {time}",
    stepping.WILD: "the time {time} is over a year after the last one, {latest}",
}


class Pacer:
    def __init__(self, clocks: Clocks, coder: Coder, combine: str, options: Options) -> None:
        self._clocks, self._coder, self._lag = clocks, coder, options.lag
        self._combine = COMBINATIONS.index(combine)
        self._grammar = TimeGrammar(options.time_format, options.timezone)
        self._local = bool(options.timezone and clocks.every)

    def is_needed(self, batch: Batch) -> bool:
        return self._clocks.timed or self._clocks.any_silent or batch.features is not None

    def prepare(self, rows: Rows) -> tuple[Rows, Records]:
        """The rows, of which more may now be rejected, and their inputs for `follow`."""
        batch, inputs = rows.batch, _inputs(stepping.READING, rows.slots)
        if self._clocks.timed and batch.arrivals is not None:
            inputs["arrival"] = _microseconds(batch.arrivals)
        if self._clocks.timed and batch.times is not None:
            times, reasons = self._grammar.column(batch.times)
            for row in np.flatnonzero((times < _EARLIEST) | (times > _LATEST)).tolist():
                reasons[row] = f"the time {iso_text(times[row])} is not between 1700 and 2200"
                times[row] = np.nan
            inputs["time"] = _microseconds(times)
            if self._clocks.every:
                rows = replace(rows, reasons=reasons | rows.reasons)
            else:  # An observation then needs no time.
                rows = replace(rows, seconds=times)
        if self._local:
            inputs["role"] = stepping.LOCAL
        if not self._clocks.every and batch.features is not None:
            inputs["role"][[name is not None for name in batch.features]] = stepping.JOINED
        if self._clocks.every and (batch.labels is not None or rows.kept is not None):
            sources = [row for row in range(len(rows)) if _source(rows, row) != _NO_SOURCE]
            inputs["source"][sources] = sources
        inputs["role"][list(rows.reasons)] = stepping.REFUSED
        return rows, inputs

    def follow(self, run: Run, inputs: Records) -> Iterator[Move]:
        rows, start, stop = run
        cells = self._coder.cells(rows.encoded[start:stop])
        return self._moves(run, inputs[start:stop], cells)

    def tick(self, rows: Rows, at: float) -> Iterator[Move]:
        """`rows` only name the streams."""
        inputs = _inputs(stepping.TICK, rows.slots)
        inputs["arrival"] = microseconds(at)
        return self._without_readings(rows, inputs)

    def finish(self, rows: Rows) -> Iterator[Move]:
        """Makes each open step that has a reading, and forgets the streams' time."""
        for slot in rows.slots.tolist():
            self._clocks.undecided.pop(slot, None)
        return self._without_readings(rows, _inputs(stepping.FINISH, rows.slots))

    def _without_readings(self, rows: Rows, inputs: Records) -> Iterator[Move]:
        if len(self._clocks.clocks):
            cells = np.full((len(rows), self._clocks.features.shape[1]), np.nan)
            yield from self._moves(Run(rows, 0, len(rows)), inputs, cells)

    def _moves(self, run: Run, inputs: Records, cells: Floats) -> Iterator[Move]:
        self._clocks.reach(int(inputs["slot"].max()), cells.shape[1])
        return (self._steps if self._clocks.every else self._messages)(run, inputs, cells)

    # With `every`

    def _steps(self, run: Run, inputs: Records, cells: Floats) -> Iterator[Move]:
        clocks, width = self._clocks, cells.shape[1]
        ways = np.where(self._coder.symbols(width), stepping.LAST, self._combine)
        fixed = inputs, cells, clocks.every, clocks.hold, ways, clocks.clocks, clocks.features
        row, size = 0, len(inputs) + 16 * stepping.SPARE
        while row < len(inputs):
            size = min(size, _PIECE // width + 16 * stepping.SPARE)
            outcomes, steps = np.empty(size, OUTCOME), np.full((size, width), np.nan)
            row, made = stepping.make_steps(*fixed, outcomes, steps, row, 0)
            while row < len(inputs) and made + stepping.SPARE <= size:
                self._settle_hour(run.rows.batch, run.start + row, inputs[row])
                row, made = stepping.make_steps(*fixed, outcomes, steps, row, made)
            outcomes["row"] += run.start
            if made:
                rows = self._rows_of(run.rows, outcomes[:made], steps[:made])
                marked = np.flatnonzero(outcomes["kind"][:made] >= stepping.SILENCE).tolist()
                markers = [(place, _marker(run.rows, outcomes[place])) for place in marked]
                yield from _interleaved(Run(rows, 0, made), markers, skip=1)
            size *= 8
        if inputs["source"].max() >= 0:
            slots = np.unique(inputs["slot"])
            slots = slots[clocks.clocks["source"][slots] >= 0]
            for slot, row in zip(
                slots.tolist(), clocks.clocks["source"][slots].tolist(), strict=True
            ):
                clocks.sources[slot] = _source(run.rows, row)
            clocks.clocks["source"][slots] = stepping.EARLIER

    def _settle_hour(self, batch: Batch, row: int, given: Any) -> None:
        assert batch.times is not None
        latest = self._clocks.clocks["latest"][given["slot"]] / SECOND
        time = self._grammar.seconds(batch.times[row], after=latest + _LEAN_SECONDS)
        given["role"], given["time"] = stepping.READING, microseconds(time)

    def _rows_of(self, source: Rows, outcomes: Records, steps: Floats) -> Rows:
        """A row for each outcome: a step, a reading that is reported, or a marker's stand-in."""
        origins, kinds = outcomes["row"], outcomes["kind"]
        encoded, reasons = self._coder.steps(steps)
        names = source.streams
        if is_one_stream(names):
            streams = names[:1] * len(origins)
        else:
            streams = list(map(names.__getitem__, origins.tolist()))
        batch = Batch(steps, streams, file=source.batch.file)
        batch.lines, batch.lists = (
            _taken(source.batch.lines, origins),
            _taken(source.batch.lists, origins),
        )
        is_step = kinds == stepping.STEP
        seconds = np.where(is_step, outcomes["time"], 0) / SECOND
        stamped = stamps.of_texts(iso_texts(seconds))
        slots, causes = source.slots[origins], source.causes[origins]
        sources = np.where(is_step, outcomes["detail"], NO_SOURCE)
        if (sources != NO_SOURCE).any():
            labels, kept = zip(
                *(
                    self._clocks.sources[slot] if row == stepping.EARLIER else _source(source, row)
                    for slot, row in zip(slots.tolist(), sources.tolist(), strict=True)
                ),
                strict=True,
            )
            batch.labels, stamped = list(labels), stamps.with_kept(stamped, list(kept))
        elif source.batch.labels is not None:
            batch.labels = [None] * len(slots)
        for row in reasons:
            batch.rejected[row] = Rejection(quote(steps[row].squeeze()), reasons[row])
        if reported := np.flatnonzero(~is_step & (kinds < stepping.SILENCE)).tolist():
            stamped = stamps.widened(stamped, max(stamped.shape[1], source.stamps.shape[1]))
            stamped[reported] = stamps.widened(source.stamps[origins[reported]], stamped.shape[1])
            for row in reported:
                kind, origin, time, latest = outcomes[row].item()
                reasons[row] = source.reasons.get(origin) or _REASONS[kind].format(
                    time=time > NEVER and iso_text(time / SECOND), latest=iso_text(latest / SECOND)
                )
                batch.rejected[row] = Rejection(source.batch.content(origin), reasons[row])
        return Rows(
            batch,
            streams,
            slots,
            stamped,
            encoded,
            reasons,
            causes,
            from_cells=True,
            seconds=seconds,
        )

    # Without it

    def _messages(self, run: Run, inputs: Records, cells: Floats) -> Iterator[Move]:
        clocks, (rows, start, stop) = self._clocks, run
        outcomes, cells = np.empty(2 * len(inputs), OUTCOME), cells.copy()
        made = stepping.follow_messages(
            inputs, cells, clocks.hold, clocks.clocks, clocks.features, outcomes
        )
        outcomes["row"] += start
        markers = [(int(each["row"]), _marker(rows, each)) for each in outcomes[:made]]
        overdue = self._overdue(inputs, start, markers) if clocks.max_delay else {}
        if inputs["role"][0] >= stepping.TICK:
            for row, spared in overdue.items():
                markers.append((row, rows.placed(Commit(rows.streams[row], spared), row)))
            yield from (marker for _, marker in sorted(markers, key=lambda each: each[0]))
            return
        joined = (inputs["role"] == stepping.JOINED).any()
        if joined or overdue:
            # A row that finds decisions overdue comes twice: first only to commit them.
            taken = sorted([*range(start, stop), *overdue])
            rows = rows.take(taken if overdue else range(start, stop))
            if joined:
                rows.encoded, rows.from_cells = (
                    self._coder.steps(cells)[0][np.array(taken) - start],
                    True,
                )
            if overdue:
                rows.spared = np.full(len(taken), -1)
                rows.spared[np.searchsorted(taken, list(overdue))] = list(overdue.values())
            run = Run(rows, 0, len(taken))
            markers = [(bisect_left(taken, row), each) for row, each in markers]
        yield from _interleaved(run, markers, skip=0)

    def _overdue(
        self, inputs: Records, start: int, markers: list[tuple[int, Marker]]
    ) -> dict[int, int]:
        """For each row whose time finds its stream's decisions overdue, how many are not yet."""
        clocks, overdue = self._clocks, {}
        silenced = {row for row, marker in markers if type(marker) is Silence}
        given = inputs[["role", "slot", "time"]].tolist()
        for row, (role, slot, time) in enumerate(given, start):
            if row in silenced:
                clocks.undecided.pop(slot, None)
            if role in (stepping.REFUSED, stepping.FINISH) or time == NEVER:
                continue
            times = clocks.undecided.get(slot) or clocks.undecided.setdefault(slot, deque())
            if times and times[0] + clocks.max_delay < time:
                while times and times[0] + clocks.max_delay < time:
                    times.popleft()
                overdue[row] = len(times)
            if role != stepping.TICK:
                if times and time < times[-1]:  # A clock that was set back delays nothing.
                    times = clocks.undecided[slot] = deque(min(each, time) for each in times)
                times.append(time)
                if len(times) > self._lag:
                    times.popleft()
        return overdue


def _source(rows: Rows, row: int) -> tuple[Any, bytes]:
    """What a step takes over from a reading: its label and its kept fields."""
    if row == NO_SOURCE:
        return _NO_SOURCE
    label = rows.batch.labels[row] if rows.batch.labels else None
    return label, rows.kept[row] if rows.kept else b""


def _inputs(role: int, slots: Integers) -> Records:
    inputs = np.full(len(slots), np.array((role, 0, NEVER, NEVER, NO_SOURCE), INPUT))
    inputs["slot"] = slots
    return inputs


def _microseconds(seconds: Floats) -> Integers:
    return np.where(np.isnan(seconds), NEVER, np.rint(seconds * SECOND)).astype(np.int64)


def _taken(column: Any, rows: Integers) -> NDArray[np.int64] | None:
    if column is None:
        return None
    first = rows.item(0)
    return np.asarray(column[first : rows.item(-1) + 1], np.int64)[rows - first]


def _marker(rows: Rows, outcome: Any) -> Marker:
    kind, row, time, detail = outcome.item()
    name = rows.streams[row]
    marker: Marker
    if kind == stepping.SILENCE:
        marker = Silence(name, detail / SECOND, time / SECOND)
    elif kind == stepping.WAKING:
        marker = Waking(name, None if time == NEVER else time / SECOND)
    else:
        marker = Gap(name, detail) if kind == stepping.JUMP else Interruption(name)
    return rows.placed(marker, row)


def _interleaved(run: Run, markers: list[tuple[int, Marker]], skip: int) -> Iterator[Move]:
    """Each marker comes before its row, or with `skip` in place of it."""
    rows, start, stop = run
    for row, marker in markers:
        if start < row:
            yield Run(rows, start, row)
        yield marker
        start = row + skip
    if start < stop:
        yield Run(rows, start, stop)
