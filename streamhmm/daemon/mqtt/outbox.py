"""Results on their way to the broker, kept until it is known to have them.

The rules
---------
1. Messages leave in the order in which they were put, whatever their QoS.
2. A message is kept until it is confirmed. What a broken link leaves goes first on the next.
3. A journal entry is confirmed once all its messages are, and all before them.
4. A packet id is acknowledged only on the link that it came by.
5. A message that the broker will never take is set aside, so that it blocks no other.

Theory of operation
-------------------
    put -> waiting -> send -> sent -> the broker's answer -> confirmed, and dropped

The broker reads a connection in order, so its answer to one packet proves that it has read all
before it: the results at QoS 0 and our acknowledgements too, which get no answer of their own. With
each packet that will be answered, `_awaited` notes how many of both had been sent. If the last
things sent were of the unanswered kind, `ask_for_proof` unsubscribes from a filter that was never
subscribed to, which does nothing but must be answered.

Many brokers refuse a message by closing the connection, without saying which. If two links in a
row break on the same messages, those go one at a time, and one that then breaks two links is to
blame. Either its topic or its size is at fault, so whatever is as large on that topic shares its
fate for a while: a list is halved, and a single record is set aside.
"""

import time
from collections import deque
from collections.abc import Iterable

import msgspec

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.journal import KEPT_RECEIPTS
from streamhmm.daemon.mqtt.link import Link
from streamhmm.daemon.mqtt.results import Outgoing, Results
from streamhmm.daemon.mqtt.undelivered import Undelivered
from streamhmm.daemon.store import Reply
from streamhmm.engine import Records

_MAX_MESSAGES = 16_384
_MAX_BYTES = 16 << 20
# Whatever the broker may send again must still be among the receipts.
_MAX_UNREAD_ACKNOWLEDGEMENTS = KEPT_RECEIPTS // 2
_HEADER_BYTES = 16
_BLAME_SECONDS = 600.0
_NEVER_TAKEN = ("Topic Name invalid", "Payload format invalid")


class PublishRefused(StreamHMMError):
    def __init__(self, topic: str, reason: str) -> None:
        super().__init__(
            f"the broker refused to publish {topic}: {reason}. The result is kept, and will be "
            "sent again: check the broker's access rules and limits"
        )
        self.reason = reason


