"""Which stream, feature and reading a message gives."""

import pytest

from streamhmm.engine import Fields, Parser
from streamhmm.engine.batch import NoReading
from streamhmm.engine.events import Message

BY_ID = Fields(("v",), stream="id", stream_given=True)


@pytest.mark.parametrize(
    ("fields", "topic", "weak", "payload", "stream"),
    [
        (BY_ID, "attic", False, b'{"id": 101, "v": 1}', "attic/101"),
        (BY_ID, "attic", False, b'{"v": 1}', "attic"),
        (BY_ID, None, False, b'{"id": "a", "v": 1}', "a"),
        (BY_ID, "attic", True, b'{"id": "a", "v": 1}', "a"),
        (Fields(), "attic", False, b'{"stream": "a", "obs": 1}', "attic"),
        (Fields(), "attic", True, b'{"stream": "a", "obs": 1}', "a"),
        (Fields(), "attic", True, b"1", "attic"),
    ],
)
def test_the_topic_and_the_payload_name_the_stream(fields, topic, weak, payload, stream):
    parser, message = Parser(fields, 1), Message(5.0, topic, payload, weak=weak)
    assert parser.stream(message) == stream
    assert parser.messages([message]).streams == [stream]
    listed = parser.messages([Message(5.0, topic, b"[%b, %b]" % (payload, payload), weak=weak)])
    assert (listed.streams, listed.arrivals.tolist()) == ([stream] * 2, [5, 5])


def test_a_bare_payload_is_no_reading_once_a_field_is_named():
    batch = Parser(BY_ID, 1, bare=False).payloads([b"7", b"online", b'{"v": 2}', b"{"])
    assert batch.values == [None, None, 2, None]
    assert all(isinstance(batch.rejected[row].reason, NoReading) for row in (0, 1))
    assert Parser(Fields(), 1, bare=False).payloads([b"7"]).values == [7]


def test_a_message_of_one_feature_holds_one_reading():
    parser = Parser(Fields(), 2, ["a", "b"])
    given = [(b"1", "a"), (b'{"value": 2}', "b"), (b"[3, 4]", "a"), (b'{"a": 5, "b": 6}', None)]
    batch = parser.messages([Message(0.0, "s", *each) for each in given])
    assert (batch.values, batch.features) == ([1, 2, 3, 4, [5, 6]], ["a", "b", "a", "a", None])
    by_field = Parser(Fields(("v",), feature="of"), 2, ["a", "b"])
    batch = by_field.payloads([b'{"of": "b", "v": 1}', b'{"v": 1}'])
    assert (batch.values, batch.features, list(batch.rejected)) == ([1, None], ["b", None], [1])
