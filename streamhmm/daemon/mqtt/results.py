"""The topic, QoS and retain flag of everything that the daemon has to say."""

import msgspec

from streamhmm.daemon.mqtt.home_assistant import HomeAssistant
from streamhmm.daemon.mqtt.topics import Topics
from streamhmm.daemon.store import Reply
from streamhmm.engine import Records

#: A topic, a payload, the QoS and whether to retain it.
Outgoing = tuple[str, bytes, int, bool]


class ReplyAddress(msgspec.Struct):
    """The journal keeps it as MessagePack, so a field may be added but never renamed."""

    topic: str


class Results:
    def __init__(self, topics: Topics, posterior_qos: int) -> None:
        self._topic = topics.output
        self._posterior_qos = posterior_qos
        self._home_assistant = None if topics.discovery is None else HomeAssistant(topics)

    def of(self, records: Records) -> list[Outgoing]:
        topic, qos = self._topic, self._posterior_qos
        messages = records.messages()
        outgoing = [
            (topic(stream, kind), payload, qos if kind == "posterior" else 1, kind == "state")
            for stream, kind, payload in messages
        ]
        if self._home_assistant is None:
            return outgoing
        streams = {stream for stream, kind, _ in messages if kind != "error"}
        return [(*each, 1, True) for each in self._home_assistant.announce(streams)] + outgoing

    def forget(self, stream: str) -> list[Outgoing]:
        """Clears what the broker retains about a stream."""
        withdrawn = self._home_assistant.withdraw(stream) if self._home_assistant else []
        return [(*each, 1, True) for each in [(self._topic(stream, "state"), b""), *withdrawn]]

    def reply(self, reply: Reply) -> Outgoing:
        address = msgspec.msgpack.decode(reply.address, type=ReplyAddress)
        return address.topic, reply.payload, 1, False
