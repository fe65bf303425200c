import contextlib

import pytest

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt import Connection
from streamhmm.daemon.mqtt.publisher import FeedMessage, Publisher
from tests.support.broker import free_port


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_feed_arrives_whole_and_in_order(broker, version):
    listener = broker.client("feed")
    messages = (FeedMessage("feed", b"%d" % n, at=n / 10_000) for n in range(500))
    with contextlib.closing(Publisher(Connection(broker.url, version))) as publisher:
        publisher.feed(messages)
    assert listener.wait_for(500, "feed") == list(range(500))


def test_an_absent_broker_is_a_plain_error():
    connection = Connection(f"mqtt://127.0.0.1:{free_port()}")
    with pytest.raises(StreamHMMError, match="cannot publish to"):
        Publisher(connection)
