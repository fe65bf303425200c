import itertools
from urllib.parse import unquote

import pytest
from paho.mqtt.client import topic_matches_sub

from streamhmm.base.errors import StreamHMMError
from streamhmm.daemon.mqtt import Topics, input_topic
from streamhmm.daemon.mqtt.topics import Route, escape, overlap


def paths(levels, longest):
    return ["/".join(p) for n in range(1, longest + 1) for p in itertools.product(levels, repeat=n)]


def test_filters_overlap_exactly_when_some_topic_matches_both():
    filters = paths(["a", "b", "+"], 3) + ["#"] + [f"{p}/#" for p in paths(["a", "$s", "+"], 2)]
    topics = paths(["a", "b", "$s"], 4)
    matched = {f: {topic for topic in topics if topic_matches_sub(f, topic)} for f in filters}
    for first, second in itertools.product(filters, repeat=2):
        assert overlap(first, second) == bool(matched[first] & matched[second]), (first, second)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"filters": ["a/+", "+/b"]}, "overlap"),
        ({"filters": ["a", "a"]}, "overlap"),
        ({"filters": ["#"]}, "its own output"),
        ({"filters": ["+/out/+/decision"]}, "its own output"),
        ({"filters": ["streamhmm/+"]}, "its own output"),
        ({"filters": ["ha/#"], "discovery": "ha"}, "its own output"),
        ({"filters": ["$share/group/in/+"]}, "shared subscription"),
        ({"filters": ["a/#/b"]}, "not a topic filter"),
        ({"filters": ["table+"]}, "not a topic filter"),
        ({"filters": [""]}, "not a topic filter"),
        ({"filters": ["node/{device}/state"]}, "a named level is"),
        ({"filters": ["node/plug-{stream}"]}, "a named level is"),
        ({"filters": ["a/{stream}", "{feature}/b"]}, "overlap"),
        ({"filters": ["{stream}/status"]}, "its own output"),
        ({"name": "a/#"}, "--name"),
        ({"instance": "a/b"}, "--instance"),
    ],
)
def test_refused(settings, complaint):
    with pytest.raises(StreamHMMError, match=complaint):
        Topics(**settings)


@pytest.mark.parametrize(
    ("pattern", "topic", "stream"),
    [
        ("in/#", "in/a/b", "a/b"),
        ("in/#", "in", None),
        ("+/dice/+", "hall/dice/7", "hall/7"),
        ("in/+", "in/a%2Fb", "a%2Fb"),
        ("dice", "dice", None),
    ],
)
def test_the_wildcard_levels_name_the_stream(pattern, topic, stream):
    assert Topics().route(topic, [pattern]) == Route(pattern, stream)


@pytest.mark.parametrize(
    ("filters", "topic", "expected"),
    [
        (["node/{stream}/sensor/{feature}/state"], "node/a/sensor/b/state", ("a", "b", False)),
        (["n/+/{stream}/{stream}/#"], "n/x/a/b/y/z", ("a/b", None, False)),
        (["n/+/{feature}"], "n/a/b", ("a", "b", False)),
        (["office/{feature}"], "office/b", (None, "b", False)),
        (["office/{feature}", "lab/{feature}"], "lab/b", ("lab", "b", True)),
        (["z/fridge", "z/freezer"], "z/freezer", ("z/freezer", None, True)),
        (["z/fridge", "hall/+"], "z/fridge", (None, None, False)),
    ],
)
def test_a_topic_names_a_stream_and_a_feature(filters, topic, expected):
    message = Topics(filters=filters).route(topic, filters).message(0.0, b"")
    assert (message.stream, message.feature, message.weak) == expected


def test_portable_topics_are_short_plain_and_distinct():
    names = ["table 7", "table%207", "a.b", "a,b", "*", ">", "?", "骰" * 256, "骰" * 255, "/" * 256]
    topics = [Topics().output(name, "posterior", portable=True) for name in names]
    assert len(set(topics)) == len(names)
    assert all(len(each.encode()) <= 255 and not set(each) & set(" .,*>?") for each in topics)
    assert [unquote(each.split("/")[2]) for each in topics[:7]] == names[:7]
    assert Topics().output("table 7.1", "gap") == "streamhmm/out/table 7.1/gap"


@pytest.mark.parametrize(
    "topic", ["", "a/+", "$SYS/x", "hall/7", "streamhmm/out/7/alert", "streamhmm/request/forget"]
)
def test_a_response_cannot_be_steered_onto_the_daemons_own_topics(topic):
    topics = Topics(filters=["hall/{stream}"])
    assert not topics.may_respond_on(topic)
    assert topics.may_respond_on("replies/7")


def test_an_instance_has_its_own_status_requests_and_responses():
    topics = Topics("dice", "east")
    assert topics.status == "dice/status/east"
    assert topics.response("flush") == "dice/response/flush/east"
    assert topics.route("dice/request/flush/east", topics.filters) == Route(verb="flush")
    assert topics.route("dice/request/flush/west", topics.filters) == Route()
    assert topics.output("7", "gap") == "dice/out/7/gap"


@pytest.mark.parametrize("name", ["a/b", "+", "#", "50%", "%2F", "a\0b", "\x85", "\uffff", "é 骰"])
def test_any_name_becomes_one_level_and_can_be_read_back(name):
    assert unquote(escape(name)) == name
    assert escape(name).isprintable()
    assert not set(escape(name)) & set("/+#")


def test_a_name_that_no_topic_can_hold_goes_in_the_payload():
    assert input_topic("a/b") == "streamhmm/in/a/b"
    assert input_topic("a#b") == input_topic("/" * 250) == "streamhmm/in"
