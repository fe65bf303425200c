"""The records that open and end an episode. An `alert_end` repeats what identifies its `alert`."""

import numpy as np

from streamhmm.base.durations import duration_text
from streamhmm.base.times import iso_text
from streamhmm.decoding import Alert
from streamhmm.engine.block import Block, Record, alert_record
from streamhmm.engine.moves import Silence
from streamhmm.engine.stamps import unpack
from streamhmm.engine.streams import StreamTable
from streamhmm.model.timing import Timing


class Episodes:
    def __init__(self, streams: StreamTable, timing: Timing) -> None:
        self._streams, self._timing = streams, timing

    def departure(self, block: Block, row: int, alert: Alert) -> Record:
        stamp, slot = unpack(block.stamps[row]), block.slots.item(row)
        record = alert_record(block.streams[row], block.epochs.item(row), stamp, alert, "departure")
        if alert.type == "alert_end":
            return self._ending(slot, record)
        onset = np.flatnonzero((block.slots == slot) & (block.t == alert.since))
        if len(onset):
            since_time = unpack(block.stamps[onset.item(0)]).get("time")
        else:
            since_time = self._streams.past.onset_time(slot, alert.since)
        if since_time is not None:
            record["since_time"] = since_time
        return self._streams.open_episode(slot, record)

    def silence(self, silence: Silence, slot: int, epoch: int, t: int) -> Record:
        """`t` is where the next observation of the epoch that has just stopped belonged."""
        reason = f"no reading for over {duration_text(self._timing.hold or 0)}"
        stamp, alert = {"time": iso_text(silence.time)}, Alert("alert", t, t, 0.0, reason)
        record = alert_record(silence.stream, epoch, stamp, alert, "silence")
        return self._streams.open_episode(slot, record | {"since_time": iso_text(silence.since)})

    def waking(self, name: str, slot: int, time: float | None, reason: str) -> Record:
        opening = self._streams.open_alert(name)
        assert opening is not None
        stamp = {} if time is None else {"time": iso_text(time)}
        alert = Alert("alert_end", opening["t"], opening["since"], 0.0, reason)
        return self._ending(slot, alert_record(name, opening["epoch"], stamp, alert, "silence"))

    def _ending(self, slot: int, record: Record) -> Record:
        opening = self._streams.end_episode(slot)
        return record | {key: opening[key] for key in ("since_time", "id") if key in opening}
