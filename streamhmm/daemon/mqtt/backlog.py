"""Tells whether the broker still holds input for us, which MQTT has no way to ask.

A broker sends until its window of unacknowledged messages is full, and fills it again as each
acknowledgement makes room. So when it answers a question that followed our acknowledgements, the
window is either full, or the broker has nothing more. The window's size is not announced: the most
that has been unacknowledged at once stands for it, and is exact whenever there is a backlog.

Mosquitto answers in the order in which it reads. Others fetch their queue on the side, so they get
a moment to begin, and a window that is nearly full counts as full.
"""

import time

from streamhmm.daemon.mqtt.link import Link

_SECONDS_TO_BEGIN = 1.0
_NEARLY_FULL = 0.75


class Backlog:
    """For one connection."""

    def __init__(self, link: Link, in_order: bool) -> None:
        self._link = link
        self._full = 1.0 if in_order else _NEARLY_FULL
        self._earliest = time.monotonic() + (0.0 if in_order else _SECONDS_TO_BEGIN)
        self._asking = False
        self._empty_at = -float("inf")

    def drained(self, since: float) -> bool:
        """Whether all that the broker had at `since` has arrived. If in doubt, asks it."""
        link, now = self._link, time.monotonic()
        if self._empty_at >= since:
            return True
        if not self._asking and now >= self._earliest:
            self._asking = True
            acknowledged = link.acknowledged

            def answered() -> None:
                self._asking = False
                if link.delivered - acknowledged < max(link.most_unacknowledged * self._full, 1):
                    self._empty_at = now

            link.round_trip(answered)
            link.flush()
        return False
