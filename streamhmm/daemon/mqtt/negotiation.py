"""Finds terms on which a broker will talk, and tells which broker it is.

MQTT has no way to ask what a broker supports: a client makes an offer, and is accepted or refused.
So each round of connecting begins with the best offer, and gives way on whatever is refused.

Only Mosquitto is known to count packet ids upwards and to carry every legal topic unchanged. It is
known by its default greeting on MQTT 5, or else by the version that it retains under `$SYS`.
"""

from typing import Any, NamedTuple

from streamhmm.daemon.mqtt.connection import Connection

VERSION_TOPIC = "$SYS/broker/version"

_MOSQUITTO_ALIASES = 10
_MOSQUITTO_ANNOUNCES = {
    "AssignedClientIdentifier",
    "MaximumPacketSize",
    "ReceiveMaximum",
    "ServerKeepAlive",
    "TopicAliasMaximum",
}
_CREDENTIALS = "Check --username and the password"
_ADVICE = {
    "Bad user name or password": _CREDENTIALS,
    "Not authorized": f"{_CREDENTIALS}, and the broker's access rules",
    "Bad authentication method": "It wants a way of logging in other than a password",
    "Banned": "Ask its operator why",
    "Unsupported protocol version": "Leave out --mqtt-version, or name another",
    "Client identifier not valid": "Give --client-id one that it allows, or lower --keepalive",
    "Server moved": "Give --broker its new address",
    "Use another server": "Give --broker the other's address",
}


class Offer(NamedTuple):
    version: str
    will_qos: int = 1
    will_retained: bool = True

    @classmethod
    def best(cls, connection: Connection) -> "Offer":
        return cls(connection.versions[0])

    def after(self, refusal: str | None, connection: Connection) -> "Offer | None":
        """The next to try, if any. A broker without MQTT 5 may close without a `refusal`."""
        following = self
        if refusal in (None, "Unsupported protocol version"):
            following = self._replace(version=connection.versions[-1])
        elif refusal == "Retain not supported":
            following = self._replace(will_retained=False)
        elif refusal == "QoS not supported":
            following = self._replace(will_qos=0)
        return None if following == self else following


def explain_refusal(refusal: str | None, greeting: Any = None) -> str:
    if refusal is None:
        return (
            "closed before it was accepted: check the address's scheme and port, "
            "--mqtt-version, and whether the broker wants a client certificate"
        )
    said = [getattr(greeting, name, None) for name in ("ReasonString", "ServerReference")]
    details = "".join(f" ({text!r})" for text in said if text)
    advice = _ADVICE.get(refusal, "Its log may say more")
    return f"the broker refused the connection: {refusal}{details}. {advice}"


def greets_as_mosquitto(greeting: Any) -> bool:
    announced = greeting.json()
    aliases = announced.get("TopicAliasMaximum")
    return bool(aliases == _MOSQUITTO_ALIASES and announced.keys() <= _MOSQUITTO_ANNOUNCES)


def names_mosquitto(version: bytes | bytearray) -> bool:
    return version.startswith(b"mosquitto ")
