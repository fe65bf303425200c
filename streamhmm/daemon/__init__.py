"""The daemon: a journal, a store and a commit loop, which `service` runs over a transport."""

from streamhmm.daemon.mqtt.connection import Connection
from streamhmm.daemon.mqtt.topics import Topics, input_topic

__all__ = ["Connection", "Topics", "input_topic"]
