"""The topic, QoS and retain flag of everything that the daemon has to say."""

import functools
from collections.abc import Callable

import msgspec

from streamhmm.daemon.mqtt.home_assistant import HomeAssistant
from streamhmm.daemon.mqtt.topics import Topics
from streamhmm.daemon.store import Reply
from streamhmm.engine import Record, Records
from streamhmm.engine.record_types import ALERT

#: A topic, a payload, the QoS and whether to retain it. Last is None, except on a topic that a
#: requester chose: there it is the Correlation Data, which may be empty.
Outgoing = tuple[str, bytes, int, bool, bytes | None]

_ALERT_TYPES = ("alert", "alert_end", "acknowledgement")


class ReplyAddress(msgspec.Struct, omit_defaults=True):
    """The journal keeps it as MessagePack, so a field may be added but never renamed."""

    topic: str
    respond_on: str | None = None
    correlation: bytes = b""


def retained(topic: str, payload: bytes) -> Outgoing:
    return topic, payload, 1, True, None


class Results:
    def __init__(
        self, topics: Topics, posterior_qos: int, open_alerts: Callable[[str], list[Record]]
    ) -> None:
        #: Topics depend on the broker, so nothing is decoded before it is known.
        self.knows_broker = False
        self._topics = topics
        self._topic = topics.output
        self._posterior_qos = posterior_qos
        self._open_alerts = open_alerts
        self._home_assistant: HomeAssistant | None = None

    def use_topics(self, portable: bool) -> None:
        self.knows_broker = True
        output = functools.partial(self._topics.output, portable=portable)
        self._topic = functools.lru_cache(maxsize=1 << 14)(output)
        if self._topics.discovery is not None:
            self._home_assistant = HomeAssistant(self._topics, self._topic)

    def of(self, records: Records) -> list[Outgoing]:
        topic, qos = self._topic, self._posterior_qos
        messages = records.messages()
        outgoing: list[Outgoing] = [
            (topic(stream, kind), payload, qos if kind == "posterior" else 1, kind == "state", None)
            for stream, kind, payload in messages
        ]
        changed = [each["stream"] for each in records.events if each["type"] in _ALERT_TYPES]
        if (home := self._home_assistant) is None:
            return outgoing + self._alerting(changed if records.wanted >> ALERT & 1 else [])
        new = home.unannounced({stream for stream, kind, _ in messages if kind != "error"})
        discovery = [retained(*each) for stream in new for each in home.discovery(stream).items()]
        return discovery + outgoing + self._alerting(new + changed)

    def forget(self, stream: str) -> list[Outgoing]:
        """Clears what the broker retains: first the entities, which cannot read an empty state."""
        topics = self._home_assistant.withdraw(stream) if self._home_assistant else []
        topics += [self._topic(stream, kind) for kind in ("state", "alerting")]
        return [retained(topic, b"") for topic in topics]

    def _alerting(self, streams: list[str]) -> list[Outgoing]:
        messages = []
        for stream in dict.fromkeys(streams):
            alerts = self._open_alerts(stream)
            summary = {
                "type": "alerting",
                "stream": stream,
                "alerting": bool(alerts),
                "silent": any(each.get("kind") == "silence" for each in alerts),
                "alerts": alerts,
            }
            messages.append(retained(self._topic(stream, "alerting"), msgspec.json.encode(summary)))
        return messages

    def reply(self, reply: Reply) -> list[Outgoing]:
        """On the daemon's own topic, and on the requester's if there is one."""
        address = msgspec.msgpack.decode(reply.address, type=ReplyAddress)
        topics: dict[str, bytes | None] = {address.topic: None}
        if address.respond_on is not None or address.correlation:
            topics[address.respond_on or address.topic] = address.correlation
        return [(topic, reply.payload, 1, False, data) for topic, data in topics.items()]
