"""Stops a daemon that has been given the wrong model, before it uses up its input.

A new store, or a change of model or options, begins a probation. Each batch is then looked at
before it is journalled. Once the model fits some streams the probation is over for good, through
restarts too, so that no publisher can stop a daemon that has been working.

Two things keep one bad publisher from stopping a daemon that is on probation. Streams are counted,
not messages. And after a change, only input that the former model could read counts against the
new one.
"""

from collections import Counter
from collections.abc import Sequence

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.journal import JournalledEngine
from streamhmm.daemon.store import SavedConfiguration
from streamhmm.engine import PASSED_OVER
from streamhmm.engine.configuration import Configuration
from streamhmm.engine.events import Event, Message
from streamhmm.engine.fleet import Fleet

_STORE_KEY = "probation"
#: As many as Mosquitto sends, by default, to a client that acknowledges none.
_ENOUGH_REJECTIONS = 20
#: The model has proved itself once it reads most messages of this share of the streams.
_FITTING_SHARE = 0.1


class _Terms(msgspec.Struct, frozen=True):
    #: The last that proved itself. A new store has none.
    former: SavedConfiguration | None


class Probation:
    def __init__(self, journal: JournalledEngine, enforced: bool) -> None:
        self._journal = journal
        self._enforced = enforced
        if journal.position == journal.entries == 0:
            journal.store.set_fact(_STORE_KEY, _Terms(None))
        self._terms = journal.store.fact(_STORE_KEY, _Terms)
        self._former: Fleet | None = None
        self._read: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()

    @property
    def active(self) -> bool:
        return self._terms is not None

    @property
    def nothing_read(self) -> bool:
        return self.active and not self._read

    def begin(self) -> None:
        """Comes before the change is journalled."""
        self._read.clear()
        self._rejected.clear()
        if self._terms is None:
            self._set(_Terms(self._journal.store.configuration))

    def examine(self, events: Sequence[Event]) -> None:
        """Raises if these are not to be journalled or acknowledged."""
        if self._terms is None:
            return
        messages = [event for event in events if isinstance(event, Message)]
        verdicts = self._journal.engine.glance(messages)
        self._read.update(stream for stream, reason in verdicts if reason is None)
        against = self._held_against(self._terms, messages, [reason for _, reason in verdicts])
        self._rejected.update(verdicts[place][0] for place in against)

        fitting = sum(count > self._rejected[stream] for stream, count in self._read.items())
        if fitting > _FITTING_SHARE * len(self._read.keys() | self._rejected.keys()):
            self._set(None)
        elif against and self._enforced and self._rejected.total() >= _ENOUGH_REJECTIONS:
            stream, reason = verdicts[against[-1]]
            total = self._rejected.total() + self._read.total()
            raise StreamHMMError(
                f"the model rejects {self._rejected.total():,} of the first {total:,} messages, "
                f"such as this one of {stream!r}: {reason}. Nothing more is acknowledged, so the "
                "broker keeps the input. Check the model, --topic and --field. If it is the input "
                "that is wrong, start with --no-model-check"
            )

    def _held_against(
        self, terms: _Terms, messages: list[Message], reasons: list[str | None]
    ) -> list[int]:
        unread = [place for place, reason in enumerate(reasons) if reason is not None]
        if terms.former is None or not unread:
            # Under a wide filter, other devices may well speak first.
            return [place for place in unread if reasons[place] != PASSED_OVER]
        self._former = self._former or Fleet(Configuration.read(terms.former))
        verdicts = self._former.glance([messages[place] for place in unread])
        return [place for place, (_, why) in zip(unread, verdicts, strict=True) if why is None]

    def _set(self, terms: _Terms | None) -> None:
        self._journal.store.set_fact(_STORE_KEY, terms)
        self._terms, self._former = terms, None
