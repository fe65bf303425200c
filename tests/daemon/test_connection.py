from pathlib import Path

import pytest

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt import Connection


@pytest.mark.parametrize(
    ("broker", "expected"),
    [
        ("mqtt://host", ("host", 1883, "tcp", False)),
        ("host:1884", ("host", 1884, "tcp", False)),
        ("mqtts://[::1]", ("::1", 8883, "tcp", True)),
        ("ws://host:9001/path", ("host", 9001, "websockets", False)),
        ("WSS://host", ("host", 443, "websockets", True)),
    ],
)
def test_an_address_is_understood(broker, expected):
    found = Connection(broker)
    transport = found.client("5").transport
    assert (found.host, found.port, transport, found.tls_context is not None) == expected


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"broker": "http://host"}, "not a broker's address"),
        ({"broker": "mqtt://host:port"}, "not a broker's address"),
        ({"broker": "mqtt://host:0"}, "not a broker's address"),
        ({"broker": "mqtt://"}, "not a broker's address"),
        ({"broker": "mqtt://a..b"}, "not a broker's address"),
        ({"broker": "mqtt://user:hunter2@host"}, "keep credentials out"),
        ({"broker": "http://host/mqtt?token=hunter2"}, "not a broker's address"),
        ({"broker": "ws://host?hunter2", "ca_file": Path(__file__)}, "is not encrypted"),
        ({"password": "hunter2"}, "needs --username"),
        ({"ca_file": Path(__file__)}, "is not encrypted"),
        ({"broker": "mqtts://host", "ca_file": Path(__file__)}, "must be PEM files"),
    ],
)
def test_a_mistake_is_refused_without_showing_a_password(settings, complaint):
    with pytest.raises(StreamHMMError, match=complaint) as refusal:
        Connection(**settings)
    assert "hunter2" not in str(refusal.value)
