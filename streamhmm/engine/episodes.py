"""The records of episodes and stretches. An `alert_end` repeats what identifies its `alert`."""

from typing import Any

import msgspec
import numpy as np

from streamhmm.base.durations import duration_text
from streamhmm.base.times import TimeGrammar, iso_text
from streamhmm.decoding import Alert
from streamhmm.engine.block import Block, Record, alert_record
from streamhmm.engine.moves import Silence
from streamhmm.engine.options import Options
from streamhmm.engine.record_types import ALERT, N_TYPES, STRETCH
from streamhmm.engine.stamps import seconds_of, unpack
from streamhmm.engine.streams import StreamTable
from streamhmm.engine.stretches import ENDED, Stretch, rule_key
from streamhmm.model import HMM

#: A record, behind its tag: see `record_types`.
Tagged = tuple[int, Record]


class Episodes:
    def __init__(self, streams: StreamTable, model: HMM, options: Options) -> None:
        self._streams, self._model = streams, model
        self._rules = model.alert.rules if model.alert and options.alerts else ()
        self._writes_stretches = "stretch" in options.only
        self._grammar = TimeGrammar(options.time_format, options.timezone)

    # Departures

    def departure(self, block: Block, row: int, alert: Alert) -> Record:
        stamp, slot = unpack(block.stamps[row]), block.slots.item(row)
        record = alert_record(block.streams[row], block.epochs.item(row), stamp, alert, "departure")
        if alert.type == "alert_end":
            return self._ending(
                slot, "departure", record, alert, self._time(slot, alert.until, block)
            )
        record |= _known(since_time=self._time(slot, alert.since, block))
        return self._streams.open_episode(slot, "departure", record)

    def closing(self, name: str, reason: str | None) -> Record | None:
        """Ends a departure from outside, before the pool drops its evidence."""
        streams = self._streams
        if (alert := streams.pool.closing_alert(name)) is None:
            return None
        slot = streams.pool.slot(name)
        alert = msgspec.structs.replace(alert, t=max(alert.t, 0), reason=reason or alert.reason)
        record = alert_record(name, streams.epochs.item(slot), {}, alert, "departure")
        return self._ending(slot, "departure", record, alert, self._time(slot, alert.until))

    def _time(self, slot: int, t: int | None, block: Block | None = None) -> Any:
        if t is None:
            return None
        if block is not None and t >= 0:
            for row in np.flatnonzero((block.slots == slot) & (block.t == t)).tolist():
                return unpack(block.stamps[row]).get("time")
        return self._streams.past.onset_time(slot, t)

    # Silences

    def silence(self, silence: Silence, slot: int, epoch: int, t: int) -> Record:
        """`t` is where the next observation of the epoch that has just stopped belonged."""
        reason = f"no reading for over {duration_text(self._model.timing.hold or 0)}"
        stamp, alert = {"time": iso_text(silence.time)}, Alert("alert", t, t, 0.0, reason)
        record = alert_record(silence.stream, epoch, stamp, alert, "silence")
        record["since_time"] = iso_text(silence.since)
        return self._streams.open_episode(slot, "silence", record)

    def waking(self, name: str, slot: int, time: float | None, reason: str) -> Record:
        opening = self._streams.episodes(slot)["silence"]
        stamp = {} if time is None else {"time": iso_text(time)}
        alert = Alert("alert_end", opening["t"], opening["since"], 0.0, reason)
        record = alert_record(name, opening["epoch"], stamp, alert, "silence")
        return self._ending(slot, "silence", record, alert, None)

    # Stretches, and the rules on them

    def of_decisions(self, block: Block) -> list[Tagged]:
        if not (self._rules or self._writes_stretches) or not len(block.decisions):
            return []
        stretches, times = self._streams.stretches, np.full(len(block.decisions), np.nan)
        if self._rules and stretches.needs_times:
            times = seconds_of(block.decision_stamps, self._grammar)
        tagged: list[Tagged] = []
        for stretch in stretches.follow(block, times, bool(self._rules), self._writes_stretches):
            row, t, _, state, *_ = block.decisions[stretch.decision].item()
            if stretch.rule == ENDED:
                stamp = unpack(block.decision_stamps[stretch.decision])
                reason = f"the state is now {self._model.states[state]}"
                tagged += self._ended(block, row, stretch, t, stamp, reason)
            else:
                tagged.append((N_TYPES * row + ALERT, self._broken(block, row, stretch)))
        return sorted(tagged, key=lambda each: each[0])

    def of_ending(self, block: Block, row: int) -> list[Tagged]:
        """For a row whose sequence ends, after its last decisions."""
        if (stretch := self._streams.stretches.end(block.slots.item(row))) is None:
            return []
        return self._ended(block, row, stretch, stretch.last, {}, "the sequence stopped")

    def _broken(self, block: Block, row: int, stretch: Stretch) -> Record:
        rule = self._rules[stretch.rule]
        limit = rule.longer_than if rule.seconds else f"{rule.longer_than} steps"
        alert = Alert(
            "alert", stretch.last, stretch.first, 0.0, f"{rule.state} for longer than {limit}"
        )
        record = alert_record(
            block.streams[row], block.epochs.item(row), stretch.last_stamp, alert, "rule"
        )
        record |= {"state": rule.state} | _known(since_time=stretch.first_stamp.get("time"))
        return self._streams.open_episode(block.slots.item(row), rule_key(stretch.rule), record)

    def _ended(
        self, block: Block, row: int, stretch: Stretch, t: int, stamp: Record, reason: str
    ) -> list[Tagged]:
        name, slot, epoch = block.streams[row], block.slots.item(row), block.epochs.item(row)
        state, first, last = self._model.states[stretch.state], stretch.first, stretch.last
        first_time, last_time = stretch.first_stamp.get("time"), stretch.last_stamp.get("time")
        tagged: list[Tagged] = []
        if self._writes_stretches:
            record = {"type": "stretch", "stream": name, "epoch": epoch, "t": last, "state": state}
            record |= {"state_index": stretch.state, "first": first, "last": last}
            record |= _known(first_time=first_time, last_time=last_time)
            tagged.append((N_TYPES * row + STRETCH, record))
        for key in [key for key in self._streams.episodes(slot) if key.startswith("rule")]:
            steps, every = last - first + 1, self._model.timing.every
            length = duration_text(round(steps * every, 3)) if every else f"{steps} steps"
            summary = f"{state} for {length}"
            alert = Alert("alert_end", t, first, 0.0, reason, until=last, summary=summary)
            record = alert_record(name, epoch, stamp, alert, "rule") | {"state": state}
            tagged.append(
                (N_TYPES * row + ALERT, self._ending(slot, key, record, alert, last_time))
            )
        return tagged

    # All kinds

    def acknowledge(self, name: str, slot: int, id: str, note: str, at: float) -> Record:
        seen = {"note": note} | _known(time=None if np.isnan(at) else iso_text(at))
        for key, opening in list(self._streams.episodes(slot).items()):
            if opening["id"] == id:
                self._streams.open_episode(slot, key, opening | {"acknowledged": seen})
        return {"type": "acknowledgement", "stream": name, "id": id} | seen

    def _ending(self, slot: int, key: str, record: Record, alert: Alert, until_time: Any) -> Record:
        opening = self._streams.end_episode(slot, key)
        record |= _known(since_time=opening.get("since_time"), id=opening["id"])
        record |= _known(until=alert.until, until_time=until_time, summary=alert.summary)
        return record | _known(peak_evidence=alert.peak_evidence)


def _known(**fields: Any) -> Record:
    return {key: value for key, value in fields.items() if value is not None}
