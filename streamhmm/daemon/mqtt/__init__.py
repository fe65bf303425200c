"""All that knows MQTT. What is named here is light to import."""

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import Topics, input_topic

__all__ = ["Connection", "Topics", "input_topic"]