class Outbox:
    """The transport's `Sink`."""

    def __init__(
        self, results: Results, undelivered: Undelivered, max_packet_bytes: int | None
    ) -> None:
        self.confirmed_entry = 0
        self._results = results
        self._undelivered = undelivered
        self._max_packet_bytes = max_packet_bytes
        self._link: Link | None = None
        self._waiting: deque[Outgoing] = deque()
        self._sent: deque[Outgoing] = deque()
        self._bytes = 0
        # Messages are counted from the start of the process, acknowledgements from that of a link.
        self._confirmed = 0
        self._acknowledgements = self._acknowledgements_read = 0
        # A packet id, with how many messages and acknowledgements its answer will prove read.
        self._awaited: deque[tuple[int, int, int]] = deque()
        # A journal entry, with the count of messages at its end.
        self._entry_ends: deque[tuple[int, int]] = deque()
        # The count of messages at the end of those that may have broken a link.
        self._suspects_end = 0
        self._one_at_a_time = False
        self._broke_a_link_alone: Outgoing | None = None
        # By topic, the size that broke a link, and until when to believe that.
        self._blamed: dict[str, tuple[int, float]] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._sent)

    def has_room(self) -> bool:
        unread = self._acknowledgements - self._acknowledgements_read
        return (
            self._results.knows_broker
            and len(self) < _MAX_MESSAGES
            and self._bytes < _MAX_BYTES
            and unread < _MAX_UNREAD_ACKNOWLEDGEMENTS
        )

    def settled(self) -> bool:
        return not self and self._acknowledgements == self._acknowledgements_read

    def attach(self, link: Link | None) -> None:
        self._link = link
        self._waiting.extendleft(reversed(self._sent))
        self._sent.clear()
        self._awaited.clear()
        self._acknowledgements = self._acknowledgements_read = 0

    def link_broke(self) -> bool:
        """Says that the broker closed the link. True if a message seems to be the cause."""
        sent = self._sent
        if not sent:
            return False
        if self._confirmed >= self._suspects_end:
            self._suspects_end, self._one_at_a_time = self._confirmed + len(sent), False
            return False
        if self._one_at_a_time:
            if sent[0] is self._broke_a_link_alone:
                self._blamed[sent[0][0]] = len(sent[0][1]), time.monotonic() + _BLAME_SECONDS
            self._broke_a_link_alone = sent[0]
        self._one_at_a_time = True
        return True

    def put(self, messages: list[Outgoing]) -> None:
        self._waiting.extend(messages)
        self._bytes += sum([len(message[1]) for message in messages])

    def publish(self, records: Records) -> None:
        self.put(self._results.of(records))

    def forget(self, stream: str) -> None:
        self.put(self._results.forget(stream))

    def end_entry(self, number: int, reply: Reply | None) -> None:
        if reply is not None:
            self.put(self._results.reply(reply))
            self.send()
        self._entry_ends.append((number, self._confirmed + len(self)))
        self._confirm_entries()

    def journal_emptied(self) -> None:
        self._entry_ends.clear()
        self.confirmed_entry = 0

    def acknowledge(self, link: Link | None, packet_ids: Iterable[int]) -> None:
        if link is not None and link is self._link:
            for packet_id in packet_ids:
                link.acknowledge(packet_id)
                self._acknowledgements += 1

    def send(self, before_sync: bool = False) -> None:
        """Sends, in order, as much as the broker will take; `before_sync`, only at QoS 0."""
        if (link := self._link) is None:
            return
        waiting, sent, awaited = self._waiting, self._sent, self._awaited
        limit = min(link.max_packet_bytes, self._max_packet_bytes or link.max_packet_bytes)
        limit -= _HEADER_BYTES
        window = 0 if before_sync else link.receive_maximum
        # Each message takes one of paho's 65,535 packet ids, so those unconfirmed are limited.
        most = _MAX_MESSAGES
        if careful := self._one_at_a_time and self._confirmed < self._suspects_end:
            most = 0 if link.subscribed is None else 1
        while waiting and len(sent) < most:
            topic, payload, qos, retain, correlation = waiting[0]
            if qos and len(awaited) >= window:
                break
            size = len(payload) + len(correlation) + 3 if correlation else len(payload)
            # A character takes at most four bytes, which saves encoding most topics.
            if size + 4 * len(topic) > limit and size + len(topic.encode()) > limit:
                self._split_first("too_large")
            elif topic in self._blamed and self._is_blamed(topic, len(payload)):
                self._split_first("refused")
            else:
                qos &= link.maximum_qos
                packet_id = link.publish(topic, payload, qos, retain, correlation)
                sent.append(waiting.popleft())
                if qos:
                    awaited.append((packet_id, len(sent) + self._confirmed, self._acknowledgements))
        if careful and sent:
            self.ask_for_proof()
        link.flush()

    def ask_for_proof(self) -> None:
        unproven = self._sent or self._acknowledgements > self._acknowledgements_read
        if self._link is not None and not self._awaited and unproven:
            count = len(self._sent) + self._confirmed
            self._awaited.append((self._link.round_trip(), count, self._acknowledgements))
            self._link.flush()

    def collect_answers(self) -> None:
        if self._link is None:
            return
        answers, awaited = self._link.answers, self._awaited
        while awaited and awaited[0][0] in answers:
            packet_id, count, acknowledgements = awaited[0]
            if (answer := answers[packet_id]).is_failure:
                topic, payload, *_, correlation = self._sent[count - self._confirmed - 1]
                # A requester's own topic may be any, so its refusal must not stop the daemon.
                if correlation is None and str(answer) not in _NEVER_TAKEN:
                    raise PublishRefused(topic, str(answer))
                self._undelivered.add(topic, payload, "refused")
            del answers[awaited.popleft()[0]]
            self._acknowledgements_read = acknowledgements
            while self._confirmed < count:
                self._bytes -= len(self._sent.popleft()[1])
                self._confirmed += 1
        self._confirm_entries()

    def _confirm_entries(self) -> None:
        while self._entry_ends and self._entry_ends[0][1] <= self._confirmed:
            self.confirmed_entry = self._entry_ends.popleft()[0]

    def _is_blamed(self, topic: str, size: int) -> bool:
        smallest, until = self._blamed[topic]
        if time.monotonic() > until:
            del self._blamed[topic]
            return False
        return size >= smallest

    def _split_first(self, cause: str) -> None:
        """Halves a list of records, and sets aside anything else."""
        topic, payload, qos, retain, correlation = self._waiting.popleft()
        is_list = payload.startswith(b"[")
        records = msgspec.json.decode(payload, type=list[msgspec.Raw]) if is_list else []
        halves = []
        if middle := len(records) // 2:
            halves = [msgspec.json.encode(half) for half in (records[middle:], records[:middle])]
        else:
            self._undelivered.add(topic, payload, cause)
        self._waiting.extendleft((topic, half, qos, retain, correlation) for half in halves)
        self._bytes += sum(map(len, halves)) - len(payload)
        place = self._confirmed + len(self._sent)
        self._entry_ends = deque(
            (number, end + len(halves) - 1 if end > place else end)
            for number, end in self._entry_ends
        )
        self._confirm_entries()
