"""Tells whether the broker still holds input for us, which MQTT has no way to ask.

A broker sends until its window of unacknowledged messages is full, and fills it again as each
acknowledgement makes room. So when it answers a question that followed our acknowledgements, the
window is either full, or the broker has nothing more. The window's size is not announced: the most
that has been unacknowledged at once stands for it, and is exact whenever there is a backlog.

Mosquitto answers in the order in which it reads. Others fetch their queue on the side, so an answer
can overtake it. They get a moment to begin, and their window must not have been nearly full lately.
"""

import time

from streamhmm.daemon.mqtt.link import Link

_SECONDS_TO_BEGIN = 1.0
_SECONDS_TO_REFILL = 0.2


class Backlog:
    """For one connection."""

    def __init__(self, link: Link, in_order: bool) -> None:
        self._link = link
        self._refill = 0.0 if in_order else _SECONDS_TO_REFILL
        self._earliest = time.monotonic() + (0.0 if in_order else _SECONDS_TO_BEGIN)
        self._asking = False
        self._empty_at = -float("inf")

    def drained(self, since: float) -> bool:
        """Whether all that the broker had at `since` has arrived. If in doubt, asks it."""
        link, now = self._link, time.monotonic()
        if self._empty_at >= since:
            return True
        if not self._asking and now >= max(self._earliest, link.crowded_at + self._refill):
            self._asking = True
            acknowledged = link.acknowledged

            def answered() -> None:
                self._asking = False
                if link.delivered - acknowledged < max(link.most_unacknowledged, 1):
                    self._empty_at = now

            link.round_trip(answered)
            link.flush()
        return False
