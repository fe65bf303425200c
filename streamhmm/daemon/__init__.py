"""The MQTT daemon. `streamhmm.daemon.service` runs it; what is named here is light to import."""

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import Topics, input_topic

__all__ = ["Connection", "Topics", "input_topic"]
